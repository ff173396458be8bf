/* Any number of limits. All that match must admit a packet, and a refused one is charged to none.
 */
#pragma once

#include "bpf/bucket.h"
#include "bpf/time.h"

/* Some tens of microseconds: time for a CPU that holds a set's lock to take an interrupt. */
#define MAX_TRIES 2048

static __always_inline struct limit_counters *counters_of(const volatile struct limit_config *limit)
{
	return array_lookup(&limit_counters, limit->berth);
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
	*charge = (struct charge){ .hash = limit_key(limit, &scratch->packet),
				   .cost = limit_cost(limit, &scratch->packet),
				   .due = true };
	return true;
}

__noinline int request_try(struct scratch *scratch, struct set *set, __u64 index)
{
	if (!scratch || !set || !below(index, LIMIT_COUNT))
		return EXCEEDS;
	return bucket_try(set, scratch->readings[index], TAG_LANE, &scratch->request);
}

struct retry {
	struct scratch *scratch;
	struct set *set;
	__u64 index;
};

static long request_retry(__u32 try, struct retry *retry)
{
	retry->scratch->request.outcome = request_try(retry->scratch, retry->set, retry->index);
	return retry->scratch->request.outcome != RACED;
}

__noinline int request_run(struct scratch *scratch, struct set *set, __u64 index)
{
	struct retry retry = { scratch, set, index };

	if (!scratch)
		return EXCEEDS;
	bpf_loop(MAX_TRIES, request_retry, &retry, 0);
	return scratch->request.outcome;
}

/* Applies the limit's charge to the bucket of one of its rows. */
__noinline int row_apply(struct scratch *scratch, __u64 index, __u64 row, __u32 operation)
{
	const volatile struct limit_config *limit;
	struct limit_counters *counted;
	const struct charge *charge;
	struct reading *reading;
	struct seat seat;
	__u32 lane;
	int outcome;

	if (!scratch || !below(index, LIMIT_COUNT) || !below(row, MAX_ROWS))
		return EXCEEDS;
	limit = &config.limits[index];
	charge = &scratch->charges[index];
	lane = limit->rows[row].lane & TAG_LANE;
	reading = &scratch->readings[index][lane];
	if (operation == PEEK)
		reading_update(reading, scratch, index, row, lane);

	seat = hash_seat(&config.secret, charge->hash, lane, limit->sets);
	scratch->request = (struct request){
		.cost = (__u64)charge->cost << clock_shift(limit->count),
		.ceiling = reading->clock.span,
		.tag = seat.tag,
		.operation = operation,
	};
	outcome = request_run(scratch, table_lookup(index, seat.set), index);
	if (outcome != FITS_BY_EVICTING)
		return outcome;
	counted = counters_of(limit);
	if (counted)
		counted->lost++;
	return FITS;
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
		scratch->reason =
			limit->berth == FRAGMENT_BERTH ? REASON_fragment_flood : REASON_limited;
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
	if (scratch->reason == REASON_unmatched)
		scratch->reason =
			limit->berth == FRAGMENT_BERTH ? REASON_fragment : REASON_admitted;
	return 0;
}

__noinline int stack_refund(struct scratch *scratch, __u32 count)
{
	for (__u32 i = 0; i < count && i < LIMIT_COUNT; i++)
		limit_apply(scratch, i, REFUND);
	return 0;
}

/*
 * Everything is checked before anything is charged, so a flood that one limit refuses writes to no
 * other limit's buckets. Only a lost race leaves something to refund.
 */
__noinline int stack_decide(struct scratch *scratch)
{
	__u32 count = config.limit_count;

	if (!scratch)
		return REASON_unmatched;
	if (packet_is(&scratch->packet, TRAIT_PORTLESS))
		count = config.stack_size;
	scratch->reason = REASON_unmatched;

	for (__u32 i = 0; i < count; i++)
		if (limit_select(scratch, i) && limit_apply(scratch, i, PEEK))
			return scratch->reason;
	for (__u32 i = 0; i < count; i++) {
		if (limit_apply(scratch, i, TAKE)) {
			stack_refund(scratch, i);
			return scratch->reason;
		}
	}
	for (__u32 i = 0; i < count; i++)
		limit_count_pass(scratch, i);
	return scratch->reason;
}
