/* Whether a limit applies to a packet, and which of its buckets does. */
#pragma once

#include "bpf/lib/scratch.h"

static __always_inline bool protocols_hold(const volatile __u64 protocols[4], __u8 protocol)
{
	return protocols[protocol / 64] >> protocol % 64 & 1;
}

static __always_inline bool ports_hold(const volatile struct run *run, __u16 port)
{
	__u32 first = run->first, count = run->count;

	for (__u32 i = 0; i < count && i < MAX_PORT_RANGES; i++) {
		const volatile struct port_range *range = &config.ports[(first + i) % PORT_POOL];

		if (port >= range->first && port <= range->last)
			return true;
	}
	return !count;
}

__noinline int destinations_hold(const struct packet *packet, __u32 first, __u32 count)
{
	for (__u32 i = 0; packet && i < count && i < MAX_DESTINATIONS; i++) {
		const volatile struct destination *it =
			&config.destinations[(first + i) % DESTINATION_POOL];
		__u64 high = (packet->destination.high & it->mask.high) ^ it->address.high;
		__u64 low = (packet->destination.low & it->mask.low) ^ it->address.low;

		if (!(high | low) && it->ipv6 == packet_is(packet, PKT_F_IPV6))
			return true;
	}
	return false;
}

/* All of a match that does not ask about addresses. */
static __always_inline bool match_holds_transport(const volatile struct match_config *match,
						  const struct packet *packet)
{
	__u32 flags = match->flags;

	if ((packet->flags & flags) != flags)
		return false;
	if (!match->any_protocol && !protocols_hold(match->protocols, packet->protocol))
		return false;
	if (!(flags & PKT_F_PORTS))
		return true;
	return ports_hold(&match->ports, packet->port) &&
	       ports_hold(&match->source_ports, packet->source_port);
}

static __always_inline bool match_holds(const volatile struct match_config *match,
					const struct packet *packet)
{
	if (!match_holds_transport(match, packet))
		return false;
	if ((config.group_count || uses(FEATURE_KNOWN)) &&
	    ((match->groups && !(match->groups & packet->groups)) ||
	     match->except & packet->groups))
		return false;
	return !uses(FEATURE_DESTINATIONS) || !match->destinations.count ||
	       destinations_hold(packet, match->destinations.first, match->destinations.count);
}

/* The first of the limit's groups that holds the source names the bucket. Returns its tag. */
__noinline __u64 group_of(__u64 index, __u64 groups)
{
	const volatile struct limit_config *limit;
	__u64 group;

	if (!below(index, LIMIT_COUNT))
		return 0;
	limit = &config.limits[index];
	for (__u32 i = 0; i < limit->group_count && i < GROUP_COUNT; i++) {
		group = limit->groups[i];
		if (groups >> group & 1 && below(group, GROUP_COUNT))
			return config.group_tags[group];
	}
	return 0;
}

static __always_inline __u64 limit_key(__u64 index, const struct packet *packet)
{
	const volatile struct limit_config *limit = &config.limits[index];
	const volatile struct secret *secret = &config.secret;
	bool ipv6 = packet_is(packet, PKT_F_IPV6);
	enum per per = limit->per;

	if (likely(per == PER_SOURCE))
		return hash_address(secret, &packet->source, limit->masks, ipv6);
	if (per == PER_FLOW)
		return hash_address(secret, &packet->source, limit->masks, ipv6) +
		       hash_port(secret, packet_is(packet, PKT_F_PORTS) ? packet->source_port : 0);
	if (per == PER_DESTINATION)
		return hash_address(secret, &packet->destination, limit->masks, ipv6);
	return per == PER_GROUP ? hash_group(secret, group_of(index, packet->groups)) : 0;
}

static __always_inline __u32 limit_cost(const volatile struct limit_config *limit,
					const struct packet *packet)
{
	return limit->count == COUNT_BYTES ? packet->length : 1;
}
