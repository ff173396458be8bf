/* A frame to a struct packet. Only bytes inside the IP packet's own length are believed. */
#pragma once

#include "bpf/parse/payload.h"
#include "bpf/parse/shape.h"

#define MAX_EXTENSION_HEADERS 8

#define PPPOE_BYTES 6
#define PPP_IPV4 0x21
#define PPP_IPV6 0x57
#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_OFFSET 0x1fff
#define IPV6_OFFSET 0xfff8

enum parsed {
	PARSED,
	PARSED_NON_IP,
	PARSED_NOTHING, /* not even the source is known */
	PARSED_SOURCE,	/* the source is known, but not what it sent */
	PARSED_EXTENSION,
};

static __always_inline bool is_vlan(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD) ||
	       type == bpf_htons(ETH_P_QINQ1);
}

/* Steps over VLAN tags and PPPoE. Returns the type of what they hold, or -1. */
static __always_inline int parse_tags(struct xdp_md *ctx, struct packet *packet, __u32 type)
{
	const __be16 *tag;
	const __u8 *ppp;
	__be16 buffer[2];
	__u32 offset = ETH_HLEN;
	bool compressed;

	for (int i = 0; i < MAX_VLAN_TAGS && is_vlan(type); i++) {
		tag = frame_pointer(ctx, offset, buffer, VLAN_TAG_BYTES);
		if (!tag)
			return -1;
		type = tag[1];
		offset += VLAN_TAG_BYTES;
	}
	packet->network = offset;
	if (type != bpf_htons(ETH_P_PPP_SES))
		return is_vlan(type) ? -1 : (int)type;

	ppp = frame_pointer(ctx, offset + PPPOE_BYTES, buffer, 2);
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

/* Sets packet->network. Returns the type of what is there, or -1. */
static __always_inline int parse_link(struct xdp_md *ctx, struct packet *packet)
{
	const __be16 *type;
	const __u8 *first;
	__be16 buffer;

	if (!device_is_raw_ip(ctx->ingress_ifindex)) {
		type = frame_pointer(ctx, offsetof(struct ethhdr, h_proto), &buffer,
				     sizeof(buffer));
		return type ? parse_tags(ctx, packet, *type) : -1;
	}
	packet->network = 0;
	first = frame_pointer(ctx, 0, &buffer, sizeof(*first));
	if (!first)
		return -1;
	if (*first >> 4 == 4)
		return bpf_htons(ETH_P_IP);
	return *first >> 4 == 6 ? bpf_htons(ETH_P_IPV6) : 0;
}

static __always_inline bool is_ipv4_fragment(const struct iphdr *ip)
{
	return ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_OFFSET);
}

static __always_inline void parse_ipv4_addresses(struct packet *packet, const struct iphdr *ip)
{
	packet->source = (struct address){ .high = (__u64)bpf_ntohl(ip->saddr) << 32 };
	if (uses(FEATURE_DESTINATIONS))
		packet->destination = (struct address){ .high = (__u64)bpf_ntohl(ip->daddr) << 32 };
}

