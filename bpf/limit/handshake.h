/*
 * Limiting handshakes. While SYNs are verified, more of them pass than a limit allows connections,
 * so it has its say again as each handshake completes. One that has no room stops the final ACK,
 * and the connection waits for the next segment or SYN-ACK. CPUs that race may each take the last
 * room.
 *
 * The limits match a handshake as they would its SYN, so it has a limiter of its own.
 */
#pragma once

#include "bpf/classify/known.h"
#include "bpf/limit/limits.h"

enum handshake {
	HANDSHAKE_CHARGE = 1 << 0,    /* or else it is only checked */
	HANDSHAKE_BY_COOKIE = 1 << 1, /* its SYN was charged to no limit, so all of them meet it */
};

static __always_inline bool handshake_meets(__u64 index, __u32 how)
{
	if (how & HANDSHAKE_BY_COOKIE)
		return is_at(index, AT_DRIVER) && !config.limits[index].observe;
	return limits_completions(index);
}

static __always_inline enum allowance_kind handshake_allowance(__u64 index)
{
	return limits_completions(index) ? ALLOWANCE_COMPLETED : ALLOWANCE_CONFIRMED;
}

/* Makes the packet of @limiter the SYN of @segment, which is that SYN or the final ACK. */
__noinline int handshake_begin(struct limiter *limiter, const struct packet *segment)
{
	struct packet *syn;

	if (!limiter || !segment)
		return 0;
	syn = &limiter->packet;
	*syn = *segment;
	time_update(&limiter->clock);
	clocks_stamp(limiter);
	if (packet_is_syn(segment))
		return 0;
	syn->flags = (segment->flags & ~(PKT_F_ESTABLISHED | PKT_F_REQUEST)) | PKT_F_OPENS;
	syn->tcp_flags = TCP_F_SYN;
	syn->seq--;
	if (known_matters(syn))
		known_apply(syn);
	return 0;
}

/* One pass over the limits. Returns the first that has no room, or NO_LIMIT. */
__noinline int handshake_try(struct limiter *limiter, __u32 how)
{
	__u32 operation = how & HANDSHAKE_CHARGE ? TAKE : TAKE | CHECK_ONLY;

	if (!limiter)
		return NO_LIMIT;
	for_each_bounded(index, 0, config.limit_count, MAX_LIMITS) {
		if (!handshake_meets(index, how))
			continue;
		limiter->allowance = handshake_allowance(index);
		if (limit_apply(limiter, index, operation) != FITS && operation != TAKE)
			return index;
	}
	return NO_LIMIT;
}

/* Returns the limit that has no room for the handshake of @segment, or NO_LIMIT. */
static __always_inline __u32 handshake_refuser(struct limiter *limiter,
					       const struct packet *segment, __u32 how)
{
	__u32 refuser;

	handshake_begin(limiter, segment);
	refuser = handshake_try(limiter, how & ~HANDSHAKE_CHARGE);
	if (refuser == NO_LIMIT && how & HANDSHAKE_CHARGE)
		handshake_try(limiter, how);
	return refuser;
}
