/*
 * The flows on which this side has sent, and the SYNs whose senders have proved themselves. Both
 * are in the map `flows`: the sets of proofs, then those of flows, then a summary of each set. A
 * word is a state, a time, and 32 bits that the state defines.
 */
#pragma once

#include "maps/table.h"

#define PROOF_SETS 32768
#define MIN_FLOW_SETS 4096
/* One byte each. Either kind of set comes in multiples of this. */
#define SUMMARIES_PER_ENTRY 64

static inline __u8 summary_bit(__u32 tag)
{
	return 1 << (tag >> 29);
}

static inline __attribute__((always_inline)) __u8 set_summary(const struct set *set)
{
	__u8 summary = 0;

	for (int i = 0; i < SET_SLOTS; i++) {
		__u32 tag = set->tags[i];

		/* With no branch, which the verifier would have to follow both ways. */
		summary |= (tag & TAG_TAKEN) / TAG_TAKEN * summary_bit(tag);
	}
	return summary;
}

enum flow_state {
	FLOW_NONE,
	/* These two hold the acknowledgement number that will complete the handshake. */
	FLOW_SYN_ACK_SENT,
	FLOW_SYN_SENT,
	FLOW_OPEN,
	FLOW_RESET_SEEN, /* which anyone may have forged, so it only makes room sooner */
	FLOW_CLOSING,
	/* These two hold the time of the first. For TCP, they say that no answer was seen. */
	FLOW_DATAGRAM,
	FLOW_STREAM,
};

enum proof_state {
	PROOF_NONE,
	PROOF_SPENT, /* holds the epoch of the challenge, so that its answer cannot be replayed */
	PROOF_GIVEN,
	PROOF_PROBED,
};

union flow_word {
	__u64 word;
	struct {
		__u32 value;
		__u32 time : 29; /* of a flow in 2^30 ns, and of a proof in 2^20 */
		__u32 state : 3;
	};
};

ASSERT_SIZE(union flow_word, 8);

#define FLOW_TIME_MASK ((1U << 29) - 1)

/* Derived from the secret. Nothing that a client sees tells it anything of these. */
struct flow_secret {
	__u64 multipliers[12];
	__u64 siphash[2];
};
