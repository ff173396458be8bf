/* Attacks of requests, from what the gate answers and how the origin fares. */
#pragma once

#include "kernel/state/counters.h"
#include "service/attacks/senders.h"
#include "service/attacks/tracker.h"

/* The gate's last second. */
struct request_second {
	__u64 admitted, refused;
	__u64 forbidden; /* of those refused: denied or banned */
	struct sender_buckets refused_senders;
	const char *signature; /* of the flood that is named now, or NULL */
	/* Of the origin. All are 0 if it is not measured. */
	bool is_strained;
	__u64 shed; /* or observed */
	__u64 errors, latency_ms, unloaded_ms;
};

/* The live attack of requests, or NULL. */
struct tracked_attack *requests_attack(struct attack_tracker *tracker);

/* @before is the counters as of the last call. */
int requests_sight(struct totals *before, struct attack_tracker *tracker,
		   const struct generation *gen, const struct request_second *second,
		   struct error *err);
