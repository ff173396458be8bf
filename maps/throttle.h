/* Lowering a limit for a while, without writing to limits/NAME. */
#pragma once

#include "maps/rate_clock.h"

enum throttle_owner {
	THROTTLE_BREAKER,
	THROTTLE_BACKPRESSURE,
	THROTTLE_CLUSTER,
	THROTTLE_OWNERS,
};

#define SCALE_BITS 24
#define SCALE_ONE (1U << SCALE_BITS)

/*
 * Scales every class of a limit, until it expires. Of a limit's throttles the lowest wins. With a
 * @last_share, the guarantees before that one stay whole, and those after it go.
 */
struct throttle {
	__u64 until_ns;
	__u32 scale; /* of SCALE_ONE */
	__u32 last_share : 8;
	__u32 last_scale : SCALE_BITS; /* of its guarantee */
};

ASSERT_SIZE(struct throttle, 16);

static inline __attribute__((always_inline)) __u32 throttle_scale(const struct throttle *throttle,
								  __u32 class_index)
{
	if (!class_index || !throttle->last_share)
		return throttle->scale;
	if (class_index == throttle->last_share)
		return throttle->last_scale;
	return class_index < throttle->last_share ? SCALE_ONE : 0;
}

static inline __attribute__((always_inline)) __u32 throttles_scale(const struct throttle *throttles,
								   __u32 class_index, __u64 now_ns)
{
	__u32 scale = SCALE_ONE;

	for (int i = 0; i < THROTTLE_OWNERS; i++)
		if (throttles[i].until_ns > now_ns)
			scale = at_most(scale, throttle_scale(&throttles[i], class_index));
	return scale;
}

/* Only a scale of 0 takes a value below @least. */
static inline __u64 throttled(__u64 value, __u32 scale, __u64 least)
{
	__u64 part = (value >> SCALE_BITS) * scale + (value % SCALE_ONE * scale >> SCALE_BITS);

	return scale && part < least ? at_most(value, least) : part;
}

/* Leaves a burst of three packets, which shares need. No share's outgrows its part of the cap's. */
static inline __attribute__((always_inline)) void clock_throttle(struct token_clock *clock,
								 __u32 scale, __u32 cap_scale,
								 enum count count,
								 __u64 largest_cost)
{
	clock->rate_tt = throttled(clock->rate_tt, scale, 1);
	clock->burst_tt = throttled(clock->burst_tt, at_most(scale, cap_scale),
				    3 * largest_cost << clock_shift(count));
}
