/* What keeps the link alive under a policy that refuses everything. */
#include "maps/sync_state.h"
#include "tests/support/rig.h"

#define V4 .source = SOURCE_A
#define V6 .source = SOURCE_V6
#define ICMP(type, code) V4, .protocol = IPPROTO_ICMP, .icmp = { type, code }
#define ICMPV6(type) V6, .protocol = IPPROTO_ICMPV6, .icmp = { type }
#define ON_LINK .hop_limit = 255
#define DHCP_REPLY .source_port = 67, .port = 68
#define DHCPV6_REPLY .source_port = 547, .port = 546
#define MLD(from, type, hops) \
	.source = (from), .protocol = IPPROTO_ICMPV6, .icmp = { type }, .hop_limit = (hops)
#define HOP_BY_HOP EXTENSIONS(IPPROTO_HOPOPTS)

#define REFUSE_ALL "limits: [{name: a, rate: 0/s, burst: 0}]"

static void only_control_traffic_passes(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "ARP", REASON_non_ip, { .type = ETH_P_ARP, .length = 42 } },
		{ "LACP", REASON_non_ip, { .type = ETH_P_SLOW, .length = 124 } },
		{ "router solicitation", REASON_neighbour_discovery, { ICMPV6(133), ON_LINK } },
		{ "router advertisement", REASON_neighbour_discovery, { ICMPV6(134), ON_LINK } },
		{ "neighbour solicitation", REASON_neighbour_discovery, { ICMPV6(135), ON_LINK } },
		{ "neighbour advertisement", REASON_neighbour_discovery, { ICMPV6(136), ON_LINK } },
		{ "redirect", REASON_neighbour_discovery, { ICMPV6(137), ON_LINK } },
		{ "echo", REASON_limited, { ICMPV6(128), ON_LINK } },
		{ "renumbering", REASON_limited, { ICMPV6(138), ON_LINK } },
		{ "forwarded discovery", REASON_limited, { ICMPV6(135), .hop_limit = 254 } },
		{ "fragmented discovery", REASON_limited,
		  { ICMPV6(135), ON_LINK, EXTENSIONS(IPPROTO_FRAGMENT) } },
		{ "padding as discovery", REASON_limited, { ICMPV6(135), ON_LINK, .disowned = 7 } },
		{ "discovery over IPv4", REASON_limited,
		  { V4, .protocol = IPPROTO_ICMPV6, .icmp = { 135 }, ON_LINK } },
		{ "DHCP", REASON_dhcp, { V4, DHCP_REPLY } },
		{ "DHCPv6", REASON_dhcp, { V6, DHCPV6_REPLY } },
		{ "DHCP over IPv6", REASON_limited, { V6, DHCP_REPLY } },
		{ "DHCPv6 over IPv4", REASON_limited, { V4, DHCPV6_REPLY } },
		{ "DHCP over TCP", REASON_limited, { V4, DHCP_REPLY, .flags = TCP_SYN } },
		{ "DHCP from another port", REASON_limited, { V4, .port = 68 } },
		{ "DHCP to another port", REASON_limited, { V4, .source_port = 67, .port = 53 } },
		{ "fragmented DHCP", REASON_limited, { V4, DHCP_REPLY, .more_fragments = true } },
		{ "fragmentation needed", REASON_too_big, { ICMP(3, 4) } },
		{ "packet too big", REASON_too_big, { ICMPV6(2) } },
		{ "port unreachable", REASON_limited, { ICMP(3, 3) } },
		{ "IPv6's type over IPv4", REASON_limited, { ICMP(2, 0) } },
	};
	// clang-format on

	rig_load(*state, REFUSE_ALL);
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void forged_dhcp_gets_a_small_budget_and_starves_nothing(void **state)
{
	struct frame arp = FRAME(.type = ETH_P_ARP, .length = 42);
	struct frame discovery = FRAME(ICMPV6(135), ON_LINK);
	struct frame dhcp = FRAME(V4, DHCP_REPLY), too_big = FRAME(ICMP(3, 4));
	struct rig *rig = *state;

	rig_load(rig, REFUSE_ALL);
	assert_int_equal(rig_crowd_passes(rig, &dhcp, 0, 10000), DHCP_PER_S);
	assert_int_equal(rig_passes(rig, &arp, 1000), 1000);
	assert_int_equal(rig_passes(rig, &discovery, 1000), 1000);
	assert_int_equal(rig_crowd_passes(rig, &too_big, 0, 1000), TOO_BIG_PER_S);
	assert_int_equal(rig_counted(rig, REASON_dhcp), DHCP_PER_S);
	assert_int_equal(rig_counted(rig, REASON_too_big), TOO_BIG_PER_S);
	assert_int_equal(rig_refused(rig, "a"), 11000 - DHCP_PER_S - TOO_BIG_PER_S);
}

