/* The packets without which the host would lose its link, whatever the policy says. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/parse/parse.h"

#define ICMP_UNREACHABLE 3
#define ICMP_FRAGMENTATION_NEEDED 4
#define ICMPV6_TOO_BIG 2
#define ICMPV6_ROUTER_SOLICITATION 133
#define ICMPV6_REDIRECT 137
#define DHCP_SERVER_PORT 67
#define DHCP_CLIENT_PORT 68
#define DHCPV6_SERVER_PORT 547
#define DHCPV6_CLIENT_PORT 546

/* The quick test, which nearly every packet fails. */
static __always_inline bool may_be_upkeep(const struct packet *packet)
{
	if (likely(packet_is(packet, PKT_F_PORTS)))
		return packet->port == DHCP_CLIENT_PORT || packet->port == DHCPV6_CLIENT_PORT;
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

/* The reason to pass this packet, or REASON_COUNT if it must meet the policy. */
__noinline int upkeep_reason(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct packet *packet;
	const __u8 *icmp;
	bool too_big;

	if (!scratch)
		return REASON_COUNT;
	packet = &scratch->packet;
	if (packet_is(packet, PKT_F_FRAGMENT))
		return REASON_COUNT;
	if (is_dhcp_reply(packet))
		return budget_spend(scratch, BUDGET_DHCP, DHCP_PER_S) ? REASON_dhcp : REASON_COUNT;

	icmp = frame_at(ctx, packet->transport, 2);
	if (!icmp || packet->transport + 2 > packet->end ||
	    packet->protocol != (packet_is(packet, PKT_F_IPV6) ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
		return REASON_COUNT;
	if (packet_is(packet, PKT_F_IPV6)) {
		/* No router has forwarded a packet that still has all its hops. */
		if (icmp[0] >= ICMPV6_ROUTER_SOLICITATION && icmp[0] <= ICMPV6_REDIRECT &&
		    packet->hop_limit == 255)
			return REASON_neighbour_discovery;
		too_big = icmp[0] == ICMPV6_TOO_BIG;
	} else {
		too_big = icmp[0] == ICMP_UNREACHABLE && icmp[1] == ICMP_FRAGMENTATION_NEEDED;
	}
	return too_big && budget_spend(scratch, BUDGET_TOO_BIG, TOO_BIG_PER_S) ? REASON_too_big
									       : REASON_COUNT;
}
