/* Raising a bucket's debt to the cluster's. Doing so twice changes nothing. */
#pragma once

#include "bpf/limit/bucket_op.h"
#include "bpf/program/scratch.h"

#define RAISE_TRIES 8

/* Each of these is a step like those of bpf/limit/, and returns whether it has a word to commit. */
static __always_inline bool gcra_raise(struct limiter *limiter, __u64 index, struct bucket_op *op,
				       const struct remote_debt *remote)
{
	const struct clock_cache *cache = op_clock_read(limiter, index, op);
	enum count count = config.limits[index].count;
	__u64 debt = at_most(remote->debt, clock_max_burst(count) << (DEBT_FRACTION_BITS + 1));
	__u64 own = slot_exists(&op->slot) ? gcra_debt(cache, op->slot.word) : 0;

	debt <<= clock_shift(count) - DEBT_FRACTION_BITS;
	/* Some of the greatest debt has to stay slack, for a CPU whose clock is behind. */
	debt = at_most(debt, cache->clock.max_debt - clock_earned(&cache->clock, NS_PER_S / 10));
	op->live = own;
	op->next = cache->now_tt + debt;
	return own < debt;
}

/* Whole windows of excess are paid off by dating the word ahead, which counts as the present. */
static __always_inline bool window_raise(struct limiter *limiter, __u64 index, struct bucket_op *op,
					 const struct remote_debt *remote)
{
	__u64 ceiling = window_prepare(limiter, index, op), word = op->slot.word;
	__u64 total = remote->debt >> DEBT_FRACTION_BITS, ahead, slice;

	/* What was used of a window that has just ended would fill the next one. */
	slice = window_slice(remote->wall_ns, config.limits[index].classes[0].period_ms, 1);
	if ((slice & WINDOW_SLICE_MASK) != op->slice)
		return false;
	ahead = at_most((total / ceiling ?: 1) - 1, op->skew);
	total = at_most(total - ahead * ceiling, ceiling);
	slice = (op->slice + ahead) & WINDOW_SLICE_MASK;
	op->live = window_weight(word, op->slice, 1, op->skew);
	op->next = window_word(slice, WINDOW_FRESH | total);
	if (!slot_exists(&op->slot))
		return true;
	return word >> WINDOW_SLICE_SHIFT == slice ? (word & WINDOW_TOTAL) < total
						   : window_age(word, slice, op->skew) != 0;
}

/* Returns false if raced. */
__noinline int remote_debt_try(struct limiter *limiter, const struct remote_debt *remote,
			       __u64 index, struct set *set)
{
	struct bucket_op *op;

	if (!limiter || !remote || !set)
		return true;
	index = bounded(index, MAX_LIMITS);
	op = &limiter->limits[index].op;
	if (!slot_read(set, op->hash.tag, &op->slot))
		return false;
	if (is_window(index) ? window_raise(limiter, index, op, remote)
			     : gcra_raise(limiter, index, op, remote))
		return op_commit_any(limiter, index, op, set);
	return true;
}

__noinline int remote_debt_apply(struct limiter *limiter, const struct remote_debt *remote,
				 __u64 index)
{
	const volatile struct limit_config *limit;
	__u64 key = 0, class_index = 0;
	struct bucket_op *op;
	struct set *set;

	if (!limiter || !remote)
		return 0;
	index = bounded(index, MAX_LIMITS);
	limit = &config.limits[index];
	while (class_index < MAX_CLASSES &&
	       limit->classes[class_index].class_id != remote->name.class_id)
		class_index++;
	if (class_index >= limit->nr_classes)
		return 0;
	if (limit->per == PER_SOURCE)
		key = hash_address(&config.secret, &remote->name.key, limit->masks,
				   remote->name.ipv6);
	else if (limit->per == PER_GROUP)
		key = hash_group(&config.secret, remote->name.key.high);
	op = &limiter->limits[index].op;
	op_aim(op, index, key, class_index);
	set = table_lookup(index, op->hash.set);
	for (int try = 0; try < RAISE_TRIES && !remote_debt_try(limiter, remote, index, set); try++)
		continue;
	return 0;
}

/* A step of bpf_loop(), over a frame of debts. */
static long remote_debt_next(__u32 step, struct xdp_md **ctx)
{
	struct limiter *limiter = limiter_of(SCRATCH_REMOTE_DEBT);
	struct remote_debt remote;

	if (!limiter || bpf_xdp_load_bytes(*ctx, step * sizeof(remote), &remote, sizeof(remote)))
		return 1;
	time_update(&limiter->clock);
	clocks_stamp(limiter);
	for_each_limit(index)
		if (config.limits[index].clustered &&
		    config.limits[index].limit_id == remote.name.limit_id)
			remote_debt_apply(limiter, &remote, index);
	return 0;
}
