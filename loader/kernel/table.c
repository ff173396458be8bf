#include "kernel/table.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"
#include "kernel/objects.h"
#include "maps/table.h"

/* Each lane's token time now, and how far ahead of it a word is still in debt. */
struct gauge {
	__u64 now[MAX_ROWS];
	__u64 horizon[MAX_ROWS];
};

static int gauge_read(const struct generation *gen, int limit, __u64 now_ns, struct gauge *gauge)
{
	const struct manifest_limit *placed = &gen->manifest->limits[limit];

	for (int i = 0; i < stack_limit(gen->policy, limit)->row_count; i++) {
		__u32 id = placed->lanes[i], key = placed->berth * MAX_ROWS + id;
		struct lane lane;
		int ret = bpf_map_lookup_elem_flags(gen->maps[MAP_LANES], &key, &lane, BPF_F_LOCK);

		if (ret)
			return ret;
		gauge->now[id] = clock_at(&lane.clock, now_ns);
		gauge->horizon[id] = lane.clock.horizon;
	}
	return 0;
}

static bool slot_is_live(const struct gauge *gauge, __u32 tag, __u64 word)
{
	return tag && clock_debt(word, gauge->now[tag & TAG_LANE], gauge->horizon[tag & TAG_LANE]);
}

int table_measure(const struct generation *gen, int limit, __u64 now_ns, __u32 max_sets,
		  struct table_use *use, struct error *err)
{
	__u64 all = gen->manifest->limits[limit].sets, count = MIN(all, max_sets), live = 0;
	struct gauge gauge = {};
	int ret = gauge_read(gen, limit, now_ns, &gauge);
	struct set *sets = ret ? NULL : array_map(gen->tables[limit], count * sizeof(*sets));

	if (!sets)
		return error_system(err, ret ?: -errno, "cannot read a limit's table");
	for (__u64 i = 0; i < count; i++)
		for (int slot = 0; slot < SET_SLOTS; slot++)
			live += slot_is_live(&gauge, sets[i].tags[slot], sets[i].words[slot]);
	munmap(sets, count * sizeof(*sets));
	*use = (struct table_use){ .slots = all * SET_SLOTS, .used = live * all / MAX(count, 1) };
	return 0;
}
