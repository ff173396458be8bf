/* The keys of flows and notes: sums of a packet's fields, each times a secret multiplier. */
#pragma once

#include "bpf/parse/frame.h"

/* What is hashed beside the addresses. Each use has a multiplier of its own. */
enum flow_part {
	PART_PORTS = 8,
	PART_PROTOCOL,
	PART_NUMBER, /* a fragment's ID, or a sequence number */
	PART_EPOCH,
};

static __always_inline __u64 flow_part(int part, __u32 value)
{
	return value * config.flow_secret.multipliers[part];
}

/* @packet is as it arrives: its source is the other side. */
static __always_inline __u64 flow_address_sum(const struct packet *packet)
{
	const struct address *theirs = &packet->source, *ours = &packet->destination;
	__u64 sum = flow_part(0, theirs->high >> 32) + flow_part(1, ours->high >> 32) +
		    flow_part(PART_PROTOCOL, packet->protocol);

	if (likely(!packet_came_as_ipv6(packet)))
		return sum;
	return sum + flow_part(2, theirs->high) + flow_part(3, theirs->low >> 32) +
	       flow_part(4, theirs->low) + flow_part(5, ours->high) +
	       flow_part(6, ours->low >> 32) + flow_part(7, ours->low) +
	       flow_part(PART_PROTOCOL, 1 << 8);
}

static __always_inline __u64 flow_sum(const struct packet *packet)
{
	return flow_address_sum(packet) +
	       flow_part(PART_PORTS, (__u32)packet->source_port << 16 | packet->port);
}

/* In a protocol with no ports, all that passes between two addresses is one flow. */
static __always_inline __u64 flow_key(const struct packet *packet)
{
	return packet_is(packet, PKT_F_PORTS) ? flow_sum(packet) : flow_address_sum(packet);
}

/* What a key stands for, beside the addresses and ports in it. */
enum key_kind {
	KEY_FRAGMENT = 1,
	KEY_ADDRESS,
	KEY_SERVICE,
	KEY_SENDER,
	KEY_REJECTING_NETWORK,
	KEY_REJECTED_SERVICE,
	KEY_FRAGMENTING_SENDER,
	KEY_FRAGMENT_CREDIT,
	KEY_INITIAL,
	KEY_NEW_PEER,
	KEY_SHARE, /* and on, for each live limit */
};

static __always_inline __u64 key_of(__u32 kind, __u64 sum)
{
	return sum + flow_part(PART_EPOCH, kind);
}

static __always_inline __u64 destination_sum(const struct packet *packet)
{
	const struct address *ours = &packet->destination;
	__u64 sum = flow_part(1, ours->high >> 32);

	if (likely(!packet_came_as_ipv6(packet)))
		return sum;
	return sum + flow_part(5, ours->high) + flow_part(6, ours->low >> 32) +
	       flow_part(7, ours->low) + flow_part(PART_PROTOCOL, 1 << 8);
}

static __always_inline __u64 source_sum(const struct packet *packet)
{
	const struct address *theirs = &packet->source;
	__u64 sum = flow_part(0, theirs->high >> 32);

	if (likely(!packet_is(packet, PKT_F_IPV6)))
		return sum;
	return sum + flow_part(2, theirs->high) + flow_part(3, theirs->low >> 32) +
	       flow_part(4, theirs->low);
}

static __always_inline __u64 port_sum(const struct packet *packet)
{
	return packet_is(packet, PKT_F_PORTS) ? flow_part(PART_PORTS, packet->port) : 0;
}

/* A service is an address, a protocol, and a port if the protocol has them. */
static __always_inline __u64 service_sum(const struct packet *packet)
{
	return destination_sum(packet) + flow_part(PART_PROTOCOL, packet->protocol) +
	       port_sum(packet);
}

/* A sender is an address that sends to a service, from whichever port. */
static __always_inline __u64 sender_key(const struct packet *packet)
{
	return key_of(KEY_SENDER, flow_address_sum(packet) + port_sum(packet));
}
