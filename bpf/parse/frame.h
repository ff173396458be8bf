/* Bounded access to the frame. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>

#include "bpf/lib/scratch.h"

#define MAX_HEADER_OFFSET 0x3fff

/* @size bytes at @offset, if the frame's first buffer holds them. */
static __always_inline void *frame_at(const struct xdp_md *ctx, __u64 offset, __u32 size)
{
	void *start = (void *)(long)ctx->data;

	if (!__builtin_constant_p(offset) && !below(offset, MAX_HEADER_OFFSET))
		return NULL;
	start += offset;
	return start + size <= (void *)(long)ctx->data_end ? start : NULL;
}

/* No options, extension headers or fragments. */
static __always_inline bool has_bare_header(const struct packet *packet)
{
	return !packet_is(packet, PKT_F_FRAGMENT) &&
	       packet->transport - packet->network == (packet_is(packet, PKT_F_IPV6)
							       ? sizeof(struct ipv6hdr)
							       : sizeof(struct iphdr));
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
