/*
 * How a queued packet tells the service when to release it. XDP metadata is not to be had on every
 * kernel, and a program that resizes packets cannot share the hook. So the metadata goes in an
 * array, and its number takes the place of four bytes of the frame's source address.
 */
#pragma once

#include "maps/layout.h"

#define QUEUE_METAS 32768
#define QUEUE_META_OFFSET 8
#define MAX_RX_QUEUES 256
/* What an AF_XDP buffer holds. A larger packet cannot wait. */
#define MAX_QUEUED_BYTES 3840

struct queue_meta {
	__u32 number;	 /* it is at number % QUEUE_METAS, until that comes round again */
	__u32 displaced; /* the frame's own four bytes */
	__u64 bucket;	 /* the same for all that wait in one queue, and for no others */
	__u64 at_ns;
	/* It is this much token time early, on a clock of this rate. */
	__u64 early;
	__u64 rate_tt;
	__u32 period_ms;
	__u8 limit_id;
	/* The queue is full. The oldest goes, the rest move up, and this takes the last place. */
	__u8 displaces;
	__u8 pad[2];
};

ASSERT_SIZE(struct queue_meta, 48);

/* The program counts the first, and the service the rest. */
struct queue_counters {
	__u64 queued;
	__u64 delivered;
	__u64 overflowed;
	__u64 waited_us; /* by all that were delivered */
};

ASSERT_SIZE(struct queue_counters, 32);

static inline __u64 queue_delay_ns(const struct queue_meta *meta)
{
	return (unsigned __int128)meta->early * meta->period_ms * NS_PER_MS / meta->rate_tt;
}
