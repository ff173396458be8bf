/* Which sources share a bucket, and which are forgotten when the table is full. */
#include <stdio.h>

#include "maps/table.h"
#include "tests/support/rig.h"

static void each_source_has_a_bucket_of_its_own(void **state)
{
	/* Near misses, and the same bits in both families. */
	static const char *const sources[] = {
		SOURCE_A,
		SOURCE_B,
		"64.0.2.7",
		"0.0.0.0",
		"::",
		SOURCE_V6,
		"2001:db8:0:6::1",
		"3001:db8:0:7::1",
		"c000:207::",
		"0:0:c000:207::",
		"0:1::ffff:192.0.2.7",
	};
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s}]");
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct frame udp = frame_udp(sources[i], 53), tcp = frame_tcp(sources[i], 80, 0);

		assert_int_equal(rig_passes(rig, &udp, 6) + rig_passes(rig, &tcp, 6), 10);
	}
	assert_int_equal(rig_refused(rig, "a"), 2 * ARRAY_SIZE(sources));
}

static void an_ipv6_network_is_one_source(void **state)
{
	char source[INET6_ADDRSTRLEN];
	struct rig *rig = *state;
	struct frame udp;
	int passed = 0;

	rig_load(rig, "limits: [{name: a, rate: 10/s}]");
	for (int i = 0; i < 1000; i++) {
		snprintf(source, sizeof(source), "2001:db8:0:7:%x::%x", i * 65, i);
		udp = frame_udp(source, 53);
		passed += rig_passes(rig, &udp, 1);
	}
	assert_int_equal(passed, 10);
	assert_int_equal(rig_refused(rig, "a"), 990);
}

static void a_prefix_sets_how_much_of_an_address_counts(void **state)
{
	static const struct fixture fixtures[] = {
		{ "a /24", REASON_admitted, { "192.0.2.1" } },
		{ "the same /24", REASON_limited, { "192.0.2.255" } },
		{ "the next /24", REASON_admitted, { "192.0.3.1" } },
		{ "a /112", REASON_admitted, { "2001:db8::1" } },
		{ "the same /112", REASON_limited, { "2001:db8::ffff" } },
		{ "the next /112", REASON_admitted, { "2001:db8::1:1" } },
	};

	rig_load(*state, "limits: [{name: a, prefix: {ipv4: 24, ipv6: 112}, rate: 1/s}]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_heavy_sender_survives_a_flood_of_new_sources(void **state)
{
	const int slots = 100 * SLOTS_PER_SOURCE, flood = 100 * 100;
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "max-sources: 100\nlimits: [{name: a, rate: 10/s}]");
	assert_int_equal(rig_drain(rig, &udp), 10);
	assert_int_equal(rig_crowd_passes(rig, &udp, 0, flood), flood);
	assert_int_equal(rig_reason(rig, &udp), REASON_limited);
	/* Now and then two sources have the same fingerprint, and so one slot. */
	assert_in_range(rig_limit(rig, "a").lost, flood + 1 - slots - 2, flood + 1 - slots);
}

static void a_full_set_forgets_the_least_debt(void **state)
{
	static const int spent[SET_SLOTS] = { 9, 5, 7, 2, 10 };
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "max-sources: 1\nlimits: [{name: a, rate: 10/s}]");
	for (int i = 0; i < SET_SLOTS; i++) {
		frame_set_source(&udp, i);
		assert_int_equal(rig_passes(rig, &udp, spent[i]), spent[i]);
	}
	assert_int_equal(rig_limit(rig, "a").lost, 0);
	assert_int_equal(rig_crowd_passes(rig, &udp, SET_SLOTS, 1), 1);
	for (int i = 0; i < SET_SLOTS; i++) {
		frame_set_source(&udp, i);
		if (spent[i] != 2)
			assert_int_equal(rig_drain(rig, &udp), 10 - spent[i]);
	}
	assert_int_equal(rig_limit(rig, "a").lost, 1);
}

static void reusing_a_refilled_slot_is_no_loss(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "max-sources: 1\nlimits: [{name: a, rate: 10/s}]");
	for (int round = 0; round < 10; round++) {
		assert_int_equal(rig_crowd_passes(rig, &udp, round * SET_SLOTS, SET_SLOTS),
				 SET_SLOTS);
		rig_advance(rig, 100 * NS_PER_MS);
	}
	assert_int_equal(rig_limit(rig, "a").lost, 0);
}

/* An even hash forgets 2.5%, give or take 0.1% with this many sources. */
static void under_three_percent_are_forgotten_at_max_sources(void **state)
{
	static const char *const families[] = { SOURCE_A, SOURCE_V6 };
	const int sources = 50000;
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		struct frame udp = frame_udp(families[i], 53);

		rig_load(rig, "max-sources: %d\nlimits: [{name: a, rate: 10/s}]", sources);
		assert_int_equal(rig_crowd_passes(rig, &udp, 0, sources), sources);
		assert_in_range(rig_limit(rig, "a").lost, 1, sources * 3 / 100 - 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(each_source_has_a_bucket_of_its_own),
		RIG_TEST_BOTH_PATHS(an_ipv6_network_is_one_source),
		RIG_TEST_BOTH_PATHS(a_prefix_sets_how_much_of_an_address_counts),
		RIG_TEST_BOTH_PATHS(a_heavy_sender_survives_a_flood_of_new_sources),
		RIG_TEST_BOTH_PATHS(a_full_set_forgets_the_least_debt),
		RIG_TEST_BOTH_PATHS(reusing_a_refilled_slot_is_no_loss),
		RIG_TEST(under_three_percent_are_forgotten_at_max_sources),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
