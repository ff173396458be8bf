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

#define WAITING_ROOM_BYTES (128 << 20)

struct waiting;

/* A queue grows only while it is smaller than what is left of @room, so none can take it all. */
struct waiting *waiting_new(__u64 room);
void waiting_free(struct waiting *waiting);

/* Returns the one that overflowed, which may be @waiter, or NULL. Take those that are due first. */
struct waiter *waiting_add(struct waiting *waiting, const struct queue_meta *meta,
			   struct waiter *waiter);

/* When the next is to be released, or ~0. */
__u64 waiting_next_ns(const struct waiting *waiting);

/* The next to be released, if that is no later than @now_ns. */
struct waiter *waiting_take(struct waiting *waiting, __u64 now_ns);
