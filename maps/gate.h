/* What the gate asks the program about a request, and the answer. */
#pragma once

#include "maps/layout.h"

/* The text of a request is matched in userspace. Its source is matched here, as a packet's is. */
struct gate_question {
	struct address source;
	/* For each limit: what names its bucket in place of the source, or 0. See gate_alias(). */
	__u64 aliases[LIMIT_COUNT];
	__u16 classes[LIMIT_COUNT]; /* a bit for each class whose text the request fits */
	/*
	 * A bit for each limit. Unless all that are probed have room for `room` requests, the
	 * answer is GATE_NO_ROOM, and nothing is counted. Those that are waived have no further
	 * say.
	 */
	__u16 probed, waived;
	__u8 room;
	__u8 requests; /* that it costs */
	__u8 ipv6;
	__u8 spared; /* the source stands for other clients, and earns no penalty */
	__u16 pad;
	__u32 verdict; /* which the program writes */
};

ASSERT_SIZE(struct gate_question, 200);

/* A system call costs as much as several questions. So many fit in the page of a test run. */
#define QUESTIONS_AT_ONCE 16

#define GATE_NO_ROOM 0xff

/* Any other verdict is a reason, and above it the index of the limit that refused. */
#define GATE_REFUSER_SHIFT 8
/* If a share's guarantee paid for an admitted request: its limit there, and its class above. */
#define GATE_SHARE_SHIFT 16

/* An IPv6 /64 that no sender has, since it is multicast. So it is a source to all other code. */
static inline __u64 gate_alias(__u64 digest)
{
	return digest | 0xffULL << 56;
}
