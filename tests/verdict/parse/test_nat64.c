/* A source in 64:ff9b::/96 is the IPv4 address that it holds, in a packet that is still IPv6. */
#include <stdio.h>

#include "kernel/dynset/dynset.h"
#include "tests/support/rig.h"

#define NAT64(ipv4) "64:ff9b::" ipv4
#define A .source = NAT64(SOURCE_A)
#define B .source = NAT64(SOURCE_B)

static void ban(struct rig *rig, const char *text)
{
	struct dynset_entry entry = { .until_ns = FOREVER };
	struct error err;

	assert_int_equal(prefix_parse(text, &entry.prefix, &err), 0);
	assert_int_equal(dynset_add(rig->sim.gen, &(struct dynset_entries){ &entry, 1 }, &err), 0);
}

static void each_client_has_a_bucket_of_its_own(void **state)
{
	char source[INET6_ADDRSTRLEN];
	struct rig *rig = *state;
	struct frame udp;

	rig_load(rig, "max-sources: 100000\nlimits: [{name: a, match: {ports: 53}, rate: 10/s}]");
	for (int i = 0; i < 100; i++) {
		snprintf(source, sizeof(source), NAT64("192.0.2.%d"), i);
		udp = frame_udp(source, 53);
		assert_int_equal(rig_passes(rig, &udp, 12), 10);
	}
	assert_int_equal(rig_refused(rig, "a"), 200);
}

static void a_client_shares_the_bucket_of_its_ipv4_prefix(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "a client", REASON_admitted, { A } },
		{ "over IPv4", REASON_limited, { .source = SOURCE_A } },
		{ "the same /24", REASON_limited, { B } },
		{ "tagged, with an extension", REASON_limited,
		  { B, .tags = { ETH_P_8021Q }, EXTENSIONS(IPPROTO_DSTOPTS) } },
		{ "the next /24", REASON_admitted, { .source = NAT64("192.0.3.7") } },
		{ "beyond the /96", REASON_admitted, { .source = "64:ff9b::1:c000:207" } },
		{ "the same /64", REASON_limited, { .source = "64:ff9b::1:cb00:7101" } },
		{ "the prefix for local use", REASON_admitted,
		  { .source = "64:ff9b:1::c000:207" } },
	};
	// clang-format on

	rig_load(*state, "limits: [{name: a, prefix: {ipv4: 24, ipv6: 64}, rate: 1/s}]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_penalty_falls_on_one_ipv4_address(void **state)
{
	static const struct fixture fixtures[] = {
		{ "the offender", REASON_banned, { A } },
		{ "over IPv4", REASON_banned, { .source = SOURCE_A } },
		{ "another client", REASON_admitted, { B } },
	};
	struct frame udp = FRAME(A);
	struct rig *rig = *state;
	struct dynset_entries entries;
	struct error err;

	rig_load(rig, "limits: [{name: a, rate: 10/s, penalty: {after: 5, within: 10s, ban: 1h, "
		      "trust: any}}]");
	assert_int_equal(rig_passes(rig, &udp, 15), 10);
	assert_int_equal(rig_limit(rig, "a").penalties, 1);
	rig_check(rig, fixtures, ARRAY_SIZE(fixtures));
	assert_int_equal(dynset_list(rig->sim.gen, NULL, NULL, &entries, &err), 0);
	assert_int_equal(entries.count, 1);
	assert_string_equal(prefix_format(&entries.items[0].prefix).text, SOURCE_A);
	free(entries.items);
}

static void lists_of_either_family_apply(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "allowed as IPv4, denied as IPv6", REASON_allowed, { A } },
		{ "denied as IPv6", REASON_denied, { B } },
		{ "which spares IPv4", REASON_unmatched, { .source = SOURCE_B } },
		{ "denied as IPv4", REASON_denied, { .source = NAT64("203.0.113.1") } },
		{ "allowed as IPv6, denied as IPv4", REASON_allowed,
		  { .source = NAT64("203.0.113.2") } },
		{ "which does not allow IPv4", REASON_denied, { .source = "203.0.113.2" } },
		{ "matched as IPv4", REASON_limited, { .source = NAT64("198.51.100.9") } },
		{ "in no list", REASON_unmatched, { .source = NAT64("198.51.100.10") } },
	};
	// clang-format on

	rig_load(*state, "groups:\n"
			 "  good: {addresses: [192.0.2.7, '64:ff9b::203.0.113.2']}\n"
			 "  bad: {addresses: [203.0.113.0/24, '64:ff9b::192.0.2.0/120']}\n"
			 "  slow: {addresses: 198.51.100.9}\n"
			 "allow: good\ndeny: bad\n"
			 "limits: [{name: a, match: {group: slow}, rate: 0/s}]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void bans_of_either_family_apply(void **state)
{
	static const struct {
		const char *prefix;
		bool ipv4, neighbour;
	} cases[] = {
		{ NAT64(SOURCE_A) },
		{ "64:ff9b::/96", .neighbour = true },
		{ "::/0", .neighbour = true },
		{ SOURCE_A, .ipv4 = true },
		{ "192.0.0.0/8", .ipv4 = true, .neighbour = true },
	};
	struct frame client = FRAME(A), neighbour = FRAME(B), ipv4 = FRAME(.source = SOURCE_A);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		rig_load(rig, "limits: [{name: a, match: {protocol: udp}, rate: 10/s}]");
		assert_int_equal(rig_reason(rig, &client), REASON_admitted);
		ban(rig, cases[i].prefix);
		assert_int_equal(rig_reason(rig, &client), REASON_banned);
		assert_int_equal(rig_reason(rig, &ipv4),
				 cases[i].ipv4 ? REASON_banned : REASON_admitted);
		assert_int_equal(rig_reason(rig, &neighbour),
				 cases[i].neighbour ? REASON_banned : REASON_admitted);
	}
}

