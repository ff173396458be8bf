/* Reading and writing a flow's state, and how long each state lasts. */
#pragma once

#include "bpf/flow/keys.h"
#include "bpf/flow/words.h"
#include "bpf/lib/ranges.h"

/* In the table's seconds, which are 2^30 ns. */
#define HANDSHAKE_S 64
#define OPEN_S 400000 /* five days, as in conntrack */
#define KEEPALIVE_S 10000
#define QUIET_S 120
#define DATAGRAM_S 30
#define STREAM_AFTER_S 2

static __always_inline struct slot_hash flow_hash(__u64 sum)
{
	struct slot_hash hash = slot_hash(&config.secret, sum, 0, config.flow_sets);

	hash.set += PROOF_SETS;
	/* Or the compiler keeps the tag's parts across a lookup, for which registers are short. */
	barrier_var(hash.tag);
	return hash;
}

static __always_inline bool tracking_holds(const volatile struct tracking *tracking,
					   const struct packet *packet)
{
	return tracking->on && (!packet_is(packet, PKT_F_PORTS) ||
				ranges_hold(POLICY_RANGES, &tracking->ports, &packet->port, false));
}

static __always_inline bool flow_is_tracked(const struct packet *packet)
{
	if (packet->protocol == IPPROTO_TCP)
		return tracking_holds(&config.tracked_tcp, packet);
	if (packet->protocol == IPPROTO_UDP)
		return tracking_holds(&config.tracked_udp, packet);
	return config.tracked_others.on;
}

static __always_inline __u32 flow_time(__u64 now_ns)
{
	return now_ns >> 30 & FLOW_TIME_MASK;
}

static __always_inline __u32 flow_lifetime(enum flow_state state)
{
	if (state == FLOW_OPEN || state == FLOW_RESET_SEEN)
		return OPEN_S;
	if (state == FLOW_CLOSING || state == FLOW_STREAM)
		return QUIET_S;
	if (state == FLOW_DATAGRAM)
		return DATAGRAM_S;
	return state == FLOW_NONE ? 0 : HANDSHAKE_S;
}

/* For a TCP flow. */
static __always_inline bool flow_is_one_way(enum flow_state state)
{
	return state == FLOW_DATAGRAM || state == FLOW_STREAM;
}

/* A digit for each state. */
#define RANK(state, rank) ((rank) << 4 * (state))
#define FLOW_RANKS                                                                       \
	(RANK(FLOW_RESET_SEEN, 1) | RANK(FLOW_CLOSING, 1) | RANK(FLOW_SYN_ACK_SENT, 2) | \
	 RANK(FLOW_DATAGRAM, 2) | RANK(FLOW_SYN_SENT, 3) | RANK(FLOW_STREAM, 3) |        \
	 RANK(FLOW_OPEN, 4))

static __always_inline enum flow_state flow_state(union flow_word word, __u32 now)
{
	return word_age(word, now) < flow_lifetime(word.state) ? word.state : FLOW_NONE;
}

/*
 * All that a forger can provoke at once has a low rank. So a flood takes one slot in a set at most
 * from flows that are in use, and after that only replaces its own. 0 for a slot that has lapsed.
 */
__noinline __u64 flow_weight(__u64 bits, __u32 now)
{
	union flow_word word = { bits };
	__u64 age = word_age(word, now), rank = FLOW_RANKS >> 4 * word.state & 15;

	if (age >= flow_lifetime(word.state))
		return 0;
	return (rank - (age > KEEPALIVE_S)) * OPEN_S + OPEN_S - age;
}

static __always_inline __u64 flow_weigh(const void *now, __u32 tag, __u64 word)
{
	return flow_weight(word, *(const __u32 *)now);
}

static __always_inline union flow_word flow_read(__u64 key)
{
	return word_read(flow_hash(key));
}

/* Replaces the word @old, which is 0 for a flow with no slot. Returns false if raced. */
__noinline int flow_write(__u64 key, __u64 old, __u64 next, __u32 now)
{
	return word_replace(flow_hash(key), old, next, flow_weigh, &now);
}

/* For a segment that shows its connection to be open. */
__noinline int flow_open(const struct packet *packet)
{
	union flow_word word;
	__u32 now;

	if (!packet)
		return false;
	now = flow_time(packet->now_ns);
	word = flow_read(flow_sum(packet));
	return flow_write(flow_sum(packet), word.word, flow_word(FLOW_OPEN, now, word.value), now);
}

__noinline int flow_tidy(__u64 key, __u32 now)
{
	words_tidy(flow_hash(key), flow_weigh, &now);
	return 0;
}
