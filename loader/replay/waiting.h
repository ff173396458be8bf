/*
 * The packets in leaky buckets' queues. A release time belongs to a queue, not to a packet: whoever
 * is first in line then leaves. So when the oldest is displaced, the rest move up at no cost.
 */
#pragma once

#include "base/address.h"
#include "maps/ticket.h"

struct waiter {
	struct prefix source;
	__u64 arrived_ns;
	__u64 left_ns;
};

struct waiting;

struct waiting *waiting_new(void);
void waiting_free(struct waiting *waiting);

/* Returns true if a packet overflowed, which is then in @lost. Take those that are due first. */
bool waiting_add(struct waiting *waiting, const struct ticket *ticket, const struct prefix *source,
		 struct waiter *lost);

/* Takes the next packet to be released, if that is no later than @now_ns. */
bool waiting_take(struct waiting *waiting, __u64 now_ns, struct waiter *released);
