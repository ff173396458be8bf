/* Raising a bucket's debt to the cluster's. Doing so twice changes nothing. */
#pragma once

#include "bpf/request.h"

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
	reading = &readings[tag & TAG_LANE];
	debt = at_most(debt, clock_max_burst(config.limits[index].count)
				     << (DEBT_FRACTION_BITS + 1));
	debt <<= clock_shift(config.limits[index].count) - DEBT_FRACTION_BITS;
	/* Some of the horizon has to stay slack, for a CPU whose clock is behind. */
	debt = at_most(debt, reading->clock.horizon - clock_earned(&reading->clock, NS_PER_S / 10));

	slot = set_find(set, tag);
	if (slot == SET_SLOTS)
		return set_open(set, tag, reading->now + debt, bucket_weigh,
				&(struct lanes_view){ readings, TAG_LANE });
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

__noinline int debit_limit(struct scratch *scratch, const struct debit *debit, __u64 index)
{
	const volatile struct limit_config *limit;
	int outcome = RACED;
	struct set *set;
	__u64 hash = 0, row = 0;

	if (!scratch || !debit || !below(index, MAX_LIMITS))
		return 0;
	limit = &config.limits[index];
	while (row < MAX_ROWS && limit->rows[row].lane != debit->name.lane)
		row++;
	if (row >= limit->row_count)
		return 0;
	if (limit->per == PER_SOURCE)
		hash = hash_address(&config.secret, &debit->name.key, limit->masks,
				    debit->name.ipv6);
	else if (limit->per == PER_GROUP)
		hash = hash_group(&config.secret, debit->name.key.high);
	scratch->charges[index] = (struct charge){
		hash, hash_seat(&config.secret, hash, debit->name.lane & TAG_LANE, limit->sets),
		.row = row
	};
	request_prepare(scratch, index, row, PEEK);
	set = table_lookup(index, scratch->request.set);
	for (int try = 0; outcome == RACED && try < DEBIT_TRIES; try++)
		outcome = limit->slices ? window_raise(scratch, set, debit->debt)
					: bucket_raise(scratch, set, index, debit->debt);
	return 0;
}

/* A step of bpf_loop(), over a frame of debits. */
static long debit_next(__u32 step, struct xdp_md **ctx)
{
	struct scratch *scratch = array_lookup(&scratches, SCRATCH_OF(HELPER_DEBIT));
	const struct debit *given = frame_at(*ctx, step * sizeof(*given), sizeof(*given));
	struct debit debit;

	if (!scratch || !given)
		return true;
	debit = *given;
	time_update(scratch);
	for (__u32 i = 0; i < config.limit_count; i++)
		if (config.limits[i].clustered && config.limits[i].berth == debit.name.berth)
			debit_limit(scratch, &debit, i);
	return false;
}
