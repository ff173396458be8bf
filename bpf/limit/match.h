/* Whether a packet fits a match, be that a policy's or a live limit's. */
#pragma once

#include "bpf/lib/ranges.h"
#include "bpf/parse/packet.h"

/* The arrays that a match's runs index, and the features that it may use. */
struct match_pools {
	struct range_pool ranges;
	const volatile struct prefix_config *prefixes;
	__u32 prefix_count; /* a power of two */
	__u32 longest_prefix_run;
	__u32 features;
	bool has_groups;
};

#define POLICY_POOLS                                                                      \
	((struct match_pools){ POLICY_RANGES, config.prefixes, PREFIX_POOL, MAX_PREFIXES, \
			       config.features, true })

static __always_inline bool prefix_holds(struct match_pools pools, __u64 place,
					 const struct packet *packet, bool of_source)
{
	const volatile struct prefix_config *it =
		opaque(&pools.prefixes[masked(place, pools.prefix_count - 1)]);
	const struct address *address = of_source ? &packet->source : &packet->destination;

	if ((READ_ONCE(address->high) & it->mask.high) != it->address.high)
		return false;
	if (!(READ_ONCE(packet->flags) & (of_source ? PKT_F_IPV6 : PKT_F_IPV6 | PKT_F_NAT64)))
		return !it->ipv6;
	return it->ipv6 && (READ_ONCE(address->low) & it->mask.low) == it->address.low;
}

static __always_inline bool prefixes_hold(struct match_pools pools, const volatile struct run *run,
					  const struct packet *packet, bool of_source)
{
	__u64 count = run->count;

	if (!count || prefix_holds(pools, run->first, packet, of_source))
		return true;
	for_each_bounded(i, 1, count, pools.longest_prefix_run)
		if (prefix_holds(pools, run->first + i, packet, of_source))
			return true;
	return false;
}

static __always_inline bool groups_hold(const volatile struct match_config *match,
					const struct packet *packet)
{
	return (!match->groups || match->groups & READ_ONCE(packet->groups)) &&
	       !(match->except & READ_ONCE(packet->groups));
}

/* A match has three parts. This is the one that most have alone. */
static __always_inline bool basics_hold(const volatile struct match_config *match,
					struct match_pools pools, const struct packet *packet)
{
	__u32 flags = opaque((__u32)match->flags), tested = opaque(flags | match->unset_flags);

	if ((READ_ONCE(packet->flags) & tested) != flags)
		return false;
	if (!match->any_protocol && !protocols_hold(match->protocols, READ_ONCE(packet->protocol)))
		return false;
	if (pools.has_groups && !groups_hold(match, packet))
		return false;
	return ranges_hold(pools.ranges, &match->ports, &packet->port, false) &&
	       ranges_hold(pools.ranges, &match->source_ports, &packet->source_port, false) &&
	       (!(pools.features & FEATURE_DESTINATIONS) ||
		prefixes_hold(pools, &match->destinations, packet, false));
}

/* Of a socket's SYN only the tuple is known, so it fits whatever else is asked of it. */
static __always_inline bool is_only_a_tuple(const struct packet *packet)
{
	return uses(FEATURE_TRUST) && packet_is(packet, PKT_F_SOCKET);
}

static __always_inline bool headers_hold(const volatile struct match_config *match,
					 struct match_pools pools, const struct packet *packet)
{
	if (pools.features & FEATURE_SOURCES &&
	    !prefixes_hold(pools, &match->sources, packet, true))
		return false;
	if (!(pools.features & FEATURE_HEADERS))
		return true;
	if (match->tcp_flags_mask &&
	    (READ_ONCE(packet->tcp_flags) & match->tcp_flags_mask) != match->tcp_flags)
		return false;
	if (is_only_a_tuple(packet))
		return true;
	return ranges_hold(pools.ranges, &match->lengths, &packet->ip_length, false) &&
	       ranges_hold(pools.ranges, &match->ttls, &packet->hop_limit, true);
}

/* @words are the sixteen bytes at the match's offset in the payload. */
static __always_inline bool payload_words_hold(const volatile struct match_config *match,
					       const __u64 *words)
{
	return (words[0] & match->payload_mask[0]) == match->payload[0] &&
	       (words[1] & match->payload_mask[1]) == match->payload[1];
}

static __always_inline bool payload_holds(const volatile struct match_config *match,
					  const struct payload *payload)
{
	const void *words = &payload->bytes[wrapped(match->payload_offset, PAYLOAD_WINDOW)];

	return payload->length >= match->payload_end && payload_words_hold(match, words);
}
