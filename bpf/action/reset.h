/* Turning a refused TCP segment into a reset, in place: no frame grows, or needs a new buffer. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/parse/parse.h"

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
	__u8 lowest_group = packet_is(packet, PKT_F_IPV6) ? 0xff : 224;

	return !((eth->h_dest[0] | eth->h_source[0]) & 1) && source < lowest_group &&
	       destination < lowest_group;
}

/* A SYN is answered; any other segment goes on to the server. Returns the verdict. */
__noinline int reset_apply(struct xdp_md *ctx, struct scratch *scratch)
{
	struct ethhdr *eth = frame_at(ctx, 0, sizeof(*eth));
	const struct packet *packet;
	struct ipv6hdr *ipv6;
	struct tcphdr *tcp;
	struct iphdr *ip;
	bool reply;

	if (!scratch || !eth)
		return XDP_DROP;
	packet = &scratch->packet;
	tcp = frame_at(ctx, packet->transport, sizeof(*tcp));
	if (!tcp || packet->protocol != IPPROTO_TCP || !has_bare_header(packet) || tcp->rst ||
	    tcp->syn == tcp->ack || !is_unicast(eth, packet))
		return XDP_DROP;

	reply = tcp->syn;
	if (reply ? !budget_spend(scratch, BUDGET_RESET, RESETS_PER_S)
		  : !budget_spend(scratch, BUDGET_TEARDOWN, TEARDOWNS_PER_S))
		return XDP_DROP;
	if (packet_is(packet, PKT_F_IPV6)) {
		ipv6 = frame_at(ctx, packet->network, sizeof(*ipv6));
		if (!ipv6)
			return XDP_DROP;
		reset_tcp(tcp, reply, reset_ipv6(ipv6, reply));
	} else {
		ip = frame_at(ctx, packet->network, sizeof(*ip));
		if (!ip)
			return XDP_DROP;
		reset_tcp(tcp, reply, reset_ipv4(ip, reply));
	}
	if (!reply)
		return XDP_PASS;
	for (int i = 0; i < ETH_ALEN; i++)
		swap(eth->h_dest[i], eth->h_source[i]);
	return XDP_TX;
}
