/* Every packet is counted once, under the reason for its verdict. */
#pragma once

#include "maps/flood/samples.h"

struct counter {
	__u64 packets;
	__u64 bytes;
};

#define PASS_REASONS(X)                                                     \
	X(admitted)  /* by every limit that matched */                      \
	X(unmatched) /* by any limit */                                     \
	X(allowed)                                                          \
	X(non_ip)                                                           \
	X(neighbour_discovery)                                              \
	X(dhcp)                                                             \
	X(too_big)                                                          \
	X(fragment)    /* showed no port, and fitted the fragment bucket */ \
	X(observed)    /* would have been refused */                        \
	X(unconfirmed) /* the policy's deadline has gone by */

#define REFUSE_REASONS(X) \
	X(limited)        \
	X(reset)          \
	X(redirected)     \
	X(diverted)       \
	X(denied)         \
	X(banned)         \
	X(fragment_flood) \
	X(unparsed)       \
	X(contended) /* other CPUs won every race for its bucket */

#define REASON_FIELD(name) struct counter name;
#define REASON_CONSTANT(name) REASON_##name,

/* The public `counters` map: one of these for each CPU, at key 0. */
struct counters {
	struct {
		PASS_REASONS(REASON_FIELD)
	} passed;
	struct {
		REFUSE_REASONS(REASON_FIELD)
	} refused;
	struct counter queued; /* sent to wait in userspace */
};

/*
 * The shape of `counters` is frozen. A newer reason counts there under the nearest old one, and
 * again in the map `details`, in this order. Add new ones at the end.
 */
#define NEWER_REASONS(X)                                                  \
	X(mld_query, neighbour_discovery)                                 \
	X(challenged, reset)  /* a SYN was asked to prove its source */   \
	X(proof, reset)	      /* the answer to that */                    \
	X(truncated, reset)   /* a DNS query was told to come over TCP */ \
	X(cookie, reset)      /* a SYN was answered with a SYN cookie */  \
	X(twin_syn, unparsed) /* the same SYN has just gone to another port */

#define NEWER_CONSTANT(name, public) REASON_##name,

/* The first of these index struct counters as an array. */
enum reason {
	PASS_REASONS(REASON_CONSTANT) REFUSE_REASONS(REASON_CONSTANT) REASON_queued,
	NEWER_REASONS(NEWER_CONSTANT) REASON_COUNT,
};

#define PUBLIC_REASONS (REASON_queued + 1)
/* From a stage that leaves the packet to the next. */
#define REASON_NONE REASON_COUNT

ASSERT_SIZE(struct counters, 320);
ASSERT_SIZE(struct counters, PUBLIC_REASONS * sizeof(struct counter));

/* Entries of `details`, after those of the newer reasons. */
enum detail {
	DETAIL_RESENT_ADMITTED = 11, /* a SYN, for being sent again */
	DETAIL_COOKIE_RETURNED,
	/* The old reasons that share their entries of `counters`. Layout 2 had none of these. */
	DETAIL_NEIGHBOUR_DISCOVERY,
	DETAIL_RESET,
	DETAIL_UNPARSED,
};

_Static_assert(REASON_COUNT - PUBLIC_REASONS <= DETAIL_RESENT_ADMITTED, "too many reasons");

/* These entries count what each limit of maps/flood/live_limits.h refuses, or would. */
#define LIVE_DETAILS 16
/* These count what each joined interface passes, and then what it refuses. */
#define IFACE_DETAILS 32
#define MAX_DETAILS (IFACE_DETAILS + 2 * MAX_IFACES)

/* The first four live limits keep the entries that they had in layout 2, which are the last four.
 */
static inline __u32 live_detail(__u32 index)
{
	return LIVE_DETAILS + (index + MAX_LIVE_LIMITS - LAYOUT2_LIVE_LIMITS) % MAX_LIVE_LIMITS;
}

#define REASON_BIT(name) (1U << REASON_##name)
#define OR_REASON_BIT(name) | REASON_BIT(name)
#define OR_SHARING_BITS(name, public) | REASON_BIT(name) | REASON_BIT(public)
#define RETURN_IF_NEWER(name, public) \
	if (reason == REASON_##name)  \
		return REASON_##public;

static inline __attribute__((always_inline)) bool reason_refuses(enum reason reason)
{
	const __u32 passing =
		REASON_BIT(queued) | REASON_BIT(mld_query) PASS_REASONS(OR_REASON_BIT);

	return !(passing >> reason & 1);
}

/* Whether one of the limits refused it. */
static inline __attribute__((always_inline)) bool reason_has_limit(enum reason reason)
{
	const __u32 limitless = REASON_BIT(denied) | REASON_BIT(banned) | REASON_BIT(unparsed) |
				REASON_BIT(twin_syn);

	return reason_refuses(reason) && !(limitless >> reason & 1);
}

/* The reason that it counts under in `counters`. */
static inline __attribute__((always_inline)) enum reason reason_in_public(enum reason reason)
{
	NEWER_REASONS(RETURN_IF_NEWER)
	return reason;
}

/* Whether it shares its entry of `counters`, and so has one of `details`. */
static inline __attribute__((always_inline)) bool reason_has_detail(enum reason reason)
{
	return (0 NEWER_REASONS(OR_SHARING_BITS)) >> reason & 1;
}

static inline __attribute__((always_inline)) __u32 reason_detail(enum reason reason)
{
	if (reason >= PUBLIC_REASONS)
		return reason - PUBLIC_REASONS;
	if (reason == REASON_reset)
		return DETAIL_RESET;
	return reason == REASON_unparsed ? DETAIL_UNPARSED : DETAIL_NEIGHBOUR_DISCOVERY;
}

/* One for each limit ID and CPU. */
struct limit_counters {
	struct counter passed;
	struct counter refused;
	struct counter would_refuse;
	__u64 lost; /* slots given to another source while still in debt */
	__u64 penalties;
};

ASSERT_SIZE(struct limit_counters, 64);
