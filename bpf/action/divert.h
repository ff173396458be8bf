/*
 * Handing a refused SYN to another local listener, which XDP cannot choose. So it leaves a note,
 * and sets RST beside SYN, which every TCP stack discards. Only our tc filter clears that again:
 * whatever keeps the packet from the filter also keeps it from the server.
 *
 * The kernel looks for a listener afresh after NAT, and for the ACK that returns a SYN cookie.
 * The sk_lookup program gives it the responder's again. It cannot reach anybody else's, so for
 * those tc steers the ACK too, and what NAT takes away is refused.
 */
#pragma once

#include <linux/pkt_cls.h>

#include "bpf/flow/sockets.h"
#include "bpf/flow/syn_notes.h"
#include "bpf/lib/global_ratelimit.h"
#include "bpf/parse/parse.h"

/* Whether tc will find the same tuple in it. */
static __always_inline bool is_divertible(const struct packet *packet)
{
	return packet->protocol == IPPROTO_TCP && packet_is(packet, PKT_F_OPENS) &&
	       packet->network <= ETH_HLEN + VLAN_TAG_BYTES && has_bare_header(packet);
}

/* Returns the verdict. */
__noinline int divert_apply(struct xdp_md *ctx, const struct packet *packet, __u32 port)
{
	struct sync_state *sync = map_value(sync_state);
	struct conn_key connection;
	__u32 at;
	__u8 flags;

	if (!packet || !is_divertible(packet) ||
	    !global_ratelimit(RATELIMIT_DIVERT, DIVERTS_PER_S, packet->now_ns))
		return XDP_DROP;
	conn_key_of(&connection, packet);
	connection.port = port;
	if (!config.simulated && socket_state(ctx, &connection) != BPF_TCP_LISTEN) {
		conn_key_to_loopback(&connection);
		if (socket_state(ctx, &connection) != BPF_TCP_LISTEN)
			return XDP_DROP;
	}
	at = packet->transport + TCP_FLAGS_OFFSET;
	if (bpf_xdp_load_bytes(ctx, at, &flags, sizeof(flags)) || flags & TCP_F_RST)
		return XDP_DROP;
	flags |= TCP_F_RST;
	if (bpf_xdp_store_bytes(ctx, at, &flags, sizeof(flags)))
		return XDP_DROP;
	syn_note_write(packet, packet->seq, NOT_PENDING, port);
	sync->diverted_ns = packet->now_ns;
	__sync_fetch_and_add(&sync->unsteered, 1);
	return XDP_PASS;
}

/* False for anything but TCP behind a bare IP header. */
static __always_inline bool skb_parse_tcp(struct __sk_buff *skb, struct packet *packet,
					  struct diversion_key *key)
{
	struct ipv6hdr ipv6 __attribute__((aligned(8)));
	struct tcphdr tcp;
	struct iphdr ip;
	__u32 offset = device_is_raw_ip(skb->ifindex) ? 0 : ETH_HLEN;

	packet->network = offset;
	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		if (bpf_skb_load_bytes(skb, offset, &ip, sizeof(ip)) || ip.protocol != IPPROTO_TCP)
			return false;
		parse_ipv4_addresses(packet, &ip);
		key->source[0] = ip.saddr;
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
		__builtin_memcpy(key->source, &ipv6.saddr, sizeof(key->source));
		key->ipv6 = true;
		offset += sizeof(ipv6);
	}
	if (bpf_skb_load_bytes(skb, offset, &tcp, sizeof(tcp)))
		return false;
	packet->source_port = bpf_ntohs(tcp.source);
	packet->port = bpf_ntohs(tcp.dest);
	packet->flags |= opens_tcp(&tcp) ? PKT_F_OPENS : 0;
	packet->protocol = IPPROTO_TCP;
	packet->seq = bpf_ntohl(tcp.seq);
	packet->transport = offset;
	key->source_port = tcp.source;
	return true;
}

/* Release it. */
static __always_inline struct bpf_sock *listener_find(struct __sk_buff *skb,
						      const struct packet *packet, __u16 port)
{
	struct conn_key connection;
	struct bpf_sock *listener;

	conn_key_of(&connection, packet);
	connection.port = port;
	listener = socket_find(skb, &connection);
	if (listener && listener->state == BPF_TCP_LISTEN)
		return listener;
	if (listener)
		bpf_sk_release(listener);
	conn_key_to_loopback(&connection);
	return socket_find(skb, &connection);
}

static __always_inline bool steer_syn(struct __sk_buff *skb, const struct packet *packet,
				      struct diversion *diversion)
{
	struct bpf_sock *listener = listener_find(skb, packet, diversion->port);
	const __u32 *key;
	bool assigned;

