/* A frame to a struct packet. Only bytes inside the IP packet's own length are believed. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>

#include "bpf/scratch.h"

#define MAX_VLAN_TAGS 2
#define MAX_EXTENSION_HEADERS 8
#define MAX_HEADER_OFFSET 0x3fff

#define VLAN_TAG_BYTES 4
#define PPPOE_BYTES 6
#define PPP_IPV4 0x21
#define PPP_IPV6 0x57
#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS 0x0001
#define IPV6_OFFSET 0xfff8

#define QUIC_LONG_HEADER 0x80
#define QUIC_V1 0x00000001
#define QUIC_V2 0x6b3343cf
#define QUIC_DRAFTS 0xff0000

enum parsed {
	PARSED,
	PARSED_NON_IP,
	PARSED_NOTHING, /* not even the source is known */
	PARSED_SOURCE,	/* the source is known, but not what it sent */
	PARSED_EXTENSION,
};

/* @size bytes at @offset, if the frame's first buffer holds them. */
static __always_inline void *frame_at(const struct xdp_md *ctx, __u64 offset, __u32 size)
{
	void *start = (void *)(long)ctx->data;

	if (!__builtin_constant_p(offset) && !below(offset, MAX_HEADER_OFFSET))
		return NULL;
	start += offset;
	/* Keeps the compiler from working the pointer out again after the check. */
	barrier_var(start);
	return start + size <= (void *)(long)ctx->data_end ? start : NULL;
}

static __always_inline bool is_vlan(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD) ||
	       type == bpf_htons(ETH_P_QINQ1);
}

/* Steps over VLAN tags and PPPoE. Returns the type of what they hold, or -1. */
__noinline int parse_tags(struct xdp_md *ctx, struct packet *packet, __u32 type)
{
	const __be16 *tag;
	const __u8 *ppp;
	__u32 offset = ETH_HLEN;
	bool compressed;

	if (!packet)
		return -1;
	for (int i = 0; i < MAX_VLAN_TAGS && is_vlan(type); i++) {
		tag = frame_at(ctx, offset, VLAN_TAG_BYTES);
		if (!tag)
			return -1;
		type = tag[1];
		offset += VLAN_TAG_BYTES;
	}
	packet->network = offset;
	if (type != bpf_htons(ETH_P_PPP_SES))
		return is_vlan(type) ? -1 : (int)type;

	ppp = frame_at(ctx, offset + PPPOE_BYTES, 2);
	if (!ppp)
		return -1;
	/* PPP may leave out the protocol's zero high byte. */
	compressed = ppp[0] & 1;
	packet->network = offset + PPPOE_BYTES + 2 - compressed;
	switch (compressed ? ppp[0] : ppp[0] << 8 | ppp[1]) {
	case PPP_IPV4:
		return bpf_htons(ETH_P_IP);
	case PPP_IPV6:
		return bpf_htons(ETH_P_IPV6);
	}
	return type;
}

static __always_inline void parse_length(struct xdp_md *ctx, struct packet *packet, __u32 end,
					 bool stated)
{
	/* The helper is slow, and only a frame that may have more buffers needs it. */
	if (unlikely(!stated || end > packet->length || packet->length > ETH_FRAME_LEN + 16))
		packet->length = bpf_xdp_get_buff_len(ctx);
	/* Jumbograms and large offloaded segments state a length of 0. */
	packet->end = stated ? end : packet->length;
}

