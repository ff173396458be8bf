/* Packets over time, in a fixed number of bins that widen as the input goes on. */
#pragma once

#include "maps/layout.h"

#define TIMELINE_BINS 360

struct bin {
	__u64 offered;
	__u64 passed; /* when they reached the host: a queued packet counts at its release */
};

struct timeline {
	__u64 start_ns; /* since the epoch; a multiple of bin_ns */
	__u64 bin_ns;	/* 0 before the first packet */
	int count;
	struct bin bins[TIMELINE_BINS];
};

/* The bin of a time that is not before the first one given. Good until the next call. */
struct bin *timeline_at(struct timeline *timeline, __u64 at_ns);

/* The most that were offered, and that passed, in any run of @bins bins. */
struct bin timeline_peak(const struct timeline *timeline, __u64 bins);
