/* Asking the kernel about the socket that a packet is for. */
#pragma once

#include "bpf/parse/frame.h"
#include "bpf/parse/nat64.h"

#define NO_SOCKET 0
#define LOOPBACK_IPV4 0x7f00000100000000ULL

static __always_inline void conn_key_of(struct conn_key *connection, const struct packet *packet)
{
	*connection = (struct conn_key){ .source = packet_wire_source(packet),
					 .destination = packet->destination,
					 .source_port = packet->source_port,
					 .port = packet->port,
					 .ipv6 = packet_came_as_ipv6(packet) };
}

/* What XDP and the socket agree on, behind NAT. */
static __always_inline void conn_key_shorten(struct conn_key *connection, __u32 table)
{
	connection->destination = (struct address){};
	connection->port = 0;
	connection->table = table;
	connection->netns = 0;
}

static __always_inline void address_to_ipv6(__be32 *words, const struct address *address)
{
	words[0] = bpf_htonl(address->high >> 32);
	words[1] = bpf_htonl(address->high);
	words[2] = bpf_htonl(address->low >> 32);
	words[3] = bpf_htonl(address->low);
}

/* Returns its size. */
static __always_inline __u32 tuple_of(struct bpf_sock_tuple *tuple, const struct conn_key *it)
{
	if (it->ipv6) {
		address_to_ipv6(tuple->ipv6.saddr, &it->source);
		address_to_ipv6(tuple->ipv6.daddr, &it->destination);
		tuple->ipv6.sport = bpf_htons(it->source_port);
		tuple->ipv6.dport = bpf_htons(it->port);
		return sizeof(tuple->ipv6);
	}
	tuple->ipv4.saddr = bpf_htonl(it->source.high >> 32);
	tuple->ipv4.daddr = bpf_htonl(it->destination.high >> 32);
	tuple->ipv4.sport = bpf_htons(it->source_port);
	tuple->ipv4.dport = bpf_htons(it->port);
	return sizeof(tuple->ipv4);
}

/* The connection's own socket, or else a listener for it. Release it. */
static __always_inline struct bpf_sock *socket_find(void *ctx, const struct conn_key *it)
{
	struct bpf_sock_tuple tuple = {};

	return bpf_sk_lookup_tcp(ctx, &tuple, tuple_of(&tuple, it), BPF_F_CURRENT_NETNS, 0);
}

/* The same, but also one that is half open, or in TIME-WAIT. */
static __always_inline struct bpf_sock *socket_find_any(void *ctx, const struct conn_key *it)
{
	struct bpf_sock_tuple tuple = {};

	return bpf_skc_lookup_tcp(ctx, &tuple, tuple_of(&tuple, it), BPF_F_CURRENT_NETNS, 0);
}

static __always_inline int socket_take_state(struct bpf_sock *socket)
{
	int state = socket ? socket->state : NO_SOCKET;

	if (socket)
		bpf_sk_release(socket);
	return state;
}

/* Each lookup has a function, because the verifier lets no instruction read two kinds of socket. */
__noinline int socket_state(struct xdp_md *ctx, const struct conn_key *it)
{
	return socket_take_state(it ? socket_find(ctx, it) : NULL);
}

__noinline int any_tcp_socket_state(struct xdp_md *ctx, const struct conn_key *it)
{
	return socket_take_state(it ? socket_find_any(ctx, it) : NULL);
}

__noinline int udp_socket_state(struct xdp_md *ctx, const struct conn_key *it)
{
	struct bpf_sock_tuple tuple = {};

	if (!it)
		return NO_SOCKET;
	return socket_take_state(
		bpf_sk_lookup_udp(ctx, &tuple, tuple_of(&tuple, it), BPF_F_CURRENT_NETNS, 0));
}

/* The state of the socket that the packet is for. One for UDP that is only bound is "closed". */
__noinline int packet_socket_state(struct xdp_md *ctx, const struct packet *packet)
{
	struct conn_key connection;

	if (!packet || config.simulated || !packet_is(packet, PKT_F_PORTS))
		return NO_SOCKET;
	conn_key_of(&connection, packet);
	if (packet->protocol == IPPROTO_TCP)
		return any_tcp_socket_state(ctx, &connection);
	return packet->protocol == IPPROTO_UDP ? udp_socket_state(ctx, &connection) : NO_SOCKET;
}

static __always_inline bool socket_is_connected(int state)
{
	return state != NO_SOCKET && state != BPF_TCP_LISTEN && state != BPF_TCP_CLOSE;
}

static __always_inline void conn_key_to_loopback(struct conn_key *connection)
{
	connection->destination = connection->ipv6 ? (struct address){ .low = 1 }
						   : (struct address){ .high = LOOPBACK_IPV4 };
}
