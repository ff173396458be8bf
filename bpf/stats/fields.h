/* A packet as the row of numbers in which floods are searched for. */
#pragma once

#include "bpf/flow/evidence.h"

static __always_inline __u64 address_field(const struct address *address, bool ipv6)
{
	return ipv6 ? address->high : IPV4_FIELD | address->high >> 32;
}

static __always_inline void ports_fill(struct xdp_md *ctx, const struct packet *packet,
				       struct pkt_sample *sample, struct payload *payload)
{
	sample->fields[PKT_PORT] = packet->port;
	sample->fields[PKT_SOURCE_PORT] = packet->source_port;
	if (packet->protocol == IPPROTO_TCP) {
		sample->fields[PKT_TCP_FLAGS] = packet->tcp_flags;
		sample->tcp_seq = packet->seq;
	} else if (packet->protocol != IPPROTO_UDP) {
		return;
	}
	sample->payload_at = payload_copy(ctx, packet, payload, LEADING_BYTES);
	sample->fields[PKT_PAYLOAD_LENGTH] = payload->length;
	__builtin_memcpy(&sample->fields[PKT_PAYLOAD], payload->bytes, LEADING_BYTES);
}

/* For a packet with PKT_F_IP. @payload is only room to work in. */
static __always_inline void sample_fill(struct xdp_md *ctx, struct packet *packet,
					struct pkt_sample *sample, struct payload *payload)
{
	__u64 *fields = sample->fields;

	parse_the_rest(ctx, packet);
	fields[PKT_PROTOCOL] = packet->protocol;
	fields[PKT_FRAGMENT] = packet_is(packet, PKT_F_FRAGMENT);
	fields[PKT_DESTINATION] = address_field(&packet->destination, packet_came_as_ipv6(packet));
	fields[PKT_HOST] = packet->destination.low;
	fields[PKT_SOURCE] = address_field(&packet->source, packet_is(packet, PKT_F_IPV6));
	fields[PKT_LENGTH] = packet->ip_length;
	fields[PKT_TTL] = packet->hop_limit;
	fields[PKT_TCP_FLAGS] = fields[PKT_PORT] = fields[PKT_SOURCE_PORT] = ABSENT;
	fields[PKT_PAYLOAD_LENGTH] = 0;
	if (packet_is(packet, PKT_F_PORTS))
		ports_fill(ctx, packet, sample, payload);
	sample->at_ns = packet->now_ns;
	sample->length = packet->length;
	sample->flags = certain_flags(ctx, packet);
	sample->evidence = packet_evidence(ctx, packet);
}
