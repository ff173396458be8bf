/* Whether a number is in a set of them. */
#pragma once

#include "bpf/lib/compiler.h"

/* The array that a struct run indexes. Its size is a power of two. */
struct range_pool {
	const volatile struct port_range *items;
	__u32 size;
	__u32 longest_run;
};

#define POLICY_RANGES ((struct range_pool){ config.ranges, RANGE_POOL, MAX_PORT_RANGES })

static __always_inline bool protocols_hold(const volatile __u64 protocols[4], __u8 protocol)
{
	if (likely(protocol < 64))
		return protocols[0] >> protocol & 1;
	return protocols[wrapped(protocol / 64, 4)] >> protocol % 64 & 1;
}

static __always_inline bool range_holds(const volatile struct port_range *range, const void *value,
					bool is_byte)
{
	__u32 first = range->first, width = range->last - first;
	/* Read anew, so that the verifier carries nothing from one range to the next. */
	__u32 number = is_byte ? READ_ONCE(*(const __u8 *)value) : READ_ONCE(*(const __u16 *)value);

	return number - first <= width;
}

/* @value has 8 bits if @is_byte, and otherwise 16. An empty run holds every value. */
static __always_inline bool ranges_hold(struct range_pool pool,
					const volatile struct range_run *ranges, const void *value,
					bool is_byte)
{
	__u64 count = ranges->run.count;

	if (!count || range_holds(&ranges->first, value, is_byte))
		return true;
	for_each_bounded(i, 1, count, pool.longest_run)
		if (range_holds(&pool.items[masked(ranges->run.first + i, pool.size - 1)], value,
				is_byte))
			return true;
	return false;
}

#define bitmap_word(bitmap, bit) (bitmap)[bounded((bit) / 64, ARRAY_SIZE(bitmap))]
#define bitmap_holds(bitmap, bit) (bitmap_word(bitmap, bit) >> (bit) % 64 & 1)
