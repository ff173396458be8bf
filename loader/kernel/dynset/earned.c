/* Does for userspace what bpf/action/earned.h does for the program, under the same lock. */
#include <errno.h>
#include <sched.h>

#include "base/util.h"
#include "kernel/dynset/internal.h"

/* For each new entry. More than one, so that expired ones are caught up with. */
#define SWEEP_STEPS 4
/* Past this many entries, one call sweeps only when it finds the queue full. */
#define EAGER_SWEEPS 64
#define SEARCH_STEPS 64

struct adder {
	const struct generation *gen;
	__u64 now_ns;
	int added;
	int search_steps; /* that this call may still take while the queue is full */
};

/* A packet waits only microseconds for it, so it is held for a few system calls at a time. */
static __u64 lock(const struct generation *gen)
{
	__u64 *word = &gen->sync_state->earned_locked_until_ns;

	for (;; sched_yield()) {
		__u64 now_ns = generation_now_ns(gen),
		      old = __atomic_load_n(word, __ATOMIC_RELAXED);

		if (old <= now_ns &&
		    __sync_bool_compare_and_swap(word, old, now_ns + EARNED_LOCK_NS))
			return now_ns + EARNED_LOCK_NS;
	}
}

static void unlock(const struct generation *gen, __u64 held)
{
	__sync_bool_compare_and_swap(&gen->sync_state->earned_locked_until_ns, held, 0);
}

/*
 * Frees the oldest place if its entry has expired, or sends it to the back if that outlasts
 * @later_than_ns. Returns whether it did either.
 */
static bool sweep_one(const struct adder *adder, __u64 later_than_ns)
{
	int queue = adder->gen->maps[MAP_EARNED], map = adder->gen->maps[MAP_DYNSET];
	__u64 held = lock(adder->gen), until_ns = 0;
	struct dynset_key key;
	bool moves = !bpf_map_lookup_elem(queue, NULL, &key);

	if (moves && !bpf_map_lookup_elem(map, &key, &until_ns))
		moves = until_ns <= adder->now_ns || until_ns > later_than_ns;
	if (moves && !bpf_map_lookup_and_delete_elem(queue, NULL, &key)) {
		if (until_ns > adder->now_ns)
			bpf_map_update_elem(queue, NULL, &key, 0);
		else
			bpf_map_delete_elem(map, &key);
	}
	unlock(adder->gen, held);
	return moves;
}

/* -E2BIG if the queue is full. An entry that is there already, even expired, has its place. */
static int put(const struct generation *gen, const struct dynset_key *key, __u64 until_ns)
{
	__u64 held = lock(gen);
	int ret = bpf_map_update_elem(gen->maps[MAP_DYNSET], key, &until_ns, BPF_EXIST);

	if (ret == -ENOENT)
		ret = bpf_map_update_elem(gen->maps[MAP_EARNED], NULL, key, 0)
			      ?: bpf_map_update_elem(gen->maps[MAP_DYNSET], key, &until_ns,
						     BPF_ANY);
	unlock(gen, held);
	return ret;
}

static int add(struct adder *adder, const struct dynset_key *key, __u64 until_ns)
{
	int steps = adder->added++ < EAGER_SWEEPS ? SWEEP_STEPS : 0, ret;

	dynset_announce(adder->gen, key, until_ns);
	while (steps-- > 0 && sweep_one(adder, until_ns))
		continue;
	while ((ret = put(adder->gen, key, until_ns)) == -E2BIG && adder->search_steps > 0) {
		adder->search_steps--;
		sweep_one(adder, 0);
	}
	return ret;
}

int dynset_add_earned(const struct generation *gen, const struct dynset_entries *entries,
		      struct error *err)
{
	struct adder adder = { gen, generation_now_ns(gen),
			       .search_steps =
				       MIN(entries->count * SEARCH_STEPS, MAX_EARNED_ENTRIES) };
	int skipped = 0;

	for (size_t i = 0; i < entries->count; i++) {
		const struct dynset_entry *entry = &entries->items[i];
		struct error ignored;
		int ret;

		if (!entry->limit[0] || entry->until_ns <= adder.now_ns)
			continue;
		ret = dynset_class_for(gen, entry, &ignored);
		if (ret >= 0)
			ret = add(&adder, &(struct dynset_key){ entry->prefix.address, ret },
				  entry->until_ns);
		if (ret == -ENOSPC || ret == -E2BIG)
			skipped++;
		else if (ret)
			return error_system(err, ret, "cannot add bans or group members");
	}
	return skipped;
}
