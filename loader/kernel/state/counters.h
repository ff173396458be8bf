/* The counters, summed over all CPUs. */
#pragma once

#include "kernel/generation.h"
#include "maps/counters.h"

struct totals {
	struct counter reasons[REASON_COUNT];
	struct counter resent; /* of the SYNs that passed, those that did for being sent again */
	struct counter cookies_returned;
	/* Refused, or observed, by all the limits that have had each index. */
	struct counter live_limits[MAX_LIVE_LIMITS];
	struct counter ifaces[MAX_IFACES][2]; /* passed and refused, while several were joined */
	struct counter passed;
	struct counter refused;
	struct limit_counters limits[LIMIT_COUNT]; /* as limit_at() numbers them */
	struct queue_counters queues[MAX_LIMITS];
	/* The rest are not counters. */
	__u64 waiting[MAX_LIMITS];
	bool live; /* false in a simulation, which has no service to count its queues */
};

const char *reason_name(enum reason reason);

int counters_read(const struct generation *gen, struct totals *totals, struct error *err);

/* Gives the entries of `details` that an earlier layout lacked their counts so far. */
int counters_inherit(const struct generation *gen, const struct generation *old, struct error *err);

/* For a limit that moves into a limit ID which another has left. */
int counters_clear_limit(const struct generation *gen, int limit, struct error *err);
/* The same, for an interface and its place. */
int counters_clear_iface(const struct generation *gen, int place, struct error *err);

double queue_mean_delay_ms(const struct queue_counters *queue);
