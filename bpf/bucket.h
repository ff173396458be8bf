/*
 * The token bucket, as one word: the token time at which it will be full again. A full bucket is
 * the same as none, so nothing needs sweeping, and a refusal writes nothing.
 */
#pragma once

#include "bpf/table.h"

static __always_inline __u64 bucket_debt(const struct reading *reading, __u64 word)
{
	return clock_debt(word, reading->now, reading->clock.horizon);
}

/* The slot with the least debt goes, so one-packet sources cannot push out a heavy sender. */
static __always_inline enum outcome bucket_open(struct set *set, const struct reading *readings,
						__u32 lanes_mask, __u32 tag, __u64 word)
{
	__u64 victim = 0, least = ~0ULL, debt;
	__u32 owner;

	if (!set_lock_for_claim(set, tag))
		return RACED;
#pragma unroll
	for (__u64 slot = 0; slot < SET_SLOTS; slot++) {
		owner = set->tags[slot];
		debt = owner ? bucket_debt(&readings[owner & lanes_mask], set->words[slot]) : 0;
		if (debt < least) {
			least = debt;
			victim = slot;
		}
		if (!debt)
			break;
	}
	set_claim(set, victim, tag, word);
	return least ? FITS_BY_EVICTING : FITS;
}

/* One attempt. @lanes_mask is TAG_LANE, or 0 where the limit is known to have one row. */
static __always_inline enum outcome bucket_try(struct set *set, const struct reading *readings,
					       __u32 lanes_mask, const struct request *request)
{
	const struct reading *reading = &readings[request->tag & lanes_mask];
	__u64 slot = set_find(set, request->tag);
	__u64 word, debt;

	if (slot == SET_SLOTS) {
		if (request->operation == REFUND)
			return FITS;
		if (request->cost > request->ceiling)
			return EXCEEDS;
		if (request->operation == PEEK)
			return FITS;
		return bucket_open(set, readings, lanes_mask, request->tag,
				   reading->now + request->cost);
	}

	if (unlikely(!set_read(set, slot, request->tag, &word)))
		return RACED;
	if (request->operation == REFUND)
		return set_move(set, slot, word, word - request->cost) ? FITS : RACED;
	debt = bucket_debt(reading, word) + request->cost;
	if (debt > request->ceiling)
		return EXCEEDS;
	if (request->operation == PEEK)
		return FITS;
	return set_move(set, slot, word, reading->now + debt) ? FITS : RACED;
}
