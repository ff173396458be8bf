/*
 * How long a limit on evidence lasts. It is renewed while its flood goes on. After that it stays
 * dormant for a while, so that the next pulse meets it from the first packet.
 */
#pragma once

#include "kernel/generation.h"

/* A limit outlives its flood, or the service, by this much. */
#define LEASE_NS (20 * NS_PER_S)
/* Less than this, of all the floods with one kind of evidence, is not worth a limit. */
#define LEAST_LIMITED_PER_S 1000

struct leases {
	__u64 hit_ns[MAX_LIVE_LIMITS]; /* when each live limit last had its flood */
	/* These two are as of the last review. */
	double limited_per_s[EVIDENCE_HARM]; /* the floods that have limits */
	__u32 busy; /* the live limits that have a flood, or that an operator has applied */
};

/* Takes the packets that the live limits have in hand out of @traffic, and renews what is due. */
void leases_review(struct leases *leases, const struct generation *gen, struct traffic *traffic);

/* Only the first of those. */
void leases_set_aside(const struct generation *gen, struct traffic *traffic);
