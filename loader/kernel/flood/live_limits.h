/* The limits that are put in a running program. Hold the instance's lock to apply one. */
#pragma once

#include "kernel/generation.h"

/* Fails for a program of an earlier version. Readers then find no limit, and the rest must wait. */
int live_limits_check(const struct generation *gen, struct error *err);

/* False for an index that is free, and the first also for one that is dormant. */
bool live_limit_read(const struct generation *gen, int index, struct live_limit *limit);
bool live_limit_read_any(const struct generation *gen, int index, struct live_limit *limit);

/*
 * Takes the index that has the same limit, or else a free one, a dormant one, or the one that
 * lapses first. It displaces no limit that is in @kept, a set of indices, and adds its own. Returns
 * that index, or a negative errno.
 */
int live_limit_apply(const struct generation *gen, const struct live_limit *limit, __u64 for_ns,
		     __u32 *kept, struct error *err);

/* @limit is as it was read, so that nothing else which has taken its index is renewed. */
void live_limit_renew(const struct generation *gen, int index, const struct live_limit *limit,
		      __u64 for_ns);
/* The same holds for this. */
void live_limit_withdraw(const struct generation *gen, int index, const struct live_limit *limit);
void live_limit_set_rate(const struct generation *gen, int index, __u32 per_s);
void live_limit_set_dormant(const struct generation *gen, int index, bool dormant);
/* Returns how many there were. */
int live_limits_withdraw(const struct generation *gen);

/* Takes over the limits that an operator put in a program of layout 2. */
void live_limits_inherit(const struct generation *gen, const struct generation *old);

/* The surge that the service reports. It has only its text and its flood_per_s. */
bool surge_read(const struct generation *gen, struct live_limit *surge);
void surge_write(const struct generation *gen, const char *text, double per_s, __u64 for_ns);
