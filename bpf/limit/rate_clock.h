/* Token time, as each CPU caches it. It is worked out once a tick, or when a rate is edited. */
#pragma once

#include "bpf/limit/operation.h"

/* A cached time may be this many ticks' worth of a burst before it needs the fine clock. */
#define COARSE_TICKS 8
/* Long enough for any packet to have left a program that has been replaced. */
#define HANDOVER_NS (100 * NS_PER_MS)

/* Comes before a packet meets any bucket. An edit that was undone shows only in the epoch. */
static __always_inline void clocks_stamp(struct limiter *limiter)
{
	limiter->clock_stamp =
		limiter->clock.tick + (READ_ONCE(map_value(sync_state)->clock_epoch) << 40);
}

static __always_inline bool needs_fine_clock(const struct token_clock *clock,
					     const volatile struct limit_config *limit)
{
	__u64 packet = (__u64)limit->largest_cost << clock_shift(limit->count);
	/* Shares tell their priorities apart by steps of this size. */
	__u64 step =
		limit->has_shares ? clock->burst_tt / (4 * limit->nr_classes) : clock->burst_tt;

	return step < packet + clock_earned(clock, COARSE_TICKS * config.tick_ns);
}

/* Called with the lock held. */
static __always_inline void rate_clock_retune(struct rate_clock *shared, struct token_clock *wanted,
					      __u64 now_ns)
{
	const struct token_clock *old = &shared->clock;

	/* The new rate counts from the last packet. On the fine clock, that may be a tick later. */
	clock_succeed(wanted, old,
		      at_most(now_ns, shared->read_ns + (old->fine ? config.tick_ns : 0)));
	shared->clock = *wanted;
	shared->generation = config.generation;
	shared->tuned_ns = now_ns;
	shared->tunings++;
	__sync_fetch_and_add(&map_value(sync_state)->clock_epoch, 1);
}

static __always_inline bool rate_clock_follows(const struct rate_clock *shared,
					       const struct token_clock *wanted, __u64 now_ns)
{
	/*
	 * During a swap two programs run at once. If the old one put its rate back, the burst would
	 * be lowered twice, and its difference forgiven twice.
	 */
	if (config.generation < shared->generation && now_ns < shared->tuned_ns + HANDOVER_NS)
		return true;
	return clock_runs_like(&shared->clock, wanted) && shared->clock.fine == wanted->fine;
}

/* The products wrap, but their difference is less than a period. */
static __always_inline void clock_cache_rebase(struct clock_cache *cache, __u64 now_ns)
{
	struct token_clock *clock = &cache->clock;
	__u64 elapsed_ns = now_ns - at_most(clock->origin_ns, now_ns);
	__u64 earned_tt = clock_earned(clock, elapsed_ns);

	cache->remainder = elapsed_ns * clock->rate_tt - earned_tt * clock->period_ms * NS_PER_MS;
	cache->per_ns = clock->rate_tt / NS_PER_MS / clock->period_ms;
	clock->origin_ns += elapsed_ns;
	cache->now_tt = clock->origin += earned_tt;
}

__noinline int clock_cache_fill(struct limiter *limiter, __u64 index, __u64 class_index)
{
	const volatile struct class_config *cls;
	const volatile struct limit_config *limit;
	struct rate_clock *shared;
	struct clock_cache *cache;
	struct token_clock *wanted;
	__u64 now_ns, class_id;
	__u32 scale;

	if (!limiter)
		return 0;
	index = bounded(index, LIMIT_COUNT);
	limit = &config.limits[index];
	cls = &limit->classes[wrapped(class_index, MAX_CLASSES)];
	class_id = wrapped(cls->class_id, MAX_CLASSES);
	cache = &limiter->clocks[index][class_id];
	cache->rate = rate_in_force(index, class_index);
	shared = array_lookup(&rate_clocks, limit->limit_id * MAX_CLASSES + class_id);
	if (!shared)
		return 0;
	wanted = &limiter->wanted;
	clock_design(wanted, &cache->rate, limit->count,
		     clock_overdraft(limit->count, limit->queue, limit->largest_cost),
		     cls->period_ms);
	now_ns = time_now_ns(&limiter->clock);
	scale = scale_in_force(index, now_ns);
	clock_throttle(wanted,
		       uses(FEATURE_SHARES) ? class_scale_in_force(index, class_index, now_ns)
					    : scale,
		       scale, limit->count, limit->largest_cost);
	wanted->fine = needs_fine_clock(wanted, limit);

	bpf_spin_lock(&shared->lock);
	if (!rate_clock_follows(shared, wanted, now_ns))
		rate_clock_retune(shared, wanted, now_ns);
	if (now_ns > shared->read_ns)
		shared->read_ns = now_ns;
	cache->clock = shared->clock;
	bpf_spin_unlock(&shared->lock);

	clock_cache_rebase(cache, now_ns);
	cache->stamp = limiter->clock_stamp;
	return 0;
}

/* All of a limit's classes are read together, since a claim compares the debts of all of them. */
__noinline int clock_caches_fill(struct limiter *limiter, __u64 index)
{
	__u64 count = config.limits[bounded(index, LIMIT_COUNT)].nr_classes;

	for (__u64 class_index = 0; class_index < MAX_CLASSES && class_index != count;
	     class_index++)
		clock_cache_fill(limiter, index, class_index);
	return 0;
}

/* What clock_at() would give, in one division. Returns false if that could overflow. */
static __always_inline bool clock_cache_advance(struct clock_cache *cache, __u64 now_ns)
{
	const struct token_clock *clock = &cache->clock;
	__u64 period_ns = clock->period_ms * NS_PER_MS, per_ns = cache->per_ns;
	__u64 rest = clock->rate_tt - per_ns * period_ns;
	__u64 elapsed_ns = now_ns - at_most(clock->origin_ns, now_ns);

	if (unlikely(elapsed_ns >> (rest >> 39 ? 13 : 24)))
		return false;
	cache->now_tt = clock->origin + elapsed_ns * per_ns +
			(cache->remainder + elapsed_ns * rest) / period_ns;
	return true;
}

static __always_inline struct clock_cache *op_clock(struct limiter *limiter, __u64 index,
						    const struct bucket_op *op)
{
	return opaque(
		&limiter->clocks[index]
				[op_is_on_cap(limiter, index, op) ? 0 : op_class_id(index, op)]);
}

/* The clock of @op's class, brought up to date. An edit with bpftool acts from this packet on. */
static __always_inline const struct clock_cache *op_clock_read(struct limiter *limiter, __u64 index,
							       const struct bucket_op *op)
{
	const struct rate_class *rate = rates_lookup(
		index, op_is_on_cap(limiter, index, op) ? 0 : op_class_index(index, op));
	struct clock_cache *cache = op_clock(limiter, index, op);

	if (unlikely(!rate || cache->rate.rate != rate->rate || cache->rate.burst != rate->burst ||
		     cache->stamp != limiter->clock_stamp ||
		     (unlikely(cache->clock.fine) &&
		      !clock_cache_advance(cache, time_demand_ns(&limiter->clock)))))
		clock_caches_fill(limiter, index);
	return cache;
}
