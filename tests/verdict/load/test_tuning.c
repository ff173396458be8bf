/* Raw writes to limits/NAME, as bpftool makes them. */
#include "tests/support/rig.h"

static void a_lower_rate_gives_no_fresh_burst(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 100/s, burst: 200}]");
	assert_int_equal(rig_drain(rig, &udp), 200);
	rig_write_rate(rig, "a", 1, 200);
	assert_int_equal(rig_passes(rig, &udp, 10), 0);
	rig_advance(rig, 5 * NS_PER_S);
	assert_int_equal(rig_passes(rig, &udp, 10), 5);
	assert_int_equal(rig_refused(rig, "a"), 1 + 10 + 5);
}

static void a_higher_rate_counts_from_the_last_packet(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 1/min, burst: 10}]");
	assert_int_equal(rig_drain(rig, &udp), 10);
	rig_write_rate(rig, "a", 6000, 10);
	rig_advance(rig, 100 * NS_PER_MS);
	assert_int_equal(rig_passes(rig, &udp, 20), 10);
	assert_int_equal(rig_passed(rig, "a"), 20);
}

/*
 * With this small a burst the limit runs on the fine clock, and notes only the tick's first
 * packet.
 */
static void a_lower_rate_earns_at_most_a_tick_of_the_old_one(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10000/s, burst: 100}]");
	assert_int_equal(rig_drain(rig, &udp), 100);
	rig_write_rate(rig, "a", 1, 100);
	assert_int_equal(rig_passes(rig, &udp, 100), 0);

	rig_write_rate(rig, "a", 10000, 100);
	assert_int_equal(rig_passes(rig, &udp, 100), 0);
	rig_write_rate(rig, "a", 1, 100);
	rig_advance(rig, NS_PER_S);
	assert_in_range(rig_drain(rig, &udp), 1, 1 + 40);
}

static void zeros_refuse_all_and_ones_pass_all(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s, burst: 10}]");
	assert_int_equal(rig_passes(rig, &udp, 3), 3);
	rig_write_rate(rig, "a", 0, 0);
	assert_int_equal(rig_passes(rig, &udp, 1000), 0);
	rig_write_rate(rig, "a", ~0ULL, ~0ULL);
	assert_int_equal(rig_passes(rig, &udp, 1000), 1000);
	rig_write_rate(rig, "a", 10, 10);
	assert_int_equal(rig_passes(rig, &udp, 1000), 10);
	assert_int_equal(rig_passed(rig, "a"), 1013);
	assert_int_equal(rig_refused(rig, "a"), 1990);
}

static void no_value_leaves_lasting_harm(void **state)
{
	static const __u64 values[] = { 0, 1, 1ULL << 32, 1ULL << 44, 1ULL << 63, ~0ULL };
	static const struct {
		const char *count;
		__u64 cost;
	} units[] = { { "packets", 1 }, { "bytes", 1000 } };
	struct frame udp = FRAME(.source = SOURCE_A, .length = 1000);
	const size_t n = ARRAY_SIZE(values);
	struct rig *rig = *state;

	for (size_t unit = 0; unit < ARRAY_SIZE(units); unit++) {
		__u64 cost = units[unit].cost, ten = 10 * cost;

		rig_load(rig, "limits: [{name: a, count: %s, rate: 10/s}]", units[unit].count);
		for (size_t i = 0; i < n * n; i++) {
			__u64 rate = values[i / n], burst = values[i % n];

			rig_write_rate(rig, "a", rate, burst);
			rig_advance(rig, NS_PER_DAY);
			assert_int_equal(rig_passes(rig, &udp, 5), MIN(5, burst / cost));
			rig_write_rate(rig, "a", ten, ten);
			rig_advance(rig, 2 * NS_PER_S);
			assert_int_equal(rig_drain(rig, &udp), 10);
			rig_advance(rig, NS_PER_S);
			assert_int_equal(rig_drain(rig, &udp), 10);
			rig_advance(rig, 2 * NS_PER_S);
			assert_int_equal(rig_crowd_passes(rig, &udp, 0, 1), 1);
		}
	}
}