	if (!listener)
		return false;
	/* Its connections inherit this, which is how a diverted handshake is told from others. */
	key = bpf_sk_storage_get(&diverters, listener, NULL, BPF_SK_STORAGE_GET_F_CREATE);
	diversion->listener = key ? *key : 0;
	assigned = key && listener->state == BPF_TCP_LISTEN && !bpf_sk_assign(skb, listener, 0);
	bpf_sk_release(listener);
	return assigned;
}

/* A connection that has no socket yet, and returns a good cookie, began with one. */
static __always_inline void steer_cookie(struct __sk_buff *skb, const struct packet *packet,
					 __u16 port)
{
	struct ipv6hdr ip __attribute__((aligned(8)));
	struct conn_key connection;
	struct bpf_sock *socket;
	struct tcphdr tcp;

	conn_key_of(&connection, packet);
	socket = socket_find_any(skb, &connection);
	if (socket) {
		bpf_sk_release(socket);
		return;
	}
	/* An IPv4 header and a TCP one are as long as this. */
	if (bpf_skb_load_bytes(skb, packet->network, &ip, sizeof(ip)) ||
	    bpf_skb_load_bytes(skb, packet->transport, &tcp, sizeof(tcp)))
		return;
	socket = listener_find(skb, packet, port);
	if (!socket)
		return;
	if (!bpf_tcp_check_syncookie(socket, &ip, sizeof(ip), &tcp, sizeof(tcp)) &&
	    !bpf_sk_assign(skb, socket, 0))
		map_value(sync_state)->stolen_ns = 0;
	bpf_sk_release(socket);
}

static __always_inline int divert_steer(struct __sk_buff *skb)
{
	struct diversion diversion, *earlier;
	struct diversion_key key = {};
	struct packet packet = {};
	const struct syn_note *note;
	__u8 flags;

	if (!skb_parse_tcp(skb, &packet, &key))
		return TC_ACT_UNSPEC;
	earlier = bpf_map_lookup_elem(&diversions, &key);
	if (!packet_is(&packet, PKT_F_OPENS)) {
		if (earlier && !earlier->listener && earlier->until_ns > bpf_ktime_get_ns()) {
			earlier->is_syn = false;
			steer_cookie(skb, &packet, earlier->port);
		}
		return TC_ACT_UNSPEC;
	}
	/* The client's port has moved on to this connection. */
	if (earlier)
		bpf_map_delete_elem(&diversions, &key);
	if (bpf_skb_load_bytes(skb, packet.transport + TCP_FLAGS_OFFSET, &flags, sizeof(flags)) ||
	    !(flags & TCP_F_RST))
		return TC_ACT_UNSPEC;

	packet.now_ns = bpf_ktime_get_ns();
	note = syn_note_find(&packet, packet.seq);
	if (!note || !note->divert_port)
		return TC_ACT_UNSPEC;
	diversion = (struct diversion){ .until_ns = packet.now_ns + DIVERSION_NS,
					.port = note->divert_port,
					.is_syn = true };
	WRITE_ONCE(map_value(sync_state)->unsteered, 0);
	flags &= ~TCP_F_RST;
	if (bpf_skb_store_bytes(skb, packet.transport + TCP_FLAGS_OFFSET, &flags, sizeof(flags),
				0) ||
	    !steer_syn(skb, &packet, &diversion) ||
	    bpf_map_update_elem(&diversions, &key, &diversion, BPF_ANY))
		return TC_ACT_SHOT;
	return TC_ACT_UNSPEC;
}

static __always_inline int divert_lookup(struct bpf_sk_lookup *lookup)
{
	struct diversion_key key = {};
	const struct diversion *diversion;
	struct bpf_sock *listener;
	__u32 listener_key;
	long ret;

	if (lookup->protocol != IPPROTO_TCP)
		return SK_PASS;
	key.source_port = lookup->remote_port;
	if (lookup->family == AF_INET) {
		key.source[0] = READ_ONCE(lookup->remote_ip4);
	} else {
		key.source[0] = READ_ONCE(lookup->remote_ip6[0]);
		key.source[1] = READ_ONCE(lookup->remote_ip6[1]);
		key.source[2] = READ_ONCE(lookup->remote_ip6[2]);
		key.source[3] = READ_ONCE(lookup->remote_ip6[3]);
		key.ipv6 = true;
	}
	diversion = bpf_map_lookup_elem(&diversions, &key);
	if (!diversion || diversion->port == lookup->local_port ||
	    diversion->until_ns < bpf_ktime_get_ns())
		return SK_PASS;

	listener_key = diversion->listener;
	listener = bpf_map_lookup_elem(&divert_listeners, &listener_key);
	if (!listener) {
		if (diversion->is_syn && !listener_key)
			map_value(sync_state)->stolen_ns = bpf_ktime_get_ns();
		return SK_DROP;
	}
	ret = bpf_sk_assign(lookup, listener, BPF_SK_LOOKUP_F_REPLACE);
	bpf_sk_release(listener);
	return ret ? SK_DROP : SK_PASS;
}
