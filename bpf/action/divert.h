/*
 * Handing a refused SYN to another local listener. Only tc can choose a packet's socket, so XDP
 * leaves it a note. The rest of the connection finds that socket by itself.
 */
#pragma once

#include <linux/pkt_cls.h>

#include "bpf/lib/global_ratelimit.h"
#include "bpf/parse/parse.h"
#include "bpf/tcp/sk_lookup.h"
#include "bpf/tcp/syn_cache.h"

/* Whether tc will find the same tuple in it: anything that it cannot would reach the server. */
static __always_inline bool is_divertible(const struct packet *packet)
{
	return packet->protocol == IPPROTO_TCP && packet_is(packet, PKT_F_OPENS) &&
	       packet->network <= ETH_HLEN + VLAN_TAG_BYTES && has_bare_header(packet);
}

/* Returns the verdict. */
__noinline int divert_apply(struct xdp_md *ctx, struct scratch *scratch, __u32 port)
{
	struct conn_key connection;

	if (!scratch || !is_divertible(&scratch->packet) ||
	    !global_ratelimit(RATELIMIT_DIVERT, DIVERTS_PER_S, scratch->tick_ns))
		return XDP_DROP;
	conn_key_of(&connection, &scratch->packet);
	connection.port = port;
	if (!config.simulated && socket_state(ctx, &connection) != BPF_TCP_LISTEN) {
		conn_key_to_loopback(&connection);
		if (socket_state(ctx, &connection) != BPF_TCP_LISTEN)
			return XDP_DROP;
	}
	syn_remember(scratch, syn_hash(&scratch->packet), port);
	return XDP_PASS;
}

/* False for anything but a SYN behind a bare IP header. */
static __always_inline bool skb_parse_syn(struct __sk_buff *skb, struct packet *packet)
{
	struct ipv6hdr ipv6 __attribute__((aligned(8)));
	struct tcphdr tcp;
	struct iphdr ip;
	__u32 offset = ETH_HLEN;

	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		if (bpf_skb_load_bytes(skb, offset, &ip, sizeof(ip)) || ip.protocol != IPPROTO_TCP)
			return false;
		parse_ipv4_addresses(packet, &ip);
		offset += sizeof(ip);
	} else {
		if (skb->protocol != bpf_htons(ETH_P_IPV6) ||
		    bpf_skb_load_bytes(skb, offset, &ipv6, sizeof(ipv6)) ||
		    ipv6.nexthdr != IPPROTO_TCP)
			return false;
		parse_ipv6_addresses(packet, &ipv6);
		packet->flags = PKT_F_IPV6;
		if (nat64_applies(packet))
			nat64_unwrap(packet);
		offset += sizeof(ipv6);
	}
	if (bpf_skb_load_bytes(skb, offset, &tcp, sizeof(tcp)) || !opens_tcp(&tcp))
		return false;
	packet->source_port = bpf_ntohs(tcp.source);
	packet->port = bpf_ntohs(tcp.dest);
	return true;
}

static __always_inline bool skb_assign(struct __sk_buff *skb, const struct conn_key *connection)
{
	struct bpf_sock *listener = socket_find(skb, connection);
	bool assigned;

	if (!listener)
		return false;
	/* Its connections inherit this, which is how a diverted handshake is told from others. */
	assigned = listener->state == BPF_TCP_LISTEN &&
		   bpf_sk_storage_get(&diverters, listener, NULL, BPF_SK_STORAGE_GET_F_CREATE) &&
		   !bpf_sk_assign(skb, listener, 0);
	bpf_sk_release(listener);
	return assigned;
}

static __always_inline int divert_steer(struct __sk_buff *skb)
{
	struct conn_key connection;
	struct packet packet = {};
	struct slot_hash hash;
	union syn_note note;

	if (!skb_parse_syn(skb, &packet))
		return TC_ACT_UNSPEC;
	hash = syn_hash(&packet);
	note = syn_recall(array_lookup(&syn_cache, hash.set), hash.tag, bpf_ktime_get_ns());
	if (!note.divert_port)
		return TC_ACT_UNSPEC;
	conn_key_of(&connection, &packet);
	connection.port = note.divert_port;
	if (skb_assign(skb, &connection))
		return TC_ACT_UNSPEC;
	conn_key_to_loopback(&connection);
	return skb_assign(skb, &connection) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}
