/* What the programs and the service tell each other. Nothing on it outlasts its writer for long. */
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
 * Holds every row of a limit to a scale of what limits/NAME says, for a while. The lowest
 * wins.
 */
struct throttle {
	__u64 until_ns;
	__u32 scale; /* of WHOLE */
	__u32 pad;
};

/* The program counts the first, and the service the rest. */
struct queue_counters {
	__u64 queued;
	__u64 delivered;
	__u64 overflowed;
	__u64 waited_us; /* by all that were delivered */
};

struct cluster_state {
	__u64 joined_until_ns;
	__u64 wall_offset_ns; /* from CLOCK_MONOTONIC to Redis's clock, or 0 if it never answered */
	__u32 nodes;
	__u32 pad;
};

/* CPUs beyond these share a word. */
#define ACTIVE_CPUS 1024

struct shared_state {
	__u64 cap_refused_ns;  /* when a limit over many sources last refused */
	__u64 resets_until_ns; /* connections may be open that are over a `max` */
	__u64 preexisting;     /* entries in the queue of that name, or more */
	struct throttle throttles[MAX_LIMIT_IDS][THROTTLE_OWNERS];
	__u64 queues_until_ns; /* the service that holds packets is alive */
	/* Generic XDP sees a released frame again. This secret, after its end, lets it by. */
	__u64 stamp;
	struct queue_counters queues[MAX_LIMIT_IDS];
	struct cluster_state cluster;
	/* Of the generations in a dispatcher, the one that acts on each CPU. This does outlast. */
	__u32 active[ACTIVE_CPUS];
};

/* With no service to hold them, packets that are not yet accounted for never will be. */
static inline void queues_write_off(struct shared_state *shared)
{
	shared->queues_until_ns = 0;
	for (int i = 0; i < MAX_LIMIT_IDS; i++) {
		struct queue_counters *queue = &shared->queues[i];

		queue->overflowed = queue->queued - at_most(queue->delivered, queue->queued);
	}
}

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

/* It leaves a burst of three packets, which shares need. */
static inline __attribute__((always_inline)) void
clock_throttle(struct token_clock *clock, __u32 scale, enum count count, __u64 largest_cost)
{
	clock->rate_tt = throttled(clock->rate_tt, scale, 1);
	clock->burst_tt = throttled(clock->burst_tt, scale, 3 * largest_cost << clock_shift(count));
}
