/* Whether a limit applies to a packet, and which of its buckets does. */
#pragma once

#include "bpf/scratch.h"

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

static __always_inline bool match_holds(const volatile struct match_config *match,
					const struct packet *packet)
{
	__u32 traits = match->traits;

	if ((packet->traits & traits) != traits)
		return false;
	if (!match->any_protocol &&
	    !(match->protocols[packet->protocol / 64] >> packet->protocol % 64 & 1))
		return false;
	if (!(traits & TRAIT_PORTS))
		return true;
	return ports_hold(&match->ports, packet->port);
}

static __always_inline __u64 limit_key(const volatile struct limit_config *limit,
				       const struct packet *packet)
{
	return hash_address(&config.secret, &packet->source, limit->masks,
			    packet_is(packet, TRAIT_IPV6));
}

static __always_inline __u32 limit_cost(const volatile struct limit_config *limit,
					const struct packet *packet)
{
	return limit->count == COUNT_BYTES ? packet->length : 1;
}
