/* The limits that are put in a running program. Hold the instance's lock to apply one. */
#pragma once

#include "kernel/generation.h"

/* False for a slot that is free. */
bool slot_limit_read(const struct generation *gen, int index, struct slot_limit *limit);

/*
 * Takes the slot that has the same limit, or else the one that lapses first. It displaces no limit
 * that is in @kept, a set of slots, and adds its own. Returns that slot, or a negative errno.
 */
int slot_limit_apply(const struct generation *gen, const struct slot_limit *limit, __u64 for_ns,
		     __u32 *kept, struct error *err);

/* @limit is as it was read, so that nothing else which has taken its slot is renewed. */
void slot_limit_renew(const struct generation *gen, int index, const struct slot_limit *limit,
		      __u64 for_ns);
/* Returns how many there were. */
int slot_limits_withdraw(const struct generation *gen);