static __always_inline enum parsed parse_ipv4(struct xdp_md *ctx, struct packet *packet)
{
	struct iphdr buffer;
	const struct iphdr *ip = frame_pointer(ctx, packet->network, &buffer, sizeof(*ip));

	if (!ip)
		return PARSED_NOTHING;
	parse_ipv4_addresses(packet, ip);
	packet->protocol = ip->protocol;
	packet->transport = packet->network + ip->ihl * 4;
	/* Large offloaded segments state a length of 0. */
	packet->end = ip->tot_len ? packet->network + bpf_ntohs(ip->tot_len) : packet->length;
	packet->flags = PKT_F_IP;
	packet->hop_limit = ip->ttl;
	packet->ip_length = at_most(packet->end - packet->network, 0xffff);
	if (ip->ihl < sizeof(*ip) / 4)
		return PARSED_SOURCE;

	if (is_ipv4_fragment(ip)) {
		packet->flags |= PKT_F_FRAGMENT;
		packet->fragment_id = ip->id;
		if (ip->frag_off & bpf_htons(IPV4_OFFSET))
			packet->flags |= PKT_F_PORTLESS;
		/* Reassembly cuts this to a multiple of 8 and takes the rest from the next one. */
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
	if (!packet_is(packet, PKT_F_FRAGMENT))
		return PARSED_SOURCE;
	packet->flags |= PKT_F_PORTLESS;
	return PARSED;
}

/* Steps over one IPv6 extension header. */
__noinline int parse_extension(struct xdp_md *ctx, struct packet *packet)
{
	struct extension {
		__u8 next;
		__u8 length;
		__be16 fragment;
		__be32 id;
	} buffer;
	const struct extension *header;

	if (!packet)
		return PARSED_SOURCE;
	if (packet->transport + sizeof(*header) > packet->end)
		return parse_cut_short(packet);
	header = frame_pointer(ctx, packet->transport, &buffer, sizeof(*header));
	if (!header)
		return PARSED_SOURCE;

	if (packet->protocol == IPPROTO_FRAGMENT) {
		packet->transport += sizeof(*header);
		packet->flags |= PKT_F_FRAGMENT;
		packet->fragment_id = header->id;
		if (header->fragment & bpf_htons(IPV6_OFFSET))
			packet->flags |= PKT_F_PORTLESS;
	} else if (packet->protocol == IPPROTO_AH) {
		packet->transport += (header->length + 2) * 4;
	} else {
		packet->transport += (header->length + 1) * 8;
	}
	packet->protocol = header->next;
	if (packet_is(packet, PKT_F_PORTLESS) || !is_extension(packet->protocol))
		return PARSED;
	return PARSED_EXTENSION;
}

static __always_inline struct address address_from_ipv6(const struct in6_addr *address)
{
	const __be64 *halves = (const __be64 *)address;

	return (struct address){ bpf_be64_to_cpu(halves[0]), bpf_be64_to_cpu(halves[1]) };
}

static __always_inline void parse_ipv6_addresses(struct packet *packet, const struct ipv6hdr *ip)
{
	packet->source = address_from_ipv6(&ip->saddr);
	if (uses(FEATURE_DESTINATIONS))
		packet->destination = address_from_ipv6(&ip->daddr);
}

static __always_inline enum parsed parse_ipv6(struct xdp_md *ctx, struct packet *packet)
{
	struct ipv6hdr buffer __attribute__((aligned(8)));
	const struct ipv6hdr *ip = frame_pointer(ctx, packet->network, &buffer, sizeof(*ip));
	int parsed;

	if (!ip)
		return PARSED_NOTHING;
	parse_ipv6_addresses(packet, ip);
	packet->protocol = ip->nexthdr;
	packet->hop_limit = ip->hop_limit;
	packet->transport = packet->network + sizeof(*ip);
	/* Jumbograms state a length of 0. */
	packet->end =
		ip->payload_len ? packet->transport + bpf_ntohs(ip->payload_len) : packet->length;
	packet->flags = PKT_F_IP | PKT_F_IPV6;
	packet->ip_length = at_most(packet->end - packet->network, 0xffff);
	if (!is_extension(packet->protocol))
		return PARSED;

	for (int i = 0; i < MAX_EXTENSION_HEADERS; i++) {
		parsed = parse_extension(ctx, packet);
		if (parsed != PARSED_EXTENSION)
			return parsed == PARSED ? PARSED : PARSED_SOURCE;
	}
	return PARSED_SOURCE;
}

static __always_inline bool opens_tcp(const struct tcphdr *tcp)
{
	return tcp->syn && !tcp->ack;
}

static __always_inline void parse_tcp_fields(struct packet *packet, const struct tcphdr *tcp)
{
	packet->tcp_flags = tcp_flags_of(tcp);
	packet->seq = bpf_ntohl(tcp->seq);
	packet->ack = bpf_ntohl(tcp->ack_seq);
}

static __always_inline enum parsed parse_tcp(struct xdp_md *ctx, struct packet *packet)
{
	const struct tcphdr *tcp;
	struct tcphdr buffer;

	if (packet->transport + sizeof(*tcp) > packet->end) {
		/* A first fragment that hides its flags is taken for a SYN. */
		packet->flags |= PKT_F_OPENS;
		packet->tcp_flags = TCP_F_SYN;
		packet->seq = packet->ack = 0;
		return packet_is(packet, PKT_F_FRAGMENT) ? PARSED : PARSED_SOURCE;
	}
	tcp = frame_pointer(ctx, packet->transport, &buffer, sizeof(*tcp));
	if (!tcp)
		return PARSED_SOURCE;
	parse_tcp_fields(packet, tcp);
	if (opens_tcp(tcp))
		packet->flags |= PKT_F_OPENS;
	return PARSED;
}

static __always_inline bool has_ports(__u8 protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP ||
	       protocol == IPPROTO_DCCP || protocol == IPPROTO_UDPLITE;
}

static __always_inline enum parsed parse_transport(struct xdp_md *ctx, struct packet *packet)
{
	const __be16 *ports;
	__be16 buffer[2];

	if (packet_is(packet, PKT_F_PORTLESS) || !has_ports(packet->protocol))
		return PARSED;
	if (packet->transport + sizeof(buffer) > packet->end)
		return parse_cut_short(packet);
	ports = frame_pointer(ctx, packet->transport, buffer, sizeof(buffer));
	if (!ports)
		return PARSED_SOURCE;
	packet->source_port = bpf_ntohs(ports[0]);
	packet->port = bpf_ntohs(ports[1]);
	packet->flags |= PKT_F_PORTS;
	return packet->protocol == IPPROTO_TCP ? parse_tcp(ctx, packet) : PARSED;
}

__noinline int parse_any(struct xdp_md *ctx, struct packet *packet)
{
	enum parsed parsed;
	int type;

	if (!packet)
		return PARSED_NOTHING;
	packet->length = bpf_xdp_get_buff_len(ctx);
	packet->flags = 0;
	type = parse_link(ctx, packet);
	if (type == bpf_htons(ETH_P_IP))
		parsed = parse_ipv4(ctx, packet);
	else if (type == bpf_htons(ETH_P_IPV6))
		parsed = parse_ipv6(ctx, packet);
	else
		return type < 0 ? PARSED_NOTHING : PARSED_NON_IP;
	return parsed == PARSED ? parse_transport(ctx, packet) : parsed;
}

/* The end of parse_plain(), for either family. The caller has checked for a UDP header's room. */
static __always_inline bool parse_plain_transport(struct packet *packet, const void *frame,
						  const void *frame_end, __u32 offset, __u32 end,
						  __u8 protocol, __u32 flags, __u64 *shape)
{
	const struct tcphdr *tcp = frame + offset;
	__u32 length = frame_end - frame;

	/* A frame that may have more buffers needs a slow helper to give its length. */
	if (unlikely(end > length || length > ETH_FRAME_LEN))
		return false;
	if (protocol == IPPROTO_TCP) {
		if (unlikely((void *)(tcp + 1) > frame_end || end < offset + sizeof(*tcp)))
			return false;
		flags |= opens_tcp(tcp) ? PKT_F_OPENS : 0;
		if (uses(FEATURE_HEADERS))
			parse_tcp_fields(packet, tcp);
	} else if (unlikely(protocol != IPPROTO_UDP || end < offset + sizeof(struct udphdr))) {
		return false;
	}
	packet->length = length;
	packet->flags = flags | PKT_F_IP | PKT_F_PORTS;
	packet->network = ETH_HLEN;
	packet->transport = offset;
	packet->end = end;
	packet->source_port = bpf_ntohs(tcp->source);
	packet->port = bpf_ntohs(tcp->dest);
	packet->protocol = protocol;
	if (uses(FEATURE_HEADERS))
		packet->ip_length = end - ETH_HLEN;
	if (!(flags & PKT_F_IPV6))
		*shape = plain_ipv4_shape(protocol, flags);
	return true;
}

/* Nearly every frame is untagged TCP or UDP with no options, where each offset is a constant. */
static __always_inline bool parse_plain(struct xdp_md *ctx, struct packet *packet, __u64 *shape)
{
	const void *frame = (void *)(long)ctx->data, *frame_end = (void *)(long)ctx->data_end;
	const __be16 *type = frame + offsetof(struct ethhdr, h_proto);
	const struct ipv6hdr *ipv6 = frame + ETH_HLEN;
	const struct iphdr *ip = frame + ETH_HLEN;

	if (unlikely((void *)(ip + 1) + sizeof(struct udphdr) > frame_end))
		return false;
	if (likely(*type == bpf_htons(ETH_P_IP))) {
		if (unlikely(ip->ihl != sizeof(*ip) / 4 || is_ipv4_fragment(ip)))
			return false;
		parse_ipv4_addresses(packet, ip);
		if (uses(FEATURE_HEADERS))
			packet->hop_limit = ip->ttl;
		return parse_plain_transport(packet, frame, frame_end, ETH_HLEN + sizeof(*ip),
					     ETH_HLEN + bpf_ntohs(ip->tot_len), ip->protocol, 0,
					     shape);
	}
	if (*type != bpf_htons(ETH_P_IPV6) ||
	    (void *)(ipv6 + 1) + sizeof(struct udphdr) > frame_end)
		return false;
	parse_ipv6_addresses(packet, ipv6);
	if (uses(FEATURE_HEADERS))
		packet->hop_limit = ipv6->hop_limit;
	return parse_plain_transport(packet, frame, frame_end, ETH_HLEN + sizeof(*ipv6),
				     ETH_HLEN + sizeof(*ipv6) + bpf_ntohs(ipv6->payload_len),
				     ipv6->nexthdr, PKT_F_IPV6, shape);
}

/* Parses the headers, and sets *shape to an enum packet_shape. */
static __always_inline enum parsed parse(struct xdp_md *ctx, struct packet *packet, __u64 *shape)
{
	*shape = SHAPE_OTHER;
	if (unlikely(device_is_raw_ip(ctx->ingress_ifindex) || !parse_plain(ctx, packet, shape)))
		return parse_any(ctx, packet);
	return PARSED;
}

__noinline int parse_omitted(struct xdp_md *ctx, struct packet *packet)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
		struct tcphdr tcp;
	} buffer __attribute__((aligned(8)));
	const typeof(buffer) *header;

	if (!packet)
		return 0;
	packet->ip_length = at_most(packet->end - packet->network, 0xffff);
	if (packet_came_as_ipv6(packet)) {
		header = frame_pointer(ctx, packet->network, &buffer, sizeof(buffer.v6));
		if (!header)
			return 0;
		packet->destination = address_from_ipv6(&header->v6.daddr);
		packet->hop_limit = header->v6.hop_limit;
	} else {
		header = frame_pointer(ctx, packet->network, &buffer, sizeof(buffer.v4));
		if (!header)
			return 0;
		packet->destination = (struct address){ (__u64)bpf_ntohl(header->v4.daddr) << 32 };
		packet->hop_limit = header->v4.ttl;
	}
	if (packet->protocol != IPPROTO_TCP || !packet_is(packet, PKT_F_PORTS))
		return 0;
	header = packet_pointer(ctx, packet, packet->transport, &buffer, sizeof(buffer.tcp));
	if (header)
		parse_tcp_fields(packet, &header->tcp);
	return 0;
}

/* For a packet with PKT_F_IP. Reads the fields that the policy has no use for. */
static __always_inline void parse_the_rest(struct xdp_md *ctx, struct packet *packet)
{
	if (!uses(FEATURE_HEADERS) || !uses(FEATURE_DESTINATIONS))
		parse_omitted(ctx, packet);
}
