/* Turning a refused TCP segment into a reset, in place: no frame grows, or needs a new buffer. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/parse/frame.h"

#define RESET_TTL 64

#define swap(a, b)                 \
	({                         \
		typeof(a) was = a; \
		(a) = b;           \
		(b) = was;         \
	})

static __always_inline __u32 checksum_add(__u32 sum, const void *bytes, __u32 size)
{
	const __u16 *words = bytes;

#pragma unroll
	for (__u32 i = 0; i < size / 2; i++)
		sum += words[i];
	return sum;
}

static __always_inline __sum16 checksum_fold(__u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

/* Each of these cuts the packet to a bare TCP header, and returns the sum of its addresses. */
static __always_inline __u32 reset_ipv4(struct iphdr *ip, bool reply)
{
	if (reply) {
		swap(ip->saddr, ip->daddr);
		ip->ttl = RESET_TTL;
		ip->tos = 0;
	}
	ip->tot_len = bpf_htons(sizeof(*ip) + sizeof(struct tcphdr));
	ip->check = 0;
	barrier();
	ip->check = checksum_fold(checksum_add(0, ip, sizeof(*ip)));
	return checksum_add(0, &ip->saddr, 2 * sizeof(ip->saddr));
}

static __always_inline __u32 reset_ipv6(struct ipv6hdr *ip, bool reply)
{
	if (reply) {
		swap(ip->saddr, ip->daddr);
		ip->hop_limit = RESET_TTL;
	}
	ip->payload_len = bpf_htons(sizeof(struct tcphdr));
	barrier();
	return checksum_add(0, &ip->saddr, 2 * sizeof(ip->saddr));
}

static __always_inline void reset_tcp(struct tcphdr *tcp, bool reply, __u32 addresses)
{
	struct tcphdr reset = { .doff = sizeof(reset) / 4, .rst = 1, .ack = reply };

	reset.source = reply ? tcp->dest : tcp->source;
	reset.dest = reply ? tcp->source : tcp->dest;
	reset.seq = reply ? 0 : tcp->seq;
	reset.ack_seq = reply ? bpf_htonl(bpf_ntohl(tcp->seq) + 1) : 0;
	*tcp = reset;
	barrier();
	tcp->check = checksum_fold(
		checksum_add(addresses + bpf_htons(IPPROTO_TCP + sizeof(*tcp)), tcp, sizeof(*tcp)));
}

/* An answer to a group address, or from one, would be many answers or none. */
static __always_inline bool is_unicast(const struct ethhdr *eth, const struct packet *packet)
{
	__u8 source = packet->source.high >> 56, destination = packet->destination.high >> 56;

	return !((eth->h_dest[0] | eth->h_source[0]) & 1) &&
	       source < (packet_is(packet, PKT_F_IPV6) ? 0xff : 224) &&
	       destination < (packet_came_as_ipv6(packet) ? 0xff : 224);
}

/* Rewrites the IP and TCP headers, in whichever buffers they are. Returns nonzero on failure. */
__noinline int reset_rewrite(struct xdp_md *ctx, const struct packet *packet, __u32 reply)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip __attribute__((aligned(8)));
	struct tcphdr tcp;

	if (!packet || bpf_xdp_load_bytes(ctx, packet->transport, &tcp, sizeof(tcp)))
		return -1;
	if (packet_came_as_ipv6(packet)) {
		if (bpf_xdp_load_bytes(ctx, packet->network, &ip.v6, sizeof(ip.v6)))
			return -1;
		reset_tcp(&tcp, reply, reset_ipv6(&ip.v6, reply));
		bpf_xdp_store_bytes(ctx, packet->network, &ip.v6, sizeof(ip.v6));
	} else {
		if (bpf_xdp_load_bytes(ctx, packet->network, &ip.v4, sizeof(ip.v4)))
			return -1;
		reset_tcp(&tcp, reply, reset_ipv4(&ip.v4, reply));
		bpf_xdp_store_bytes(ctx, packet->network, &ip.v4, sizeof(ip.v4));
	}
	return bpf_xdp_store_bytes(ctx, packet->transport, &tcp, sizeof(tcp));
}

/* A SYN is answered; any other segment goes on to the server. Returns the verdict. */
__noinline int reset_apply(struct xdp_md *ctx, struct scratch *scratch)
{
	struct ethhdr eth_buffer, answer;
	const struct packet *packet;
	const struct ethhdr *eth;
	const struct tcphdr *tcp;
	struct tcphdr tcp_buffer;
	bool reply;

	if (!scratch)
		return XDP_DROP;
	packet = &scratch->packet;
	if (packet->protocol != IPPROTO_TCP || !has_bare_header(packet))
		return XDP_DROP;
	tcp = frame_pointer(ctx, packet->transport, &tcp_buffer, sizeof(*tcp));
	if (!tcp || tcp->rst || tcp->syn == tcp->ack)
		return XDP_DROP;
	reply = tcp->syn;
	eth = frame_pointer(ctx, 0, &eth_buffer, sizeof(*eth));
	if (!eth || !is_unicast(eth, packet))
		return XDP_DROP;
	__builtin_memcpy(answer.h_dest, eth->h_source, ETH_ALEN);
	__builtin_memcpy(answer.h_source, eth->h_dest, ETH_ALEN);

	if (!global_ratelimit(reply ? RATELIMIT_RESET : RATELIMIT_TEARDOWN,
			      reply ? RESETS_PER_S : TEARDOWNS_PER_S, scratch->tick_ns) ||
	    reset_rewrite(ctx, packet, reply))
		return XDP_DROP;
	if (!reply)
		return XDP_PASS;
	return bpf_xdp_store_bytes(ctx, 0, &answer, 2 * ETH_ALEN) ? XDP_DROP : XDP_TX;
}
