/*
 * Telling a source's own traffic from what is forged in its name. Beside its bucket it has a
 * second, charged only for completed handshakes and for segments of established connections. A
 * refusal counts towards a penalty only while that one is drained too.
 */
#pragma once

#include "bpf/limit/limits.h"

/* Points the limit's charge at the second bucket. Returns its row, or -1 if there is none. */
__noinline int trust_select(struct scratch *scratch, __u64 index)
{
	const volatile struct limit_config *limit;
	struct charge *charge;

	if (!scratch || !below(index, MAX_LIMITS) || !config.limits[index].penalty.verifies ||
	    !limit_select(scratch, index))
		return -1;
	limit = &config.limits[index];
	charge = &scratch->charges[index];
	/* Open connections are all real, so their own count serves. */
	if (limit->count == COUNT_OPEN_CONNECTIONS)
		return charge->row;
	charge->row = limit->shared ? 0 : charge->row;
	charge->hash += config.secret.identity;
	charge->slot_id =
		slot_hash(&config.secret, charge->hash, row_lane(limit, charge->row), limit->sets);
	scratch->may_wait = false;
	return charge->row;
}

/* For a packet that is known to come from its source. */
__noinline int trust_vouch(struct scratch *scratch)
{
	for (__u32 i = 0; i < config.limit_count; i++) {
		int row = config.limits[i].count == COUNT_OPEN_CONNECTIONS
				  ? -1
				  : trust_select(scratch, i);

		if (row >= 0 && row_apply(scratch, i, row, PEEK) == FITS)
			row_apply(scratch, i, row, TAKE);
	}
	return 0;
}

static __always_inline bool trust_is_spent(struct scratch *scratch, __u64 index)
{
	int row = trust_select(scratch, index);

	return row >= 0 && row_apply(scratch, index, row, GAUGE) == EXCEEDS;
}
