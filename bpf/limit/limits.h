/*
 * The limits of the policy. All that match a packet must admit it, or none is charged.
 *
 * Everything is checked before anything is charged, so a flood that one limit refuses writes to no
 * other limit's buckets. Only a lost race leaves something to refund.
 */
#pragma once

#include "bpf/flow/fragments.h"
#include "bpf/flow/syn_notes.h"
#include "bpf/limit/bucket_op.h"
#include "bpf/limit/spent.h"
#include "bpf/limit/usage.h"

/* Those of the limits from @first up to @end that are met at @venue. */
#define for_each_met(index, first, end, venue) \
	for_each_unrolled(index, first, end)   \
		if (!is_at(index, venue))      \
			continue;              \
		else

/* Those of them at the driver that the packet's shape does not rule out. */
#define for_each_possible(index, first, end, limiter)                             \
	for_each_unrolled(index, first, end)                                      \
		if (!is_at(index, AT_DRIVER) || !limit_may_match(limiter, index)) \
			continue;                                                 \
		else

static __always_inline bool has_shares(__u64 index)
{
	return uses(FEATURE_SHARES) && config.limits[index].has_shares;
}

static __always_inline bool is_fragment_limit(__u64 index)
{
	return config.limits[index].limit_id == FRAGMENT_LIMIT_ID;
}

/* A packet that does not fit may still displace another from the limit's queue. */
static __always_inline enum outcome limit_queue(struct limiter *limiter, __u64 index,
						enum outcome outcome)
{
	struct limit_ctx *ctx = &limiter->limits[index];

	if (!uses(FEATURE_QUEUES) || !config.limits[index].queue || !ctx->op.may_queue ||
	    !queue_book(limiter, index, outcome))
		return outcome;
	ctx->due = DUE_NOTHING;
	return FITS;
}

/* A retransmitted SYN already has its place, and a first fragment may have paid for the rest. */
static __always_inline bool limit_is_waived(struct limiter *limiter, __u64 index)
{
	if (counts_open(index)) {
		limiter->pending_since = syn_pending_since(&limiter->packet);
		return limiter->pending_since != NOT_PENDING;
	}
	if (is_fragment_limit(index))
		return fragment_spend_credit(&limiter->packet);
	return uses(FEATURE_COOKIES) && limits_completions(index) &&
	       unlikely(READ_ONCE(limiter->allowance) == ALLOWANCE_FILLER);
}

/* A packet within its share's guarantee is charged to the cap too, so that the sum keeps to it. */
static __always_inline enum outcome limit_check(struct limiter *limiter, __u64 index)
{
	struct limit_ctx *ctx = &limiter->limits[index];
	enum outcome outcome;

	clocks_stamp(limiter);
	if (limit_is_waived(limiter, index)) {
		ctx->due = DUE_COUNT;
		return FITS;
	}
	outcome = bucket_check(limiter, index, &ctx->op, TAKE);
	if (!has_shares(index))
		return limit_queue(limiter, index, outcome);
	ctx->borrows = outcome != FITS;
	return bucket_check(limiter, index, &ctx->cap, TAKE);
}

/* Charges in calls, as after a lost race. @share_paid says that its share has been charged. */
__noinline int limit_charge_slowly(struct limiter *limiter, __u64 index, __u32 share_paid)
{
	struct limit_ctx *ctx;
	int outcome;

	if (!limiter)
		return EXCEEDS;
	index = bounded(index, LIMIT_COUNT);
	ctx = &limiter->limits[index];
	if (!has_shares(index))
		return limit_queue(limiter, index, op_apply(limiter, index, &ctx->op, TAKE));
	if (!share_paid && op_apply(limiter, index, &ctx->op, TAKE) != FITS)
		ctx->borrows = true;
	outcome = op_apply(limiter, index, &ctx->cap, TAKE);
	if (outcome != FITS && !ctx->borrows)
		op_apply(limiter, index, &ctx->op, REFUND);
	return outcome;
}

static __always_inline enum outcome limit_charge(struct limiter *limiter, __u64 index)
{
	struct limit_ctx *ctx = &limiter->limits[index];

	if (!(has_shares(index) && ctx->borrows) &&
	    unlikely(!bucket_commit(limiter, index, &ctx->op)))
		return limit_charge_slowly(limiter, index, false);
	if (has_shares(index) && unlikely(!bucket_commit(limiter, index, &ctx->cap)))
		return limit_charge_slowly(limiter, index, true);
	return FITS;
}

/* Takes back what the limits before @end were charged. */
__noinline int limits_refund(struct limiter *limiter, __u64 end)
{
	for (__u64 index = 0; limiter && index < config.nr_limits && index != end; index++) {
		struct limit_ctx *ctx = &limiter->limits[index];

		if (ctx->due != DUE_CHARGE || !limit_may_match(limiter, index))
			continue;
		if (!has_shares(index) || !ctx->borrows)
			op_apply(limiter, index, &ctx->op, REFUND);
		if (has_shares(index))
			op_apply(limiter, index, &ctx->cap, REFUND);
	}
	return 0;
}

/* For a packet that does not fit. Returns whether that stops it, and says why in the limiter. */
static __always_inline bool limit_refuse(struct limiter *limiter, __u64 index, enum outcome outcome)
{
	struct limit_counters *counted = counters_of(index);
	bool observe = config.limits[index].observe;

	if (likely(counted))
		counter_add(observe ? &counted->would_refuse : &counted->refused, &limiter->packet);
	if (observe) {
		limiter->limits[index].due = DUE_NOTHING;
		limiter->reason = REASON_observed;
		return false;
	}
	limiter->refuser = index;
	limiter->reason = is_fragment_limit(index) ? REASON_fragment_flood : REASON_limited;
	if (unlikely(outcome == RACED))
		limiter->reason = REASON_contended;
	return true;
}

