/* Holding a limit below its rate for a while, without touching what the operator wrote. */
#pragma once

#include "kernel/generation.h"

/*
 * @scale runs from 0, which refuses everything, to 1. It acts from the next tick. Backpressure
 * takes from the guarantees of the lowest priority first; the others take from all alike.
 */
void throttle_set(const struct generation *gen, int limit, enum throttle_owner owner, double scale,
		  __u64 for_ms);
void throttle_clear(const struct generation *gen, int limit, enum throttle_owner owner);

/* The owner's scale, or 1 if it holds nothing. */
double throttle_read(const struct generation *gen, int limit, enum throttle_owner owner);

/* The lowest of them, as the program has it. */
__u32 throttle_in_force(const struct generation *gen, int limit, int class_index);

const char *throttle_owner_name(enum throttle_owner owner);
