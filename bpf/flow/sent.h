/* What a packet that this side sends does to the state of its flow. */
#pragma once

#include "bpf/flow/flow_table.h"

struct sent {
	__u64 sum;
	__u32 now;
	__u32 seq;
	__u8 protocol;
	__u8 tcp_flags;
	bool has_data;
};

/*
 * A forger can make this side send a SYN-ACK, a reset, or a bare ACK during a handshake, and none
 * of those opens a flow while its handshake has a word. Any other segment shows a connection,
 * perhaps one older than the program.
 */
static __always_inline __u64 segment_sent(const struct sent *sent, union flow_word old)
{
	enum flow_state state = flow_state(old, sent->now);
	bool is_connected = state == FLOW_OPEN || state == FLOW_RESET_SEEN || state == FLOW_CLOSING;
	__u8 flags = sent->tcp_flags;

	/* The answer that was missing has come, and the flow is judged by that alone. */
	if (flow_is_one_way(state)) {
		old.word = 0;
		state = FLOW_NONE;
	}
	if (flags & TCP_F_SYN) {
		if (is_connected && old.value == sent->seq + 1)
			return old.word;
		return flow_word(flags & TCP_F_ACK ? FLOW_SYN_ACK_SENT : FLOW_SYN_SENT, sent->now,
				 sent->seq + 1);
	}
	if (flags & TCP_F_RST) {
		if (!is_connected || state == FLOW_CLOSING)
			return old.word;
	} else if (state != FLOW_NONE && !is_connected && !sent->has_data) {
		return old.word;
	}
	if (flags & (TCP_F_FIN | TCP_F_RST) || state == FLOW_CLOSING)
		return flow_word(FLOW_CLOSING, sent->now, old.value);
	return flow_word(FLOW_OPEN, sent->now, old.value);
}

static __always_inline __u64 datagram_sent(const struct sent *sent, union flow_word old)
{
	__u32 first = flow_state(old, sent->now) ? old.value : sent->now;

	return flow_word(sent->now - first >= STREAM_AFTER_S ? FLOW_STREAM : FLOW_DATAGRAM,
			 sent->now, first);
}

enum noted {
	NOTED_RACED,
	NOTED_NOTHING, /* it opens no flow */
	NOTED_SAME,
	NOTED_NEWS, /* which a flow has about once a second */
};

/* Most packets find the word as they would leave it, and write nothing. */
__noinline int flow_note_sent(const struct sent *sent)
{
	union flow_word old;
	__u64 next;

	if (!sent)
		return NOTED_NOTHING;
	old = flow_read(sent->sum);
	next = sent->protocol == IPPROTO_TCP ? segment_sent(sent, old) : datagram_sent(sent, old);
	if (next == old.word)
		return old.time == sent->now ? NOTED_SAME : NOTED_NOTHING;
	return flow_write(sent->sum, old.word, next, sent->now) ? NOTED_NEWS : NOTED_RACED;
}
