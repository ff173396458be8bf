/*
 * Backpressure's decisions. It reads no clock and acts on nothing. Every amount of traffic here is
 * a scale of the limit's rate.
 */
#pragma once

#include "policy/sections/overload.h"
#include "service/overload/log_stats.h"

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

static inline double backpressure_scale(const struct backpressure *pressure)
{
	return pressure->holding ? pressure->scale : 1;
}
