/* Holding a limit below its rate for a while, without touching what the operator wrote. */
#pragma once

#include "kernel/generation.h"

/* @portion runs from 0, which refuses everything, to 1. It acts from the next tick. */
void lease_hold(const struct generation *gen, int limit, enum holder holder, double portion,
		__u64 for_ms);
void lease_release(const struct generation *gen, int limit, enum holder holder);

/* The holder's portion, or 1 if it holds nothing. */
double lease_read(const struct generation *gen, int limit, enum holder holder);

/* The lowest of them, as the program has it. */
__u32 leases_in_force(const struct generation *gen, int limit);

const char *holder_name(enum holder holder);
