/* What this host does with a packet, by the survey in maps/flood/host.h. */
#pragma once

#include "bpf/lib/ranges.h"
#include "bpf/parse/nat64.h"

#define AF_INET 2
#define AF_INET6 10

static __always_inline const struct host_survey *host_survey(void)
{
	return &map_value(floods)->host.survey;
}

static __always_inline bool is_for_this_host(const struct packet *packet)
{
	struct slot_hash place =
		address_place(&config.secret, &packet->destination, packet_came_as_ipv6(packet));

	return host_survey()->addresses[bounded(place.set, ADDRESS_PLACES)] == place.tag;
}

/* Whether this host may route its answers to the source past our hook. */
static __always_inline bool source_is_routed_elsewhere(const struct packet *packet)
{
	struct address source = packet_wire_source(packet);
	__u64 ipv6 = packet_came_as_ipv6(packet), block = address_block(&source);

	return bitmap_holds(host_survey()->elsewhere[wrapped(ipv6, 2)], block);
}

/* Whether the survey found a way to be served that no socket lookup shows. */
static __always_inline bool survey_serves(const struct packet *packet)
{
	const struct host_survey *survey = host_survey();
	__u64 tcp = packet->protocol == IPPROTO_TCP, port = packet->port;

	if (!tcp && packet->protocol != IPPROTO_UDP)
		return protocols_hold(survey->protocols, packet->protocol);
	return bitmap_holds(survey->ports[wrapped(tcp, 2)], port);
}

/* For TCP or UDP. */
static __always_inline __u64 *open_ports_word(const struct packet *packet)
{
	__u64 tcp = packet->protocol == IPPROTO_TCP, port = packet->port;

	return &bitmap_word(map_value(floods)->host.open_ports[wrapped(tcp, 2)], port);
}

static __always_inline bool port_may_be_open(const struct packet *packet)
{
	return READ_ONCE(*open_ports_word(packet)) >> packet->port % 64 & 1;
}

static __always_inline void port_note_open(const struct packet *packet)
{
	if (!port_may_be_open(packet))
		__sync_fetch_and_or(open_ports_word(packet), 1ULL << packet->port % 64);
}

static __always_inline __u64 *bound_ports_word(__u64 protocol, __u64 port)
{
	__u64 tcp = protocol == IPPROTO_TCP;

	return &bitmap_word(map_value(floods)->host.bound_ports[wrapped(tcp, 2)], port);
}

/* For a socket in any namespace that has just been given its port. */
static __always_inline void port_note_bound(struct bpf_sock *socket)
{
	__u64 port = socket->src_port % PORT_COUNT;

	if (bpf_get_netns_cookie(socket) == config.netns_cookie)
		__sync_fetch_and_or(bound_ports_word(socket->protocol, port), 1ULL << port % 64);
}

__noinline int forwarding_is_on(struct xdp_md *ctx, __u32 ipv6)
{
	struct bpf_fib_lookup route = { .family = ipv6 ? AF_INET6 : AF_INET,
					.ifindex = ctx->ingress_ifindex };

	return !config.simulated &&
	       bpf_fib_lookup(ctx, &route, sizeof(route), 0) != BPF_FIB_LKUP_RET_FWD_DISABLED;
}
