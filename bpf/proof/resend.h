/*
 * Telling a SYN that is sent again, as every real TCP does when it gets no answer that it can use.
 * A forger can do so too, so this earns an allowance, and no more. maps/tcp/resend.h has the
 * layout.
 */
#pragma once

#include "bpf/flow/keys.h"

/* No TCP retransmits sooner than 200 ms, or a SYN for the first or second time later than 8 s. */
#define RESEND_LEAST_NS (170 * NS_PER_MS)
#define RESEND_MOST_NS (8 * NS_PER_S)

enum resend {
	RESEND_NONE,
	RESEND_SAME,
	RESEND_RENUMBERED,	   /* its tuple is the same, but not its sequence number */
	RESEND_RENUMBERED_AT_ONCE, /* the same, but too soon to earn anything */
};

/* Leaves a mark for the SYN. CPUs that race may lose one, which costs a retransmission. */
static __always_inline enum resend resend_note(const struct packet *packet)
{
	struct slot_hash hash = slot_hash(&config.secret, flow_sum(packet), 0, RESEND_SETS);
	struct resend_set *set = array_lookup(&resends, hash.set);
	union resend_mark mark = { .tuple = hash.tag >> 16,
				   .seq = flow_part(PART_NUMBER, packet->seq) >> 56,
				   .time = packet->now_ns >> RESEND_TIME_SHIFT };

	if (!set)
		return RESEND_NONE;
#pragma unroll
	for (int i = 0; i < RESEND_WAYS; i++) {
		union resend_mark old = set->marks[i];
		__u64 age_ns = (__u64)((mark.time - old.time) & RESEND_TIME_MASK)
			       << RESEND_TIME_SHIFT;

		if (old.tuple != mark.tuple)
			continue;
		if (age_ns < RESEND_LEAST_NS)
			mark.time = old.time;
		set->marks[i] = mark;
		if (age_ns > RESEND_MOST_NS)
			return RESEND_NONE;
		if (age_ns < RESEND_LEAST_NS)
			return old.seq == mark.seq ? RESEND_NONE : RESEND_RENUMBERED_AT_ONCE;
		return old.seq == mark.seq ? RESEND_SAME : RESEND_RENUMBERED;
	}
#pragma unroll
	for (int i = RESEND_WAYS - 1; i > 0; i--)
		set->marks[i] = set->marks[i - 1];
	set->marks[0] = mark;
	return RESEND_NONE;
}
