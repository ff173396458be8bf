/* Rewriting a packet in place: no frame grows, or needs a new buffer. What is left over is padding.
 */
#pragma once

#include "bpf/action/turn.h"
#include "bpf/lib/global_ratelimit.h"

#define REPLY_TTL 64
#define IPV4_DONT_FRAGMENT 0x4000

static __always_inline __u32 checksum_add(__u32 sum, const void *bytes, __u32 size)
{
	const __u16 *words = bytes;

	/* They were written as other types. */
	asm volatile("" : : "r"(words) : "memory");
#pragma unroll
	for (__u32 i = 0; i < size / 2; i++)
		sum += words[i]; /* NOLINT(clang-analyzer-core.uninitialized.Assign): bit fields */
	return sum;
}

static __always_inline __sum16 checksum_fold(__u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

/* Each of these returns the sum of its addresses. */
static __always_inline __u32 rewrite_ipv4(struct iphdr *ip, __u32 size, bool reverse)
{
	if (reverse) {
		swap(ip->saddr, ip->daddr);
		ip->version = 4;
		ip->ttl = REPLY_TTL;
		ip->tos = 0;
		ip->frag_off = bpf_htons(IPV4_DONT_FRAGMENT);
	}
	ip->tot_len = bpf_htons(sizeof(*ip) + size);
	ip->check = 0;
	ip->check = checksum_fold(checksum_add(0, ip, sizeof(*ip)));
	return checksum_add(0, &ip->saddr, 2 * sizeof(ip->saddr));
}

static __always_inline __u32 rewrite_ipv6(struct ipv6hdr *ip, __u32 size, bool reverse)
{
	if (reverse) {
		swap(ip->saddr, ip->daddr);
		*(__be32 *)ip = bpf_htonl(6 << 28);
		ip->hop_limit = REPLY_TTL;
	}
	ip->payload_len = bpf_htons(size);
	return checksum_add(0, &ip->saddr, 2 * sizeof(ip->saddr));
}

/* Gives a bare IP header @size bytes to carry. Returns the sum of the pseudo-header, or -1. */
__noinline long rewrite_ip(struct xdp_md *ctx, const struct packet *packet, __u32 size,
			   __u32 reverse)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip __attribute__((aligned(8)));
	__u32 sum;

	if (!packet)
		return -1;
	sum = bpf_htons(packet->protocol + size);
	if (packet_came_as_ipv6(packet)) {
		if (bpf_xdp_load_bytes(ctx, packet->network, &ip.v6, sizeof(ip.v6)))
			return -1;
		sum += rewrite_ipv6(&ip.v6, size, reverse);
		bpf_xdp_store_bytes(ctx, packet->network, &ip.v6, sizeof(ip.v6));
	} else {
		if (bpf_xdp_load_bytes(ctx, packet->network, &ip.v4, sizeof(ip.v4)))
			return -1;
		sum += rewrite_ipv4(&ip.v4, size, reverse);
		bpf_xdp_store_bytes(ctx, packet->network, &ip.v4, sizeof(ip.v4));
	}
	return sum;
}

/* Makes it a bare segment. One with ACK goes back, and any other onwards. Returns false on failure.
 */
__noinline int rewrite_segment(struct xdp_md *ctx, const struct packet *packet, __u32 flags,
			       __u32 seq, __u32 ack)
{
	struct tcphdr tcp = { .seq = bpf_htonl(seq),
			      .ack_seq = bpf_htonl(ack),
			      .doff = sizeof(tcp) / 4 };
	bool reverse = flags & TCP_F_ACK;
	long sum = rewrite_ip(ctx, packet, sizeof(tcp), reverse);

	if (!packet || sum < 0)
		return false;
	tcp.source = bpf_htons(reverse ? packet->port : packet->source_port);
	tcp.dest = bpf_htons(reverse ? packet->source_port : packet->port);
	((__u8 *)&tcp)[TCP_FLAGS_OFFSET] = flags;
	tcp.check = checksum_fold(checksum_add(sum, &tcp, sizeof(tcp)));
	return !bpf_xdp_store_bytes(ctx, packet->transport, &tcp, sizeof(tcp));
}

__noinline int is_answerable(struct xdp_md *ctx, const struct packet *packet)
{
	struct ethhdr eth;

	return packet && !bpf_xdp_load_bytes(ctx, 0, &eth, sizeof(eth)) &&
	       can_turn(&eth, &eth + 1, packet);
}

/* Returns the verdict. */
__noinline int send_back(struct xdp_md *ctx, const struct packet *packet)
{
	__u16 macs[ETH_ALEN];

	if (!packet || bpf_xdp_load_bytes(ctx, 0, macs, sizeof(macs)))
		return XDP_DROP;
	for (int i = 0; i < ETH_ALEN / 2 && !packet_is_raw_ip(packet); i++)
		swap(macs[i], macs[i + ETH_ALEN / 2]);
	return bpf_xdp_store_bytes(ctx, 0, macs, sizeof(macs)) ? XDP_DROP
							       : turned_verdict(ctx, packet);
}

/* Turns a refused segment into a reset: a SYN goes back, any other on. Returns the verdict. */
__noinline int reset_apply(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct packet *packet;
	const struct tcphdr *tcp;
	struct tcphdr buffer;
	__u32 seq;

	if (!scratch)
		return XDP_DROP;
	packet = &scratch->packet;
	if (packet->protocol != IPPROTO_TCP || !is_answerable(ctx, packet))
		return XDP_DROP;
	tcp = frame_pointer(ctx, packet->transport, &buffer, sizeof(*tcp));
	if (!tcp || tcp->rst || tcp->syn == tcp->ack)
		return XDP_DROP;
	seq = bpf_ntohl(tcp->seq);
	if (tcp->ack)
		return global_ratelimit(RATELIMIT_TEARDOWN, TEARDOWNS_PER_S, scratch->tick_ns) &&
				       rewrite_segment(ctx, packet, TCP_F_RST, seq, 0)
			       ? XDP_PASS
			       : XDP_DROP;
	return global_ratelimit(RATELIMIT_RESET, RESETS_PER_S, scratch->tick_ns) &&
			       rewrite_segment(ctx, packet, TCP_F_RST | TCP_F_ACK, 0, seq + 1)
		       ? send_back(ctx, packet)
		       : XDP_DROP;
}
