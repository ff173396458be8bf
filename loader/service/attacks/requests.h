/* Attacks of requests, from what the gate answers and what is shed for the origin's sake. */
#pragma once

#include "kernel/state/counters.h"
#include "service/attacks/senders.h"
#include "service/attacks/tracker.h"

/* The gate's last second. */
struct request_second {
	__u64 admitted, refused;
	__u64 forbidden; /* of those refused: denied or banned */
	struct sender_buckets refused_senders;
};

/* A second in which requests were shed because of a flood. */
struct shedding_note {
	const char *signature; /* or NULL */
	const char *action, *reason;
	__u64 refused;
	double latency_ms, usual_latency_ms;
	__u64 errors;
};

/* Starts as zeros. */
struct request_watch {
	struct totals before;
	__u64 shedding_until_ns;
	bool has_signature; /* from that shedding */
};

/* The live attack of requests, or NULL. */
struct tracked_attack *requests_attack(struct attack_tracker *tracker);

int requests_sight(struct request_watch *watch, struct attack_tracker *tracker,
		   const struct generation *gen, const struct request_second *second,
		   struct error *err);
void requests_note_shedding(struct request_watch *watch, struct attack_tracker *tracker,
			    const struct shedding_note *note);
