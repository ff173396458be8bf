/*
 * The token bucket, as one word: the token time at which it will be full again. A full bucket is
 * the same as none, so nothing needs sweeping, and a refusal writes nothing.
 */
#pragma once

#include "bpf/lib/table.h"

static __always_inline __u64 bucket_debt(const struct reading *reading, __u64 word)
{
	return clock_debt(word, reading->now, reading->clock.max_debt);
}

struct lanes_view {
	const struct reading *readings;
	__u32 mask;
};

static __always_inline __u64 bucket_weigh(const void *context, __u32 tag, __u64 word)
{
	const struct lanes_view *view = context;

	return bucket_debt(&view->readings[tag & view->mask], word);
}

/* One attempt. @lanes_mask is TAG_CLASS, or 0 where the limit is known to have one row. */
static __always_inline enum outcome bucket_try(struct set *set, const struct reading *readings,
					       __u32 lanes_mask, struct request *request)
{
	const struct reading *reading = &readings[request->tag & lanes_mask];
	__u64 slot = set_find(set, request->tag);
	__u64 word, debt;

	request->debt = request->cost;
	if (slot == SET_SLOTS) {
		if (request->operation == REFUND)
			return FITS;
		if (request->cost > request->ceiling)
			return EXCEEDS;
		if (request->operation == PEEK)
			return FITS;
		return set_open(set, request->tag, reading->now + request->cost, bucket_weigh,
				&(struct lanes_view){ readings, lanes_mask });
	}

	if (unlikely(!set_read(set, slot, request->tag, &word)))
		return RACED;
	if (request->operation == REFUND)
		return set_move(set, slot, word, word - request->cost) ? FITS : RACED;
	request->debt = debt = bucket_debt(reading, word) + request->cost;
	if (debt > request->ceiling)
		return EXCEEDS;
	if (request->operation == PEEK)
		return FITS;
	return set_move(set, slot, word, reading->now + debt) ? FITS : RACED;
}
