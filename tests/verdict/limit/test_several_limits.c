/* Policies of no limit, of several, and of limits that only observe. */
#include <stdio.h>

#include "tests/support/rig.h"

#define THREE_TAGS .source = SOURCE_A, .tags = { ETH_P_8021Q, ETH_P_8021Q, ETH_P_8021Q }
#define LATER_FRAGMENT .source = SOURCE_A, .offset = 1480, .length = 100

static void a_bare_policy_refuses_nothing(void **state)
{
	static const struct fixture fixtures[] = {
		{ "UDP", REASON_unmatched, { .source = SOURCE_A } },
		{ "ARP", REASON_non_ip, { .type = ETH_P_ARP, .length = 42 } },
		{ "three tags", REASON_unmatched, { THREE_TAGS } },
		{ "no IP header", REASON_unmatched, { .type = ETH_P_IP } },
		{ "a later fragment", REASON_unmatched, { LATER_FRAGMENT } },
	};

	rig_load(*state, "limits: []");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void observing_refuses_nothing(void **state)
{
	static const struct fixture fixtures[] = {
		{ "three tags", REASON_observed, { THREE_TAGS } },
		{ "a later fragment", REASON_observed, { LATER_FRAGMENT } },
	};
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "observe: true\nfragments: {rate: 0/s}\n"
		      "limits: [{name: a, match: {ports: [53]}, rate: 10/s}]");
	assert_int_equal(rig_passes(rig, &udp, 30), 30);
	rig_advance(rig, NS_PER_S / 2);
	assert_int_equal(rig_passes(rig, &udp, 30), 30);
	assert_int_equal(rig_passed(rig, "a"), 15);
	assert_int_equal(rig_limit(rig, "a").would_refuse.packets, 45);
	assert_int_equal(rig_counted(rig, REASON_observed), 45);
	assert_int_equal(rig_refused(rig, "a"), 0);
	rig_check(rig, fixtures, ARRAY_SIZE(fixtures));
}

static void limits_that_all_observe_need_no_guard(void **state)
{
	static const struct fixture fixtures[] = {
		{ "three tags", REASON_observed, { THREE_TAGS } },
		{ "a later fragment", REASON_observed, { LATER_FRAGMENT } },
	};

	rig_load(*state, "fragments: {rate: 0/s}\n"
			 "limits: [{name: a, match: {ports: [53]}, rate: 10/s, observe: true}]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void an_observing_limit_lets_the_next_decide(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 4/s, observe: true}, {name: b, rate: 10/s}]");
	assert_int_equal(rig_passes(rig, &udp, 15), 10);
	assert_int_equal(rig_passed(rig, "a"), 4);
	assert_int_equal(rig_limit(rig, "a").would_refuse.packets, 11);
	assert_int_equal(rig_passed(rig, "b"), 10);
	assert_int_equal(rig_refused(rig, "b"), 5);
}

static void a_flood_does_not_spend_its_neighbours_tokens(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: host, rate: 10/s},"
		      "         {name: network, prefix: {ipv4: 24}, rate: 40/s}]");
	for (int host = 0; host < 5; host++) {
		frame_set_source(&udp, host);
		assert_int_equal(rig_passes(rig, &udp, host ? 10 : 1000), host < 4 ? 10 : 0);
	}
	assert_int_equal(rig_refused(rig, "host"), 990);
	assert_int_equal(rig_refused(rig, "network"), 10);
}

static void a_refused_packet_is_charged_to_no_limit(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s}, {name: shut, rate: 0/s}]");
	assert_int_equal(rig_passes(rig, &udp, 10), 0);
	assert_int_equal(rig_refused(rig, "shut"), 10);
	assert_int_equal(rig_passed(rig, "a"), 0);
	rig_write_rate(rig, "shut", 100, 100);
	assert_int_equal(rig_drain(rig, &udp), 10);
}

static void the_most_limits_load_and_each_can_refuse(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	char limits[MAX_LIMITS * 80], name[NAME_SIZE];
	struct rig *rig = *state;
	int used = 0;

	for (int i = 0; i < MAX_LIMITS; i++)
		used += snprintf(limits + used, sizeof(limits) - used,
				 "- {name: l%d, match: {ports: [53, %d]}, rate: 100/s}\n", i,
				 80 + i);
	rig_load(rig, "limits:\n%s", limits);
	/* Working backwards, the newly shut limit is the first in file order that refuses. */
	for (int i = MAX_LIMITS - 1; i >= 0; i--) {
		snprintf(name, sizeof(name), "l%d", i);
		rig_write_rate(rig, name, 0, 0);
		assert_int_equal(rig_reason(rig, &udp), REASON_limited);
		assert_int_equal(rig_refused(rig, name), 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_bare_policy_refuses_nothing),
		RIG_TEST_BOTH_PATHS(observing_refuses_nothing),
		RIG_TEST(limits_that_all_observe_need_no_guard),
		RIG_TEST(an_observing_limit_lets_the_next_decide),
		RIG_TEST(a_flood_does_not_spend_its_neighbours_tokens),
		RIG_TEST(a_refused_packet_is_charged_to_no_limit),
		RIG_TEST(the_most_limits_load_and_each_can_refuse),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
