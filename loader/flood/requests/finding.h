/* What a search of requests has found. */
#pragma once

#include "policy/policy.h"

#define MAX_REQUEST_FLOODS 4

struct request_flood {
	double per_s;
	double time_share;  /* of all the origin's time that is asked for */
	double flood_share; /* of the time that is above the usual */
	double usual_share; /* of the usual requests, or of their time if that is more */
	__u8 is_safe;	    /* with those before it, it is known to fit under 1% of the usual */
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

/* Makes one that has come from another process safe to use and to print. */
void request_finding_sanitise(struct request_finding *finding);
/* Its limits. NULL if it has none, or if their text is not valid. Free it. */
struct policy *request_finding_policy(const struct request_finding *finding);
