/* Fixed and sliding windows, and the leaky bucket that smooths what they let through in a lump. */
#include "tests/support/rig.h"

#define FIXED "algorithm: fixed-window"
#define SLIDING "algorithm: sliding-window"
#define LIMIT(keys) "limits: [{name: a, " keys "}]"

static const char *const windows[] = { FIXED, SLIDING };

static int passes_at(struct rig *rig, __u64 ms, int count)
{
	struct frame udp = frame_udp(SOURCE_A, 53);

	rig_set_clock(rig, ms * NS_PER_MS);
	return rig_passes(rig, &udp, count);
}

static void only_a_fixed_window_doubles_at_its_edge(void **state)
{
	static const struct {
		const char *keys;
		struct {
			int ms, count;
		} before, after;
		int passes;
	} cases[] = {
		{ FIXED ", rate: 100/min", { 59000, 100 }, { 61000, 100 }, 200 },
		{ SLIDING ", rate: 100/min", { 59000, 100 }, { 61000, 100 }, 100 },
		{ SLIDING ", rate: 100/s, slices: 5", { 900, 99 }, { 1100, 999 }, 100 },
		{ FIXED ", rate: 1000/s", { 999, 800 }, { 1001, 800 }, 1600 },
		{ SLIDING ", rate: 1000/s", { 999, 800 }, { 1001, 800 }, 1000 },
	};
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int sent = cases[i].before.count + cases[i].after.count, passed;

		rig_load(rig, LIMIT("%s"), cases[i].keys);
		passed = passes_at(rig, cases[i].before.ms, cases[i].before.count);
		passed += passes_at(rig, cases[i].after.ms, cases[i].after.count);
		assert_int_equal(passed, cases[i].passes);
		assert_int_equal(rig_passed(rig, "a"), passed);
		assert_int_equal(rig_refused(rig, "a"), sent - passed);
	}
}

static void a_fixed_window_follows_the_wall_clock(void **state)
{
	const __u64 day_ms = NS_PER_DAY / NS_PER_MS;
	struct rig *rig = *state;

	rig_load(rig, LIMIT(FIXED ", rate: 10/24h"));
	assert_int_equal(passes_at(rig, day_ms / 2, 20), 10);
	assert_int_equal(passes_at(rig, day_ms - 4, 20), 0);
	assert_int_equal(passes_at(rig, day_ms, 20), 10);
}

static void a_sliding_window_gives_back_a_slice_at_a_time(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, LIMIT(SLIDING ", rate: 10/s, slices: 5"));
	assert_int_equal(passes_at(rig, 100, 3), 3);
	assert_int_equal(passes_at(rig, 500, 2), 2);
	assert_int_equal(passes_at(rig, 900, 20), 5);
	assert_int_equal(passes_at(rig, 996, 20), 0);
	assert_int_equal(passes_at(rig, 1000, 20), 3);
	assert_int_equal(passes_at(rig, 1396, 20), 0);
	assert_int_equal(passes_at(rig, 1400, 20), 2);
	assert_int_equal(passes_at(rig, 60000, 20), 10);
}

/* With one set, each new source inherits the cells of one that has gone. */
static void a_new_source_inherits_no_slices(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "max-sources: 1\n" LIMIT(SLIDING ", rate: 10/s, slices: 5"));
	for (int source = 0; source < 30; source++) {
		frame_set_source(&udp, source);
		assert_int_equal(rig_passes(rig, &udp, 4), 4);
		rig_advance(rig, 400 * NS_PER_MS);
		assert_int_equal(rig_passes(rig, &udp, 20), 6);
		rig_advance(rig, 600 * NS_PER_MS);
		assert_int_equal(rig_passes(rig, &udp, 20), 4);
	}
}

static void a_crowd_does_not_empty_a_full_window(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		rig_load(rig, "max-sources: 50\n" LIMIT("%s, rate: 10/s"), windows[i]);
		assert_int_equal(passes_at(rig, 0, 20), 10);
		rig_advance(rig, NS_PER_S / 2);
		assert_int_equal(rig_crowd_passes(rig, &udp, 0, 5000), 5000);
		assert_int_equal(rig_drain(rig, &udp), 0);
		assert_true(rig_limit(rig, "a").lost > 0);
	}
}

static void a_window_is_not_charged_for_what_another_limit_refuses(void **state)
{
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		rig_load(rig, "limits: [{name: a, %s, rate: 10/s}, {name: shut, rate: 0/s}]",
			 windows[i]);
		assert_int_equal(passes_at(rig, 0, 20), 0);
		rig_write_rate(rig, "shut", 100, 100);
		assert_int_equal(passes_at(rig, 500, 20), 10);
	}
}

static void two_cpus_share_one_window(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		rig_load(rig, LIMIT("%s, rate: 15000/s"), windows[i]);
		assert_int_equal(rig_race(rig, &udp, 10000, NULL), 15000);
		rig_advance(rig, NS_PER_S);
		assert_int_equal(rig_race(rig, &udp, 10000, NULL), 15000);
		assert_int_equal(rig_passed(rig, "a"), 30000);
	}
}

