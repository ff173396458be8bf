/*
 * Who is sending, from a sample of packets. CPUs write here without a lock, so counts are
 * estimates, and a reader believes an address only if it fits its tag.
 */
#pragma once

#include "maps/pkt_event.h"
#include "maps/table.h"

#define TALKER_SETS 2048
#define TALKER_WAYS 4
#define TALKER_PORTS 4
#define REFUSAL_RING 64

/* Over all CPUs, however large the flood. Below this, every packet is a sample. */
#define SAMPLES_PER_S 200000
#define SCORE_HALF_LIFE_NS (4 * NS_PER_S)

struct talker_port {
	__u16 port; /* 0 for a protocol that has none */
	__u8 protocol;
	__u8 pad;
	__u32 votes;
};

/* An IPv4 address or an IPv6 /64. */
struct talker {
	__u64 address; /* its top 64 bits */
	__u32 tag;
	__u32 ipv6;
	__u64 score; /* packets, less those of rivals for the slot, fading with time */
	__u64 last_ns;
	/* Since it took the slot. */
	__u64 since_ns;
	__u64 passed;
	__u64 refused;
	__u64 bytes;
	struct talker_port ports[TALKER_PORTS];
	__u64 pad[4];
};

ASSERT_SIZE(struct talker, 128);

struct top_talkers {
	struct talker talkers[TALKER_SETS][TALKER_WAYS];
	__u64 refusal_count; /* the next goes at this, modulo the ring */
	struct pkt_event refusals[REFUSAL_RING];
};

ASSERT_SIZE(struct top_talkers, 1051656);

static inline __u64 talker_score(const struct talker *talker, __u64 now_ns)
{
	__u64 now = now_ns / SCORE_HALF_LIFE_NS, then = talker->last_ns / SCORE_HALF_LIFE_NS;

	return talker->score >> (now > then ? at_most(now - then, 63) : 0);
}