static void all_but_the_source_is_read_as_ipv6(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "an IPv6 destination", REASON_limited, { A, .destination = "2001:db8::3" } },
		{ "the bits of an IPv4 one", REASON_unmatched,
		  { A, .destination = "c633:6440::" } },
		{ "a NAT64 destination", REASON_unmatched,
		  { A, .destination = NAT64("198.51.100.64") } },
		{ "packet too big", REASON_too_big,
		  { A, .protocol = IPPROTO_ICMPV6, .icmp = { 2 } } },
		{ "IPv4's DHCP ports", REASON_unmatched, { A, .source_port = 67, .port = 68 } },
	};
	// clang-format on

	rig_load(*state, "limits: [{name: a, rate: 0/s, match: {destination: [198.51.100.64/26, "
			 "'2001:db8::3']}}]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_destinations_bucket_has_the_ipv6_prefix_length(void **state)
{
	static const struct fixture fixtures[] = {
		{ "one", REASON_admitted, { A, .destination = "2001:db8::1" } },
		{ "the next", REASON_admitted, { A, .destination = "2001:db8::2" } },
		{ "from IPv6", REASON_limited, { SOURCE_V6, .destination = "2001:db8::1" } },
	};

	rig_load(*state, "limits: [{name: a, per: destination, prefix: {ipv6: 128}, rate: 1/s}]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(each_client_has_a_bucket_of_its_own),
		RIG_TEST_BOTH_PATHS(a_client_shares_the_bucket_of_its_ipv4_prefix),
		RIG_TEST(a_penalty_falls_on_one_ipv4_address),
		RIG_TEST(lists_of_either_family_apply),
		RIG_TEST_BOTH_PATHS(bans_of_either_family_apply),
		RIG_TEST(all_but_the_source_is_read_as_ipv6),
		RIG_TEST(a_destinations_bucket_has_the_ipv6_prefix_length),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
