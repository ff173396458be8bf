/*
 * The standing of a packet whose flow the table does not know. It is a stray only if we would have
 * seen its answer. Otherwise it counts as established, and is marked as unseen.
 *
 * The table and the survey can lag behind the kernel, as when a socket has just been bound. So each
 * CPU checks its first strangers in every tick against the kernel's sockets, and mends the table
 * and `open_ports` by what it finds. The rest of a flood is judged by those two alone, but
 * for the first packet to a port that has just been bound.
 *
 * Where the host may answer by another interface, the table cannot know its connections. There
 * every stranger is checked, and one that a socket may serve is given the benefit of the doubt.
 */
#pragma once

#include "bpf/flow/answers.h"
#include "bpf/flow/fragments.h"
#include "bpf/flow/sockets.h"

/* A standing is a set of packet flags. */
#define STRAY 0
#define UNSEEN (PKT_F_ESTABLISHED | PKT_F_UNSEEN)
#define COMPLETES (PKT_F_ESTABLISHED | PKT_F_COMPLETES)

/* What a stranger's destination is like. */
enum trait {
	IS_OWN = 1 << 0,	   /* one of this host's addresses */
	ANSWERS_ARE_SEEN = 1 << 1, /* by the egress hook */
	DISCARDS_REST = 1 << 2,	   /* what no socket and no redirect takes */
	HAS_NO_BYPASS = 1 << 3,	   /* this host has no route to the source that avoids the hook */
};

/* Of one CPU, for one tick. */
struct strangers {
	__u32 checks_left;
	/* Once those are spent, the last destination. Its family is 0 until there is one. */
	__u16 family;
	__u16 traits;
	struct address destination;
};

static __always_inline void strangers_begin_tick(struct strangers *strangers, bool is_swamped)
{
	strangers->checks_left = config.socket_checks_per_tick / (is_swamped ? SWAMPED_SHARE : 1);
	strangers->family = 0;
}

static __always_inline __u16 destination_family(const struct packet *packet)
{
	return packet_came_as_ipv6(packet) ? AF_INET6 : AF_INET;
}

static __always_inline bool service_answers_here(const struct packet *packet)
{
	return service_answers_until(packet) + SERVICE_ROUTE_NS > packet->now_ns + SERVICE_HOLD_NS;
}

/* For one of this host's own addresses, which has @traits so far. */
static __always_inline bool host_discards_rest(struct xdp_md *ctx, const struct packet *packet,
					       __u32 traits)
{
	const __u32 fully_seen = HAS_NO_BYPASS | ANSWERS_ARE_SEEN;

	/* It may answer a request that NAT gave this address, and that we did not see leave. */
	if (host_survey()->has_source_nat && (traits & fully_seen) != fully_seen)
		return false;
	/* A host that forwards gains NAT rules as containers start. Only the daemon notices. */
	return map_value(floods)->host.watched_until_ns > packet->now_ns ||
	       !forwarding_is_on(ctx, packet_came_as_ipv6(packet));
}

__noinline int destination_traits(struct xdp_md *ctx, const struct packet *packet)
{
	bool has_other_uplink = host_survey()->has_other_uplink;
	__u32 traits = 0;

	if (!packet)
		return 0;
	if (!source_is_routed_elsewhere(packet)) {
		if (!has_other_uplink)
			traits |= HAS_NO_BYPASS;
		if (address_is_seen(packet))
			traits |= ANSWERS_ARE_SEEN;
	}
	if (!is_for_this_host(packet))
		return traits;
	/* Each service may have a route of its own. */
	if (has_other_uplink && !service_answers_here(packet))
		traits &= ~ANSWERS_ARE_SEEN;
	if (host_discards_rest(ctx, packet, traits))
		traits |= DISCARDS_REST;
	return traits | IS_OWN;
}

/*
 * @is_served says that a socket is bound for the packet, or that its service has answered.
 *
 *	for another host			a stray if its answers are seen
 *	for this host, which discards it	closed, and so a stray
 *	for this host, which may take it	a stray if its answers are seen, or if it is TCP
 *						and would have been found to have a socket
 */
static __always_inline __u32 standing_by(const struct packet *packet, __u32 traits, bool is_served)
{
	if (!(traits & IS_OWN))
		return traits & ANSWERS_ARE_SEEN ? STRAY : UNSEEN;
	if (!is_served && traits & DISCARDS_REST && !survey_serves(packet))
		return PKT_F_LOCAL | PKT_F_CLOSED;
	if (traits & ANSWERS_ARE_SEEN)
		return PKT_F_LOCAL | STRAY;
	/* Its connection would have a socket, unless that is a SYN cookie's or behind NAT. */
	if (packet->protocol == IPPROTO_TCP && packet_is(packet, PKT_F_PORTS) &&
	    (!is_served || traits & HAS_NO_BYPASS) && !survey_serves(packet))
		return PKT_F_LOCAL | STRAY;
	return PKT_F_LOCAL | UNSEEN;
}

