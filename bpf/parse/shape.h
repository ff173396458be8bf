/*
 * Most packets have one of a few shapes. The loader compiles the packet path once more for each of
 * those, with the fields below as constants, so such a packet tests no flag and tries no limit that
 * could not apply to it.
 */
#pragma once

#include "bpf/parse/frame.h"

/* Each is IPv4 with no options, tags or fragments. */
enum packet_shape {
	SHAPE_SEGMENT,	/* any TCP but a SYN */
	SHAPE_DATAGRAM, /* any UDP but a QUIC Initial */
	SHAPE_SYN,
	SHAPE_OTHER,
};

#define SHAPE_FLAGS \
	(PKT_F_IP | PKT_F_PORTS | PKT_F_IPV6 | PKT_F_NAT64 | PKT_F_FRAGMENT | PKT_F_PORTLESS)

static __always_inline enum packet_shape plain_ipv4_shape(__u8 protocol, __u32 flags)
{
	if (protocol == IPPROTO_UDP)
		return SHAPE_DATAGRAM;
	return flags & PKT_F_OPENS ? SHAPE_SYN : SHAPE_SEGMENT;
}

/* @packet is the path from @base to the packet. Whether a datagram opens QUIC is found later. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name takes none */
#define shape_assume(shape, base, packet)                                                       \
	({                                                                                      \
		bool is_udp = (shape) == SHAPE_DATAGRAM;                                        \
                                                                                                \
		assume_bits(base, packet.flags, SHAPE_FLAGS | (is_udp ? 0 : PKT_F_OPENS),       \
			    PKT_F_IP | PKT_F_PORTS | ((shape) == SHAPE_SYN ? PKT_F_OPENS : 0)); \
		assume(base, packet.protocol, is_udp ? IPPROTO_UDP : IPPROTO_TCP);              \
		assume(base, packet.network, ETH_HLEN);                                         \
		assume(base, packet.transport, ETH_HLEN + sizeof(struct iphdr));                \
	})
/* NOLINTEND(bugprone-macro-parentheses) */
