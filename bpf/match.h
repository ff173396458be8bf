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

/* One half of a multilinear hash: without the secret, nobody can choose keys that collide. */
static __always_inline __u64 hash_word(__u64 word, int secret)
{
	return (word >> 32) * config.secret[secret] + (__u32)word * config.secret[secret + 1];
}

static __always_inline __u64 hash_address(const struct address *address,
					  const volatile struct address masks[2], bool ipv6)
{
	if (likely(!ipv6))
		return ((address->high & masks[0].high) >> 32) * config.secret[0];
	return hash_word(address->high & masks[1].high, 0) +
	       hash_word(address->low & masks[1].low, 2) + config.secret[4];
}

/* Sums keep the arithmetic pattern of neighbouring addresses; this spreads them like any others. */
static __always_inline __u64 hash_finish(__u64 sum)
{
	sum = (sum ^ sum >> 32) * 0xd6e8feb86659fd93ULL;
	sum = (sum ^ sum >> 32) * 0xd6e8feb86659fd93ULL;
	return sum ^ sum >> 32;
}

static __always_inline __u64 limit_key(const volatile struct limit_config *limit,
				       const struct packet *packet)
{
	return hash_address(&packet->source, limit->masks, packet_is(packet, TRAIT_IPV6));
}

static __always_inline __u32 limit_cost(const volatile struct limit_config *limit,
					const struct packet *packet)
{
	return limit->count == COUNT_BYTES ? packet->length : 1;
}