static __always_inline enum parsed parse_ipv4(struct xdp_md *ctx, struct packet *packet,
					      __u32 offset)
{
	const struct iphdr *ip = frame_at(ctx, offset, sizeof(*ip));
	__u32 header, total;

	if (unlikely(!ip))
		return PARSED_NOTHING;
	header = ip->ihl * 4;
	total = bpf_ntohs(ip->tot_len);
	packet->source = (struct address){ .high = (__u64)bpf_ntohl(ip->saddr) << 32 };
	if (config.needs_destination)
		packet->destination = (struct address){ .high = (__u64)bpf_ntohl(ip->daddr) << 32 };
	packet->protocol = ip->protocol;
	packet->transport = offset + header;
	packet->traits = 0;
	parse_length(ctx, packet, offset + total, total);
	if (unlikely(header < sizeof(*ip)))
		return PARSED_SOURCE;

	if (unlikely(ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_OFFSET))) {
		packet->traits = TRAIT_FRAGMENT;
		if (ip->frag_off & bpf_htons(IPV4_OFFSET))
			packet->traits |= TRAIT_PORTLESS;
		/* Reassembly cuts this to a multiple of 8, and takes the rest from the next one. */
		packet->end -= (packet->end - packet->transport) & 7;
	}
	return PARSED;
}

static __always_inline bool is_extension(__u8 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_AH ||
	       protocol == IPPROTO_DSTOPTS;
}

/* The headers end early. That is legal only if another fragment holds the rest. */
static __always_inline enum parsed parse_cut_short(struct packet *packet)
{
	if (!packet_is(packet, TRAIT_FRAGMENT))
		return PARSED_SOURCE;
	packet->traits |= TRAIT_PORTLESS;
	return PARSED;
}

/* Steps over one IPv6 extension header. */
__noinline int parse_extension(struct xdp_md *ctx, struct packet *packet)
{
	const struct {
		__u8 next;
		__u8 length;
		__be16 fragment;
		__be32 rest;
	} * header;

	if (!packet)
		return PARSED_SOURCE;
	if (packet->transport + sizeof(*header) > packet->end)
		return parse_cut_short(packet);
	header = frame_at(ctx, packet->transport, sizeof(*header));
	if (!header)
		return PARSED_SOURCE;

	if (packet->protocol == IPPROTO_FRAGMENT) {
		packet->transport += sizeof(*header);
		packet->traits |= TRAIT_FRAGMENT;
		if (header->fragment & bpf_htons(IPV6_OFFSET))
			packet->traits |= TRAIT_PORTLESS;
	} else if (packet->protocol == IPPROTO_AH) {
		packet->transport += (header->length + 2) * 4;
	} else {
		packet->transport += (header->length + 1) * 8;
	}
	packet->protocol = header->next;
	if (packet_is(packet, TRAIT_PORTLESS) || !is_extension(packet->protocol))
		return PARSED;
	return PARSED_EXTENSION;
}

static __always_inline struct address address_from_ipv6(const struct in6_addr *address)
{
	const __be64 *halves = (const __be64 *)address;

	return (struct address){ bpf_be64_to_cpu(halves[0]), bpf_be64_to_cpu(halves[1]) };
}

static __always_inline enum parsed parse_ipv6(struct xdp_md *ctx, struct packet *packet,
					      __u32 offset)
{
	const struct ipv6hdr *ip = frame_at(ctx, offset, sizeof(*ip));
	__u32 payload;
	int parsed;

	if (unlikely(!ip))
		return PARSED_NOTHING;
	payload = bpf_ntohs(ip->payload_len);
	packet->source = address_from_ipv6(&ip->saddr);
	if (config.needs_destination)
		packet->destination = address_from_ipv6(&ip->daddr);
	packet->protocol = ip->nexthdr;
	packet->hop_limit = ip->hop_limit;
	packet->transport = offset + sizeof(*ip);
	packet->traits = TRAIT_IPV6;
	parse_length(ctx, packet, packet->transport + payload, payload);
	if (likely(!is_extension(packet->protocol)))
		return PARSED;

	for (int i = 0; i < MAX_EXTENSION_HEADERS; i++) {
		parsed = parse_extension(ctx, packet);
		if (parsed != PARSED_EXTENSION)
			return parsed == PARSED ? PARSED : PARSED_SOURCE;
	}
	return PARSED_SOURCE;
}

/* The first @size bytes at @offset, from whichever of the frame's buffers holds them. */
static __always_inline bool payload_read(struct xdp_md *ctx, const struct packet *packet,
					 __u32 offset, void *bytes, __u32 size)
{
	const void *direct = frame_at(ctx, offset, size);

	if (offset + size > packet->end)
		return false;
	if (unlikely(!direct))
		return !bpf_xdp_load_bytes(ctx, offset, bytes, size);
	__builtin_memcpy(bytes, direct, size);
	return true;
}

