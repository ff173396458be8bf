#include "kernel/state/table_reader.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/state/rates.h"
#include "kernel/state/throttle.h"
#include "maps/tcp/conn_count.h"
#include "maps/window.h"

static int read_class_clock(const struct generation *gen, int index, int class_index, __u64 now_ns,
			    struct table_reader *reader, struct error *err)
{
	const struct manifest_limit *placed = &gen->manifest->limits[index];
	const struct limit *limit = limit_at(gen->policy, index);
	__u32 id = placed->class_ids[class_index], key = placed->limit_id * MAX_CLASSES + id;
	__u64 largest_cost = limit->count == COUNT_BYTES ? gen->manifest->frame_bytes : 1;
	struct token_clock clock;
	struct rate_clock class_id;
	struct rate_class cls;
	int ret =
		bpf_map_lookup_elem_flags(gen->maps[MAP_RATE_CLOCKS], &key, &class_id, BPF_F_LOCK);

	if (ret)
		return error_system(err, ret, "cannot read a limit's clock");
	ret = rate_class_read_effective(gen, index, class_index, &cls, err);
	if (ret)
		return ret;
	/* Only a packet retunes a clock. This is the clock that the next one will find. */
	clock_design(&clock, &cls, limit->count,
		     clock_overdraft(limit->count, limit->queue, largest_cost),
		     limit->classes[class_index].rate.period_ms);
	clock_throttle(&clock, throttle_in_force(gen, index, class_index),
		       throttle_in_force(gen, index, 0), limit->count, largest_cost);
	if (clock_runs_like(&clock, &class_id.clock))
		clock = class_id.clock;
	else
		clock_succeed(&clock, &class_id.clock, class_id.read_ns);
	reader->now[id] = clock_at(&clock, now_ns);
	reader->max_debt[id] = clock.max_debt;
	reader->burst_tt[id] = clock.burst_tt;
	return 0;
}

int table_reader_open(const struct generation *gen, int index, __u64 now_ns,
		      struct table_reader *reader, struct error *err)
{
	const struct limit *limit = limit_at(gen->policy, index);
	__u64 redis_offset_ns = limit->clustered ? gen->shared_state->cluster.wall_offset_ns : 0;
	__u32 period_ms = limit->classes[0].rate.period_ms;
	int ret = 0;

	*reader = (struct table_reader){ .slices = limit->slices };
	if (limit->count == COUNT_OPEN_CONNECTIONS) {
		*reader = (struct table_reader){ .counts_open = true,
						 .slice = handshake_slice(now_ns) };
		return 0;
	}
	if (limit->slices) {
		reader->slice =
			window_slice(now_ns + (redis_offset_ns ?: gen->manifest->wall_offset_ns),
				     period_ms, limit->slices);
		reader->skew = window_skew(period_ms, limit->slices);
		return 0;
	}
	for (int i = 0; !ret && i < limit->nr_classes; i++)
		ret = read_class_clock(gen, index, i, now_ns, reader, err);
	return ret;
}

__u64 table_reader_weigh(const struct table_reader *reader, __u32 tag, __u64 word)
{
	if (!tag)
		return 0;
	if (reader->counts_open)
		return conn_count_taken(conn_count_at(word, reader->slice));
	if (reader->slices)
		return window_weight(word, reader->slice, reader->slices, reader->skew);
	return clock_debt(word, reader->now[tag & TAG_CLASS], reader->max_debt[tag & TAG_CLASS]);
}

int table_measure(const struct generation *gen, int limit, __u64 now_ns, __u32 max_sets,
		  struct table_use *use, struct error *err)
{
	__u64 all = gen->manifest->limits[limit].sets, count = MIN(all, max_sets), live = 0,
	      open = 0;
	struct table_reader reader;
	int ret = table_reader_open(gen, limit, now_ns, &reader, err);
	struct set *sets;

	if (ret)
		return ret;
	sets = array_map(gen->tables[limit], count * sizeof(*sets));
	if (!sets)
		return error_system(err, -errno, "cannot read a limit's table");
	for (__u64 i = 0; i < count; i++) {
		for (int slot = 0; slot < SET_SLOTS; slot++) {
			live += !!table_reader_weigh(&reader, sets[i].tags[slot],
						     sets[i].words[slot]);
			open += reader.counts_open ? (union conn_count){ sets[i].words[slot] }.open
						   : 0;
		}
	}
	munmap(sets, count * sizeof(*sets));
	*use = (struct table_use){ .slots = all * SET_SLOTS,
				   .used = live * all / MAX(count, 1),
				   .open = open * all / MAX(count, 1) };
	return 0;
}
