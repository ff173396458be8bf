/*
 * `trust: handshake`, which tells a source's own traffic from what is forged in its name. Beside
 * its bucket it has a second, charged only for completed handshakes and for segments of established
 * connections. A refusal counts towards a penalty only while that one is drained too.
 */
#pragma once

#include "bpf/limit/limits.h"

/* An operation of a limit that matched, on the second bucket. With shares, that is the cap's. */
static __always_inline struct bucket_op *trust_op(struct limiter *limiter, __u64 index)
{
	struct limit_ctx *ctx = &limiter->limits[index];
	__u64 class_index = has_shares(index) ? 0 : op_class_index(index, &ctx->op);

	op_aim(&ctx->cap, index, allowance_key(ctx->key, ALLOWANCE_COMPLETED), class_index);
	if (uses(FEATURE_QUEUES))
		limiter->may_wait = false;
	return &ctx->cap;
}

__noinline int trust_charge_limit(struct limiter *limiter, __u64 index)
{
	index = bounded(index, MAX_LIMITS);
	if (limiter && limit_select_any(limiter, index))
		op_apply(limiter, index, trust_op(limiter, index), TAKE);
	return 0;
}

/*
 * For a packet that is known to come from its source. @was_limited says that handshake.h has
 * charged its handshake, to the same bucket.
 */
static __always_inline void trust_charge(struct limiter *limiter, bool was_limited)
{
	for_each_limit(index)
		if (config.limits[index].penalty.trusts_handshakes && !counts_open(index) &&
		    !(was_limited && limits_completions(index)))
			trust_charge_limit(limiter, index);
}

/*
 * What to gauge for a packet that the limit has refused. A share that borrows is refused before the
 * cap is drained, and is gauged against its own ceiling. Open connections are all real, so their
 * count serves.
 */
static __always_inline struct bucket_op *trust_gauge(struct limiter *limiter, __u64 index)
{
	return counts_open(index) ? &limiter->limits[index].op : trust_op(limiter, index);
}
