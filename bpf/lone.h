/*
 * A policy of one plain token bucket, inline. With the limit's index a constant, the verifier
 * resolves every question about the policy, and the packet meets no function call.
 *
 * These return REASON_COUNT, having changed nothing, if the packet needs the general path.
 */
#pragma once

#include "bpf/limit/limits.h"

/* The reading must be up to date. @cost is in token time. */
static __always_inline enum reason lone_charge(struct scratch *scratch, const struct packet *packet,
					       struct set *set, __u32 tag, __u64 cost, bool observe)
{
	struct limit_counters *counted = counters_of(&config.limits[0]);
	const struct reading *reading = scratch->readings[0];
	struct request request = {
		.cost = cost, .ceiling = reading->clock.burst_tt, .tag = tag, .operation = TAKE
	};

	if (unlikely(!set || !counted))
		return REASON_COUNT;
	switch (bucket_try(set, reading, 0, &request)) {
	case FITS_BY_EVICTING:
		counted->lost++;
		__attribute__((fallthrough));
	case FITS:
		tally_add(&counted->passed, packet);
		return REASON_admitted;
	case EXCEEDS:
		tally_add(observe ? &counted->would_refuse : &counted->refused, packet);
		scratch->refuser = 0;
		return observe ? REASON_observed : REASON_limited;
	default:
		return REASON_COUNT;
	}
}

static __always_inline enum reason lone_decide(struct scratch *scratch)
{
	const volatile struct limit_config *limit = &config.limits[0];
	const struct packet *packet = &scratch->packet;
	struct slot_hash slot_id;
	struct set *set;

	if (unlikely(packet_is(packet, PKT_F_PORTLESS)))
		return REASON_COUNT;
	if (!match_holds(&limit->rows[0].match, packet))
		return REASON_unmatched;

	slot_id = slot_hash(&config.secret, limit_key(0, packet), 0, limit->sets);
	set = table_lookup(0, slot_id.set);
	reading_update(scratch->readings[0], scratch, 0, 0, 0);
	return lone_charge(scratch, packet, set, slot_id.tag,
			   (__u64)limit_cost(limit, packet) << clock_shift(limit->count),
			   limit->observe);
}
