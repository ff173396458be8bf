/* A queue is a bucket that may go into debt beyond its burst. The excess is the packet's wait. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/limit/rate_clock.h"

/* How far beyond its burst the limit's bucket may go into debt for this packet. */
static __always_inline __u64 queue_allowance(const struct limiter *limiter, __u64 index,
					     const struct token_clock *clock)
{
	const volatile struct limit_config *limit = &config.limits[index];

	/* A packet waits in one queue at most. For any later limit it must be on time. */
	if (!clock->burst_tt ||
	    (!limit->observe &&
	     (!limiter->may_wait || (limiter->queuer != NO_LIMIT && limiter->queuer != index))))
		return 0;
	return at_most((__u64)limit->queue * limit->largest_cost << clock_shift(limit->count),
		       clock_earned(clock, limit->max_wait_ms * NS_PER_MS));
}

/* Follows an operation that had an allowance. Returns whether the packet displaces another. */
__noinline int queue_book(struct limiter *limiter, __u64 index, __u32 outcome)
{
	const volatile struct limit_config *limit;
	const struct token_clock *clock;
	const struct bucket_op *op;
	bool displaces;

	index = bounded(index, LIMIT_COUNT);
	limit = &config.limits[index];
	if (!limiter || limit->observe)
		return false;
	op = &limiter->limits[index].op;
	clock = &op_clock(limiter, index, op)->clock;
	displaces =
		outcome == EXCEEDS && limit->displaces &&
		global_ratelimit(RATELIMIT_DISPLACE, DISPLACEMENTS_PER_S, limiter->clock.tick_ns);
	limiter->queuer = NO_LIMIT;
	if (op->debt <= clock->burst_tt || (outcome != FITS && !displaces))
		return false;
	limiter->queuer = index;
	limiter->meta = (struct queue_meta){
		.bucket = (__u64)(op->hash.set << 6 | limit->limit_id) << 32 | op->hash.tag,
		.at_ns = time_now_ns(&limiter->clock),
		.early = op->debt - clock->burst_tt,
		.rate_tt = clock->rate_tt,
		.period_ms = clock->period_ms,
		.limit_id = limit->limit_id,
		.displaces = displaces,
	};
	return displaces;
}
