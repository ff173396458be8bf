/* The keys `breaker` and `backpressure` of the section `watch`. */
#pragma once

#include "base/units.h"
#include "maps/config.h"

/* A percentage, or if that is 0 a rate in the limit's unit. */
struct allowance {
	__u32 percent;
	struct rate rate;
};

struct breaker_rule {
	int limit;	     /* index of policy.limits */
	__u32 error_percent; /* the share of 5xx, or of slow requests, that opens it */
	__u64 slow_ms;	     /* 0 if no request counts as slow */
	__u64 within_ms;
	__u32 min_requests;
	__u64 cooldown_ms;
	struct allowance trickle;
};

struct backpressure_rule {
	int limit;
	__u64 latency_ms;   /* 0 to ignore latency */
	__u32 accept_queue; /* 0 to ignore the queues */
	struct allowance floor;
};

/* A limit has at most one of each. */
struct overload_section {
	struct breaker_rule breakers[MAX_LIMITS];
	int breaker_count;
	struct backpressure_rule backpressures[MAX_LIMITS];
	int backpressure_count;
};
