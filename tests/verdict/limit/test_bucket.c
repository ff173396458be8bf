/* What a token bucket promises over time. */
#include "tests/support/rig.h"

/* Offers one packet every @step_ns, from 0 to @end_ns inclusive. */
static int offer(struct rig *rig, const struct frame *frame, __u64 step_ns, __u64 end_ns)
{
	int passed = 0;

	for (__u64 ns = 0; ns <= end_ns; ns += step_ns) {
		rig_set_clock(rig, ns);
		passed += rig_passes(rig, frame, 1);
	}
	return passed;
}

static void a_source_gets_its_burst_and_then_its_rate(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 100/s, burst: 200}]");
	assert_int_equal(rig_passes(rig, &udp, 500), 200);
	rig_advance(rig, NS_PER_S);
	assert_int_equal(rig_passes(rig, &udp, 500), 100);

	assert_int_equal(rig_passed(rig, "a"), 300);
	assert_int_equal(rig_refused(rig, "a"), 700);
	assert_int_equal(rig_limit(rig, "a").passed.bytes, 300 * udp.length);
	assert_int_equal(rig_limit(rig, "a").refused.bytes, 700 * udp.length);
	assert_int_equal(rig_counted(rig, REASON_admitted), 300);
	assert_int_equal(rig_counted(rig, REASON_limited), 700);
}

static void idle_time_earns_packets_up_to_the_burst(void **state)
{
	static const struct {
		__u64 idle_ns;
		int passes;
	} cases[] = {
		{ 247 * NS_PER_MS, 0 }, { 253 * NS_PER_MS, 1 },	  { 500 * NS_PER_MS, 2 },
		{ NS_PER_DAY, 3 },	{ 3650 * NS_PER_DAY, 3 },
	};
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 4/s, burst: 3}]");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__u64 refused = rig_refused(rig, "a");

		frame_set_source(&udp, i);
		assert_int_equal(rig_passes(rig, &udp, 10), 3);
		rig_advance(rig, cases[i].idle_ns);
		assert_int_equal(rig_passes(rig, &udp, 10), cases[i].passes);
		assert_int_equal(rig_refused(rig, "a") - refused, 17 - cases[i].passes);
	}
}

static void refusals_do_not_delay_a_slow_rate(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 1/min, burst: 1}]");
	assert_int_equal(offer(rig, &udp, 100 * NS_PER_MS, 600 * NS_PER_S), 11);
	assert_int_equal(rig_refused(rig, "a"), 6001 - 11);
}

static void no_fraction_of_a_token_is_lost(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 3/s, burst: 2}]");
	assert_int_equal(offer(rig, &udp, NS_PER_MS, 100 * NS_PER_S), 302);
	assert_int_equal(rig_refused(rig, "a"), 100001 - 302);
}

static void a_burst_smaller_than_a_tick_keeps_its_rate(void **state)
{
	static const __u64 ticks_ns[] = { NS_PER_MS, NS_PER_S / 300, 10 * NS_PER_MS };
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(ticks_ns); i++) {
		rig->tick_ns = ticks_ns[i];
		rig_load(rig, "limits: [{name: a, rate: 10000/s, burst: 1}]");
		assert_int_equal(offer(rig, &udp, 50 * NS_PER_US, 100 * NS_PER_MS), 1001);
		assert_int_equal(rig_refused(rig, "a"), 1000);
	}
}

