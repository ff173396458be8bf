/* Telling floods from crowds, and choosing a limit for each flood. */
#pragma once

#include "kernel/attach/iface.h"
#include "maps/samples.h"
#include "policy/policy.h"

#define MAX_ATTACKS 8
/* Less than this harms nothing, and is never called a flood. */
#define LEAST_FLOOD_PER_S 200

struct attack {
	struct slot_limit limit;
	double bits_per_s;
	double usual_per_s; /* of packets that fit the limit */
	double flood_share; /* of all that is above the usual */
	double rest_share;  /* of the traffic that is known to be honest */
	bool spares_flows;  /* its limit needs `established: false` */
	/* It may refuse a tunnel, a stream, or new clients that there is no way to verify. */
	bool is_blunt;
};

struct finding {
	double per_s, usual_per_s;
	bool has_baseline;
	bool surge; /* besides the attacks */
	char surge_text[128];
	int count;
	struct attack attacks[MAX_ATTACKS]; /* the largest first */
};

/* @baseline may be empty. @live is where the samples are from, or NULL for a capture. */
void attacks_find(const struct traffic *now, const struct traffic *baseline,
		  const struct iface *live, struct finding *finding);
