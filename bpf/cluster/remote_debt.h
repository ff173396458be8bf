/* Raising a bucket's debt to the cluster's. Doing so twice changes nothing. */
#pragma once

#include "bpf/limit/bucket_op.h"

#define DEBIT_TRIES 8

__noinline int bucket_raise(struct scratch *scratch, struct set *set, __u64 index, __u64 debt)
{
	const struct reading *readings, *reading;
	__u64 slot, word;
	__u32 tag;

	if (!scratch || !set || !below(index, MAX_LIMITS))
		return FITS;
	tag = scratch->request.tag;
	readings = scratch->readings[index];
	reading = &readings[tag & TAG_CLASS];
	debt = at_most(debt, clock_max_burst(config.limits[index].count)
				     << (DEBT_FRACTION_BITS + 1));
	debt <<= clock_shift(config.limits[index].count) - DEBT_FRACTION_BITS;
	/* Some of the horizon has to stay slack, for a CPU whose clock is behind. */
	debt = at_most(debt,
		       reading->clock.max_debt - clock_earned(&reading->clock, NS_PER_S / 10));

	slot = set_find(set, tag);
	if (slot == SET_SLOTS)
		return set_open(set, tag, reading->now + debt, bucket_weigh,
				&(struct lanes_view){ readings, TAG_CLASS });
	if (!set_read(set, slot, tag, &word))
		return RACED;
	return bucket_debt(reading, word) >= debt || set_move(set, slot, word, reading->now + debt)
		       ? FITS
		       : RACED;
}

/* Whole windows of excess are paid off by dating the word ahead, which counts as the present. */
__noinline int window_raise(struct scratch *scratch, struct set *set, __u64 debt)
{
	__u64 total = debt >> DEBT_FRACTION_BITS, slot, word, next, ahead, slice;
	const struct request *request;

	if (!scratch || !set)
		return FITS;
	request = &scratch->request;
	ahead = at_most((total / request->ceiling ?: 1) - 1, request->skew);
	total = at_most(total - ahead * request->ceiling, request->ceiling);
	slice = (request->slice + ahead) & WINDOW_SLICE_MASK;
	next = window_word(slice, WINDOW_FRESH | total);

	slot = set_find(set, request->tag);
	if (slot == SET_SLOTS)
		return set_open(set, request->tag, next, window_weigh, request);
	if (!set_read(set, slot, request->tag, &word))
		return RACED;
	if (word >> WINDOW_SLICE_SHIFT == slice ? (word & WINDOW_TOTAL) >= total
						: !window_age(word, slice, request->skew))
		return FITS;
	return set_move(set, slot, word, next) ? FITS : RACED;
}

/* Makes scratch->request for the named bucket. Returns false if the limit has no such row. */
__noinline int debit_select(struct scratch *scratch, const struct bucket_name *name, __u64 index)
{
	const volatile struct limit_config *limit;
	__u64 hash = 0, row = 0;

	if (!scratch || !name || !below(index, MAX_LIMITS))
		return false;
	limit = &config.limits[index];
	while (row < MAX_CLASSES && limit->rows[row].class_id != name->class_id)
		row++;
	if (row >= limit->row_count)
		return false;
	if (limit->per == PER_SOURCE)
		hash = hash_address(&config.secret, &name->key, limit->masks, name->ipv6);
	else if (limit->per == PER_GROUP)
		hash = hash_group(&config.secret, name->key.high);
	scratch->charges[index] = (struct charge){
		hash, slot_hash(&config.secret, hash, name->class_id & TAG_CLASS, limit->sets),
		.row = row
	};
	request_prepare(scratch, index, row, PEEK);
	return true;
}

/* What was used of a window that has just ended would fill the next one. */
__noinline int debit_is_stale(const struct scratch *scratch, __u64 wall_ns, __u64 index)
{
	if (!scratch || !below(index, MAX_LIMITS) || !scratch->request.slices)
		return false;
	return (window_slice(wall_ns, config.limits[index].rows[0].period_ms, 1) &
		WINDOW_SLICE_MASK) != scratch->request.slice;
}

__noinline int debit_limit(struct scratch *scratch, const struct remote_debt *debit, __u64 index)
{
	int outcome = RACED;
	struct set *set;

	if (!scratch || !debit || !debit_select(scratch, &debit->name, index) ||
	    debit_is_stale(scratch, debit->wall_ns, index))
		return 0;
	set = table_lookup(index, scratch->request.set);
	for (int try = 0; outcome == RACED && try < DEBIT_TRIES; try++)
		outcome = scratch->request.slices ? window_raise(scratch, set, debit->debt)
						  : bucket_raise(scratch, set, index, debit->debt);
	return 0;
}

/* A step of bpf_loop(), over a frame of debits. */
static long debit_next(__u32 step, struct xdp_md **ctx)
{
	struct scratch *scratch = array_lookup(&scratches, SCRATCH_OF(AUX_REMOTE_DEBT));
	const struct remote_debt *given = frame_at(*ctx, step * sizeof(*given), sizeof(*given));
	struct remote_debt debit;

	if (!scratch || !given)
		return true;
	debit = *given;
	time_update(scratch);
	for (__u32 i = 0; i < config.limit_count; i++)
		if (config.limits[i].clustered && config.limits[i].limit_id == debit.name.limit_id)
			debit_limit(scratch, &debit, i);
	return false;
}
