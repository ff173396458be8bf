/* Telling floods from crowds, and choosing a limit for each flood. */
#pragma once

#include "kernel/attach/iface.h"
#include "maps/flood/samples.h"
#include "policy/policy.h"

#define MAX_ATTACKS MAX_LIVE_LIMITS
/* Less than this harms nothing, and is never called a flood. */
#define LEAST_FLOOD_PER_S 200
/* No more than a tunnel or a stream may have. */
#define FEW_SENDERS 32

struct attack {
	struct live_limit limit; /* with EVIDENCE_NONE if it is only unusual */
	double bits_per_s;
	double usual_per_s; /* of packets that fit the limit */
	double flood_share; /* of all that is above the usual */
	double rest_share;  /* of the traffic that is known to be honest */
	bool spares_flows;  /* its limit needs `established: false` */
	/* It may refuse a tunnel, a stream, or new clients that there is no way to verify. */
	bool is_blunt;
	size_t samples;
	size_t senders, ports; /* among those */
	bool has_few_senders;
	bool is_local; /* all of it is for this host's own addresses */
};

struct finding {
	double per_s, usual_per_s;
	bool has_baseline;
	bool surge; /* besides the attacks */
	double surge_per_s;
	char surge_text[128];
	int count;
	struct attack attacks[MAX_ATTACKS]; /* the largest first */
};

struct search_scope {
	const struct iface *iface; /* where the samples are from, or NULL for a capture */
	bool has_all_evidence;	   /* the program has judged every packet, as under `adaptive` */
	bool only_evidence;	   /* which is much quicker to search */
	double least_per_s;	   /* of a flood whose evidence suffices */
};

/* @baseline may be empty. */
void attacks_find(const struct traffic *now, const struct traffic *baseline,
		  const struct search_scope *scope, struct finding *finding);