/* The source takes all it can at each of 100 steps, which end on a tick. */
static void every_rate_is_exact_from_hourly_to_100_gbit(void **state)
{
	static const struct {
		const char *rate;
		__u64 burst;
		__u64 step_ns;
		__u32 length;
		int passes;
	} cases[] = {
		{ "1/h", 1, 1800 * NS_PER_S, 64, 1 + 50 },
		{ "7/h", 2, 180 * NS_PER_S, 64, 2 + 35 },
		{ "5/10s", 5, NS_PER_S, 64, 5 + 50 },
		{ "15k/s", 1000, NS_PER_MS, 64, 1000 + 1500 },
		{ "1M/s", 100, 40 * NS_PER_US, 64, 100 + 4000 },
		{ "8kbit/s", 2000, 700 * NS_PER_MS, 1000, 2 + 70 },
		{ "10Mbit/s", 125000, 10 * NS_PER_MS, 1250, 100 + 1000 },
		{ "100Gbit/s", 1000000, 40 * NS_PER_US, 50000, 20 + 1000 },
		{ "100Gbit/s", 420000000, 80 * NS_PER_US, 50000, 8400 + 2000 },
	};
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct frame udp = FRAME(.source = SOURCE_A, .length = cases[i].length);
		int passed = 0;

		rig_load(rig, "limits: [{name: a, rate: %s, burst: %llu}]", cases[i].rate,
			 cases[i].burst);
		for (int step = 0; step <= 100; step++) {
			rig_set_clock(rig, step * cases[i].step_ns);
			passed += rig_drain(rig, &udp);
		}
		if (passed != cases[i].passes)
			fail_msg("%s: %d passed, not %d", cases[i].rate, passed, cases[i].passes);
		assert_int_equal(rig_limit(rig, "a").passed.bytes, passed * udp.length);
	}
}

/* At 100 Gbit/s, token time wraps every 2^64 / (12.5e9 * 2^8) seconds. */
static void a_rate_holds_while_token_time_wraps(void **state)
{
	const __u64 wrap_ns = 5764607523034235;
	struct frame udp = FRAME(.source = SOURCE_A, .length = 50000);
	__u64 start_ns = (RIG_START_NS / wrap_ns + 1) * wrap_ns - RIG_START_NS - 400 * NS_PER_US;
	struct rig *rig = *state;
	int passed = 0;

	rig_load(rig, "limits: [{name: a, rate: 100Gbit/s, burst: 1000000}]");
	for (int step = 0; step <= 20; step++) {
		rig_set_clock(rig, start_ns + 40 * NS_PER_US * step);
		passed += rig_drain(rig, &udp);
	}
	assert_int_equal(passed, 20 + 200);
}

static void no_stretch_of_time_passes_more_than_its_due(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	/* A reference bucket, one tick's worth deeper than the burst. One token is 1 ms. */
	const __u64 depth_ns = 50 * NS_PER_MS + RIG_TICK_NS;
	unsigned short seed[3] = { 1, 2, 3 };
	__u64 now_ns = 0, full_ns = 0;
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 1000/s, burst: 50}]");
	for (int i = 0; i < 1000; i++) {
		now_ns += nrand48(seed) % (i % 10 ? 3 * NS_PER_MS : 100 * NS_PER_MS);
		rig_set_clock(rig, now_ns);
		full_ns = MAX(full_ns, now_ns);
		full_ns += rig_passes(rig, &udp, nrand48(seed) % 30) * NS_PER_MS;
		assert_in_range(full_ns - now_ns, 0, depth_ns);
	}
	assert_true(rig_passed(rig, "a") > 4000 && rig_refused(rig, "a") > 4000);
}

static void a_byte_limit_counts_all_of_a_jumbo_frame(void **state)
{
	struct frame jumbo = FRAME(.source = SOURCE_A, .length = 9000);
	struct frame rest = FRAME(.source = SOURCE_A, .length = 2000);
	struct frame small = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, count: bytes, rate: 10/s, burst: 20000}]");
	assert_int_equal(rig_passes(rig, &jumbo, 3), 2);
	assert_int_equal(rig_limit(rig, "a").passed.bytes, 18000);
	assert_int_equal(rig_limit(rig, "a").refused.bytes, 9000);
	assert_int_equal(rig_reason(rig, &rest), REASON_admitted);
	assert_int_equal(rig_reason(rig, &small), REASON_limited);
}

static const struct shape oversized[] = {
	{ .source = SOURCE_A, .tags = { ETH_P_8021Q }, .length = ETH_FRAME_LEN + 4 },
	{ .source = SOURCE_V6, .tags = { ETH_P_8021AD, ETH_P_8021Q }, .length = ETH_FRAME_LEN + 8 },
	{ .source = SOURCE_A, .length = 9014 },
	{ .source = SOURCE_A, .length = FRAME_MAX_BYTES },
};

