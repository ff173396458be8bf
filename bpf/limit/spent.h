/*
 * A CPU that is swamped with packets remembers that a cap has refused one, and refuses the next few
 * without asking again. It forgets that with its next sample, which is some microseconds away. The
 * cap keeps what it earns meanwhile, so it admits just as many.
 */
#pragma once

#include "bpf/limit/bucket_op.h"

static __always_inline bool cap_may_stay_spent(const struct limiter *limiter, __u64 index)
{
	const volatile struct limit_config *limit = &config.limits[index];

	return limit->per == PER_ALL && limit->count != COUNT_BYTES && !counts_open(index) &&
	       !is_window(index) && !limit->queue && !limit->penalty.after &&
	       limit_allowance(limiter, index) == ALLOWANCE_UNPROVEN;
}

static __always_inline bool cap_is_spent(const struct limiter *limiter, __u64 index,
					 __u64 class_index)
{
	return cap_may_stay_spent(limiter, index) &&
	       limiter->limits[index].spent >> class_index & 1;
}

/* For a limit that the packet has just exceeded. */
static __always_inline void cap_note_spent(struct limiter *limiter, __u64 index)
{
	struct limit_ctx *ctx = &limiter->limits[index];
	const struct clock_cache *cache = &limiter->clocks[index][0];

	/* A burst of less than a tick's worth might overflow while nobody asks. */
	if (cap_may_stay_spent(limiter, index) && limiter->is_swamped &&
	    cache->clock.burst_tt >= cache->per_ns * config.tick_ns)
		ctx->spent |= 1 << op_class_index(index, &ctx->op);
}

static __always_inline void caps_forget_spent(struct limiter *limiter)
{
	for_each_limit(index)
		if (config.limits[index].per == PER_ALL)
			limiter->limits[index].spent = 0;
}
