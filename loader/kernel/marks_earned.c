#include "kernel/marks_earned.h"

#include <errno.h>

#include "base/util.h"
#include "kernel/marks_map.h"
#include "kernel/objects.h"
#include "kernel/rosters.h"

/* Old marks examined for each new one. More than one, so that expired ones are caught up with. */
#define SWEEP_STEPS 4
/* Past this many marks, one call sweeps only when it finds the queue full. */
#define EAGER_SWEEPS 64

static int take_place(const struct generation *gen, const struct dynset_key *key)
{
	return bpf_map_update_elem(gen->maps[MAP_EARNED], NULL, key, 0);
}

/* Frees the oldest place in the queue if its mark has expired, or else sends it to the back. */
static bool sweep_one(const struct generation *gen, __u64 now_ns)
{
	int map = gen->maps[MAP_DYNSET];
	struct dynset_key key;
	__u64 until_ns;

	if (bpf_map_lookup_and_delete_elem(gen->maps[MAP_EARNED], NULL, &key))
		return false;
	if (bpf_map_lookup_elem(map, &key, &until_ns))
		return true;
	if (until_ns <= now_ns) {
		/* The program may have renewed it between the two calls. */
		if (bpf_map_lookup_and_delete_elem(map, &key, &until_ns) || until_ns <= now_ns ||
		    bpf_map_update_elem(map, &key, &until_ns, BPF_NOEXIST))
			return true;
	}
	if (take_place(gen, &key))
		bpf_map_delete_elem(map, &key);
	return true;
}

static void sweep(const struct generation *gen, __u64 now_ns)
{
	for (int step = 0; step < SWEEP_STEPS && sweep_one(gen, now_ns); step++)
		continue;
}

/* -E2BIG if the quota is full. */
static int add(const struct generation *gen, const struct dynset_key *key, __u64 until_ns,
	       __u64 now_ns, bool eager)
{
	int map = gen->maps[MAP_DYNSET], ret;

	roster_announce(gen, key, until_ns);
	/* One that is there already, even expired, has its place. */
	ret = bpf_map_update_elem(map, key, &until_ns, BPF_EXIST);
	if (ret != -ENOENT)
		return ret;
	if (eager || take_place(gen, key)) {
		sweep(gen, now_ns);
		ret = take_place(gen, key);
		if (ret)
			return ret;
	}
	return bpf_map_update_elem(map, key, &until_ns, BPF_ANY);
}

int marks_add_earned(const struct generation *gen, const struct marks *marks, struct error *err)
{
	__u64 now_ns = generation_now_ns(gen);
	int tried = 0, skipped = 0;

	for (size_t i = 0; i < marks->count; i++) {
		const struct mark *mark = &marks->items[i];
		struct error ignored;
		int ret;

		if (!mark->limit[0] || mark->until_ns <= now_ns)
			continue;
		ret = mark_enrol(gen, mark, &ignored);
		if (ret >= 0)
			ret = add(gen, &(struct dynset_key){ mark->prefix.address, ret },
				  mark->until_ns, now_ns, tried++ < EAGER_SWEEPS);
		if (ret == -ENOSPC || ret == -E2BIG)
			skipped++;
		else if (ret)
			return error_system(err, ret, "cannot add bans or group members");
	}
	return skipped;
}
