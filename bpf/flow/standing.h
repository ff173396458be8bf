/* A packet's standing: whether it belongs to a flow on which this side has sent. */
#pragma once

#include "bpf/flow/strangers.h"
#include "bpf/parse/icmp.h"

/* A SYN with TCP Fast Open carries up to so much, which its answer may acknowledge. */
#define MAX_SYN_DATA 9000
#define SSH_PORT 22

static __always_inline __u32 handshake_standing(const struct packet *packet, union flow_word word)
{
	if (!(packet->tcp_flags & TCP_F_ACK))
		return STRAY;
	if (word.state == FLOW_SYN_ACK_SENT) {
		if (packet->ack != word.value)
			return STRAY;
		return packet->tcp_flags & TCP_F_RST ? PKT_F_ESTABLISHED
						     : COMPLETES | PKT_F_FINAL_ACK;
	}
	if (packet->ack - word.value > MAX_SYN_DATA)
		return STRAY;
	if (packet->tcp_flags & TCP_F_SYN)
		flow_open(packet);
	return PKT_F_ESTABLISHED;
}

/* For a segment whose SYN went on with no answer that we saw, not even a reset. */
static __always_inline __u32 one_way_standing(const struct packet *packet, union flow_word word)
{
	__u32 now = flow_time(packet->now_ns);

	if (word.state == FLOW_DATAGRAM || word.time != now)
		flow_write(flow_sum(packet), word.word, flow_word(FLOW_STREAM, now, 0), now);
	if (word.state != FLOW_DATAGRAM)
		return UNSEEN;
	return UNSEEN | PKT_F_ONE_WAY_ACK | (address_is_seen(packet) ? 0 : PKT_F_COMPLETES);
}

/* For a segment of a flow that the table knows. */
__noinline int segment_standing(const struct packet *packet, __u64 bits)
{
	union flow_word word = { bits };
	__u32 now;

	if (!packet)
		return STRAY;
	if (word.state == FLOW_SYN_ACK_SENT || word.state == FLOW_SYN_SENT)
		return handshake_standing(packet, word);
	if (flow_is_one_way(word.state))
		return one_way_standing(packet, word);
	now = flow_time(packet->now_ns);
	if (word.state == FLOW_OPEN && packet->tcp_flags & TCP_F_RST)
		flow_write(flow_sum(packet), word.word, flow_word(FLOW_RESET_SEEN, now, word.value),
			   now);
	return PKT_F_ESTABLISHED;
}

/* For an established datagram that is sampled. Returns the flags to add to its standing. */
__noinline int sampled_datagram_standing(const struct packet *packet)
{
	enum flow_state state;

	if (!packet)
		return 0;
	state = flow_state(flow_read(flow_sum(packet)), flow_time(packet->now_ns));
	if (state != FLOW_NONE)
		conversation_note(packet, state);
	return state == FLOW_DATAGRAM ? PKT_F_COMPLETES : 0;
}

/* For a TCP or UDP packet with ports. */
static __always_inline __u32 ported_standing(struct xdp_md *ctx, const struct packet *packet,
					     struct strangers *strangers)
{
	bool is_syn = packet_is_syn(packet), tcp = packet->protocol == IPPROTO_TCP;
	union flow_word word = { is_syn ? 0 : opaque(flow_read(flow_sum(packet)).word) };
	__u32 standing;

	if (word.word) {
		if (tcp && likely(word.state == FLOW_OPEN && !(packet->tcp_flags & TCP_F_RST)))
			return PKT_F_ESTABLISHED;
		if (flow_state(word, flow_time(packet->now_ns)))
			return tcp ? segment_standing(packet, word.word) : PKT_F_ESTABLISHED;
	}
	standing = stranger_standing(ctx, packet, strangers);
	/* A SYN is never established, whoever would answer it. */
	return is_syn ? standing & (PKT_F_LOCAL | PKT_F_CLOSED) : standing;
}

/* Whether an ICMP error is about something that this side has sent. */
__noinline int error_is_established(struct xdp_md *ctx, const struct packet *packet)
{
	struct icmp_error error = {};
	struct packet reply = {};
	bool ipv6;

	if (!packet)
		return false;
	ipv6 = packet->protocol == IPPROTO_ICMPV6;
	if (ipv6 ? bpf_xdp_load_bytes(ctx, packet->transport, &error, ICMP_ERROR_BYTES(v6))
		 : bpf_xdp_load_bytes(ctx, packet->transport, &error, ICMP_ERROR_BYTES(v4)))
		return false;
	quote_parse(&error, ipv6, &reply);
	swap(reply.source, reply.destination);
	swap(reply.source_port, reply.port);
	if (nat64_applies(&reply))
		nat64_unwrap(&reply);
	return !flow_is_tracked(&reply) ||
	       flow_state(flow_read(flow_key(&reply)), flow_time(packet->now_ns));
}

