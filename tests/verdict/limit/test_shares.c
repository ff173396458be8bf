/* A cap on all sources together, and the shares under it. */
#include "kernel/state/throttle.h"
#include "tests/support/rig.h"

#define CLASSES 3
#define STEPS_PER_S 4000

/* Share N takes port N. */
#define CAP(keys, core, normal)                                     \
	"limits: [{name: cap, per: all, " keys ", shares: ["        \
	"{name: core, match: {ports: 1}, guarantee: " core "},"     \
	"{name: normal, match: {ports: 2}, guarantee: " normal "}," \
	"{name: rest}]}]"

/* Packets a second, highest priority first. */
struct rates {
	int of[CLASSES];
};

#define RATES(...) ((struct rates){ { __VA_ARGS__ } })

/* One second of steady traffic. The lowest priority asks first, so order cannot stand in for it. */
static struct rates offer(struct rig *rig, struct rates offered)
{
	struct frame frames[CLASSES];
	struct rates passed = {};

	for (int i = 0; i < CLASSES; i++)
		frames[i] = FRAME(.source = SOURCE_A, .port = i + 1, .length = 1000);
	for (int step = 0; step < STEPS_PER_S; step++) {
		for (int i = CLASSES - 1; i >= 0; i--) {
			int due = offered.of[i] * (step + 1) / STEPS_PER_S -
				  offered.of[i] * step / STEPS_PER_S;

			passed.of[i] += rig_passes(rig, &frames[i], due);
		}
		rig_advance(rig, NS_PER_S / STEPS_PER_S);
	}
	return passed;
}

/* Within 2%, once a second has gone by. */
static void assert_settles(struct rig *rig, struct rates offered, struct rates expected)
{
	struct rates passed;

	offer(rig, offered);
	passed = offer(rig, offered);
	for (int i = 0; i < CLASSES; i++)
		assert_in_range(passed.of[i], expected.of[i] * 98 / 100,
				expected.of[i] * 102 / 100);
}

static void backpressure_takes_from_the_lowest_priority_first(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, CAP("rate: 4000/s, burst: 400", "1000/s", "2000/s"));
	throttle_set(rig->sim.gen, 0, THROTTLE_BACKPRESSURE, 0.5, 60000);
	assert_settles(rig, RATES(1000, 3000, 3000), RATES(1000, 1000, 0));
	throttle_set(rig->sim.gen, 0, THROTTLE_BACKPRESSURE, 0.25, 60000);
	assert_settles(rig, RATES(1000, 3000, 3000), RATES(1000, 0, 0));
	assert_settles(rig, RATES(200, 300, 3000), RATES(200, 300, 500));
	/* A node's part of a cluster's cap is a part of each guarantee. */
	throttle_clear(rig->sim.gen, 0, THROTTLE_BACKPRESSURE);
	throttle_set(rig->sim.gen, 0, THROTTLE_CLUSTER, 0.25, 60000);
	assert_settles(rig, RATES(3000, 3000, 3000), RATES(500, 500, 0));
}

static void a_cap_sheds_only_the_excess(void **state)
{
	struct rig *rig = *state;
	__u64 refused;

	rig_load(rig, "limits: [{name: cap, per: all, rate: 15000/s}]");
	offer(rig, RATES(60800));
	refused = rig_refused(rig, "cap");
	assert_int_equal(offer(rig, RATES(60800)).of[0], 15000);
	assert_int_equal(rig_refused(rig, "cap") - refused, 45800);
	assert_int_equal(offer(rig, RATES(8000)).of[0], 8000);
}

static void a_shut_cap_costs_a_source_nothing(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 10/s}, {name: cap, per: all, rate: 0/s}]");
	assert_int_equal(rig_passes(rig, &udp, 10), 0);
	assert_int_equal(rig_refused(rig, "cap"), 10);
	rig_write_rate(rig, "cap", 100, 100);
	assert_int_equal(rig_passes(rig, &udp, 10), 10);
}

static void what_guarantees_leave_goes_by_priority(void **state)
{
	rig_load(*state, CAP("rate: 15000/s", "9000/s", "3000/s"));
	assert_settles(*state, RATES(20000, 20000, 20000), RATES(12000, 3000, 0));
}

static void an_unused_guarantee_goes_to_the_next_share(void **state)
{
	rig_load(*state, CAP("rate: 15000/s", "9000/s", "3000/s"));
	assert_settles(*state, RATES(2000, 20000, 20000), RATES(2000, 13000, 0));
}

static void nothing_is_wasted(void **state)
{
	rig_load(*state, CAP("rate: 1500/s", "900/s", "300/s"));
	assert_settles(*state, RATES(0, 0, 4000), RATES(0, 0, 1500));
	assert_settles(*state, RATES(200, 500, 4000), RATES(200, 500, 800));
	assert_settles(*state, RATES(200, 500, 700), RATES(200, 500, 700));
}

static void a_guarantee_holds_from_its_first_packet(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, CAP("rate: 1500/s", "900/s", "300/s"));
	offer(rig, RATES(4000, 0, 4000));
	assert_int_equal(offer(rig, RATES(4000, 300, 4000)).of[1], 300);
}

static void guarantees_may_fill_the_cap(void **state)
{
	rig_load(*state, CAP("rate: 1500/s", "1000/s", "500/s"));
	assert_settles(*state, RATES(4000, 4000, 4000), RATES(1000, 500, 0));
}