static void a_leaky_bucket_passes_tagged_full_size_frames(void **state)
{
	struct frame tagged = frame_build(&oversized[0]);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10MB/s, algorithm: leaky-bucket}]");
	assert_int_equal(offer(rig, &tagged, NS_PER_MS, 99 * NS_PER_MS), 100);
	assert_int_equal(rig_limit(rig, "a").passed.bytes, 100 * tagged.length);
}

/* The rate is one such frame an hour, so each byte left uncharged would show in the time. */
static void a_frame_larger_than_the_burst_is_charged_whole(void **state)
{
	const __u64 hour_ns = 3600 * NS_PER_S;
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(oversized); i++) {
		struct frame large = frame_build(&oversized[i]),
			     small = frame_udp(oversized[i].source, 53);

		rig_load(rig, "limits: [{name: a, count: bytes, rate: %u/h, burst: 1514}]",
			 large.length);
		for (int hour = 0; hour < 5; hour++) {
			rig_set_clock(rig, hour * hour_ns);
			assert_int_equal(rig_reason(rig, &large), REASON_admitted);
			assert_int_equal(rig_reason(rig, &large), REASON_limited);
			assert_int_equal(rig_reason(rig, &small), REASON_limited);
			rig_advance(rig, hour_ns - NS_PER_S);
			assert_int_equal(rig_reason(rig, &large), REASON_limited);
		}
		assert_int_equal(rig_limit(rig, "a").passed.bytes, 5 * large.length);
	}
}

static void a_frame_larger_than_the_burst_needs_a_full_bucket(void **state)
{
	struct frame large = FRAME(.source = SOURCE_A, .length = 9014);
	struct frame small = FRAME(.source = SOURCE_A, .length = 100);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, count: bytes, rate: 100/s, burst: 5000}]");
	assert_int_equal(rig_reason(rig, &small), REASON_admitted);
	rig_set_clock(rig, 900 * NS_PER_MS);
	assert_int_equal(rig_reason(rig, &large), REASON_limited);
	rig_set_clock(rig, NS_PER_S);
	assert_int_equal(rig_reason(rig, &large), REASON_admitted);
}

static void a_burst_under_a_full_frame_passes_nothing_larger(void **state)
{
	static const __u32 bursts[] = { 0, 1000, ETH_FRAME_LEN - 1 };
	struct frame jumbo = FRAME(.source = SOURCE_A, .length = 9014);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(bursts); i++) {
		struct frame over = FRAME(.source = SOURCE_A, .length = MAX(bursts[i] + 1, 60));

		rig_load(rig, "limits: [{name: a, rate: 10kB/s}]");
		rig_write_rate(rig, "a", 10000, bursts[i]);
		assert_int_equal(rig_reason(rig, &over), REASON_limited);
		assert_int_equal(rig_reason(rig, &jumbo), REASON_limited);
		if (bursts[i]) {
			over.length--;
			assert_int_equal(rig_reason(rig, &over), REASON_admitted);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(a_source_gets_its_burst_and_then_its_rate),
		RIG_TEST_BOTH_PATHS(idle_time_earns_packets_up_to_the_burst),
		RIG_TEST_BOTH_PATHS(refusals_do_not_delay_a_slow_rate),
		RIG_TEST(no_fraction_of_a_token_is_lost),
		RIG_TEST(a_burst_smaller_than_a_tick_keeps_its_rate),
		RIG_TEST(every_rate_is_exact_from_hourly_to_100_gbit),
		RIG_TEST_BOTH_PATHS(a_rate_holds_while_token_time_wraps),
		RIG_TEST_BOTH_PATHS(no_stretch_of_time_passes_more_than_its_due),
		RIG_TEST_BOTH_PATHS(a_byte_limit_counts_all_of_a_jumbo_frame),
		RIG_TEST_BOTH_PATHS(a_leaky_bucket_passes_tagged_full_size_frames),
		RIG_TEST_BOTH_PATHS(a_frame_larger_than_the_burst_is_charged_whole),
		RIG_TEST_BOTH_PATHS(a_frame_larger_than_the_burst_needs_a_full_bucket),
		RIG_TEST_BOTH_PATHS(a_burst_under_a_full_frame_passes_nothing_larger),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
