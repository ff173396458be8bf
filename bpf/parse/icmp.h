/* What an ICMP message is for, and the packet that an error quotes. */
#pragma once

#include "bpf/parse/parse.h"

#define ICMP_HEADER_BYTES 8
#define ICMP_ECHO_REPLY 0
#define ICMP_UNREACHABLE 3
#define ICMP_FRAGMENTATION_NEEDED 4 /* a code of that */
#define ICMP_ECHO 8
#define ICMP_TIME_EXCEEDED 11
#define ICMP_PARAMETER_PROBLEM 12
#define ICMPV6_UNREACHABLE 1
#define ICMPV6_TOO_BIG 2
#define ICMPV6_PARAMETER_PROBLEM 4
#define ICMPV6_ECHO 128
#define ICMPV6_ECHO_REPLY 129

enum icmp_kind {
	ICMP_KIND_OTHER,
	ICMP_KIND_REQUEST,
	ICMP_KIND_REPLY,
	ICMP_KIND_REJECTION,
	ICMP_KIND_ERROR, /* any other */
};

/* The start of an error. IPv4 needs fewer of these bytes. */
struct icmp_error {
	__u8 header[ICMP_HEADER_BYTES];
	union {
		struct {
			struct iphdr ip;
			__be16 ports[2];
		} v4;
		struct {
			struct ipv6hdr ip;
			__be16 ports[2];
		} v6;
	};
} __attribute__((aligned(8)));

#define ICMP_ERROR_BYTES(version) (ICMP_HEADER_BYTES + sizeof(((struct icmp_error *)0)->version))

static __always_inline bool is_icmp(const struct packet *packet)
{
	return packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_ICMPV6;
}

static __always_inline enum icmp_kind icmpv6_kind(__u8 type)
{
	if (type == ICMPV6_ECHO)
		return ICMP_KIND_REQUEST;
	if (type == ICMPV6_ECHO_REPLY)
		return ICMP_KIND_REPLY;
	if (type == ICMPV6_UNREACHABLE)
		return ICMP_KIND_REJECTION;
	return type <= ICMPV6_PARAMETER_PROBLEM ? ICMP_KIND_ERROR : ICMP_KIND_OTHER;
}

static __always_inline enum icmp_kind icmp_kind(__u8 protocol, __u8 type, __u8 code)
{
	if (protocol == IPPROTO_ICMPV6)
		return icmpv6_kind(type);
	if (type == ICMP_ECHO)
		return ICMP_KIND_REQUEST;
	if (type == ICMP_ECHO_REPLY)
		return ICMP_KIND_REPLY;
	if (type == ICMP_UNREACHABLE)
		return code == ICMP_FRAGMENTATION_NEEDED ? ICMP_KIND_ERROR : ICMP_KIND_REJECTION;
	if (type == ICMP_TIME_EXCEEDED || type == ICMP_PARAMETER_PROBLEM)
		return ICMP_KIND_ERROR;
	return ICMP_KIND_OTHER;
}

static __always_inline enum icmp_kind packet_icmp_kind(struct xdp_md *ctx,
						       const struct packet *packet)
{
	__u8 buffer[2];
	const __u8 *icmp = packet_pointer(ctx, packet, packet->transport, buffer, sizeof(buffer));

	return icmp ? icmp_kind(packet->protocol, icmp[0], icmp[1]) : ICMP_KIND_OTHER;
}

/* Fills in the addresses, the protocol and the ports. It skips no options or extension headers. */
static __always_inline void quote_parse(const struct icmp_error *error, bool ipv6,
					struct packet *quoted)
{
	if (ipv6) {
		quoted->source = address_from_ipv6(&error->v6.ip.saddr);
		quoted->destination = address_from_ipv6(&error->v6.ip.daddr);
		quoted->protocol = error->v6.ip.nexthdr;
		quoted->source_port = bpf_ntohs(error->v6.ports[0]);
		quoted->port = bpf_ntohs(error->v6.ports[1]);
		quoted->flags = PKT_F_IPV6;
	} else {
		quoted->source = (struct address){ (__u64)bpf_ntohl(error->v4.ip.saddr) << 32 };
		quoted->destination =
			(struct address){ (__u64)bpf_ntohl(error->v4.ip.daddr) << 32 };
		quoted->protocol = error->v4.ip.protocol;
		quoted->source_port = bpf_ntohs(error->v4.ports[0]);
		quoted->port = bpf_ntohs(error->v4.ports[1]);
		quoted->flags = 0;
	}
	if (has_ports(quoted->protocol))
		quoted->flags |= PKT_F_PORTS;
}
