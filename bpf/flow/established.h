/* Whether an arriving packet belongs to a flow on which this side has sent. */
#pragma once

#include "bpf/classify/known.h"
#include "bpf/flow/flow_table.h"
#include "bpf/limit/limits.h"
#include "bpf/tcp/sk_lookup.h"

#define AF_INET6 10
/* A SYN with TCP Fast Open carries up to so much, which its answer may acknowledge. */
#define MAX_SYN_DATA 9000

enum standing {
	STRAY,
	ESTABLISHED,
	COMPLETES, /* a handshake that the other side began */
};

static __always_inline bool egress_is_quiet(const struct scratch *scratch)
{
	return map_value(sync_state)->egress_ns + NS_PER_S < scratch->tick_ns;
}

static __always_inline int socket_take_state(struct bpf_sock *socket)
{
	int state = socket ? socket->state : BPF_TCP_CLOSE;

	if (socket)
		bpf_sk_release(socket);
	return state;
}

/* Apart, because the verifier lets no instruction read both kinds of socket. */
__noinline int udp_socket_state(struct xdp_md *ctx, const struct conn_key *it)
{
	struct bpf_sock_tuple tuple = {};

	return socket_take_state(
		it ? bpf_sk_lookup_udp(ctx, &tuple, tuple_of(&tuple, it), BPF_F_CURRENT_NETNS, 0)
		   : NULL);
}

/* The kernel knows its own connections, however old or idle they are. */
__noinline int socket_is_established(struct xdp_md *ctx, struct scratch *scratch)
{
	int state;

	if (!scratch || config.simulated)
		return false;
	conn_key_of(&scratch->connection, &scratch->packet);
	if (scratch->packet.protocol != IPPROTO_TCP)
		return udp_socket_state(ctx, &scratch->connection) == BPF_TCP_ESTABLISHED;
	state = socket_take_state(socket_find_any(ctx, &scratch->connection));
	if (state != BPF_TCP_SYN_SENT && state != BPF_TCP_NEW_SYN_RECV)
		return state != BPF_TCP_LISTEN && state != BPF_TCP_CLOSE;
	/* It has just sent a segment, which the hook did not see. */
	if (!egress_is_quiet(scratch))
		return false;
	map_value(sync_state)->unanswered_ns = 1;
	return true;
}

static __always_inline enum standing handshake_standing(struct xdp_md *ctx, struct scratch *scratch,
							union flow_word word, __u32 now)
{
	const struct packet *packet = &scratch->packet;
	__u8 flags = packet->tcp_flags;
	__be32 ack;

	if (!(flags & TCP_F_ACK) ||
	    bpf_xdp_load_bytes(ctx, packet->transport + offsetof(struct tcphdr, ack_seq), &ack, 4))
		return STRAY;
	if (word.state == FLOW_SYN_ACK_SENT) {
		if (bpf_ntohl(ack) != word.value)
			return STRAY;
		return flags & TCP_F_RST ? ESTABLISHED : COMPLETES;
	}
	if (bpf_ntohl(ack) - word.value > MAX_SYN_DATA)
		return STRAY;
	if (flags & TCP_F_SYN)
		flow_write(scratch->flow_sum, word.word, flow_word(FLOW_OPEN, now, word.value),
			   now);
	return ESTABLISHED;
}

static __always_inline __u64 fragment_sum(const struct packet *packet)
{
	return flow_address_sum(packet) + flow_part(PART_NUMBER, packet->fragment_id) +
	       flow_part(PART_EPOCH, 1);
}

/* For all but a plain segment of an open connection. A first fragment vouches for the rest. */
__noinline int flow_standing(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct packet *packet;
	enum standing standing;
	enum flow_state state;
	union flow_word word;
	__u32 now;

	if (!scratch)
		return STRAY;
	packet = &scratch->packet;
	now = flow_time(scratch->tick_ns);
	if (!packet_is(packet, PKT_F_PORTS))
		return flow_state(word_read(flow_hash(fragment_sum(packet))), now) ? ESTABLISHED
										   : STRAY;
	word = word_read(flow_hash(scratch->flow_sum));
	state = flow_state(word, now);
	if (state == FLOW_OPEN && packet->tcp_flags & TCP_F_RST)
		flow_write(scratch->flow_sum, word.word,
			   flow_word(FLOW_RESET_SEEN, now, word.value), now);
	if (state == FLOW_SYN_ACK_SENT || state == FLOW_SYN_SENT)
		standing = handshake_standing(ctx, scratch, word, now);
	else
		standing = state || socket_is_established(ctx, scratch) ? ESTABLISHED : STRAY;
	if (standing && packet_is(packet, PKT_F_FRAGMENT))
		flow_write(fragment_sum(packet), word_read(flow_hash(fragment_sum(packet))).word,
			   flow_word(FLOW_DATAGRAM, now, now), now);
	return standing;
}

