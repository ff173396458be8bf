/* What a change of policy keeps. */
#include "kernel/state/throttle.h"
#include "tests/support/rig.h"

static void a_limit_that_keeps_its_name_keeps_its_state(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s}]");
	assert_int_equal(rig_passes(rig, &udp, 7), 7);
	rig_reload(rig, "limits: [{name: a, match: {ports: [53]}, rate: 10/s}]");
	assert_int_equal(rig_passes(rig, &udp, 7), 3);
	assert_int_equal(rig_passed(rig, "a"), 10);
	assert_int_equal(rig_counted(rig, REASON_admitted), 10);
}

static void a_debt_means_the_same_under_a_new_rate(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 100/s, burst: 200}]");
	assert_int_equal(rig_drain(rig, &udp), 200);
	rig_reload(rig, "limits: [{name: a, rate: 60/min, burst: 20}]");
	assert_int_equal(rig_drain(rig, &udp), 0);
	rig_advance(rig, 5 * NS_PER_S);
	assert_int_equal(rig_drain(rig, &udp), 5);
}

static void a_live_rate_returns_to_the_policy(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s}]");
	rig_write_rate(rig, "a", 500, 500);
	assert_int_equal(rig_drain(rig, &udp), 500);
	rig_reload(rig, "limits: [{name: a, rate: 10/s}]");
	assert_int_equal(rig_drain(rig, &udp), 0);
	rig_advance(rig, 10 * NS_PER_S);
	assert_int_equal(rig_drain(rig, &udp), 10);
}

static void the_second_of_three_limits_survives_the_others(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig,
		 "limits: [{name: a, rate: 6/s}, {name: b, rate: 10/s}, {name: c, rate: 6/s}]");
	assert_int_equal(rig_drain(rig, &udp), 6);
	rig_reload(rig, "limits: [{name: b, rate: 10/s}]");
	assert_int_equal(rig_drain(rig, &udp), 4);
	assert_int_equal(rig_passed(rig, "b"), 10);
}

/* The third name takes the limit ID that the first has left. */
static void a_new_name_starts_afresh(void **state)
{
	static const char *const names[] = { "a", "b", "c" };
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "{}");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		rig_reload(rig, "limits: [{name: %s, rate: 10/s}]", names[i]);
		assert_int_equal(rig_drain(rig, &udp), 10);
		assert_int_equal(rig_passed(rig, names[i]), 10);
		assert_int_equal(rig_refused(rig, names[i]), 1);
	}
	assert_int_equal(rig_counted(rig, REASON_admitted), 30);
}

static void a_new_unit_starts_with_full_buckets(void **state)
{
	struct frame udp = FRAME(.source = SOURCE_A, .length = 1000);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s}]");
	assert_int_equal(rig_drain(rig, &udp), 10);
	rig_reload(rig, "limits: [{name: a, count: bytes, rate: 40000/s}]");
	assert_int_equal(rig_drain(rig, &udp), 40);
	assert_int_equal(rig_passed(rig, "a"), 50);
}

static void the_fragment_bucket_and_the_budgets_carry_over(void **state)
{
	struct frame later = FRAME(.source = SOURCE_A, .offset = 1480, .length = 100);
	struct frame dhcp = FRAME(.source = SOURCE_A, .source_port = 67, .port = 68);
	struct rig *rig = *state;

	rig_load(rig, "fragments: {rate: 5/s}\n"
		      "limits: [{name: a, match: {ports: [68]}, rate: 0/s}]");
	assert_int_equal(rig_drain(rig, &later), 5);
	assert_true(rig_drain(rig, &dhcp) > 0);
	rig_reload(rig, "fragments: {rate: 5/s}\n"
			"limits: [{name: b, match: {ports: [68]}, rate: 0/s},"
			"         {name: c, match: {ports: [53]}, rate: 0/s}]");
	assert_int_equal(rig_reason(rig, &later), REASON_fragment_flood);
	assert_int_equal(rig_reason(rig, &dhcp), REASON_limited);
}

#define STRIKING \
	"limits: [{name: %s, rate: 0/s, penalty: {after: 50, within: 1h, ban: 1h, trust: any}}]"

/* The third limit takes the first one's ID, under another name or the same. */
static void a_new_limit_inherits_no_strikes(void **state)
{
	static const char *const names[] = { "c", "a" };
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		rig_load(rig, STRIKING, "a");
		assert_int_equal(rig_passes(rig, &udp, 49), 0);
		rig_reload(rig, STRIKING, "b");
		rig_reload(rig, STRIKING, names[i]);
		assert_int_equal(rig_passes(rig, &udp, 49), 0);
		assert_int_equal(rig_limit(rig, names[i]).penalties, 0);
		assert_int_equal(rig_reason(rig, &udp), REASON_limited);
		assert_int_equal(rig_reason(rig, &udp), REASON_banned);
	}
}

static void a_throttle_stays_with_its_limit_and_ends_with_it(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	for (enum throttle_owner owner = 0; owner < THROTTLE_OWNERS; owner++) {
		rig_load(rig, "limits: [{name: a, rate: 10/s}]");
		throttle_set(rig->sim.gen, 0, owner, 0.5, 60000);
		rig_reload(rig, "limits: [{name: a, rate: 20/s}]");
		rig_advance(rig, 2 * NS_PER_S);
		assert_int_equal(rig_drain(rig, &udp), 10);
		rig_reload(rig, "limits: [{name: b, rate: 20/s}]");
		rig_reload(rig, "limits: [{name: c, rate: 20/s}]");
		rig_advance(rig, 2 * NS_PER_S);
		assert_int_equal(rig_drain(rig, &udp), 20);
		assert_int_equal(rig_passed(rig, "c"), 20);
		assert_int_equal(throttle_in_force(rig->sim.gen, 0, 0), SCALE_ONE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_limit_that_keeps_its_name_keeps_its_state),
		RIG_TEST(a_debt_means_the_same_under_a_new_rate),
		RIG_TEST(a_live_rate_returns_to_the_policy),
		RIG_TEST(the_second_of_three_limits_survives_the_others),
		RIG_TEST(a_new_name_starts_afresh),
		RIG_TEST(a_new_unit_starts_with_full_buckets),
		RIG_TEST(the_fragment_bucket_and_the_budgets_carry_over),
		RIG_TEST(a_new_limit_inherits_no_strikes),
		RIG_TEST_BOTH_PATHS(a_throttle_stays_with_its_limit_and_ends_with_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
