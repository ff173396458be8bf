/* Reading a table as the program would: all of it, or one source's slot. */
#include "kernel/state/table_reader.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/state/buckets.h"
#include "kernel/state/rates.h"
#include "kernel/state/throttle.h"
#include "maps/tcp/conn_count.h"
#include "maps/tcp/known.h"
#include "maps/window.h"

/* What gives the words of a limit's table their meaning at one moment. */
struct table_reader {
	/* Buckets, by class ID: token time now, and how far ahead of it a word is still in debt. */
	__u64 now[MAX_CLASSES];
	__u64 max_debt[MAX_CLASSES];
	__u64 burst_tt[MAX_CLASSES];
	bool counts_open; /* of open connections */
	/* Windows, and handshakes. */
	__u64 slice;
	__u32 slices; /* 0 for buckets */
	__u32 skew;
};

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

static int table_reader_open(const struct generation *gen, int index, __u64 now_ns,
			     struct table_reader *reader, struct error *err)
{
	const struct limit *limit = limit_at(gen->policy, index);
	__u64 redis_offset_ns = limit->clustered ? gen->shared_state->cluster.wall_offset_ns : 0;
	__u32 period_ms = limit->classes[0].rate.period_ms;
	int ret = 0;

	if (limit->count == COUNT_OPEN_CONNECTIONS) {
		*reader = (struct table_reader){ .counts_open = true,
						 .slice = handshake_slice(now_ns) };
		return 0;
	}
	*reader = (struct table_reader){ .slices = limit->slices };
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

/* A bucket's debt in token time, or a window's total as of its own slice. 0 for an idle slot. */
static __u64 table_reader_weigh(const struct table_reader *reader, __u32 tag, __u64 word)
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

static __u64 key_sum(const struct generation *gen, const struct limit *limit,
		     const struct prefix *source, __u64 groups)
{
	const struct address masks[2] = { address_mask(limit->prefix_length[0]),
					  address_mask(limit->prefix_length[1]) };
	const struct secret *secret = &gen->manifest->secret;
	const struct match *match = &limit->classes[0].match;

	if (limit->per == PER_SOURCE)
		return hash_address(secret, &source->address, masks, source->ipv6);
	for (int i = 0; limit->per == PER_GROUP && i < match->group_count; i++)
		if (groups >> match->groups[i] & 1)
			return hash_group(secret,
					  group_tag(gen->policy->groups[match->groups[i]].name));
	return 0;
}

/* What has left a sliding window since its word last moved. */
static __u64 window_shed(const struct table_reader *reader, __u64 word, const __u64 *ring)
{
	__u64 age = window_age(word, reader->slice, reader->skew), shed = 0;

	for (__u64 i = 0; !(word & WINDOW_FRESH) && i < age; i++)
		shed += ring[(reader->slice - i) % reader->slices];
	return shed;
}

/* In the limit's unit, rounded up. */
static __u64 slot_spent(const struct table_reader *reader, const struct limit *limit,
			const struct set *table, __u32 sets, struct slot_hash slot_id)
{
	for (int slot = 0; slot < SET_SLOTS; slot++) {
		__u64 word = table[slot_id.set].words[slot], weight;
		const __u64 *cells = (const __u64 *)table;

		if (table[slot_id.set].tags[slot] != slot_id.tag)
			continue;
		weight = table_reader_weigh(reader, slot_id.tag, word);
		if (reader->counts_open)
			return weight;
		if (!reader->slices)
			return howmany(weight, 1ULL << clock_shift(limit->count));
		if (reader->slices == 1 || !weight)
			return weight;
		cells += window_ring(sets, slot_id.set, slot, reader->slices);
		return weight - MIN(weight, window_shed(reader, word, cells));
	}
	return 0;
}

int bucket_read(const struct generation *gen, int index, int class_index,
		const struct prefix *source, __u64 groups, struct level *level, struct error *err)
{
	const struct manifest_limit *placed = &gen->manifest->limits[index];
	const struct limit *limit = limit_at(gen->policy, index);
	size_t bytes = placed->sets * sizeof(struct set);
	struct table_reader reader;
	struct set *table;
	struct slot_hash slot_id;
	struct rate_class cls;
	__u64 spent;
	int ret = rate_class_read_effective(gen, index, class_index, &cls, err)
			  ?: table_reader_open(gen, index, generation_now_ns(gen), &reader, err);

	if (ret)
		return ret;
	if (limit->slices || reader.counts_open)
		level->size = throttled(limit->slices ? MIN(cls.rate, WINDOW_TOTAL) : cls.burst,
					throttle_in_force(gen, index, 0), 1);
	else
		level->size = reader.burst_tt[placed->class_ids[class_index]] >>
			      clock_shift(limit->count);
	if (limit->per_pass || limit->per == PER_FLOW || limit->per == PER_DESTINATION)
		return error_set(err, -ENOENT, "a bucket for each %s", limit_per_name(limit));

	if (limit->slices > 1)
		bytes = window_ring(placed->sets, placed->sets, 0, limit->slices) * sizeof(__u64);
	table = array_map(gen->tables[index], bytes);
	if (!table)
		return error_system(err, -errno, "cannot read a limit's table");
	slot_id = slot_hash(&gen->manifest->secret, key_sum(gen, limit, source, groups),
			    placed->class_ids[class_index], placed->sets);
	spent = slot_spent(&reader, limit, table, placed->sets, slot_id);
	level->left = level->size - MIN(spent, level->size);
	munmap(table, bytes);
	return 0;
}

bool source_is_known(const struct generation *gen, const struct prefix *source)
{
	struct slot_hash slot_id =
		source_hash(&gen->manifest->secret, source->address.high, source->ipv6, KNOWN_SETS);
	struct set set;

	if (bpf_map_lookup_elem(gen->maps[MAP_KNOWN], &slot_id.set, &set))
		return false;
	for (int slot = 0; slot < SET_SLOTS; slot++)
		if (set.tags[slot] == slot_id.tag)
			return known_word_holds(set.words[slot], generation_now_ns(gen));
	return false;
}
