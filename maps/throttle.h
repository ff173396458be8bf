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

/* Scales every class of a limit, until it expires. Of a limit's throttles the lowest wins. */
struct throttle {
	__u64 until_ns;
	__u32 scale; /* of SCALE_ONE */
	__u32 pad;
};

ASSERT_SIZE(struct throttle, 16);

static inline __attribute__((always_inline)) __u32 throttles_scale(const struct throttle *throttles,
								   __u64 now_ns)
{
	__u32 scale = SCALE_ONE;

	for (int i = 0; i < THROTTLE_OWNERS; i++)
		if (throttles[i].until_ns > now_ns && throttles[i].scale < scale)
			scale = throttles[i].scale;
	return scale;
}

/* Only a scale of 0 takes a value below @least. */
static inline __u64 throttled(__u64 value, __u32 scale, __u64 least)
{
	__u64 part = (value >> SCALE_BITS) * scale + (value % SCALE_ONE * scale >> SCALE_BITS);

	return scale && part < least ? at_most(value, least) : part;
}

/* Leaves a burst of three packets, which shares need. */
static inline __attribute__((always_inline)) void
clock_throttle(struct token_clock *clock, __u32 scale, enum count count, __u64 largest_cost)
{
	clock->rate_tt = throttled(clock->rate_tt, scale, 1);
	clock->burst_tt = throttled(clock->burst_tt, scale, 3 * largest_cost << clock_shift(count));
}
