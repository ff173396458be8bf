/* What the kernel's TCP tells us: a handshake has completed, or a connection has ended. */
#pragma once

#include "bpf/classify/classify.h"
#include "bpf/tcp/connections.h"
#include "bpf/tcp/ingress_syn.h"
#include "bpf/tcp/verified.h"

#define SOL_SOCKET 1
#define SO_KEEPALIVE 9

#define ops_ipv4(field) ((struct address){ .high = (__u64)bpf_ntohl(READ_ONCE(field)) << 32 })
#define ops_half(words, i) \
	((__u64)bpf_ntohl(READ_ONCE((words)[i])) << 32 | bpf_ntohl(READ_ONCE((words)[(i) + 1])))
#define ops_ipv6(words) ((struct address){ ops_half(words, 0), ops_half(words, 2) })

__noinline int conn_key_of_socket(struct bpf_sock_ops *ops, struct conn_key *it)
{
	/* The hook is a cgroup's, and sees every namespace in it. */
	__u64 netns = bpf_get_netns_cookie(ops);

	if (!it)
		return 0;
	*it = (struct conn_key){ .source_port = bpf_ntohl(READ_ONCE(ops->remote_port)),
				 .port = READ_ONCE(ops->local_port),
				 .netns = netns == config.netns_cookie ? 0 : netns << 1 | 1 };
	if (ops->family != AF_INET) {
		it->source = ops_ipv6(ops->remote_ip6);
		it->destination = ops_ipv6(ops->local_ip6);
		/* An IPv6 listener takes IPv4 too, as ::ffff:0:0/96. */
		it->ipv6 = it->source.high || it->source.low >> 32 != 0xffff;
	}
	if (!it->ipv6) {
		it->source = ops_ipv4(ops->remote_ip4);
		it->destination = ops_ipv4(ops->local_ip4);
	}
	return 0;
}

/* Sets the packet up as the SYN of scratch->connection. Returns whether the limits apply to it. */
__noinline int conn_classify(struct scratch *scratch)
{
	const struct conn_key *it;

	if (!scratch)
		return false;
	it = &scratch->connection;
	if (it->ipv6 ? !it->source.high && it->source.low == 1 : it->source.high >> 56 == 127)
		return false;
	time_update(scratch);
	clocks_stamp(scratch);
	scratch->packet = (struct packet){
		.source = it->source,
		.destination = it->destination,
		.flags = PKT_F_IP | PKT_F_PORTS | PKT_F_OPENS | PKT_F_SOCKET |
			 (it->ipv6 ? PKT_F_IPV6 : 0),
		.source_port = it->source_port,
		.port = it->port,
		.protocol = IPPROTO_TCP,
		.tcp_flags = TCP_F_SYN,
	};
	return classify(scratch) != REASON_allowed;
}

/*
 * An idle connection would never send the segment that is to reset it, so it is made to. One that
 * keeps silent must be gone before its segments are let through again.
 */
static __always_inline void force_keepalive(struct bpf_sock_ops *ops)
{
	int one = 1, patience_ms = RESET_MARK_NS / NS_PER_MS / 4;

	bpf_setsockopt(ops, IPPROTO_TCP, TCP_USER_TIMEOUT, &patience_ms, sizeof(patience_ms));
	bpf_setsockopt(ops, IPPROTO_TCP, TCP_KEEPINTVL, &one, sizeof(one));
	bpf_setsockopt(ops, IPPROTO_TCP, TCP_KEEPIDLE, &one, sizeof(one));
	bpf_setsockopt(ops, SOL_SOCKET, SO_KEEPALIVE, &one, sizeof(one));
}

static __always_inline void socket_watch(struct bpf_sock_ops *ops)
{
	bpf_sock_ops_cb_flags_set(ops, ops->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_STATE_CB_FLAG);
}

static __always_inline void handshake_count(struct bpf_sock_ops *ops, struct scratch *scratch)
{
	bool watched = false, marked = false;

	syn_select(scratch);
	syn_is_pending(scratch, true);
	for_each_limit(i) {
		int hold = counts_open(i) ? limit_hold(scratch, i, ESTABLISH) : HELD_NOT;

		if (hold == HELD_OVER) {
			conn_mark_reset(scratch, i);
			marked = true;
		}
		if (hold != HELD_NOT)
			watched = true;
	}
	if (marked)
		force_keepalive(ops);
	if (watched)
		socket_watch(ops);
}

/* This runs in the receive softirq, so it has its scratch to itself. */
static __always_inline void handshake_completed(struct bpf_sock_ops *ops)
{
	struct scratch *scratch = array_lookup(&scratches, SCRATCH_OF(AUX_SOCKOPS));
	struct bpf_sock *socket = ops->sk;

	if (!scratch || !socket || bpf_sk_storage_get(&diverters, socket, NULL, 0))
		return;
	conn_key_of_socket(ops, &scratch->connection);
	if (!conn_classify(scratch) || !ingress_syn_claim(ops, scratch))
		return;
	if (scratch->connection.netns && !map_value(sync_state)->saw_container)
		map_value(sync_state)->saw_container = true;
	if (uses(FEATURE_TRUST_SEGMENTS) && conn_is_translated(scratch)) {
		conn_mark(scratch, CONN_GENUINE, 0);
		socket_watch(ops);
	}
	if (uses(FEATURE_OPEN))
		handshake_count(ops, scratch);
	if (uses(FEATURE_TRUST))
		verified_charge(scratch);
	if (uses(FEATURE_KNOWN))
		known_write(scratch, KNOWN_VISITS);
}

__noinline int socket_closed(struct bpf_sock_ops *ops)
{
	struct conn_key connection = {};

	conn_key_of_socket(ops, &connection);
	conn_release(&connection);
	return 0;
}

static __always_inline void socket_changed(struct bpf_sock_ops *ops)
{
	if (ops->op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB)
		handshake_completed(ops);
	else if (uses(FEATURE_OPEN | FEATURE_TRUST_SEGMENTS) && ops->op == BPF_SOCK_OPS_STATE_CB &&
		 ops->args[1] != BPF_TCP_ESTABLISHED)
		socket_closed(ops);
}

/* Makes the counts agree with the kernel about one connection, whose start or end they missed. */
static __always_inline void conn_resync(struct xdp_md *ctx)
{
	struct scratch *scratch = array_lookup(&scratches, SCRATCH_OF(AUX_CONN_RESYNC));
	struct shared_state *shared = map_value(shared_state);
	struct conn_key *it, key;
	bool held = false;

	if (!scratch)
		return;
	it = &scratch->connection;
	if (bpf_xdp_load_bytes(ctx, 0, it, sizeof(*it)))
		return;
	key = *it;
	if (it->netns || socket_state(ctx, it) != BPF_TCP_ESTABLISHED) {
		conn_release(&key);
		return;
	}
	if (!conn_classify(scratch) || conn_is_marked(scratch))
		return;
	scratch->pending_since = -1;
	for_each_limit(i)
		if (counts_open(i) && limit_hold(scratch, i, ADOPT) == HELD)
			held = true;
	if (held && bpf_map_push_elem(&preexisting, it, 0))
		conn_release(&key);
	else if (held)
		__sync_fetch_and_add(&shared->preexisting, 1);
}
