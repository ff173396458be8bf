/* Lasting words that CPUs, and the service, update atomically. */
#pragma once

#include "maps/layout.h"

/* Fixed limits over all sources, on what anyone can provoke. Keep their numbers. */
enum ratelimit {
	RATELIMIT_DHCP,
	RATELIMIT_TOO_BIG,
	RATELIMIT_MLD,
	RATELIMIT_RESET,
	RATELIMIT_TEARDOWN,
	RATELIMIT_DIVERT,
	RATELIMIT_REFUSAL_SAMPLE,
	RATELIMIT_DISPLACE,
	RATELIMIT_SWEEP,
	RATELIMIT_ANSWER,
	RATELIMIT_CAPTURE,
};

#define MAX_RATELIMITS 24

#define DHCP_PER_S 20
#define TOO_BIG_PER_S 100
#define MLD_QUERIES_PER_S 100
#define RESETS_PER_S 1000
#define TEARDOWNS_PER_S 10000
#define REFUSAL_SAMPLES_PER_S 10
#define DIVERTS_PER_S 1000
/* Or one source's flood would go to the service whole, and crowd out the packets of others. */
#define DISPLACEMENTS_PER_S 10000
/* Steps in search of an expired penalty, while the quota is full: a few percent of a CPU. */
#define SWEEPS_PER_S 250000

#define REINJECT_COOKIES 4096
/* A process can be killed while it holds the lock. */
#define EARNED_LOCK_NS NS_PER_S

struct sync_state {
	/* Raised when a rate changes. Every packet reads it, so it has a line to itself. */
	__u64 clock_epoch;
	__u64 pad[7];
	__u64 ratelimit_tat_ns[MAX_RATELIMITS];
	__u64 earned_locked_until_ns; /* guards the queue `earned`, and its entries in the dynset */
	__u64 diverted_ns;	      /* when XDP last diverted a SYN */
	__u64 unsteered;	      /* how many it has diverted since tc last saw one */
	__u64 stolen_ns;	      /* when NAT last took one from its listener */
	__u64 saw_container;	      /* a handshake has ended in another namespace */
	__u64 missed_closes; /* sockops was off its hook since the counts were last checked */
	__u64 gap[2];
	/* Packets read these four, and they change at most once a tick. */
	__u64 egress_ns;	/* when the egress hook last ran */
	__u64 unanswered_ns;	/* not 0 if this side has since sent a segment that it missed */
	__u64 challenged_ns;	/* when `verify` last refused a SYN */
	__u64 cookies_until_ns; /* SYN cookies of ours may still come back */
	__u64 spare[20];
	/*
	 * Generic XDP sees a frame again when the service releases it from a queue. So the service
	 * appends a random cookie, which it also puts here at cookie % REINJECT_COOKIES. The
	 * program clears that word as it lets the frame by, so whoever sees a cookie sees a spent
	 * one.
	 */
	__u64 reinject_cookies[REINJECT_COOKIES];
};

ASSERT_SIZE(struct sync_state, 33280);
