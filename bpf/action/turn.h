/*
 * Turning a frame's link and IP headers round, for an answer that is made in place. No frame grows,
 * and what an answer leaves over is padding. @frame and @end may bound a packet or a copy of one.
 */
#pragma once

#include "bpf/parse/frame.h"

#define TURN_TTL 64
#define TURN_DONT_FRAGMENT 0x4000
/* Past two VLAN tags, PPPoE and an IPv6 header. */
#define MAX_HEADER_OFFSET 72

/* For a frame whose start is not all in its first buffer. */
struct frame_copy {
	__u8 bytes[600] __attribute__((aligned(8)));
};

typedef __u16 __attribute__((may_alias)) any_u16;
typedef __u32 __attribute__((may_alias)) any_u32;
typedef __u64 __attribute__((may_alias)) any_u64;

/* Where @offset is, or @base if it is not below @bound. The caller must test for the end. */
#define bytes_at(base, offset, bound) opaque((void *)(base) + bounded(offset, bound))

/* @sum is of fewer than 65,536 words of 32 bits. */
static __always_inline __sum16 checksum_of(__u64 sum)
{
	sum = (sum & 0xffff) + (sum >> 16 & 0xffff) + (sum >> 32);
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

/* An answer to a group address, or from one, would be many answers or none. */
static __always_inline bool can_turn(const void *frame, const void *end,
				     const struct packet *packet)
{
	const struct ethhdr *eth = frame;

	if ((void *)(eth + 1) > end ||
	    (!packet_is_raw_ip(packet) && (eth->h_dest[0] | eth->h_source[0]) & 1))
		return false;
	return has_bare_header(packet) &&
	       packet->source.high >> 56 < (packet_is(packet, PKT_F_IPV6) ? 0xff : 224) &&
	       packet->destination.high >> 56 < (packet_came_as_ipv6(packet) ? 0xff : 224);
}

/* After can_turn(). */
static __always_inline void turn_ethernet(void *frame, const struct packet *packet)
{
	if (packet_is_raw_ip(packet))
		return;
	swap(*(any_u32 *)frame, *(any_u32 *)(frame + ETH_ALEN));
	swap(*(any_u16 *)(frame + 4), *(any_u16 *)(frame + ETH_ALEN + 4));
}

/* Each of these has the header carry @size bytes of @protocol, and returns its addresses' sum. */
static __always_inline __u64 turn_ipv4(struct iphdr *ip, __u8 protocol, __u32 size)
{
	__u32 first = bpf_htonl((4 << 28 | sizeof(*ip) / 4 << 24) + sizeof(*ip) + size);
	__u64 addresses = (__u64)ip->saddr + ip->daddr;

	swap(ip->saddr, ip->daddr);
	((any_u32 *)ip)[0] = first;
	((any_u32 *)ip)[1] = bpf_htonl(TURN_DONT_FRAGMENT);
	ip->ttl = TURN_TTL;
	ip->check = checksum_of(addresses + first + bpf_htons(TURN_DONT_FRAGMENT) +
				bpf_htons(TURN_TTL << 8 | protocol));
	return addresses;
}

static __always_inline __u64 turn_ipv6(struct ipv6hdr *ip, __u8 protocol, __u32 size)
{
	any_u64 *from = (any_u64 *)&ip->saddr, *to = (any_u64 *)&ip->daddr;
	__u64 addresses = 0;

	*(any_u32 *)ip = bpf_htonl(6 << 28);
	ip->payload_len = bpf_htons(size);
	ip->hop_limit = TURN_TTL;
#pragma unroll
	for (int i = 0; i < 2; i++) {
		addresses += (from[i] >> 32) + (__u32)from[i] + (to[i] >> 32) + (__u32)to[i];
		swap(from[i], to[i]);
	}
	return addresses;
}

/* Returns the sum of the pseudo-header, which is never 0, or 0 if the header is not all there. */
static __always_inline __u64 turn_ip(void *frame, const void *end, const struct packet *packet,
				     __u8 protocol, __u32 size)
{
	void *ip = bytes_at(frame, packet->network, MAX_HEADER_OFFSET);
	__u64 sum = bpf_htons(protocol + size);

	if (packet_came_as_ipv6(packet))
		return ip + sizeof(struct ipv6hdr) <= end ? sum + turn_ipv6(ip, protocol, size) : 0;
	return ip + sizeof(struct iphdr) <= end ? sum + turn_ipv4(ip, protocol, size) : 0;
}

/*
 * The verdict for a frame that has been turned round. No pointer into it holds after this.
 *
 * Generic XDP takes bytes 12 and 13 for an EtherType even where they are part of an IP address.
 * When they change, it sets skb->protocol from the two bytes before the packet, and a tunnel drops
 * or mislabels what it does not know. So the true type is left there, in the headroom.
 */
static __always_inline int turned_verdict(struct xdp_md *ctx, const struct packet *packet)
{
	__be16 type;

	if (!packet_is_raw_ip(packet))
		return XDP_TX;
	type = packet_came_as_ipv6(packet) ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
	if (bpf_xdp_adjust_head(ctx, -(int)sizeof(type)) ||
	    bpf_xdp_store_bytes(ctx, 0, &type, sizeof(type)) ||
	    bpf_xdp_adjust_head(ctx, sizeof(type)))
		return XDP_DROP;
	return XDP_TX;
}
