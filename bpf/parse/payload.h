/* What the first bytes of a payload say about a packet. */
#pragma once

#include "bpf/parse/frame.h"

#define QUIC_LONG_HEADER 0x80
#define QUIC_V1 0x00000001
#define QUIC_V2 0x6b3343cf
#define QUIC_DRAFTS 0xff0000

__noinline int opens_quic(struct xdp_md *ctx, const struct packet *packet)
{
	__u32 version, type;
	__u8 start[5] = {};

	if (!packet)
		return false;
	/* A first fragment that hides the answer is taken to open one. */
	if (!payload_read(ctx, packet, packet->transport + sizeof(struct udphdr), start, 5))
		return packet_is(packet, PKT_F_FRAGMENT);
	if (!(start[0] & QUIC_LONG_HEADER))
		return false;
	type = start[0] >> 4 & 3;
	version = (__u32)start[1] << 24 | start[2] << 16 | start[3] << 8 | start[4];
	if (version == QUIC_V2)
		return type == 1;
	return type == 0 && (version == QUIC_V1 || version >> 8 == QUIC_DRAFTS);
}

/* Whether the eight bytes @start begin with a string of up to eight. */
#define starts_with(start, text)                                                      \
	({                                                                            \
		const union {                                                         \
			char bytes[sizeof(__u64) + 1];                                \
			__u64 word;                                                   \
		} prefix = { text };                                                  \
		!(bpf_be64_to_cpu((start) ^ prefix.word) >> (72 - 8 * sizeof(text))); \
	})

__noinline int starts_request(struct xdp_md *ctx, const struct packet *packet)
{
	const struct tcphdr *tcp;
	__u64 start = 0;

	if (!packet)
		return false;
	tcp = frame_at(ctx, packet->transport, sizeof(*tcp));
	if (!tcp || !payload_read(ctx, packet, packet->transport + tcp->doff * 4, &start, 8))
		return false;
	return starts_with(start, "GET ") || starts_with(start, "POST ") ||
	       starts_with(start, "HEAD ") || starts_with(start, "PUT ") ||
	       starts_with(start, "DELETE ") || starts_with(start, "OPTIONS ") ||
	       starts_with(start, "PATCH ") || starts_with(start, "CONNECT ") ||
	       starts_with(start, "TRACE ");
}

/* What only the payload of a TCP or UDP packet can show. */
static __always_inline enum pkt_flag payload_trait(__u8 protocol)
{
	return protocol == IPPROTO_UDP ? PKT_F_OPENS : PKT_F_REQUEST;
}

/* Looks past the headers, if the policy asks about something that only shows there. */
static __always_inline void parse_payload(struct xdp_md *ctx, struct packet *packet, __u8 protocol)
{
	if ((config.flags & PKT_F_OPENS) && protocol == IPPROTO_UDP && opens_quic(ctx, packet))
		packet->flags |= PKT_F_OPENS;
	if ((config.flags & PKT_F_REQUEST) && protocol == IPPROTO_TCP &&
	    starts_request(ctx, packet))
		packet->flags |= PKT_F_REQUEST;
}
