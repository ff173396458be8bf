/* What one source asks of a token bucket, at each of a ladder of round rates. */
#pragma once

#include "base/units.h"

#define RUNGS 21
/* A rate suits a source whose burst is at most this many seconds' worth. */
#define BURST_SECONDS 10

struct demand {
	__u64 total;
	__u64 last_ns;
	__u32 this_second, busiest_second; /* seconds of the clock */
	struct ladder *ladder;		   /* from the second arrival: forged sources have none */
};

/* From the slowest up. */
struct rate rung_rate(int rung);
double rung_per_s(int rung);

/* Free demand->ladder in the end. */
void demand_add(struct demand *demand, __u64 at_ns);

/* The smallest burst that refuses nothing at that rate. */
__u64 demand_burst(const struct demand *demand, int rung);

/* A rate per second that suits it, not always a round one. It puts sources in order. */
double demand_per_s(const struct demand *demand);