__noinline int flow_open(const struct scratch *scratch)
{
	union flow_word word;
	__u32 now;

	if (!scratch)
		return false;
	now = flow_time(scratch->tick_ns);
	word = word_read(flow_hash(scratch->flow_sum));
	return flow_write(scratch->flow_sum, word.word, flow_word(FLOW_OPEN, now, word.value), now);
}

/*
 * The limits that verify meet the ACK as they met its SYN. One that has no room stops it, and the
 * client sends it again. Returns whether one does.
 */
static __always_inline bool completion_is_stopped(struct scratch *scratch)
{
	struct packet *packet = &scratch->packet;
	__u8 tcp_flags = packet->tcp_flags;
	bool stopped = false;

	packet->flags |= PKT_F_OPENS;
	packet->tcp_flags = TCP_F_SYN;
	if (known_matters(packet) && known_word_holds(known_read(packet), scratch->tick_ns))
		packet->groups |= 1ULL << GROUP_KNOWN;
	clocks_stamp(scratch);
	scratch->allowance = ALLOWANCE_COMPLETED;
	for_each_limit(index)
		if (!stopped && limits_completions(index) &&
		    limit_try(scratch, index, TAKE | CHECK_ONLY) != FITS)
			stopped = limit_refuse(scratch, index, EXCEEDS);
	for_each_limit(index)
		if (!stopped && limits_completions(index))
			limit_try(scratch, index, TAKE);
	scratch->allowance = ALLOWANCE_UNPROVEN;
	packet->flags &= ~PKT_F_OPENS;
	packet->tcp_flags = tcp_flags;
	return stopped;
}

/* Comes before the limits, and sets PKT_F_ESTABLISHED. Returns whether a limit stops the packet. */
static __always_inline bool flow_meet(struct xdp_md *ctx, struct scratch *scratch)
{
	struct packet *packet = &scratch->packet;
	bool tcp = packet->protocol == IPPROTO_TCP;
	enum standing standing = ESTABLISHED;

	if (likely(!egress_is_missing(scratch->tick_ns))) {
		if ((tcp && packet_is(packet, PKT_F_OPENS)) || !flow_is_tracked(packet))
			return false;
		scratch->flow_sum = flow_sum(packet);
		if (!tcp || unlikely(packet_is(packet, PKT_F_FRAGMENT)) ||
		    unlikely(packet->tcp_flags & TCP_F_RST) ||
		    unlikely(word_read(flow_hash(scratch->flow_sum)).state != FLOW_OPEN))
			standing = flow_standing(ctx, scratch);
	}
	if (unlikely(standing == COMPLETES)) {
		if (uses(FEATURE_VERIFY_TCP) && completion_is_stopped(scratch))
			return true;
		flow_open(scratch);
		packet->flags |= PKT_F_COMPLETES;
	}
	if (standing != STRAY)
		packet->flags |= PKT_F_ESTABLISHED;
	return false;
}

/* A forwarded SYN has no socket here. If its answer has a route, the hook should soon see that. */
__noinline int egress_expect(struct xdp_md *ctx, struct scratch *scratch)
{
	struct bpf_fib_lookup route = { .ifindex = ctx->ingress_ifindex };
	const struct conn_key *it;
	long found;

	if (!scratch)
		return 0;
	it = &scratch->connection;
	conn_key_of(&scratch->connection, &scratch->packet);
	route.family = it->ipv6 ? AF_INET6 : AF_INET;
	address_to_ipv6(route.ipv6_dst, &it->source);
	found = bpf_fib_lookup(ctx, &route, sizeof(route), BPF_FIB_LOOKUP_OUTPUT);
	if (found == BPF_FIB_LKUP_RET_SUCCESS || found == BPF_FIB_LKUP_RET_NO_NEIGH)
		map_value(sync_state)->unanswered_ns = scratch->tick_ns;
	return 0;
}

/* For a packet that goes on to the stack. */
static __always_inline void flow_passed(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct packet *packet = &scratch->packet;

	if (packet_is(packet, PKT_F_OPENS) && unlikely(egress_is_quiet(scratch)) &&
	    !config.simulated && packet->protocol == IPPROTO_TCP &&
	    !map_value(sync_state)->unanswered_ns)
		egress_expect(ctx, scratch);
}
