/* Any number of limits. All that match must admit a packet; a refused one is charged to none. */
#pragma once

#include "bpf/cluster/usage.h"
#include "bpf/limit/bucket_op.h"
#include "bpf/tcp/syn_cache.h"

__noinline int row_matches(struct scratch *scratch, __u64 index, __u64 row)
{
	if (!scratch || !below(index, LIMIT_COUNT) || !below(row, MAX_CLASSES))
		return false;
	return match_holds(&config.limits[index].rows[row].match, &scratch->packet);
}

/* Fills in the limit's charge. */
__noinline int limit_select(struct scratch *scratch, __u64 index)
{
	const volatile struct limit_config *limit;
	struct charge *charge;

	if (!scratch || !below(index, LIMIT_COUNT))
		return false;
	limit = &config.limits[index];
	charge = &scratch->charges[index];
	charge->due = false;
	if (!match_holds(&limit->rows[0].match, &scratch->packet))
		return false;
	*charge = (struct charge){ .hash = limit_key(index, &scratch->packet),
				   .cost = limit_cost(limit, &scratch->packet),
				   .due = true };
	for (__u32 row = 1; uses(FEATURE_CLASSES) && row < limit->row_count && row < MAX_CLASSES;
	     row++) {
		if (row_matches(scratch, index, row)) {
			charge->row = row;
			break;
		}
	}
	charge->slot_id =
		slot_hash(&config.secret, charge->hash, row_lane(limit, charge->row), limit->sets);
	return true;
}

/* Reading them back to back lets the cache misses of all the limits overlap. */
__noinline int sets_fetch(struct scratch *scratch)
{
	const struct set *set;

	for (__u32 i = 0; scratch && i < config.limit_count; i++) {
		set = scratch->charges[i].due ? table_lookup(i, scratch->charges[i].slot_id.set)
					      : NULL;
		if (set)
			READ_ONCE(set->lock);
	}
	return 0;
}

/* A packet within its share's guarantee is charged to the cap too, so that the sum keeps to it. */
static __always_inline int share_apply(struct scratch *scratch, __u64 index, __u32 operation)
{
	struct charge *charge = &scratch->charges[index];
	int outcome;

	if (!charge->borrows && row_apply(scratch, index, charge->row, operation) != FITS)
		charge->borrows = true;
	outcome = row_apply(scratch, index, 0, operation);
	if (outcome != FITS && operation == TAKE && !charge->borrows)
		row_apply(scratch, index, charge->row, REFUND);
	return outcome;
}

/* Returns whether the limit stops the packet, and if so says why in the scratch. */
__noinline int limit_apply(struct scratch *scratch, __u64 index, __u32 operation)
{
	const volatile struct limit_config *limit;
	struct limit_counters *counted;
	struct charge *charge;
	int outcome;

	if (!scratch || !below(index, LIMIT_COUNT))
		return false;
	limit = &config.limits[index];
	charge = &scratch->charges[index];
	counted = counters_of(limit);
	if (!charge->due || !counted)
		return false;
	/* A retransmitted SYN already has its place. */
	if (uses(FEATURE_OPEN) && limit->count == COUNT_OPEN_CONNECTIONS &&
	    scratch->pending_since >= 0)
		return false;
	if (uses(FEATURE_SHARES) && limit->shared)
		outcome = share_apply(scratch, index, operation);
	else
		outcome = row_apply(scratch, index, charge->row, operation);
	if (outcome == FITS || operation == REFUND)
		return false;

	charge->due = false;
	if (limit->observe) {
		tally_add(&counted->would_refuse, &scratch->packet);
		scratch->reason = REASON_observed;
		return false;
	}
	tally_add(&counted->refused, &scratch->packet);
	scratch->refuser = index;
	if (outcome == RACED)
		scratch->reason = REASON_contended;
	else
		scratch->reason = limit->limit_id == FRAGMENT_LIMIT_ID ? REASON_fragment_flood
								       : REASON_limited;
	return true;
}

__noinline int limit_count_pass(struct scratch *scratch, __u64 index)
{
	const volatile struct limit_config *limit;
	struct limit_counters *counted;

	if (!scratch || !below(index, LIMIT_COUNT) || !scratch->charges[index].due)
		return 0;
	limit = &config.limits[index];
	counted = counters_of(limit);
	if (counted)
		tally_add(&counted->passed, &scratch->packet);
	if (uses(FEATURE_OPEN) && limit->count == COUNT_OPEN_CONNECTIONS &&
	    scratch->pending_since < 0)
		syn_remember(scratch, 0);
	if (uses(FEATURE_CLUSTER) && limit->clustered) {
		if (limit->shared)
			usage_count(scratch, index, 0);
		if (!scratch->charges[index].borrows)
			usage_count(scratch, index, scratch->charges[index].row);
	}
	if (scratch->reason == REASON_unmatched)
		scratch->reason =
			limit->limit_id == FRAGMENT_LIMIT_ID ? REASON_fragment : REASON_admitted;
	return 0;
}

/*
 * Everything is checked before anything is charged, so a flood that one limit refuses writes to no
 * other limit's buckets. Only a lost race leaves something to refund.
 */
__noinline int stack_decide(struct scratch *scratch)
{
	__u32 count = config.limit_count;
	bool stopped = false;

	if (!scratch)
		return REASON_unmatched;
	if (packet_is(&scratch->packet, PKT_F_PORTLESS))
		count = config.nr_limits;
	scratch->reason = REASON_unmatched;
	scratch->queuer = NO_LIMIT;

	for (__u32 i = 0; i < count; i++)
		limit_select(scratch, i);
	sets_fetch(scratch);
	for (__u32 i = 0; i < count; i++)
		if (limit_apply(scratch, i, PEEK))
			return scratch->reason;
	for (__u32 i = 0; i < count; i++) {
		if (stopped)
			scratch->charges[i].due = false;
		else
			stopped = limit_apply(scratch, i, TAKE);
	}
	for (__u32 i = 0; i < count; i++) {
		if (stopped)
			limit_apply(scratch, i, REFUND);
		else
			limit_count_pass(scratch, i);
	}
	return stopped || scratch->queuer == NO_LIMIT ? scratch->reason : REASON_queued;
}
