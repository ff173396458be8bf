/* The limits that are put in a loaded program, and the evidence on which each may refuse. */
#pragma once

#include "maps/config.h"
#include "maps/flood/signature.h"

#define MAX_LIVE_LIMITS 16
/* Where a packet's limit is given by number, these follow the policy's. */
#define FIRST_LIVE_LIMIT 64
/* Proven SYNs have at least this rate, so that a crowd of real clients is not held to a flood's. */
#define LEAST_PROVEN_PER_S 5000

/* Why a packet can be refused at no cost to an honest client. bpf/flow/evidence.h decides. */
enum evidence {
	EVIDENCE_NONE,
	EVIDENCE_CLOSED,     /* nothing listens there */
	EVIDENCE_REJECTED,   /* it is forwarded to hosts that answer such packets with errors */
	EVIDENCE_UNASKED,    /* it answers nothing that this side asked */
	EVIDENCE_VERIFIABLE, /* it can be challenged */
	EVIDENCE_UNREPEATED, /* a QUIC Initial, which a real client sends again */
	EVIDENCE_IGNORED,    /* the service answers its clients, and not this sender */
	EVIDENCE_HARM,	     /* never a packet's own: userspace has measured it */
};

/* Whether it needs no comparison with the usual traffic: no honest packet has it. */
static inline bool evidence_suffices(enum evidence evidence)
{
	return evidence == EVIDENCE_CLOSED || evidence == EVIDENCE_UNASKED ||
	       evidence == EVIDENCE_IGNORED;
}

enum harm {
	HARM_SOCKET,
	HARM_CARD,
	HARM_CORE,
	HARM_CONNTRACK,
	HARM_COUNT,
};

/* A limit that lapses by itself. */
struct live_limit {
	__u64 until_ns;
	__u32 per_s;
	__u8 verifies;
	__u8 observes;
	__u8 manual;
	__u8 evidence; /* that a packet must have, unless this is none, or harm */
	__u64 since_ns;
	__u64 flood_per_s;
	__u64 refused_before; /* by the earlier limits of its index */
	char text[464];
	__u8 per_sender; /* the rate is each address's, and holds for established flows too */
	__u8 dormant;	 /* its flood has ended, and it waits for the next pulse */
	__u8 harm;	 /* an enum harm, with EVIDENCE_HARM */
	__u8 pad[5];
	struct signature
		signature; /* userspace finds floods by this, and compiles the match from it */
};

ASSERT_SIZE(struct live_limit, 2672);

/* Room for the four kinds of ranges and the two of prefixes. */
#define LIVE_RANGES (4 * MAX_ALTERNATIVES)
#define LIVE_PREFIXES (2 * MAX_ALTERNATIVES)

struct live_match {
	struct match_config match;
	struct port_range ranges[LIVE_RANGES];
	struct prefix_config prefixes[LIVE_PREFIXES];
};

/* By the allowances of bpf/proof/allowance.h. */
enum live_bucket {
	LIVE_UNPROVEN,
	LIVE_PROVEN,
	/* These have credit. */
	LIVE_RESENT,
	LIVE_RENUMBERED,
	LIVE_UNSPENT,
	LIVE_BUCKETS,
};

struct live_limits {
	struct live_limit limits[MAX_LIVE_LIMITS];
	struct live_match matches[MAX_LIVE_LIMITS];
	__u64 tat_ns[MAX_LIVE_LIMITS][LIVE_BUCKETS];
	/* Resent SYNs that have passed beyond those, less the handshakes that have completed. */
	__s64 syns_on_credit[LIVE_BUCKETS];
	/* What the service reports, and does not limit. The program does not read it. */
	struct live_limit surge;
};

ASSERT_SIZE(struct live_limits, 60568);

/* For a packet that fits the limit's match. @flags and @evidence are as a sample has them. */
static inline __attribute__((always_inline)) bool
live_limit_may_refuse(const struct live_limit *limit, __u32 flags, enum evidence evidence)
{
	if (flags & PKT_F_ESTABLISHED)
		return limit->per_sender;
	if (limit->evidence == EVIDENCE_NONE || limit->evidence == EVIDENCE_HARM)
		return true;
	/* An operator's limit outlasts a policy that gathers evidence. */
	return limit->evidence == evidence || (limit->manual && !(flags & PKT_F_JUDGED));
}