static __always_inline bool opens_quic(struct xdp_md *ctx, const struct packet *packet)
{
	__u32 version, type;
	__u8 start[5] = {};

	/* A first fragment that hides the answer is taken to open one. */
	if (!payload_read(ctx, packet, packet->transport + sizeof(struct udphdr), start, 5))
		return packet_is(packet, TRAIT_FRAGMENT);
	if (!(start[0] & QUIC_LONG_HEADER))
		return false;
	type = start[0] >> 4 & 3;
	version = (__u32)start[1] << 24 | start[2] << 16 | start[3] << 8 | start[4];
	if (version == QUIC_V2)
		return type == 1;
	return type == 0 && (version == QUIC_V1 || version >> 8 == QUIC_DRAFTS);
}

static __always_inline enum parsed parse_tcp(struct xdp_md *ctx, struct packet *packet)
{
	const struct tcphdr *tcp = frame_at(ctx, packet->transport, sizeof(*tcp));

	if (unlikely(packet->transport + sizeof(*tcp) > packet->end)) {
		/* A first fragment that hides its flags is taken for a SYN. */
		packet->traits |= TRAIT_OPENS;
		return packet_is(packet, TRAIT_FRAGMENT) ? PARSED : PARSED_SOURCE;
	}
	if (unlikely(!tcp))
		return PARSED_SOURCE;
	if (tcp->syn && !tcp->ack)
		packet->traits |= TRAIT_OPENS;
	return PARSED;
}

static __always_inline bool has_ports(__u8 protocol)
{
	return likely(protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) ||
	       protocol == IPPROTO_SCTP || protocol == IPPROTO_DCCP || protocol == IPPROTO_UDPLITE;
}

static __always_inline enum parsed parse_transport(struct xdp_md *ctx, struct packet *packet)
{
	const __be16 *ports;

	if (unlikely(packet_is(packet, TRAIT_PORTLESS) || !has_ports(packet->protocol)))
		return PARSED;
	if (unlikely(packet->transport + 2 * sizeof(*ports) > packet->end))
		return parse_cut_short(packet);
	ports = frame_at(ctx, packet->transport, 2 * sizeof(*ports));
	if (unlikely(!ports))
		return PARSED_SOURCE;
	packet->source_port = bpf_ntohs(ports[0]);
	packet->port = bpf_ntohs(ports[1]);
	packet->traits |= TRAIT_PORTS;

	if (packet->protocol == IPPROTO_TCP)
		return parse_tcp(ctx, packet);
	if ((config.traits & TRAIT_OPENS) && packet->protocol == IPPROTO_UDP &&
	    opens_quic(ctx, packet))
		packet->traits |= TRAIT_OPENS;
	return PARSED;
}

static __always_inline enum parsed parse(struct xdp_md *ctx, struct packet *packet)
{
	const struct ethhdr *eth = frame_at(ctx, 0, sizeof(*eth));
	enum parsed parsed;
	int type;

	packet->length = ctx->data_end - ctx->data;
	packet->network = ETH_HLEN;
	if (unlikely(!eth))
		return PARSED_NOTHING;
	type = eth->h_proto;
	if (unlikely(type != bpf_htons(ETH_P_IP) && type != bpf_htons(ETH_P_IPV6)))
		type = parse_tags(ctx, packet, type);

	if (likely(type == bpf_htons(ETH_P_IP))) {
		parsed = parse_ipv4(ctx, packet, packet->network);
	} else if (type == bpf_htons(ETH_P_IPV6)) {
		parsed = parse_ipv6(ctx, packet, packet->network);
	} else {
		packet->length = bpf_xdp_get_buff_len(ctx);
		return type < 0 ? PARSED_NOTHING : PARSED_NON_IP;
	}
	return likely(parsed == PARSED) ? parse_transport(ctx, packet) : parsed;
}
