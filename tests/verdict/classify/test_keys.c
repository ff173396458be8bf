/* Which bucket a packet spends from: `per`, `prefix` and tiers. */
#include "tests/support/rig.h"

#define V4 .source = SOURCE_A
#define V6 .source = SOURCE_V6

/* With a burst of 1, a packet is admitted only if it is the first in its bucket. */
#define NEW REASON_admitted
#define SAME REASON_limited
#define ONE_EACH(keys) "limits: [{name: a, rate: 1/s, " keys "}]"

#define GROUPS                                                             \
	"groups: {gold: {addresses: [203.0.113.0/25, '2001:db8:1::/48']}," \
	"         silver: {addresses: [203.0.113.0/24]}}\n"
#define GOLD "203.0.113.1"
#define SILVER "203.0.113.200"

static void a_source_is_an_address_or_a_64(void **state)
{
	static const struct fixture fixtures[] = {
		{ "first", NEW, { V4 } },
		{ "other ports", SAME, { V4, .source_port = 1, .port = 2, .flags = TCP_ACK } },
		{ "another destination", SAME, { V4, .destination = "198.51.100.2" } },
		{ "a neighbour", NEW, { .source = "192.0.2.6" } },
		{ "IPv6 of the same bits", NEW, { .source = "c000:207::" } },
		{ "its /64", SAME, { .source = "c000:207::8000:0:0:1" } },
		{ "the next /64", NEW, { .source = "c000:207:0:1::" } },
	};

	rig_load(*state, ONE_EACH("per: source"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_prefix_ends_on_any_bit(void **state)
{
	static const struct fixture fixtures[] = {
		{ "first", NEW, { .source = "192.0.8.0" } },
		{ "last", SAME, { .source = "192.0.15.255" } },
		{ "below", NEW, { .source = "192.0.7.255" } },
		{ "above", NEW, { .source = "192.0.16.0" } },
		{ "first IPv6", NEW, { .source = "2001:db8::" } },
		{ "last IPv6", SAME, { .source = "2001:db8::7fff:ffff:ffff:ffff" } },
		{ "above IPv6", NEW, { .source = "2001:db8::8000:0:0:0" } },
	};

	rig_load(*state, ONE_EACH("prefix: {ipv4: 21, ipv6: 65}"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_prefix_may_be_nothing_or_everything(void **state)
{
	static const struct fixture fixtures[] = {
		{ "first", NEW, { V4 } },
		{ "far away", SAME, { .source = "10.0.0.1" } },
		{ "IPv6", NEW, { .source = "2001:db8::2" } },
		{ "again", SAME, { .source = "2001:db8::2" } },
		{ "its neighbour", NEW, { .source = "2001:db8::3" } },
	};

	rig_load(*state, ONE_EACH("prefix: {ipv4: 0, ipv6: 128}"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_flow_is_a_source_and_its_port(void **state)
{
	static const struct fixture fixtures[] = {
		{ "first", NEW, { V4, .source_port = 1 } },
		{ "to another port", SAME, { V4, .source_port = 1, .port = 9 } },
		{ "from another port", NEW, { V4, .source_port = 2 } },
		{ "within the prefix", SAME, { .source = SOURCE_B, .source_port = 2 } },
		{ "beyond it", NEW, { .source = "192.0.3.7", .source_port = 2 } },
		{ "IPv6", NEW, { .source = "2001:db8::1", .source_port = 2 } },
		{ "address and port swapped", NEW, { .source = "2001:db8::2", .source_port = 1 } },
		{ "no port", NEW, { V4, .protocol = IPPROTO_ICMP } },
		{ "a third port", NEW, { V4, .source_port = 3 } },
		{ "no port again", SAME, { V4, .protocol = IPPROTO_ICMP } },
	};

	rig_load(*state, ONE_EACH("per: flow, prefix: {ipv4: 24, ipv6: 128}"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_destination_is_shared_by_all_sources(void **state)
{
	static const struct fixture fixtures[] = {
		{ "first", NEW, { V4, .destination = "198.51.100.2" } },
		{ "another source", SAME, { .source = "10.0.0.1", .destination = "198.51.100.2" } },
		{ "within the prefix", SAME, { V4, .destination = "198.51.100.3" } },
		{ "beyond it", NEW, { V4, .destination = "198.51.100.4" } },
		{ "IPv6", NEW, { V6, .destination = "2001:db8::1" } },
		{ "another IPv6 source",
		  SAME,
		  { .source = "3fff::", .destination = "2001:db8::1" } },
		{ "the next address", NEW, { V6, .destination = "2001:db8::2" } },
	};

	rig_load(*state, ONE_EACH("per: destination, prefix: {ipv4: 31, ipv6: 128}"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void all_is_one_bucket_for_both_families(void **state)
{
	static const struct fixture fixtures[] = {
		{ "first", NEW, { V4 } },
		{ "IPv4", SAME, { .source = "10.0.0.1", .destination = "10.0.0.2", .port = 9 } },
		{ "IPv6", SAME, { V6, .flags = TCP_SYN } },
	};

	rig_load(*state, ONE_EACH("per: all"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_tenant_is_the_first_group_of_the_match(void **state)
{
	static const struct fixture fixtures[] = {
		{ "in both", NEW, { .source = GOLD } },
		{ "only in silver", SAME, { .source = SILVER } },
		{ "only in gold", NEW, { .source = "2001:db8:1::1" } },
		{ "elsewhere in gold", SAME, { .source = "2001:db8:1:2::1" } },
		{ "in neither", REASON_unmatched, { V4 } },
	};

	rig_load(*state, GROUPS ONE_EACH("per: group, match: {group: [silver, gold]}"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static int drain(struct rig *rig, const char *source)
{
	struct frame udp = frame_udp(source, 53);

	return rig_drain(rig, &udp);
}

static void a_tenant_keeps_its_bucket_when_groups_are_renumbered(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, GROUPS ONE_EACH("per: group, match: {group: [gold, silver]}"));
	assert_int_equal(drain(rig, "2001:db8:1::1"), 1);
	rig_reload(rig, "groups: {silver: {addresses: [" SILVER "]}, gold: {addresses: [" GOLD
			"]}}\n" ONE_EACH("per: group, match: {group: [silver, gold]}"));
	assert_int_equal(drain(rig, GOLD), 0);
	assert_int_equal(drain(rig, SILVER), 1);
}

static void a_tier_has_its_own_burst(void **state)
{
	struct frame member = frame_udp(SILVER, 53), other = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, GROUPS
		 "limits: [{name: a, rate: 10/s, tiers: {silver: {rate: 10/s, burst: 500}}}]");
	assert_int_equal(rig_passes(rig, &member, 200), 200);
	assert_int_equal(rig_passes(rig, &other, 200), 10);
	assert_int_equal(rig_passed(rig, "a"), 210);
	assert_int_equal(drain(rig, GOLD), 500);
}

#define TIERS(first, second) \
	GROUPS "limits: [{name: a, %s, rate: 10/s, tiers: {" first "," second "}}]"
#define GOLD_TIER "gold: {rate: 100/s}"
#define SILVER_TIER "silver: {rate: 30/s}"

static const char *const algorithms[] = {
	"algorithm: token-bucket",
	"algorithm: fixed-window",
	"algorithm: sliding-window",
};

static void the_first_tier_that_fits_wins(void **state)
{
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++) {
		rig_load(rig, TIERS(GOLD_TIER, SILVER_TIER), algorithms[i]);
		for (int second = 0; second < 2; second++) {
			assert_int_equal(drain(rig, GOLD), 100);
			assert_int_equal(drain(rig, SILVER), 30);
			assert_int_equal(drain(rig, SOURCE_A), 10);
			rig_advance(rig, NS_PER_S);
		}
		rig_load(rig, TIERS(SILVER_TIER, GOLD_TIER), algorithms[i]);
		assert_int_equal(drain(rig, GOLD), 30);
	}
}

static void tiers_keep_their_buckets_when_reordered(void **state)
{
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++) {
		rig_load(rig, TIERS(GOLD_TIER, SILVER_TIER), algorithms[i]);
		assert_int_equal(drain(rig, "2001:db8:1::1"), 100);
		assert_int_equal(drain(rig, SILVER), 30);
		rig_reload(rig, TIERS(SILVER_TIER, GOLD_TIER), algorithms[i]);
		assert_int_equal(drain(rig, "2001:db8:1::1"), 0);
		assert_int_equal(drain(rig, SILVER), 0);
		rig_advance(rig, NS_PER_S / 2);
		assert_int_equal(drain(rig, "2001:db8:1::1"), i ? 0 : 50);
		assert_int_equal(drain(rig, SILVER), i ? 0 : 15);
	}
}

static void a_tier_is_tuned_by_its_place_in_the_file(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, TIERS(SILVER_TIER, GOLD_TIER), algorithms[0]);
	rig_reload(rig, TIERS(GOLD_TIER, SILVER_TIER), algorithms[0]);
	rig_write_key(rig, "a", 2, 5, 7);
	assert_int_equal(drain(rig, GOLD), 100);
	assert_int_equal(drain(rig, SILVER), 7);
	assert_int_equal(drain(rig, SOURCE_A), 10);
}

static void a_limit_keeps_its_buckets_when_its_neighbours_go(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 4/s}, {name: b, rate: 10/s},"
		      "         {name: c, per: all, rate: 4/s}]");
	assert_int_equal(rig_drain(rig, &udp), 4);
	rig_reload(rig, "limits: [{name: b, rate: 10/s}]");
	assert_int_equal(rig_drain(rig, &udp), 6);
	assert_int_equal(rig_passed(rig, "b"), 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(a_source_is_an_address_or_a_64),
		RIG_TEST_BOTH_PATHS(a_prefix_ends_on_any_bit),
		RIG_TEST_BOTH_PATHS(a_prefix_may_be_nothing_or_everything),
		RIG_TEST_BOTH_PATHS(a_flow_is_a_source_and_its_port),
		RIG_TEST_BOTH_PATHS(a_destination_is_shared_by_all_sources),
		RIG_TEST_BOTH_PATHS(all_is_one_bucket_for_both_families),
		RIG_TEST_BOTH_PATHS(a_tenant_is_the_first_group_of_the_match),
		RIG_TEST(a_tenant_keeps_its_bucket_when_groups_are_renumbered),
		RIG_TEST(a_tier_has_its_own_burst),
		RIG_TEST(the_first_tier_that_fits_wins),
		RIG_TEST(tiers_keep_their_buckets_when_reordered),
		RIG_TEST(a_tier_is_tuned_by_its_place_in_the_file),
		RIG_TEST(a_limit_keeps_its_buckets_when_its_neighbours_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
