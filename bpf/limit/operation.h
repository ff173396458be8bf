/* The operations that each algorithm has, and the way from a limit's index to its maps. */
#pragma once

#include "bpf/limit/select.h"

/*
 * What can be asked of a bucket. Each algorithm has a step, which is given the slot as it was read.
 * It says whether the operation fits, and if there is a word to commit, leaves that in op->next.
 */
enum operation {
	TAKE,
	REFUND,
	GAUGE, /* exceeds if the bucket is nearly drained */
	/* For open connections: one that may not go over the limit, and one that may. */
	ESTABLISH,
	ADOPT,
};

/* Three quarters of the most that a bucket may hold. */
static __always_inline __u64 gauge_threshold(__u64 ceiling)
{
	return ceiling - (ceiling + 3) / 4;
}

#define for_each_limit(index) for_each_unrolled(index, 0, config.nr_limits)

/*
 * Where the index is a constant, one lookup is all that is left. The comment in the assembly keeps
 * the calls apart: the kernel inlines none that has two maps.
 */
#define LOOKUP_CASE(n, map)                                \
	case n:                                            \
		if ((n) >= config.nr_limits)               \
			return NULL;                       \
		value = bpf_map_lookup_elem(&(map), &key); \
		asm volatile("# " #map : "+r"(value));     \
		return value;
#define RATES_CASE(n) LOOKUP_CASE(n, rates_##n)
#define TABLE_CASE(n) LOOKUP_CASE(n, table_##n)

static __always_inline const struct rate_class *rates_lookup(__u64 index, __u32 key)
{
	void *value;

	switch (index) {
		EACH_DIRECT_LIMIT(RATES_CASE)
	}
	if (!uses(FEATURE_LATER_LIMITS))
		return NULL;
	value = array_lookup(&later_rates, index - DIRECT_LIMITS);
	return value ? bpf_map_lookup_elem(value, &key) : NULL;
}

static __always_inline struct rate_class rate_in_force(__u64 index, __u32 class_index)
{
	const struct rate_class *rate = rates_lookup(index, class_index);

	if (unlikely(!rate))
		return (struct rate_class){};
	return (struct rate_class){ READ_ONCE(rate->rate), READ_ONCE(rate->burst) };
}

static __always_inline struct set *table_lookup(__u64 index, __u32 key)
{
	void *value;

	switch (index) {
		EACH_LIMIT(TABLE_CASE)
	}
	return NULL;
}

static __always_inline struct limit_counters *counters_of(__u64 index)
{
	return array_lookup(&limit_counters, config.limits[index].limit_id);
}

static __always_inline __u32 class_scale_in_force(__u64 index, __u32 class_index, __u64 now_ns)
{
	__u64 id = bounded(config.limits[index].limit_id, MAX_LIMIT_IDS);

	return throttles_scale(map_value(shared_state)->throttles[id], class_index, now_ns);
}

static __always_inline __u32 scale_in_force(__u64 index, __u64 now_ns)
{
	return class_scale_in_force(index, 0, now_ns);
}
