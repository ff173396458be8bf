/* What the programs and the service tell each other. Nothing on it outlasts its writer for long. */
#pragma once

#include "maps/rate_clock.h"

enum holder {
	HOLDER_BREAKER,
	HOLDER_BACKPRESSURE,
	HOLDER_CLUSTER,
	HOLDER_COUNT,
};

#define PORTION_BITS 24
#define WHOLE (1U << PORTION_BITS)

/*
 * Holds every row of a limit to a portion of what limits/NAME says, for a while. The lowest
 * wins.
 */
struct lease {
	__u64 until_ns;
	__u32 portion; /* of WHOLE */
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
#define BOARD_CPUS 1024

struct board {
	__u64 cap_refused_ns;	  /* when a limit over many sources last refused */
	__u64 condemned_until_ns; /* connections may be open that are over a `max` */
	__u64 adopted;		  /* entries in the queue of that name, or more */
	struct lease leases[MAX_BERTHS][HOLDER_COUNT];
	__u64 queues_until_ns; /* the service that holds packets is alive */
	/* Generic XDP sees a released frame again. This secret, after its end, lets it by. */
	__u64 stamp;
	struct queue_counters queues[MAX_BERTHS];
	struct cluster_state cluster;
	/* Of the generations in a dispatcher, the one that acts on each CPU. This does outlast. */
	__u32 active[BOARD_CPUS];
};

/* With no service to hold them, packets that are not yet accounted for never will be. */
static inline void queues_write_off(struct board *shared)
{
	shared->queues_until_ns = 0;
	for (int i = 0; i < MAX_BERTHS; i++) {
		struct queue_counters *queue = &shared->queues[i];

		queue->overflowed = queue->queued - at_most(queue->delivered, queue->queued);
	}
}

static inline __attribute__((always_inline)) __u32 leases_portion(const struct lease *leases,
								  __u64 now_ns)
{
	__u32 portion = WHOLE;

	for (int i = 0; i < HOLDER_COUNT; i++)
		if (leases[i].until_ns > now_ns && leases[i].portion < portion)
			portion = leases[i].portion;
	return portion;
}

/* Only a portion of 0 takes a value below @least. */
static inline __u64 portion_of(__u64 value, __u32 portion, __u64 least)
{
	__u64 part = (value >> PORTION_BITS) * portion + (value % WHOLE * portion >> PORTION_BITS);

	return portion && part < least ? at_most(value, least) : part;
}

/* It leaves a burst of three packets, which shares need. */
static inline __attribute__((always_inline)) void
clock_restrict(struct clock *clock, __u32 portion, enum count count, __u64 largest_cost)
{
	clock->speed = portion_of(clock->speed, portion, 1);
	clock->span = portion_of(clock->span, portion, 3 * largest_cost << clock_shift(count));
}