/*
 * A socket has just sent a segment that the table lacks. If the hook has seen nothing at all
 * meanwhile, it may be hidden, and what it once saw of this address no longer holds.
 */
__noinline int handshake_was_unseen(const struct packet *packet)
{
	struct sync_state *sync = map_value(sync_state);

	if (!packet || sync->egress_ns + NS_PER_S >= packet->now_ns ||
	    source_is_routed_elsewhere(packet))
		return 0;
	if (!host_survey()->has_other_uplink)
		sync->unanswered_ns = 1;
	return note_write(NOTES_OF_DESTINATIONS, address_key(packet), 0, packet->now_ns);
}

/* Whether the table learns of all that this host sends to the packet's source. */
static __always_inline bool hook_sees_all(const struct packet *packet)
{
	return !host_survey()->has_other_uplink && !map_value(sync_state)->unanswered_ns &&
	       !source_is_routed_elsewhere(packet);
}

/* The kernel knows its own connections, however old or idle, and wherever their answers leave. */
static __always_inline __u32 connected_standing(const struct packet *packet, int state)
{
	if (state == BPF_TCP_SYN_SENT || state == BPF_TCP_NEW_SYN_RECV) {
		handshake_was_unseen(packet);
		return state == BPF_TCP_NEW_SYN_RECV ? COMPLETES : PKT_F_ESTABLISHED;
	}
	if (packet->protocol == IPPROTO_UDP)
		port_note_open(packet);
	else if (state == BPF_TCP_ESTABLISHED && hook_sees_all(packet))
		flow_open(packet);
	return PKT_F_ESTABLISHED;
}

/* For TCP or UDP with ports. */
static __always_inline __u32 checked_standing(struct xdp_md *ctx, const struct packet *packet)
{
	bool is_served = service_answers_until(packet) > packet->now_ns;
	bool is_syn = packet_is_syn(packet);
	int state = NO_SOCKET;

	if (!is_syn)
		flow_tidy(flow_sum(packet), flow_time(packet->now_ns));
	/* Most floods are for a service that answers. Then only a connection can add to that. */
	if (!is_served || (packet->protocol == IPPROTO_TCP && !is_syn))
		state = packet_socket_state(ctx, packet);
	if (socket_is_connected(state) && !is_syn)
		return connected_standing(packet, state);
	if (state != NO_SOCKET && is_for_this_host(packet))
		port_note_open(packet);
	return standing_by(packet, destination_traits(ctx, packet),
			   is_served || state != NO_SOCKET);
}

/* For a later fragment, or a protocol that has no sockets to look up. */
__noinline int portless_standing(struct xdp_md *ctx, const struct packet *packet)
{
	__u32 traits, standing;

	if (!packet)
		return STRAY;
	traits = destination_traits(ctx, packet);
	if (!packet_is(packet, PKT_F_PORTLESS))
		return standing_by(packet, traits, false);
	standing = standing_by(packet, traits, true);
	return traits & IS_OWN && fragment_is_orphan(packet) ? PKT_F_LOCAL | PKT_F_CLOSED
							     : standing;
}

/* Returns whether the port that was bound has a socket for the packet. */
__noinline int bound_port_check(struct xdp_md *ctx, const struct packet *packet)
{
	bool is_served;

	if (!packet || !is_for_this_host(packet))
		return false;
	is_served = packet_socket_state(ctx, packet) != NO_SOCKET;
	if (is_served)
		port_note_open(packet);
	__sync_fetch_and_and(bound_ports_word(packet->protocol, packet->port),
			     ~(1ULL << packet->port % 64));
	return is_served;
}

static __always_inline bool port_seems_served(struct xdp_md *ctx, const struct packet *packet)
{
	__u64 bound;

	if (port_may_be_open(packet))
		return true;
	bound = READ_ONCE(*bound_ports_word(packet->protocol, packet->port));
	return unlikely(bound >> packet->port % 64 & 1) && bound_port_check(ctx, packet);
}

__noinline int stranger_examine(struct xdp_md *ctx, const struct packet *packet,
				struct strangers *strangers)
{
	if (!packet || !strangers)
		return STRAY;
	if (strangers->checks_left) {
		strangers->checks_left--;
	} else if (hook_sees_all(packet)) {
		strangers->family = destination_family(packet);
		strangers->destination = packet->destination;
		strangers->traits = destination_traits(ctx, packet);
		return standing_by(packet, strangers->traits, port_seems_served(ctx, packet));
	}
	return checked_standing(ctx, packet);
}

/* For TCP or UDP with ports. */
static __always_inline __u32 stranger_standing(struct xdp_md *ctx, const struct packet *packet,
					       struct strangers *strangers)
{
	if (unlikely(strangers->family != destination_family(packet) ||
		     !addresses_equal(&strangers->destination, &packet->destination) ||
		     source_is_routed_elsewhere(packet)))
		return stranger_examine(ctx, packet, strangers);
	if (port_seems_served(ctx, packet))
		return standing_by(packet, READ_ONCE(strangers->traits), true);
	return standing_by(packet, READ_ONCE(strangers->traits), false);
}
