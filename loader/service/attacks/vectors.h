/* Giving an attack its signatures, from the samples of one second. */
#pragma once

#include "service/attacks/tracker.h"

#define NO_LIVE_LIMIT MAX_LIVE_LIMITS

struct weighed_sample {
	struct pkt_sample sample;
	struct prefix destination;
	double packets;	 /* that it stands for, so that the sums agree with the counters */
	int limit;	 /* the first live limit that is at work and fits it, or NO_LIVE_LIMIT */
	bool is_hostile; /* it was refused, or it fits such a limit */
	bool is_flood;	 /* that, or it passed with one of the attack's signatures */
};

struct sample_run {
	struct weighed_sample *items;
	size_t count;
};

#define for_each_sample(it, run) \
	for (struct weighed_sample * (it) = (run).items; (it) < (run).items + (run).count; (it)++)

/* Fits a signature to what the attack has none for, notes each one's rate, and sets is_flood. */
void vectors_update(struct tracked_attack *attack, struct sample_run run,
		    const struct sighting *sighting);
