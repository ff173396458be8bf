/*
 * Adding to the dynset what a source has earned.
 *
 * Each earned entry has a place in the queue `earned`, which is what bounds their number. No
 * process has to run for an expired one to give its place up, and a live one never does. Entries
 * are moved under a lock, or a newcomer could take the place of a live one that is on its way to
 * the back. loader/kernel does the same for the entries that it adds.
 */
#pragma once

#include "bpf/classify/dynset.h"
#include "bpf/lib/global_ratelimit.h"

/* For each new entry. More than one, so that expired ones are caught up with. */
#define SWEEP_STEPS 4
#define FULL_SWEEP_STEPS 1024
#define LOCK_TRIES 4096

enum earned {
	EARNED_NEW,
	EARNED_NOTHING, /* it was there already, or there is no room */
	EARNED_BUSY,
};

enum swept {
	SWEPT_NOTHING,
	SWEPT_TO_THE_BACK,
	SWEPT_OUT,
};

/*
 * Looks at the oldest place. A live entry stays there unless it outlasts @later_than_ns, so entries
 * of one duration keep the order in which they expire.
 */
__noinline int earned_sweep_one(__u64 now_ns, __u64 later_than_ns)
{
	const __u64 *stored;
	struct dynset_key key;
	__u64 until_ns;

	if (bpf_map_peek_elem(&earned, &key))
		return SWEPT_NOTHING;
	stored = bpf_map_lookup_elem(&dynset, &key);
	until_ns = stored ? *stored : 0;
	if (until_ns > now_ns && until_ns <= later_than_ns)
		return SWEPT_NOTHING;
	bpf_map_pop_elem(&earned, &key);
	if (until_ns > now_ns) {
		bpf_map_push_elem(&earned, &key, 0);
		return SWEPT_TO_THE_BACK;
	}
	bpf_map_delete_elem(&dynset, &key);
	return SWEPT_OUT;
}

static long earned_search_step(__u32 step, const __u64 *now_ns)
{
	return bounded(!global_ratelimit(RATELIMIT_SWEEP, SWEEPS_PER_S, *now_ns) ||
			       earned_sweep_one(*now_ns, 0) != SWEPT_TO_THE_BACK,
		       2);
}

static __always_inline bool earned_take_place(const struct dynset_key *key, __u64 now_ns,
					      __u64 until_ns)
{
	for (int i = 0; i < SWEEP_STEPS && earned_sweep_one(now_ns, until_ns) != SWEPT_NOTHING; i++)
		continue;
	if (!bpf_map_push_elem(&earned, key, 0))
		return true;
	bpf_loop(FULL_SWEEP_STEPS, earned_search_step, &now_ns, 0);
	return !bpf_map_push_elem(&earned, key, 0);
}

static __always_inline void raise_to(__u64 *until_ns, __u64 at_least_ns)
{
	__u64 old = READ_ONCE(*until_ns);

	/* A writer that wins this race has almost always written as late a time. */
	if (old < at_least_ns &&
	    __sync_val_compare_and_swap(until_ns, old, at_least_ns) < at_least_ns)
		WRITE_ONCE(*until_ns, at_least_ns);
}

/* Makes packets look for the entry until @until_ns. */
static __always_inline void dynset_announce(struct dynset_class *cls, const struct dynset_key *key,
					    __u64 until_ns)
{
	struct dynset_index *index = map_value(dynset_index);
	__u64 bit = filter_bit(key->address.high, cls->scope.ipv6);

	raise_to(&cls->until_ns, until_ns);
	raise_to(&index->until_ns, until_ns);
	if (cls->scope.length < filter_prefix(cls->scope.ipv6))
		raise_to(&index->unfiltered_until_ns, until_ns);
	__sync_fetch_and_or(&bitmap_word(index->filter, bit), 1ULL << bit % 64);
}

struct lock_attempt {
	__u64 now_ns;
	__u64 taken;
};

static long earned_trylock(__u32 try, struct lock_attempt *attempt)
{
	__u64 *lock = &map_value(sync_state)->earned_locked_until_ns, old = READ_ONCE(*lock);

	if (old > attempt->now_ns ||
	    __sync_val_compare_and_swap(lock, old, attempt->now_ns + EARNED_LOCK_NS) != old)
		return 0;
	attempt->taken = true;
	return 1;
}

/* Gives the packet's source an entry in that class. */
__noinline int earned_add(struct packet *packet, __u64 class_id, __u64 until_ns)
{
	struct dynset_index *index = map_value(dynset_index);
	struct dynset_class *cls = &index->classes[bounded(class_id, MAX_DYNSET_CLASSES)];
	struct lock_attempt attempt = {};
	struct dynset_key key;
	__u64 *existing;
	bool is_new;

	if (!packet)
		return EARNED_NOTHING;
	attempt.now_ns = packet->now_ns;
	bpf_loop(LOCK_TRIES, earned_trylock, &attempt, 0);
	if (!attempt.taken)
		return EARNED_BUSY;
	key = dynset_key(cls, class_id, &packet->source);
	dynset_announce(cls, &key, until_ns);
	existing = bpf_map_lookup_elem(&dynset, &key);
	if (existing)
		is_new = __sync_lock_test_and_set(existing, until_ns) <= packet->now_ns;
	else
		is_new = earned_take_place(&key, packet->now_ns, until_ns) &&
			 !bpf_map_update_elem(&dynset, &key, &until_ns, BPF_NOEXIST);
	__sync_val_compare_and_swap(&map_value(sync_state)->earned_locked_until_ns,
				    attempt.now_ns + EARNED_LOCK_NS, 0);
	if (!is_new)
		return EARNED_NOTHING;
	__sync_fetch_and_add(&index->changes, 1);
	return EARNED_NEW;
}
