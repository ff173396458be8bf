/* Telling a flood of requests from a crowd, and choosing the gate limit that stops it. */
#pragma once

#include "flood/requests/samples.h"
#include "policy/policy.h"

#define MAX_REQUEST_FLOODS 4
#define SUSPECT_SAMPLES 2048
#define USUAL_SAMPLES 4096
/* Of the usual requests. `adaptive` applies no limits that together fit more. */
#define MOST_USUAL_SHARE 0.01
/* Beyond this, a time is a download's or a long poll's, or a wait in a queue. */
#define MOST_COUNTED_MS 10000

struct request_flood {
	double per_s;
	double busy;	    /* seconds of the origin's time that it asks for each second */
	double flood_share; /* of the time that is above the usual */
	double usual_share; /* of the usual requests, or of their time if that is more */
	__u8 is_safe;	    /* with those before it, it is known to fit under MOST_USUAL_SHARE */
	__u8 is_applied;
	char description[382];
};

/* Plain data, so that a worker can pass it on. */
struct request_finding {
	double per_s, usual_per_s;
	double surge_per_s; /* of what is far above the usual, and like it; or 0 */
	__u8 has_baseline;
	__u8 is_timed; /* otherwise costs are guessed from the paths */
	__u32 count;
	struct request_flood floods[MAX_REQUEST_FLOODS]; /* the costliest first */
	char policy[14000];				 /* with a limit for each, in that order */
};

static inline double request_counted_ms(float ms)
{
	if (ms < 0)
		return 0;
	return ms < MOST_COUNTED_MS ? ms : MOST_COUNTED_MS;
}

/* Whether @now has clearly more requests a second than @usual, or more of the origin's time. */
bool request_traffic_exceeds(struct request_traffic *now, struct request_traffic *usual);

/* With too little of @usual, it guesses, and only if the origin @is_strained or looks so. */
void request_floods_find(struct request_traffic *now, struct request_traffic *usual,
			 bool is_strained, struct request_finding *finding);

/* Makes one that has come from another process safe to use and to print. */
void request_finding_sanitise(struct request_finding *finding);
/* Its limits. NULL if it has none, or if their text is not valid. Free it. */
struct policy *request_finding_policy(const struct request_finding *finding);
