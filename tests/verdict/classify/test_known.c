/* The group `known`, where no handshake can vouch for a source; and throttles. */
#include "kernel/state/buckets.h"
#include "kernel/state/throttle.h"
#include "tests/support/rig.h"

#define CAP "limits: [{name: cap, per: all, rate: 10/s, tiers: {known: {rate: 1000/s}}}]"

static bool is_known(struct rig *rig, const char *address)
{
	struct prefix source;
	struct error err;

	assert_int_equal(prefix_parse(address, &source, &err), 0);
	return source_is_known(rig->sim.gen, &source);
}

static void visit(struct rig *rig, const char *address, int times)
{
	struct frame frame = frame_udp(address, 53);

	for (int i = 0; i < times; i++) {
		assert_int_equal(rig_passes(rig, &frame, 2), 2);
		rig_advance(rig, NS_PER_S);
	}
}

static void three_visits_make_a_source_known_for_an_hour(void **state)
{
	struct frame frame = frame_udp(SOURCE_V6, 53);
	struct rig *rig = *state;

	rig_load(rig, CAP);
	visit(rig, SOURCE_V6, 2);
	assert_false(is_known(rig, SOURCE_V6));
	visit(rig, SOURCE_V6, 1);
	assert_int_equal(rig_drain(rig, &frame), 1000);
	rig_advance(rig, 3601 * NS_PER_S);
	assert_int_equal(rig_drain(rig, &frame), 10);
}

static void nothing_is_learnt_while_a_cap_refuses(void **state)
{
	struct frame flood = frame_udp(SOURCE_B, 53);
	struct rig *rig = *state;

	rig_load(rig, CAP);
	for (int i = 0; i < 5; i++) {
		rig_drain(rig, &flood);
		rig_advance(rig, NS_PER_S);
		visit(rig, SOURCE_A, 1);
	}
	assert_false(is_known(rig, SOURCE_A) || is_known(rig, SOURCE_B));
}

static void the_lowest_lease_holds_until_it_expires(void **state)
{
	static const char *const kinds[] = { "rate: 100/s",
					     "rate: 100/s, algorithm: fixed-window" };
	struct frame frame = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		rig_load(rig, "limits: [{name: a, %s}]", kinds[i]);
		throttle_set(rig->sim.gen, 0, THROTTLE_BREAKER, 0, 1000);
		throttle_set(rig->sim.gen, 0, THROTTLE_BACKPRESSURE, 0.25, 5000);
		assert_int_equal(rig_drain(rig, &frame), 0);
		for (int second = 2; second < 4; second++) {
			rig_set_clock(rig, second * NS_PER_S);
			assert_int_equal(rig_drain(rig, &frame), 25);
		}
		rig_set_clock(rig, 10 * NS_PER_S);
		assert_int_equal(rig_drain(rig, &frame), 100);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(three_visits_make_a_source_known_for_an_hour),
		RIG_TEST(nothing_is_learnt_while_a_cap_refuses),
		RIG_TEST_BOTH_PATHS(the_lowest_lease_holds_until_it_expires),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