/* Each race starts in a new slice, so both CPUs find the window due to move. */
static void two_cpus_slide_a_window_once(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, LIMIT(SLIDING ", rate: 400/s, slices: 4"));
	for (int slice = 0; slice < 40; slice++) {
		int passed;

		rig_set_clock(rig, slice * NS_PER_S / 4);
		passed = rig_race(rig, &udp, 50, NULL);
		passed += slice < 3 ? rig_passes(rig, &udp, 100 - passed) : rig_drain(rig, &udp);
		assert_int_equal(passed, 100);
	}
}

static void a_lagging_cpu_does_not_reopen_a_window(void **state)
{
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		rig_load(rig, LIMIT("%s, rate: 10/s"), windows[i]);
		rig->sim.world->lag_ns = NS_PER_US;
		for (int turn = 0; turn < 4; turn++) {
			rig_use_cpu(rig, turn % 2);
			assert_int_equal(passes_at(rig, 1000, 20), turn ? 0 : 10);
		}
	}
}

static void a_window_keeps_its_count_across_a_reload(void **state)
{
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		rig_load(rig, LIMIT("%s, rate: 10/s"), windows[i]);
		assert_int_equal(passes_at(rig, 0, 4), 4);
		assert_int_equal(passes_at(rig, 500, 3), 3);
		rig_reload(rig, "limits: [{name: new, rate: 99/s}, {name: a, %s, rate: 12/s}]",
			   windows[i]);
		assert_int_equal(passes_at(rig, 500, 20), 5);
		assert_int_equal(passes_at(rig, 1000, 20), i ? 4 : 12);
	}
}

static void another_shape_of_window_starts_afresh(void **state)
{
	static const char *const shapes[] = {
		FIXED ", rate: 10/s",	   FIXED ", rate: 10/min",
		SLIDING ", rate: 10/min",  SLIDING ", rate: 10/min, slices: 60",
		"rate: 10/min, burst: 10",
	};
	struct rig *rig = *state;

	rig_load(rig, LIMIT("rate: 10/s"));
	assert_int_equal(passes_at(rig, 0, 20), 10);
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		rig_reload(rig, LIMIT("%s"), shapes[i]);
		assert_int_equal(passes_at(rig, 0, 20), 10);
	}
}

static void a_live_rate_applies_to_the_open_window(void **state)
{
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		rig_load(rig, LIMIT("%s, rate: 10/s"), windows[i]);
		assert_int_equal(passes_at(rig, 0, 20), 10);
		rig_write_rate(rig, "a", 15, 0);
		assert_int_equal(passes_at(rig, 0, 20), 5);
		rig_write_rate(rig, "a", 3, 0);
		assert_int_equal(passes_at(rig, 500, 20), 0);
		assert_int_equal(passes_at(rig, 1000, 20), 3);
		rig_write_rate(rig, "a", ~0ULL, ~0ULL);
		assert_int_equal(passes_at(rig, 1000, 200), 200);
		rig_write_rate(rig, "a", 0, 0);
		assert_int_equal(passes_at(rig, 5000, 20), 0);
	}
}

static void a_leaky_bucket_spaces_packets_evenly(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, LIMIT("algorithm: leaky-bucket, rate: 10/s"));
	assert_int_equal(passes_at(rig, 0, 50), 1);
	for (int i = 0; i < 500; i++)
		assert_int_equal(passes_at(rig, 60000 + i * 10, 1), i % 10 == 0);
	assert_int_equal(rig_passed(rig, "a"), 51);
}

static void a_window_of_one_full_frame_passes_a_tagged_one(void **state)
{
	struct frame tagged =
		FRAME(.source = SOURCE_A, .tags = { ETH_P_8021Q }, .length = ETH_FRAME_LEN + 4);
	struct frame small = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		rig_load(rig, LIMIT("%s, count: bytes, rate: 1514/s"), windows[i]);
		for (int round = 0; round < 2; round++) {
			assert_int_equal(rig_passes(rig, &tagged, 3), 1);
			assert_int_equal(rig_reason(rig, &small), REASON_limited);
			rig_advance(rig, 2 * NS_PER_S);
		}
		assert_int_equal(rig_reason(rig, &small), REASON_admitted);
		assert_int_equal(rig_reason(rig, &tagged), REASON_limited);
		assert_int_equal(rig_limit(rig, "a").passed.bytes,
				 2 * tagged.length + small.length);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(only_a_fixed_window_doubles_at_its_edge),
		RIG_TEST(a_fixed_window_follows_the_wall_clock),
		RIG_TEST(a_sliding_window_gives_back_a_slice_at_a_time),
		RIG_TEST(a_new_source_inherits_no_slices),
		RIG_TEST(a_crowd_does_not_empty_a_full_window),
		RIG_TEST(a_window_is_not_charged_for_what_another_limit_refuses),
		RIG_TEST(two_cpus_share_one_window),
		RIG_TEST(two_cpus_slide_a_window_once),
		RIG_TEST(a_lagging_cpu_does_not_reopen_a_window),
		RIG_TEST(a_window_keeps_its_count_across_a_reload),
		RIG_TEST(another_shape_of_window_starts_afresh),
		RIG_TEST(a_live_rate_applies_to_the_open_window),
		RIG_TEST_BOTH_PATHS(a_leaky_bucket_spaces_packets_evenly),
		RIG_TEST(a_window_of_one_full_frame_passes_a_tagged_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
