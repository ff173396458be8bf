/*
 * The packets in leaky buckets' queues. A release time belongs to a queue, not to a packet: whoever
 * is first in line then leaves. So when the oldest is displaced, the rest move up at no cost.
 */
#pragma once

#include <sys/queue.h>

#include "maps/queue.h"

/* The first member of the caller's own record, which must come from malloc(). */
struct waiter {
	TAILQ_ENTRY(waiter) link;
	__u64 arrived_ns;
	__u64 left_ns;
	__u32 number;
	__u32 bytes; /* the memory that it takes; the caller sets this */
};

#define PACER_ROOM_BYTES (128 << 20)

struct pacer;

/* A queue grows only while it is smaller than what is left of @room, so none can take it all. */
struct pacer *pacer_new(__u64 room);
void pacer_free(struct pacer *pacer);

/* Returns the one that overflowed, which may be @waiter, or NULL. Take those that are due first. */
struct waiter *pacer_add(struct pacer *pacer, const struct queue_meta *meta, struct waiter *waiter);

/* When the next is to be released, or ~0. */
__u64 pacer_next_ns(const struct pacer *pacer);

/* The next to be released, if that is no later than @now_ns. */
struct waiter *pacer_take(struct pacer *pacer, __u64 now_ns);
