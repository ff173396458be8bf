/* What the kernel's TCP tells us: a SYN is answered, a handshake completes, or a socket closes. */
#pragma once

#include "bpf/classify/classify.h"
#include "bpf/limit/connections.h"
#include "bpf/limit/trust.h"
#include "bpf/program/scratch.h"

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

/* Gives the limiter the SYN of the socket @it. Returns whether the limits apply to that. */
__noinline int conn_classify(struct limiter *limiter, const struct conn_key *it)
{
	if (!limiter || !it)
		return false;
	if (it->ipv6 ? !it->source.high && it->source.low == 1 : it->source.high >> 56 == 127)
		return false;
	time_update(&limiter->clock);
	clocks_stamp(limiter);
	limiter->packet = (struct packet){
		.source = it->source,
		.destination = it->destination,
		.now_ns = limiter->clock.tick_ns,
		.flags = PKT_F_IP | PKT_F_PORTS | PKT_F_OPENS | PKT_F_SOCKET |
			 (it->ipv6 ? PKT_F_IPV6 : 0),
		.source_port = it->source_port,
		.port = it->port,
		.protocol = IPPROTO_TCP,
		.tcp_flags = TCP_F_SYN,
	};
	limiter->pending_since = NOT_PENDING;
	return classify(&limiter->packet) != REASON_allowed;
}

/*
 * For the socket @it, whose handshake has just ended. Returns whether it came in through the
 * interface, and gives the limiter's SYN the destination that it had there.
 */
__noinline int syn_note_claim(struct bpf_sock_ops *ops, struct limiter *limiter,
			      const struct conn_key *it)
{
	__u64 handshake_ns = (READ_ONCE(ops->srtt_us) >> 3) * 1000ULL;
	struct syn_note *note;
	struct slot_hash hash;

	if (!limiter || !it)
		return false;
	hash = syn_note_hash(&limiter->packet, READ_ONCE(ops->rcv_nxt) - 1);
	note = array_lookup(&syn_notes, hash.set);
	if (!note)
		return false;
	if (note->tag == hash.tag) {
		limiter->packet.destination = note->destination;
		limiter->packet.port = note->port;
		limiter->pending_since = note->pending_since;
		note->tag = 0;
		return true;
	}
	/* In a flood a later SYN may have taken its place, which must not hide it from a limit. */
	handshake_ns = handshake_ns ? handshake_ns + 2 * config.tick_ns : SYN_NOTE_NS;
	return !it->netns && note->tag &&
	       syn_note_is_within(note, handshake_ns, limiter->packet.now_ns) &&
	       !addresses_equal(&it->source, &it->destination);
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

static __always_inline void socket_count_in(struct bpf_sock_ops *ops, struct limiter *limiter,
					    const struct conn_key *connection)
{
	bool watched = false, marked = false;

	for_each_limit(i) {
		int hold =
			counts_open(i) ? limit_hold(limiter, connection, i, ESTABLISH) : HELD_NOT;

		if (hold == HELD_OVER) {
			conn_mark_reset(connection, &limiter->packet, i);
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

/* Whether the packet path saw the final ACK for what it was, and so has limited the handshake. */
__noinline int handshake_was_limited(const struct packet *syn)
{
	enum flow_state state;

	if (!syn || !uses(FEATURE_VERIFY_TCP))
		return false;
	state = flow_state(flow_read(flow_sum(syn)), flow_time(syn->now_ns));
	return state && !flow_is_one_way(state);
}

/* This runs in the receive softirq, so it has its limiter to itself. */
static __always_inline void handshake_completed(struct bpf_sock_ops *ops)
{
	struct limiter *limiter = limiter_of(SCRATCH_SOCKOPS);
	struct bpf_sock *socket = ops->sk;
	struct conn_key connection = {};

	if (!limiter || !socket || bpf_sk_storage_get(&diverters, socket, NULL, 0))
		return;
	conn_key_of_socket(ops, &connection);
	if (!conn_classify(limiter, &connection) || !syn_note_claim(ops, limiter, &connection))
		return;
	if (connection.netns && !map_value(sync_state)->saw_container)
		map_value(sync_state)->saw_container = true;
	if (uses(FEATURE_TRUST_SEGMENTS) && conn_is_translated(&connection, &limiter->packet)) {
		conn_mark(&connection, &limiter->packet, CONN_GENUINE, 0);
		socket_watch(ops);
	}
	if (uses(FEATURE_OPEN))
		socket_count_in(ops, limiter, &connection);
	if (uses(FEATURE_TRUST))
		trust_charge(limiter, handshake_was_limited(&limiter->packet));
	if (uses(FEATURE_KNOWN))
		known_write(&limiter->packet, KNOWN_VISITS);
}

/* The kernel asks for the first window of a socket that is not yet whole, just before its SYN-ACK.
 */
__noinline int socket_answers_syn(struct bpf_sock_ops *ops)
{
	struct conn_key connection = {};

	conn_key_of_socket(ops, &connection);
	cookie_note_request(&connection);
	return 0;
}

__noinline int socket_is_accepted(struct bpf_sock_ops *ops)
{
	struct conn_key connection = {};

	conn_key_of_socket(ops, &connection);
	cookie_note_connection(&connection);
	return 0;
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
	if (uses(FEATURE_COOKIES) && ops->op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB &&
	    unlikely(map_value(sync_state)->cookies_until_ns))
		socket_is_accepted(ops);
	if (uses(FEATURE_COOKIES) && ops->op == BPF_SOCK_OPS_RWND_INIT && !ops->is_fullsock)
		socket_answers_syn(ops);
	else if (uses(FEATURES_WITH_SOCKETS) && ops->op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB)
		handshake_completed(ops);
	else if (uses(FEATURE_OPEN | FEATURE_TRUST_SEGMENTS) && ops->op == BPF_SOCK_OPS_STATE_CB &&
		 ops->args[1] != BPF_TCP_ESTABLISHED)
		socket_closed(ops);
}

/* Makes the counts agree with the kernel about one connection, whose start or end they missed. */
static __always_inline void conn_resync(struct xdp_md *ctx)
{
	struct limiter *limiter = limiter_of(SCRATCH_CONN_RESYNC);
	struct shared_state *shared = map_value(shared_state);
	struct conn_key it;
	bool held = false;

	if (!limiter || bpf_xdp_load_bytes(ctx, 0, &it, sizeof(it)))
		return;
	if (it.netns || socket_state(ctx, &it) != BPF_TCP_ESTABLISHED) {
		conn_release(&it);
		return;
	}
	if (!conn_classify(limiter, &it) || conn_find_reset_mark(&limiter->packet) != NO_LIMIT)
		return;
	for_each_limit(i)
		if (counts_open(i) && limit_hold(limiter, &it, i, ADOPT) == HELD)
			held = true;
	if (held && bpf_map_push_elem(&preexisting, &it, 0))
		conn_release(&it);
	else if (held)
		__sync_fetch_and_add(&shared->preexisting, 1);
}
