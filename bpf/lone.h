/*
 * A policy of one plain token bucket, inline. With the limit's index a constant, the verifier
 * resolves every question about the policy, and the packet meets no function call.
 */
#pragma once

#include "bpf/stack.h"

/* Returns false, having changed nothing, if the packet needs the general path after all. */
static __always_inline bool lone_decide(struct scratch *scratch, enum reason *reason)
{
	const volatile struct limit_config *limit = &config.limits[0];
	const struct packet *packet = &scratch->packet;
	struct reading *reading = scratch->readings[0];
	struct limit_counters *counted;
	struct request request;
	struct seat seat;
	struct set *set;

	if (unlikely(packet_is(packet, TRAIT_PORTLESS)))
		return false;
	*reason = REASON_unmatched;
	if (!match_holds(&limit->rows[0].match, packet))
		return true;

	seat = hash_seat(&config.secret, limit_key(0, packet), 0, limit->sets);
	set = table_lookup(0, seat.set);
	counted = counters_of(limit);
	if (unlikely(!set || !counted))
		return false;
	reading_update(reading, scratch, 0, 0, 0);
	request = (struct request){
		.cost = (__u64)limit_cost(limit, packet) << clock_shift(limit->count),
		.ceiling = reading->clock.span,
		.tag = seat.tag,
		.operation = TAKE,
	};

	switch (bucket_try(set, reading, 0, &request)) {
	case FITS_BY_EVICTING:
		counted->lost++;
		__attribute__((fallthrough));
	case FITS:
		tally_add(&counted->passed, packet);
		*reason = REASON_admitted;
		return true;
	case EXCEEDS:
		tally_add(limit->observe ? &counted->would_refuse : &counted->refused, packet);
		*reason = limit->observe ? REASON_observed : REASON_limited;
		scratch->refuser = 0;
		return true;
	default:
		return false;
	}
}
