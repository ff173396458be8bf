/* The limits that `why --apply` and `adaptive` put in. They come before the policy's own. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/parse/fields.h"

/* Once a tick, so that other packets read nothing shared to learn that there is nothing to do. */
__noinline int slots_poll(struct scratch *scratch)
{
	const struct samples *shared = map_value(samples);
	bool in_use = false;

	if (!scratch)
		return 0;
	for (int i = 0; i < SLOT_COUNT; i++)
		in_use |= shared->slots[i].until_ns > scratch->tick_ns;
	scratch->has_slots = in_use;
	scratch->captures = shared->capture_until_ns > scratch->tick_ns;
	return 0;
}

__noinline int slot_fits(const struct scratch *scratch, __u64 index)
{
	const struct slot_limit *slot = &map_value(samples)->slots[bounded(index, SLOT_COUNT)];

	if (!scratch || slot->until_ns <= scratch->tick_ns)
		return false;
	for (int i = 0; i < PKT_FIELDS; i++)
		if (!clause_holds(&slot->signature.clauses[i], scratch->sample.fields[i]))
			return false;
	return true;
}

/* Returns whether the first slot that the packet fits refuses it. */
__noinline int slots_refuse(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct slot_limit *slot;
	__u64 index = 0, allowance, bucket;

	if (!scratch)
		return false;
	fields_read(ctx, scratch);
	if (scratch->sample.flags & PKT_F_ESTABLISHED)
		return false;
	while (!slot_fits(scratch, index))
		if (++index == SLOT_COUNT)
			return false;
	slot = &map_value(samples)->slots[index];
	allowance = uses(FEATURE_VERIFY_TCP) ? scratch->allowance : ALLOWANCE_UNPROVEN;
	bucket = RATELIMIT_SLOTS + (allowance == ALLOWANCE_PROVEN) * SLOT_COUNT + index;
	/* Nobody chose this rate, so it holds back no client that is certain to be real. */
	if (allowance == ALLOWANCE_CONFIRMED ||
	    global_ratelimit(bucket, slot->per_s, scratch->tick_ns))
		return false;
	detail_add(SLOT_DETAILS + index, &scratch->packet);
	scratch->refuser = FIRST_SLOT + index;
	return !slot->observes && !config.observe;
}
