/* Telling a flood of requests from a crowd, and choosing the gate limit that stops it. */
#pragma once

#include "flood/requests/finding.h"
#include "flood/requests/samples.h"

#define SUSPECT_SAMPLES 2048
#define USUAL_SAMPLES 4096
/* Of the usual requests. `adaptive` applies no limits that together fit more. */
#define MOST_USUAL_SHARE 0.01

/* Whether @now has clearly more requests a second than @usual, or more of the origin's time. */
bool request_traffic_exceeds(struct request_traffic *now, struct request_traffic *usual);

/* With too little of @usual, it guesses, and only if the origin @is_strained or looks so. */
void request_floods_find(struct request_traffic *now, struct request_traffic *usual,
			 bool is_strained, struct request_finding *finding);
