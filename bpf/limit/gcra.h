/*
 * Token and leaky buckets, by the generic cell rate algorithm. A full bucket is the same as none,
 * so nothing needs sweeping, and a refusal writes nothing.
 */
#pragma once

#include "bpf/limit/queue.h"

static __always_inline __u64 gcra_debt(const struct clock_cache *cache, __u64 tat)
{
	return clock_debt(tat, cache->now_tt, cache->clock.max_debt);
}

/*
 * Beyond its guarantee, a share borrows from the cap, down to a floor that is higher for each lower
 * priority. So the first that asks takes all that is spare, and the last quarter of the burst is
 * always there for the guarantees.
 */
static __always_inline __u64 borrowing_ceiling(__u64 burst_tt, __u64 cost_tt, __u32 share,
					       __u32 nr_classes)
{
	__u64 ceiling = burst_tt - burst_tt / 4 - (share - 1) * (burst_tt / (4 * nr_classes));

	return ceiling < cost_tt ? at_most(cost_tt, burst_tt) : ceiling;
}

/* The most that the bucket may owe after this packet. */
static __always_inline __u64 gcra_ceiling(struct limiter *limiter, __u64 index,
					  struct bucket_op *op, const struct token_clock *clock,
					  __u64 cost_tt)
{
	const volatile struct limit_config *limit = &config.limits[index];
	const struct limit_ctx *ctx = &limiter->limits[index];
	__u64 ceiling = clock->burst_tt;

	if (uses(FEATURE_QUEUES) && limit->queue) {
		ceiling += queue_allowance(limiter, index, clock);
		op->may_queue = ceiling > clock->burst_tt;
	}
	if (uses(FEATURE_SHARES) && op_is_on_cap(limiter, index, op) && ctx->borrows)
		ceiling =
			borrowing_ceiling(ceiling, cost_tt, ctx->op.class_index, limit->nr_classes);
	/* A frame that tags, offloads or a new MTU made larger than the burst takes a full bucket.
	 */
	if (limit->count == COUNT_BYTES && unlikely(cost_tt > clock->burst_tt) &&
	    cost_tt > ceiling &&
	    clock->burst_tt >> clock_shift(COUNT_BYTES) >= limit->largest_cost &&
	    limiter->packet.length <= MAX_FRAME_BYTES)
		return cost_tt;
	return ceiling;
}

static __always_inline enum outcome gcra_step(struct limiter *limiter, __u64 index,
					      struct bucket_op *op, const struct slot *slot,
					      enum operation operation)
{
	const volatile struct limit_config *limit = &config.limits[index];
	const struct clock_cache *cache = op_clock_read(limiter, index, op);
	__u64 cost_tt = (__u64)limit_cost(index, &limiter->packet) << clock_shift(limit->count);
	__u64 ceiling = gcra_ceiling(limiter, index, op, &cache->clock, cost_tt);
	__u64 debt = slot_exists(slot) ? gcra_debt(cache, slot->word) : 0;

	if (operation == GAUGE)
		return debt > gauge_threshold(ceiling) ? EXCEEDS : FITS;
	if (uses(FEATURE_QUEUES) && limit->queue)
		op->debt = debt + cost_tt;
	if (operation == TAKE && debt + cost_tt > ceiling)
		return EXCEEDS;
	op->live = debt;
	if (operation == TAKE)
		op->next = cache->now_tt + debt + cost_tt;
	else if (debt)
		op->next = slot->word - cost_tt;
	return FITS;
}

struct gcra_view {
	const struct clock_cache *clocks;
	__u32 class_mask;
};

static __always_inline __u64 gcra_weigh(const void *context, __u32 tag, __u64 tat)
{
	const struct gcra_view *view = context;

	return gcra_debt(&view->clocks[wrapped(tag & view->class_mask, MAX_CLASSES)], tat);
}

static __always_inline enum outcome gcra_claim(const struct limiter *limiter, __u64 index,
					       const struct bucket_op *op, struct set *set)
{
	struct gcra_view view = { limiter->clocks[index],
				  limit_has_classes(index) ? TAG_CLASS : 0 };

	return slot_claim(set, op->hash.tag, op->next, gcra_weigh, &view);
}