static void shares_hold_with_a_small_burst(void **state)
{
	static const int bursts[] = { 3, 8, 50 };

	for (size_t i = 0; i < ARRAY_SIZE(bursts); i++) {
		rig_load(*state, CAP("rate: 1000/s, burst: %d", "500/s", "250/s"), bursts[i]);
		assert_settles(*state, RATES(4000, 4000, 4000), RATES(750, 250, 0));
		assert_settles(*state, RATES(0, 0, 4000), RATES(0, 0, 1000));
	}
}

static void a_slow_cap_has_room_for_its_guarantees(void **state)
{
	struct frame core = frame_udp(SOURCE_A, 1), rest = frame_udp(SOURCE_A, 3);

	rig_load(*state, CAP("rate: 2/s", "1/s", "0/s"));
	rig_drain(*state, &rest);
	assert_int_equal(rig_passes(*state, &core, 1), 1);
}

static void a_burst_of_one_can_be_borrowed(void **state)
{
	rig_load(*state, CAP("rate: 1000/s, burst: 1", "500/s", "250/s"));
	assert_settles(*state, RATES(0, 0, 4000), RATES(0, 0, 1000));
}

static void shares_divide_bytes(void **state)
{
	rig_load(*state, CAP("rate: 12Mbit/s", "7200kbit/s", "2400kbit/s"));
	assert_settles(*state, RATES(4000, 4000, 4000), RATES(1200, 300, 0));
	assert_settles(*state, RATES(200, 4000, 4000), RATES(200, 1300, 0));
}

static void a_guarantee_can_be_edited_live(void **state)
{
	rig_load(*state, CAP("rate: 1500/s", "900/s", "300/s"));
	rig_write_key(*state, "cap", 3, 200, 50);
	assert_settles(*state, RATES(4000, 4000, 4000), RATES(1000, 300, 200));
}

static void no_guarantee_breaks_the_cap(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 1);
	struct rig *rig = *state;

	rig_load(rig, CAP("rate: 1500/s", "900/s", "300/s"));
	rig_write_key(rig, "cap", 1, ~0ULL, ~0ULL);
	assert_int_equal(rig_drain(rig, &udp), 1500);
	assert_settles(rig, RATES(4000), RATES(1500));
}

static void each_source_can_have_shares_of_its_own(void **state)
{
	struct frame rest = frame_udp(SOURCE_A, 2), core = frame_udp(SOURCE_A, 1);
	struct rig *rig = *state;

	rig_load(rig,
		 "limits: [{name: a, rate: 100/s, shares: ["
		 "{name: core, match: {ports: 1}, guarantee: 50/s, burst: 100}, {name: rest}]}]");
	for (int source = 0; source < 3; source++) {
		int borrowed;

		frame_set_source(&rest, source);
		frame_set_source(&core, source);
		borrowed = rig_drain(rig, &rest);
		assert_in_range(borrowed, 50, 76);
		assert_int_equal(rig_drain(rig, &core), 100 - borrowed);
	}
}

static void two_cpus_keep_shares_to_the_cap(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 1);
	struct rig *rig = *state;

	rig_load(rig, CAP("rate: 15000/s", "9000/s", "3000/s"));
	rig_write_key(rig, "cap", 1, 9000, 15000);
	assert_int_equal(rig_race(rig, &udp, 10000, NULL), 15000);
}

static void a_share_passes_a_frame_larger_than_the_burst_of_a_full_cap(void **state)
{
	struct rig *rig = *state;

	for (__u16 port = 80; port <= 81; port++) {
		struct frame jumbo = FRAME(.source = SOURCE_A, .port = port, .length = 9014);

		rig_load(rig,
			 "limits: [{name: a, count: bytes, rate: 9014/s, burst: 8000, shares:"
			 "  [{name: web, match: {ports: 80}, guarantee: 4000/s}, {name: rest}]}]");
		for (int second = 0; second < 5; second++) {
			rig_set_clock(rig, second * NS_PER_S);
			assert_int_equal(rig_passes(rig, &jumbo, 3), 1);
		}
		assert_int_equal(rig_limit(rig, "a").passed.bytes, 5 * jumbo.length);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(backpressure_takes_from_the_lowest_priority_first),
		RIG_TEST(a_cap_sheds_only_the_excess),
		RIG_TEST(a_shut_cap_costs_a_source_nothing),
		RIG_TEST(what_guarantees_leave_goes_by_priority),
		RIG_TEST(an_unused_guarantee_goes_to_the_next_share),
		RIG_TEST(nothing_is_wasted),
		RIG_TEST(a_guarantee_holds_from_its_first_packet),
		RIG_TEST(guarantees_may_fill_the_cap),
		RIG_TEST(shares_hold_with_a_small_burst),
		RIG_TEST(a_slow_cap_has_room_for_its_guarantees),
		RIG_TEST(a_burst_of_one_can_be_borrowed),
		RIG_TEST(shares_divide_bytes),
		RIG_TEST(a_guarantee_can_be_edited_live),
		RIG_TEST(no_guarantee_breaks_the_cap),
		RIG_TEST(each_source_can_have_shares_of_its_own),
		RIG_TEST(two_cpus_keep_shares_to_the_cap),
		RIG_TEST(a_share_passes_a_frame_larger_than_the_burst_of_a_full_cap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