/* For a limit that has been selected. */
static __always_inline bool limit_stops(struct limiter *limiter, __u64 index)
{
	enum outcome outcome = limit_check(limiter, index);

	return outcome != FITS && limit_refuse(limiter, index, outcome);
}

/* Selects the limit too. */
static __always_inline bool limit_matches_and_stops(struct limiter *limiter, __u64 index)
{
	enum outcome outcome = EXCEEDS;
	__u64 class_index;

	if (!limit_is_due(limiter, index, true))
		return false;
	class_index = class_select(limiter, index, true);
	if (!cap_is_spent(limiter, index, class_index)) {
		limit_aim(limiter, index, class_index, true);
		outcome = limit_check(limiter, index);
		if (outcome == FITS)
			return false;
		if (outcome == EXCEEDS)
			cap_note_spent(limiter, index);
	}
	return limit_refuse(limiter, index, outcome);
}

static __always_inline void limit_count_pass(struct limiter *limiter, __u64 index)
{
	struct limit_counters *counted = counters_of(index);
	const struct limit_ctx *ctx = &limiter->limits[index];

	if (likely(counted))
		counter_add(&counted->passed, &limiter->packet);
	if (counts_open(index) && ctx->due == DUE_CHARGE)
		limiter->pending_since = handshake_slice(limiter->clock.tick_ns);
	if (uses(FEATURE_CLUSTER) && config.limits[index].clustered) {
		if (has_shares(index))
			usage_count(limiter, index, 0);
		if (!has_shares(index) || !ctx->borrows)
			usage_count(limiter, index, op_class_index(index, &ctx->op));
	}
	if (limiter->reason == REASON_unmatched)
		limiter->reason = is_fragment_limit(index) ? REASON_fragment : REASON_admitted;
}

static __always_inline void limit_prefetch(struct limiter *limiter, __u64 index)
{
	const struct set *set = table_lookup(index, limiter->limits[index].op.hash.set);

	if (set)
		prefetch(set->lock);
	if (counts_open(index))
		syn_note_prefetch(&limiter->packet);
}

/*
 * The limits are checked in order, so that a spent cap which comes first costs no miss. At the
 * first whose table is too large for the cache, the sets of all such are read back to back, so that
 * their misses overlap. Returns whether one stops the packet.
 */
static __always_inline bool limits_check(struct limiter *limiter)
{
	time_anticipate(&limiter->clock);
	limiter->reason = REASON_unmatched;
	if (uses(FEATURE_QUEUES))
		limiter->queuer = NO_LIMIT;
	for_each_possible(index, 0, config.first_prefetched, limiter)
		if (limit_matches_and_stops(limiter, index))
			return true;
	for_each_possible(index, config.first_prefetched, config.nr_limits, limiter)
		if (config.limits[index].prefetched && limit_select(limiter, index, true))
			limit_prefetch(limiter, index);
	for_each_possible(index, config.first_prefetched, config.nr_limits, limiter) {
		if (!config.limits[index].prefetched) {
			if (limit_matches_and_stops(limiter, index))
				return true;
		} else if (READ_ONCE(limiter->limits[index].due) && limit_stops(limiter, index)) {
			return true;
		}
	}
	return false;
}

/* The whole of a limit's work, in calls. @operation is TAKE, or its check. */
static __always_inline enum outcome limit_apply(struct limiter *limiter, __u64 index,
						__u32 operation)
{
	struct limit_ctx *ctx = &limiter->limits[index];
	int outcome;

	if (!limit_select_any(limiter, index))
		return FITS;
	outcome = op_apply(limiter, index, &ctx->op, operation);
	if (!has_shares(index))
		return outcome;
	ctx->borrows = outcome != FITS;
	return op_apply(limiter, index, &ctx->cap, operation);
}

__noinline int limit_try(struct limiter *limiter, __u64 index, __u32 operation)
{
	return limiter ? limit_apply(limiter, bounded(index, MAX_LIMITS), operation) : FITS;
}

/* Returns whether one stops the packet after all. */
static __always_inline bool limits_charge(struct limiter *limiter)
{
	for_each_possible(index, 0, config.nr_limits, limiter) {
		enum outcome outcome;

		if (READ_ONCE(limiter->limits[index].due) != DUE_CHARGE)
			continue;
		outcome = limit_charge(limiter, index);
		if (unlikely(outcome != FITS) && limit_refuse(limiter, index, outcome)) {
			limits_refund(limiter, index);
			return true;
		}
	}
	return false;
}

/* The quick test. */
static __always_inline bool limits_may_match(const struct packet *packet)
{
	__u32 flags = packet->flags, required = config.required_flags;

	return (flags & required) == required || flags & PKT_F_PORTLESS;
}

/* For a packet that has been charged. Returns its reason. */
static __always_inline enum reason limits_count_pass(struct limiter *limiter)
{
	for_each_possible(index, 0, config.nr_limits, limiter)
		if (READ_ONCE(limiter->limits[index].due))
			limit_count_pass(limiter, index);
	if (uses(FEATURE_QUEUES) && limiter->queuer != NO_LIMIT)
		return REASON_queued;
	return READ_ONCE(limiter->reason);
}
