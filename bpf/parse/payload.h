/* What the first bytes of a payload say about a packet. */
#pragma once

#include "bpf/parse/frame.h"

#define QUIC_LONG_HEADER 0x80
#define QUIC_V1 0x00000001
#define QUIC_V2 0x6b3343cf
#define QUIC_DRAFTS 0xff0000
/* A server discards an Initial in a smaller datagram (RFC 9000, 14.1). */
#define QUIC_MIN_DATAGRAM (sizeof(struct udphdr) + 1200)

struct quic_start {
	struct udphdr udp;
	__u8 first;
	__u8 version[4];
} __attribute__((packed, aligned(1)));

__noinline int is_quic_initial(struct xdp_md *ctx, const struct packet *packet)
{
	struct quic_start buffer;
	const struct quic_start *quic;
	__u32 version, type;

	if (!packet)
		return false;
	quic = packet_pointer(ctx, packet, packet->transport, &buffer, sizeof(buffer));
	/* A first fragment that hides the answer is taken for one. */
	if (!quic)
		return packet_is(packet, PKT_F_FRAGMENT);
	if (!(quic->first & QUIC_LONG_HEADER))
		return false;
	/* Over IPv6, Linux takes a length of 0 for all that there is. */
	if (packet_is(packet, PKT_F_FRAGMENT) && quic->udp.len &&
	    bpf_ntohs(quic->udp.len) < QUIC_MIN_DATAGRAM)
		return false;
	type = quic->first >> 4 & 3;
	version = (__u32)quic->version[0] << 24 | quic->version[1] << 16 | quic->version[2] << 8 |
		  quic->version[3];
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
	struct tcphdr tcp_buffer;
	const __u64 *payload;
	__u64 start;

	if (!packet)
		return false;
	tcp = frame_pointer(ctx, packet->transport, &tcp_buffer, sizeof(*tcp));
	if (!tcp)
		return false;
	payload = packet_pointer(ctx, packet, packet->transport + tcp->doff * 4, &start, 8);
	if (!payload)
		return false;
	start = *payload;
	return starts_with(start, "GET ") || starts_with(start, "POST ") ||
	       starts_with(start, "HEAD ") || starts_with(start, "PUT ") ||
	       starts_with(start, "DELETE ") || starts_with(start, "OPTIONS ") ||
	       starts_with(start, "PATCH ") || starts_with(start, "CONNECT ") ||
	       starts_with(start, "TRACE ");
}

/* Where the payload of a TCP or UDP packet starts in the frame. */
static __always_inline __u32 payload_start(struct xdp_md *ctx, const struct packet *packet)
{
	const __u8 *words;
	__u8 buffer;

	if (packet->protocol != IPPROTO_TCP)
		return packet->transport + sizeof(struct udphdr);
	words = frame_pointer(ctx, packet->transport + TCP_FLAGS_OFFSET - 1, &buffer, 1);
	return words ? packet->transport + *words / 16 * 4 : packet->end;
}

/* Copies up to @bytes of that payload. Returns where it starts. */
__noinline int payload_copy(struct xdp_md *ctx, const struct packet *packet,
			    struct payload *payload, __u32 bytes)
{
	__u32 start, end;
	__u64 size;

	if (!packet || !payload)
		return 0;
	payload->length = 0;
	start = payload_start(ctx, packet);
	end = at_most(at_most(packet->end, packet->length), start + bytes);
	size = bounded(end - start - 1, PAYLOAD_WINDOW) + 1;
	if (end > start && !bpf_xdp_load_bytes(ctx, start, payload->bytes, size))
		payload->length = size;
	return start;
}

/* For a packet with ports. Looks past the headers, if the policy asks about what is there. */
static __always_inline void parse_payload(struct xdp_md *ctx, struct packet *packet)
{
	if (uses(FEATURE_QUIC) && packet->protocol == IPPROTO_UDP &&
	    (packet->end >= packet->transport + QUIC_MIN_DATAGRAM ||
	     packet_is(packet, PKT_F_FRAGMENT)) &&
	    is_quic_initial(ctx, packet))
		packet->flags |= PKT_F_OPENS;
	if (uses(FEATURE_REQUESTS) && packet->protocol == IPPROTO_TCP &&
	    starts_request(ctx, packet))
		packet->flags |= PKT_F_REQUEST;
}
