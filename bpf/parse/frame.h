/* Bounded access to the frame, whichever of its buffers holds the bytes. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>

#include "bpf/parse/packet.h"

#define MAX_DIRECT_OFFSET 0x3fff
#define VLAN_TAG_BYTES 4
#define MAX_VLAN_TAGS 2
#define TCP_FLAGS_OFFSET 13

/* A tunnel's packets start with their IP header, so that packet.network is 0. */
static __always_inline bool device_is_raw_ip(__u32 ifindex)
{
	for_each_bounded(i, 0, config.raw_ip_count, MAX_IFACES)
		if (config.raw_ip_ifindexes[i] == ifindex)
			return true;
	return false;
}

static __always_inline bool packet_is_raw_ip(const struct packet *packet)
{
	return config.raw_ip_count && !packet->network;
}

/* @size bytes at @offset, if the frame's first buffer holds them. */
static __always_inline void *frame_direct(const struct xdp_md *ctx, __u64 offset, __u32 size)
{
	void *start = (void *)(long)READ_ONCE(ctx->data);

	if (offset >= MAX_DIRECT_OFFSET)
		return NULL;
	start += bounded(offset, MAX_DIRECT_OFFSET);
	barrier_var(start);
	return start + size <= (void *)(long)READ_ONCE(ctx->data_end) ? start : NULL;
}

/* Like skb_header_pointer(). Some drivers leave even the Ethernet header out of the first buffer.
 */
static __always_inline const void *frame_pointer(struct xdp_md *ctx, __u32 offset, void *buffer,
						 __u32 size)
{
	const void *direct = frame_direct(ctx, offset, size);

	if (likely(direct))
		return direct;
	return bpf_xdp_load_bytes(ctx, offset, buffer, size) ? NULL : buffer;
}

/* The same for bytes that must lie inside the IP packet's own length. */
static __always_inline const void *packet_pointer(struct xdp_md *ctx, const struct packet *packet,
						  __u32 offset, void *buffer, __u32 size)
{
	return offset + size <= packet->end ? frame_pointer(ctx, offset, buffer, size) : NULL;
}

/* No options, extension headers or fragments. */
static __always_inline bool has_bare_header(const struct packet *packet)
{
	return !packet_is(packet, PKT_F_FRAGMENT) &&
	       packet->transport - packet->network == (packet_came_as_ipv6(packet)
							       ? sizeof(struct ipv6hdr)
							       : sizeof(struct iphdr));
}

static __always_inline __u8 tcp_flags_of(const struct tcphdr *tcp)
{
	return ((const __u8 *)tcp)[TCP_FLAGS_OFFSET];
}
