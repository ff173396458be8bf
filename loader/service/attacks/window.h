/* The last second of packets: the counters say how many were refused, and the samples which. */
#pragma once

#include "kernel/state/counters.h"
#include "service/attacks/vectors.h"

struct packet_window {
	__u64 end_ns, span_ns;
	struct totals news;
	bool has_spent_cap; /* a limit that its sources share is refusing a flood's worth */
	bool lists_are_hit; /* beyond what scanners and stale bans account for */
	__u32 live_at_work; /* a bit for each that is refusing, or observing, a flood */
	struct live_limit live[MAX_LIVE_LIMITS];
	/* These are for window_read_samples() to set. */
	struct sample_run samples;	    /* in order of destination */
	double by_limit[NO_LIVE_LIMIT + 1]; /* hostile packets, by their samples' live limit */
	double hostile;			    /* in all */
	struct weighed_sample room[SAMPLE_RING];
	/* The rest carry over from one second to the next. */
	struct totals before;
	__u64 cursor, next_cursor;
};

/* What came before now is not counted. */
void window_reset(struct packet_window *window, const struct generation *gen, __u64 now_ns);

/* Reads the counters, which is all that a calm second costs. */
int window_advance(struct packet_window *window, const struct generation *gen, __u64 now_ns,
		   struct error *err);
bool window_may_hold_flood(const struct packet_window *window);
void window_read_samples(struct packet_window *window, const struct generation *gen);

/* Whether the hostile packets among these are a flood, and not a few clients over their limits. */
bool window_is_flood(const struct packet_window *window, struct sample_run run);