/* For a later fragment, and for any protocol but TCP and UDP. */
__noinline int other_standing(struct xdp_md *ctx, const struct packet *packet)
{
	enum icmp_kind kind = ICMP_KIND_REPLY; /* as is any packet but ICMP */
	bool is_established;

	if (!packet)
		return STRAY;
	if (packet_is(packet, PKT_F_PORTLESS))
		return fragment_is_established(packet) ? PKT_F_ESTABLISHED
						       : portless_standing(ctx, packet);
	if (is_icmp(packet))
		kind = packet_icmp_kind(ctx, packet);
	if (kind < ICMP_KIND_REPLY)
		return STRAY;
	if (kind == ICMP_KIND_REPLY)
		is_established = flow_state(flow_read(flow_key(packet)), flow_time(packet->now_ns));
	else
		is_established = error_is_established(ctx, packet);
	return is_established ? PKT_F_ESTABLISHED : portless_standing(ctx, packet);
}

/* Whether a limit of the policy can ask for the standing of a tracked packet. */
static __always_inline bool standing_is_asked(const struct packet *packet,
					      const struct strangers *strangers)
{
	if (packet_is_syn(packet))
		return config.asks_where_syns_go;
	if (packet->protocol != IPPROTO_UDP || unlikely(packet_is(packet, PKT_F_FRAGMENT)))
		return true;
	if (!tracking_holds(&config.asked_udp, packet))
		return false;
	/* Once the checks are spent, `listening` is true of an open port whatever the flow. */
	return config.asks_if_udp_is_established || strangers->checks_left ||
	       !packet_is(packet, PKT_F_PORTS) || !port_may_be_open(packet);
}

/* For a tracked packet. Returns the flags to give it. */
static __always_inline __u32 flow_standing(struct xdp_md *ctx, const struct packet *packet,
					   struct strangers *strangers)
{
	__u32 standing;

	if (likely(!packet_is(packet, PKT_F_PORTLESS) &&
		   (packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP)))
		standing = ported_standing(ctx, packet, strangers);
	else
		standing = other_standing(ctx, packet);
	if (unlikely(packet_is(packet, PKT_F_FRAGMENT)) && !packet_is(packet, PKT_F_PORTLESS) &&
	    !(standing & PKT_F_CLOSED) && !packet_is_syn(packet))
		fragment_vouch(packet, (standing & UNSEEN) == PKT_F_ESTABLISHED);
	return standing | PKT_F_JUDGED;
}

/*
 * Where the policy follows no flows, the host's own sockets tell. They know nothing of a session
 * that is forwarded, so there all SSH counts as established.
 */
__noinline int untracked_standing(struct xdp_md *ctx, const struct packet *packet)
{
	int state;

	if (!packet || config.simulated || !packet_is(packet, PKT_F_PORTS) || packet_is_syn(packet))
		return STRAY;
	if (packet->protocol == IPPROTO_TCP &&
	    (packet->port == SSH_PORT || packet->source_port == SSH_PORT))
		return PKT_F_ESTABLISHED;
	state = packet_socket_state(ctx, packet);
	if (state == BPF_TCP_NEW_SYN_RECV)
		return COMPLETES;
	return socket_is_connected(state) ? PKT_F_ESTABLISHED : STRAY;
}

/* The packet's flags as samples and live limits have them: established only for certain. */
static __always_inline __u32 certain_flags(struct xdp_md *ctx, const struct packet *packet)
{
	__u32 flags = packet->flags;

	if (!uses(FEATURE_FLOWS) || !flow_is_tracked(packet))
		return (flags & ~PKT_F_ESTABLISHED) | untracked_standing(ctx, packet);
	return flags & PKT_F_UNSEEN ? flags & ~PKT_F_ESTABLISHED : flags;
}

/* A server that is not behind this host's only uplink may answer some clients another way. */
__noinline int flow_expect_no_answer(const struct packet *packet)
{
	union flow_word word;
	__u32 now;

	if (!packet)
		return 0;
	now = flow_time(packet->now_ns);
	if (is_for_this_host(packet) && !(host_survey()->has_other_uplink && survey_serves(packet)))
		return 0;
	word = flow_read(flow_sum(packet));
	return !flow_state(word, now) &&
	       flow_write(flow_sum(packet), word.word, flow_word(FLOW_DATAGRAM, now, 0), now);
}

/* For a packet that goes on to the stack. @is_watched: a sample or a live limit may meet it. */
static __always_inline void flow_note_passed(const struct packet *packet, bool is_watched)
{
	if (packet_is_in_flow(packet) || packet_is(packet, PKT_F_PORTLESS))
		return;
	if (packet_is_syn(packet)) {
		if (flow_is_tracked(packet))
			flow_expect_no_answer(packet);
	} else if (packet->protocol == IPPROTO_UDP && packet_is(packet, PKT_F_JUDGED) &&
		   (packet_is(packet, PKT_F_CLOSED) || is_watched)) {
		stranger_note(packet);
	}
}
