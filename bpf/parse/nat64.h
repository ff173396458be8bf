/* Behind NAT64 all IPv4 clients are in one IPv6 /96. Each is taken for the address in it. */
#pragma once

#include "bpf/parse/packet.h"

/* 64:ff9b::/96 (RFC 6052). */
#define NAT64_HIGH 0x0064ff9b00000000ULL

static __always_inline bool nat64_applies(const struct packet *packet)
{
	return packet_is(packet, PKT_F_IPV6) && packet->source.high == NAT64_HIGH &&
	       !(packet->source.low >> 32);
}

static __always_inline void nat64_unwrap(struct packet *packet)
{
	packet->source = (struct address){ .high = packet->source.low << 32 };
	packet->flags ^= PKT_F_IPV6 | PKT_F_NAT64;
}

/* The source as the header has it. */
static __always_inline struct address packet_wire_source(const struct packet *packet)
{
	if (packet_is(packet, PKT_F_NAT64))
		return (struct address){ NAT64_HIGH, packet->source.high >> 32 };
	return packet->source;
}
