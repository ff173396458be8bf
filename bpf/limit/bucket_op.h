/* One step on one row's bucket, window or count, tried again for as long as other CPUs win. */
#pragma once

#include "bpf/action/queue.h"
#include "bpf/limit/conn_count.h"
#include "bpf/limit/gcra.h"
#include "bpf/limit/window.h"

/* Some tens of microseconds: time for a CPU that holds a set's lock to take an interrupt. */
#define MAX_TRIES 2048

static __always_inline struct limit_counters *counters_of(const volatile struct limit_config *limit)
{
	return array_lookup(&limit_counters, limit->limit_id);
}

static __always_inline __u32 row_lane(const volatile struct limit_config *limit, __u64 row)
{
	return below(row, MAX_CLASSES) ? limit->rows[row].class_id & TAG_CLASS : 0;
}

__noinline int stacked_bucket_try(struct scratch *scratch, struct set *set, __u64 index)
{
	if (!scratch || !set || !below(index, LIMIT_COUNT))
		return EXCEEDS;
	return bucket_try(set, scratch->readings[index], TAG_CLASS, &scratch->request);
}

struct retry {
	struct scratch *scratch;
	struct set *set;
	__u64 index;
};

static long request_try(__u32 try, struct retry *retry)
{
	struct scratch *scratch = retry->scratch;
	int outcome;

	if (uses(FEATURE_OPEN) && scratch->request.census) {
		outcome = census_try(scratch, retry->set);
	} else if (uses(FEATURE_WINDOWS) && scratch->request.slices) {
		outcome = window_try(scratch, retry->set);
		if (outcome == BEHIND)
			outcome = window_roll(scratch, retry->set, retry->index);
	} else {
		outcome = stacked_bucket_try(scratch, retry->set, retry->index);
	}
	scratch->request.outcome = outcome;
	return outcome != RACED;
}

/*
 * Beyond its guarantee, a share borrows from the cap, down to a floor that is higher for each lower
 * priority. So the first that asks takes all that is spare, and the last quarter of the burst is
 * always there for the guarantees.
 */
static __always_inline __u64 borrowing_ceiling(__u64 burst_tt, __u64 cost, __u32 row,
					       __u32 row_count)
{
	__u64 ceiling = burst_tt - burst_tt / 4 - (row - 1) * (burst_tt / (4 * row_count));

	return ceiling < cost ? at_most(cost, burst_tt) : ceiling;
}

/* Fills in a bucket's cost and ceiling, in token time. Returns whether the packet may queue. */
static __always_inline bool bucket_prepare(struct scratch *scratch, __u64 index, __u32 row,
					   __u32 class_id)
{
	const volatile struct limit_config *limit = &config.limits[index];
	const struct charge *charge = &scratch->charges[index];
	struct reading *reading = &scratch->readings[index][class_id];
	struct request *request = &scratch->request;
	__u64 allowance;

	if (request->operation == PEEK || request->operation == GAUGE)
		reading_update(reading, scratch, index, row, class_id);
	request->cost <<= clock_shift(limit->count);
	allowance = queue_allowance(scratch, index, &reading->clock);
	request->ceiling = reading->clock.burst_tt + allowance;
	if (uses(FEATURE_SHARES) && charge->borrows)
		request->ceiling = borrowing_ceiling(request->ceiling, request->cost, charge->row,
						     limit->row_count);
	return allowance;
}

/*
 * Makes scratch->request of the limit's charge, for one of its rows. Returns whether it may
 * queue.
 */
__noinline int request_prepare(struct scratch *scratch, __u64 index, __u64 row, __u32 operation)
{
	const volatile struct limit_config *limit;
	const struct charge *charge;
	struct request *request;
	bool may_queue = false;
	struct slot_hash slot_id;

	if (!scratch || !below(index, LIMIT_COUNT) || !below(row, MAX_CLASSES))
		return false;
	limit = &config.limits[index];
	charge = &scratch->charges[index];
	slot_id = row == charge->row ? charge->slot_id
				     : slot_hash(&config.secret, charge->hash, row_lane(limit, row),
						 limit->sets);
	request = &scratch->request;
	request->cost = charge->cost;
	request->set = slot_id.set;
	request->tag = slot_id.tag;
	request->operation = operation;
	request->slices = limit->slices;
	request->census = limit->count == COUNT_OPEN_CONNECTIONS;

	if (uses(FEATURE_OPEN) && request->census)
		census_prepare(scratch, index, row);
	else if (uses(FEATURE_WINDOWS) && limit->slices)
		window_prepare(scratch, index, row);
	else
		may_queue = bucket_prepare(scratch, index, row, row_lane(limit, row));
	if (uses(FEATURE_TRUST) && operation == GAUGE && !request->census) {
		request->operation = PEEK;
		request->cost = 0;
		request->ceiling -= (request->ceiling + 3) / 4;
	}
	return may_queue;
}

/* Applies the limit's charge to the bucket of one of its rows. */
__noinline int row_apply(struct scratch *scratch, __u64 index, __u64 row, __u32 operation)
{
	struct limit_counters *counted;
	bool may_queue;

	if (!scratch || !below(index, LIMIT_COUNT))
		return EXCEEDS;
	may_queue = request_prepare(scratch, index, row, operation);
	bpf_loop(MAX_TRIES, request_try,
		 &(struct retry){ scratch, table_lookup(index, scratch->request.set), index }, 0);
	if (uses(FEATURE_QUEUES) && may_queue && queue_book(scratch, index)) {
		scratch->charges[index].due = false;
		return FITS;
	}
	if (scratch->request.outcome != FITS_BY_EVICTING)
		return scratch->request.outcome;
	counted = counters_of(&config.limits[index]);
	if (counted)
		counted->lost++;
	return FITS;
}
