/* The breaker and backpressure, as their service sees them. */
#pragma once

#include "policy/sections/overload.h"

/* What the access log said of some requests. */
struct log_stats {
	__u64 requests;
	__u64 errors; /* 5xx */
	__u64 slow;
};

static inline void log_stats_add(struct log_stats *sum, struct log_stats more)
{
	sum->requests += more.requests;
	sum->errors += more.errors;
	sum->slow += more.slow;
}

/* breaker.c */

#define BREAKER_SLICES 10

enum breaker_state {
	BREAKER_CLOSED,
	BREAKER_OPEN,
	BREAKER_HALF_OPEN,
	BREAKER_STATE_COUNT,
};

/* Starts as zeros. */
struct breaker {
	enum breaker_state state;
	__u64 since_ms;
	__u64 openings;
	struct log_stats grounds; /* for the last change of state */
	struct log_stats slices[BREAKER_SLICES];
	int slice;
	__u64 slice_began_ms;
};

/* @news is what was logged since the last step. Returns whether the state changed. */
bool breaker_step(struct breaker *breaker, const struct breaker_rule *rule, struct log_stats news,
		  __u64 now_ms);

extern const char *const breaker_state_names[BREAKER_STATE_COUNT];

/* backpressure.c */

#define BACKPRESSURE_PERIOD_MS 500

/* Starts as zeros. */
struct backpressure {
	bool holding;
	double scale; /* while holding */
	double onset; /* the traffic when it began to hold */
	__u64 cuts;
	__u64 period_began_ms;
	struct log_stats log; /* of this period */
	__u32 queue;	      /* at the end of the last period */
	int rises;	      /* periods in a class in which the queue grew */
};

/* The state of things at the end of a period. */
struct load {
	double traffic; /* what the limit admitted during it: above 0 */
	double floor;	/* the rule's, if that is a rate */
	__u32 queue;
};

/* Takes what was logged since the last call. Returns whether a period has ended. */
bool backpressure_note(struct backpressure *pressure, struct log_stats news, __u64 now_ms);

/* Ends the period. Returns whether it began or ceased to hold. */
bool backpressure_step(struct backpressure *pressure, const struct backpressure_rule *rule,
		       struct load load, __u64 now_ms);

/*
 * Ends the period with no cut, while the gate protects the origin. The times in the log then
 * include the wait at the gate, and a cut would refuse those whom it puts first. Returns whether it
 * held.
 */
bool backpressure_yield(struct backpressure *pressure, __u64 now_ms);

static inline double backpressure_scale(const struct backpressure *pressure)
{
	return pressure->holding ? pressure->scale : 1;
}
