/*
 * What the programs and the service tell each other. Whatever the service writes here expires, so
 * a service that dies leaves nothing behind.
 */
#pragma once

#include "maps/cluster.h"
#include "maps/queue.h"
#include "maps/rate_clock.h"

/* CPUs beyond these share a word. */
#define ACTIVE_CPUS 1024

struct shared_state {
	__u64 cap_refused_ns;  /* when a limit over many sources last refused */
	__u64 resets_until_ns; /* connections may be open that are over a `max` */
	__u64 preexisting;     /* at least as many as the queue `preexisting` holds */
	struct throttle throttles[MAX_LIMIT_IDS][THROTTLE_OWNERS];
	__u64 queues_until_ns;	      /* the service that holds packets is alive */
	__u64 reinjects_with_cookies; /* generic XDP will see the frames that it releases */
	struct queue_counters queues[MAX_LIMIT_IDS];
	struct cluster_state cluster;
	/* Of the generations in a dispatcher, the one that acts on each CPU. Never expires. */
	__u32 active[ACTIVE_CPUS];
};

ASSERT_SIZE(struct shared_state, 8080);

/* With no service to hold them, packets that are not yet accounted for never will be. */
static inline void queues_write_off(struct shared_state *shared)
{
	shared->queues_until_ns = 0;
	for (int i = 0; i < MAX_LIMIT_IDS; i++) {
		struct queue_counters *queue = &shared->queues[i];

		queue->overflowed = queue->queued - at_most(queue->delivered, queue->queued);
	}
}
