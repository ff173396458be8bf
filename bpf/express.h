/*
 * The ordinary packet under the simplest policy: a bucket for each source, which drops. The packet
 * stays in registers and nothing asks about features: the verifier removes the code of an unused
 * one, but not the load that asked. Whatever is unusual is left untouched, for the full path.
 */
#pragma once

#include "bpf/classify/control_traffic.h"
#include "bpf/classify/dynset.h"
#include "bpf/lone.h"

static __always_inline enum reason express_decide(struct scratch *scratch,
						  const struct packet *packet)
{
	const volatile struct limit_config *limit = &config.limits[0];
	const volatile struct match_config *match = &limit->rows[0].match;
	const struct reading *reading = scratch->readings[0];
	struct slot_hash slot_id;
	struct set *set;
	__u64 key;

	if (unlikely(may_be_upkeep(packet) || may_be_marked(scratch, packet)) ||
	    match->flags & payload_trait(packet->protocol))
		return REASON_COUNT;
	if (!match_holds_transport(match, packet))
		return REASON_unmatched;

	key = hash_address(&config.secret, &packet->source, limit->masks,
			   packet_is(packet, PKT_F_IPV6));
	slot_id = slot_hash(&config.secret, key, 0, limit->sets);
	set = array_lookup(&table_0, slot_id.set);
	if (unlikely(reading->clock.fine ||
		     reading_is_stale(reading, scratch, array_lookup(&rows_0, 0),
				      limit->limit_id * MAX_CLASSES)))
		return REASON_COUNT;
	return lone_charge(scratch, packet, set, slot_id.tag, 1ULL << clock_shift(COUNT_PACKETS),
			   false);
}

/* Returns the reason that it has counted the packet under, or REASON_COUNT. */
static __always_inline enum reason express_run(struct xdp_md *ctx, struct scratch *scratch,
					       struct counter *tallies)
{
	struct packet packet;
	enum reason reason;

	if (unlikely(!parse_plain(ctx, &packet)))
		return REASON_COUNT;
	reason = express_decide(scratch, &packet);
	if (likely(reason != REASON_COUNT))
		tally_add(&tallies[reason], &packet);
	return reason;
}
