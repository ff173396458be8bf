#include "kernel/state/buckets.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/state/rates.h"
#include "kernel/state/table_reader.h"
#include "kernel/state/throttle.h"
#include "maps/tcp/known.h"
#include "maps/window.h"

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
		known_hash(&gen->manifest->secret, source->address.high, source->ipv6);
	struct set set;

	if (bpf_map_lookup_elem(gen->maps[MAP_KNOWN], &slot_id.set, &set))
		return false;
	for (int slot = 0; slot < SET_SLOTS; slot++)
		if (set.tags[slot] == slot_id.tag)
			return known_word_holds(set.words[slot], generation_now_ns(gen));
	return false;
}
