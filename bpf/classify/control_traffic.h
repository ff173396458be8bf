/* The packets without which the host would lose its link, whatever the policy says. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/parse/icmp.h"

#define ICMPV6_MLD_QUERY 130
#define ICMPV6_ROUTER_SOLICITATION 133
#define ICMPV6_REDIRECT 137
#define DHCP_SERVER_PORT 67
#define DHCP_CLIENT_PORT 68
#define DHCPV6_SERVER_PORT 547
#define DHCPV6_CLIENT_PORT 546

/* The quick test, which nearly every packet fails. */
static __always_inline bool may_be_control_traffic(const struct packet *packet)
{
	if (likely(packet_is(packet, PKT_F_PORTS)))
		return packet->protocol == IPPROTO_UDP &&
		       (packet->port == DHCP_CLIENT_PORT || packet->port == DHCPV6_CLIENT_PORT);
	return true;
}

static __always_inline bool is_dhcp_reply(const struct packet *packet)
{
	if (packet->protocol != IPPROTO_UDP)
		return false;
	if (packet_is(packet, PKT_F_IPV6))
		return packet->source_port == DHCPV6_SERVER_PORT &&
		       packet->port == DHCPV6_CLIENT_PORT;
	return packet->source_port == DHCP_SERVER_PORT && packet->port == DHCP_CLIENT_PORT;
}

static __always_inline enum reason too_big_reason(const struct packet *packet)
{
	return global_ratelimit(RATELIMIT_TOO_BIG, TOO_BIG_PER_S, packet->now_ns) ? REASON_too_big
										  : REASON_NONE;
}

/* A host that answers no query drops out of its groups, and a snooping switch then hides it. */
static __always_inline enum reason mld_query_reason(struct xdp_md *ctx, const struct packet *packet)
{
	bool link_local = packet->source.high >> 54 == 0xfe80 >> 6;
	__u8 buffer;
	const __u8 *first_header =
		frame_pointer(ctx, packet->network + offsetof(struct ipv6hdr, nexthdr), &buffer, 1);

	if (!first_header || *first_header != IPPROTO_HOPOPTS || !link_local ||
	    packet->hop_limit != 1 ||
	    !global_ratelimit(RATELIMIT_MLD, MLD_QUERIES_PER_S, packet->now_ns))
		return REASON_NONE;
	return REASON_mld_query;
}

static __always_inline enum reason icmpv6_reason(struct xdp_md *ctx, const struct packet *packet,
						 __u8 type)
{
	/* No router has forwarded a packet that still has all its hops. */
	if (type >= ICMPV6_ROUTER_SOLICITATION && type <= ICMPV6_REDIRECT)
		return packet->hop_limit == 255 ? REASON_neighbour_discovery : REASON_NONE;
	if (type == ICMPV6_MLD_QUERY)
		return mld_query_reason(ctx, packet);
	return type == ICMPV6_TOO_BIG ? too_big_reason(packet) : REASON_NONE;
}

/* The reason to pass this packet, or REASON_NONE if it must meet the policy. */
__noinline int control_traffic_reason(struct xdp_md *ctx, struct packet *packet)
{
	const __u8 *icmp;
	__u8 buffer[2];

	if (!packet || packet_is(packet, PKT_F_FRAGMENT))
		return REASON_NONE;
	if (is_dhcp_reply(packet))
		return global_ratelimit(RATELIMIT_DHCP, DHCP_PER_S, packet->now_ns) ? REASON_dhcp
										    : REASON_NONE;
	if (packet->protocol != (packet_is(packet, PKT_F_IPV6) ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
		return REASON_NONE;
	icmp = packet_pointer(ctx, packet, packet->transport, buffer, sizeof(buffer));
	if (!icmp)
		return REASON_NONE;
	if (packet_is(packet, PKT_F_IPV6))
		return icmpv6_reason(ctx, packet, icmp[0]);
	return icmp[0] == ICMP_UNREACHABLE && icmp[1] == ICMP_FRAGMENTATION_NEEDED
		       ? too_big_reason(packet)
		       : REASON_NONE;
}