static void a_budget_refills_up_to_a_second_of_it(void **state)
{
	struct frame dhcp = FRAME(V4, DHCP_REPLY);
	struct rig *rig = *state;

	rig_load(rig, REFUSE_ALL);
	assert_int_equal(rig_drain(rig, &dhcp), DHCP_PER_S);
	rig_advance(rig, NS_PER_S / 2);
	assert_int_equal(rig_drain(rig, &dhcp), DHCP_PER_S / 2);
	rig_advance(rig, NS_PER_DAY);
	assert_int_equal(rig_drain(rig, &dhcp), DHCP_PER_S);
}

static void beyond_its_budget_control_traffic_meets_the_policy(void **state)
{
	struct frame dhcp = FRAME(V4, DHCP_REPLY);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s}]");
	assert_int_equal(rig_drain(rig, &dhcp), DHCP_PER_S + 10);
	assert_int_equal(rig_passed(rig, "a"), 10);
}

static void spend_an_icmp_cap(struct rig *rig)
{
	struct frame echo = FRAME(ICMPV6(128));

	rig_load(rig,
		 "limits: [{name: a, match: {protocol: icmp}, per: all, rate: 10/h, burst: 10}]");
	assert_int_equal(rig_drain(rig, &echo), 10);
}

/* A snooping switch stops sending solicitations to a host that does not answer these. */
static void an_mld_query_from_the_link_passes_a_spent_cap(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "a query", REASON_mld_query, { MLD("fe80::1", 130, 1), HOP_BY_HOP } },
		{ "the end of fe80::/10", REASON_mld_query,
		  { MLD("febf:ffff::1", 130, 1), HOP_BY_HOP } },
		{ "tagged", REASON_mld_query,
		  { MLD("fe80::1", 130, 1), HOP_BY_HOP, .tags = { ETH_P_8021Q } } },
		{ "below fe80::/10", REASON_limited, { MLD("fe7f::1", 130, 1), HOP_BY_HOP } },
		{ "above fe80::/10", REASON_limited, { MLD("fec0::1", 130, 1), HOP_BY_HOP } },
		{ "a global source", REASON_limited, { MLD(SOURCE_V6, 130, 1), HOP_BY_HOP } },
		{ "IPv4 of the same bits", REASON_limited, { MLD("254.128.0.1", 130, 1) } },
		{ "two hops", REASON_limited, { MLD("fe80::1", 130, 2), HOP_BY_HOP } },
		{ "255 hops", REASON_limited, { MLD("fe80::1", 130, 255), HOP_BY_HOP } },
		{ "no hop-by-hop header", REASON_limited, { MLD("fe80::1", 130, 1) } },
		{ "fragmented", REASON_limited,
		  { MLD("fe80::1", 130, 1), EXTENSIONS(IPPROTO_HOPOPTS, IPPROTO_FRAGMENT),
		    .more_fragments = true } },
		{ "an echo", REASON_limited, { MLD("fe80::1", 128, 1), HOP_BY_HOP } },
		{ "a report", REASON_limited, { MLD("fe80::1", 131, 1), HOP_BY_HOP } },
	};
	// clang-format on

	spend_an_icmp_cap(*state);
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void mld_queries_have_a_budget_of_their_own(void **state)
{
	struct frame query = FRAME(MLD("fe80::1", 130, 1), HOP_BY_HOP);
	struct frame discovery = FRAME(ICMPV6(135), ON_LINK), too_big = FRAME(ICMPV6(2));
	struct rig *rig = *state;

	spend_an_icmp_cap(rig);
	for (int second = 1; second <= 2; second++) {
		rig_advance(rig, NS_PER_S);
		assert_int_equal(rig_crowd_passes(rig, &query, 0, 300), 100);
		assert_int_equal(rig_counted(rig, REASON_mld_query), second * 100);
		assert_int_equal(rig_refused(rig, "a"), 1 + second * 200);
	}
	assert_int_equal(rig_reason(rig, &discovery), REASON_neighbour_discovery);
	assert_int_equal(rig_reason(rig, &too_big), REASON_too_big);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(only_control_traffic_passes),
		RIG_TEST(forged_dhcp_gets_a_small_budget_and_starves_nothing),
		RIG_TEST(a_budget_refills_up_to_a_second_of_it),
		RIG_TEST(beyond_its_budget_control_traffic_meets_the_policy),
		RIG_TEST(an_mld_query_from_the_link_passes_a_spent_cap),
		RIG_TEST(mld_queries_have_a_budget_of_their_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