static void rate_zero_gives_the_burst_once(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s}]");
	rig_write_rate(rig, "a", 0, 4);
	assert_int_equal(rig_drain(rig, &udp), 4);
	rig_advance(rig, 365 * NS_PER_DAY);
	assert_int_equal(rig_reason(rig, &udp), REASON_limited);
}

static void a_higher_burst_grants_the_difference(void **state)
{
	struct frame a = frame_udp(SOURCE_A, 53), b = frame_udp(SOURCE_B, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s, burst: 10}]");
	assert_int_equal(rig_drain(rig, &a), 10);
	rig_write_rate(rig, "a", 10, 25);
	assert_int_equal(rig_drain(rig, &a), 15);
	assert_int_equal(rig_drain(rig, &b), 25);
	assert_int_equal(rig_passed(rig, "a"), 50);
}

static void a_lower_burst_caps_what_is_left(void **state)
{
	static const struct {
		int spent, left;
	} cases[] = { { 0, 10 }, { 50, 10 }, { 96, 4 }, { 100, 0 } };
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s, burst: 100}]");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		frame_set_source(&udp, i);
		assert_int_equal(rig_passes(rig, &udp, cases[i].spent), cases[i].spent);
	}
	rig_write_rate(rig, "a", 10, 10);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		frame_set_source(&udp, i);
		assert_int_equal(rig_drain(rig, &udp), cases[i].left);
	}
	rig_advance(rig, NS_PER_S);
	assert_int_equal(rig_drain(rig, &udp), 10);
}

static void every_cpu_sees_an_edit_and_applies_it_once(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s, burst: 100}]");
	for (int cpu = 0; cpu < 2; cpu++) {
		rig_use_cpu(rig, cpu);
		assert_int_equal(rig_passes(rig, &udp, 47), 47);
	}
	rig_write_rate(rig, "a", 10, 10);
	assert_int_equal(rig_passes(rig, &udp, 2), 2);
	rig_use_cpu(rig, 0);
	assert_int_equal(rig_drain(rig, &udp), 4);
	assert_int_equal(rig_passed(rig, "a"), 100);
}

/* One CPU sees no packet while the class is changed and changed back, all within a tick. */
static void a_cpu_that_missed_an_edit_gives_no_extra_burst(void **state)
{
	struct frame a = frame_udp(SOURCE_A, 53), b = frame_udp(SOURCE_B, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s, burst: 10}]");
	rig_use_cpu(rig, 0);
	assert_int_equal(rig_passes(rig, &b, 1), 1);
	rig_use_cpu(rig, 1);
	rig_write_rate(rig, "a", 10, 1000);
	assert_int_equal(rig_passes(rig, &b, 1), 1);
	rig_write_rate(rig, "a", 10, 10);
	assert_int_equal(rig_drain(rig, &a), 10);
	rig_use_cpu(rig, 0);
	assert_int_equal(rig_drain(rig, &a), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(a_lower_rate_gives_no_fresh_burst),
		RIG_TEST_BOTH_PATHS(a_higher_rate_counts_from_the_last_packet),
		RIG_TEST_BOTH_PATHS(a_lower_rate_earns_at_most_a_tick_of_the_old_one),
		RIG_TEST_BOTH_PATHS(zeros_refuse_all_and_ones_pass_all),
		RIG_TEST_BOTH_PATHS(no_value_leaves_lasting_harm),
		RIG_TEST_BOTH_PATHS(rate_zero_gives_the_burst_once),
		RIG_TEST_BOTH_PATHS(a_higher_burst_grants_the_difference),
		RIG_TEST_BOTH_PATHS(a_lower_burst_caps_what_is_left),
		RIG_TEST_BOTH_PATHS(every_cpu_sees_an_edit_and_applies_it_once),
		RIG_TEST_BOTH_PATHS(a_cpu_that_missed_an_edit_gives_no_extra_burst),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
