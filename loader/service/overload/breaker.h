/* A circuit breaker's decisions. It reads no clock and acts on nothing. */
#pragma once

#include "policy/sections/overload.h"
#include "service/overload/log_stats.h"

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
