/* Two CPUs at once, with the clock stopped. */
#include <string.h>
#include <sys/mman.h>

#include "kernel/objects.h"
#include "maps/table.h"
#include "tests/support/rig.h"

/* A refusal is a lost race only if the other CPU stalled, but either way it is counted. */
static void assert_counted(struct rig *rig, const char *limit, int passed, int refused)
{
	assert_int_equal(rig_passed(rig, limit), passed);
	assert_int_equal(rig_refused(rig, limit), refused);
	assert_int_equal(rig_counted(rig, REASON_admitted), passed);
	assert_int_equal(rig_counted(rig, REASON_limited) + rig_counted(rig, REASON_contended),
			 refused);
}

static void race_for_a_burst(struct rig *rig, int burst, int each, __u64 lag_ns)
{
	struct frame udp = frame_udp(SOURCE_A, 53);

	rig_load(rig, "limits: [{name: a, rate: 10/s, burst: %d}]", burst);
	rig->sim.world->lag_ns = lag_ns;
	assert_int_equal(rig_race(rig, &udp, each, NULL), burst);
	assert_counted(rig, "a", burst, 2 * each - burst);
}

static void two_cpus_share_one_burst(void **state)
{
	race_for_a_burst(*state, 1000, 100000, 0);
}

static void two_cpus_share_one_burst_when_a_clock_lags(void **state)
{
	race_for_a_burst(*state, 1000, 100000, NS_PER_US);
}

static void no_charge_is_lost_while_both_cpus_pass(void **state)
{
	race_for_a_burst(*state, 30000, 20000, 0);
}

static void a_lagging_cpu_sees_a_drained_bucket_as_drained(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 1M/s, burst: 10}]");
	rig->sim.world->lag_ns = 2 * RIG_TICK_NS;
	rig_use_cpu(rig, 0);
	assert_int_equal(rig_drain(rig, &udp), 10);
	rig_use_cpu(rig, 1);
	assert_int_equal(rig_drain(rig, &udp), 0);
	assert_counted(rig, "a", 10, 2);
}

/* The CPUs mostly take turns, so a source's two packets arrive together, one on each. */
static void two_packets_a_source(struct frame *frame, __u32 turn)
{
	frame_set_source(frame, turn / 2);
}

static void empty_table(struct rig *rig)
{
	size_t bytes = rig->sim.gen->manifest->limits[0].sets * sizeof(struct set);
	void *sets = must(array_map(rig->sim.gen->tables[0], bytes));

	memset(sets, 0, bytes);
	munmap(sets, bytes);
}

/* The table is large enough that no source loses its slot, or shares a fingerprint. */
static void a_new_source_gets_one_slot(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	const int sources = 5000, rounds = 8;
	struct rig *rig = *state;

	rig_load(rig, "max-sources: 500000\nlimits: [{name: a, rate: 1/s}]");
	for (int round = 0; round < rounds; round++) {
		assert_int_equal(rig_race(rig, &udp, sources, two_packets_a_source), sources);
		empty_table(rig);
	}
	assert_counted(rig, "a", rounds * sources, rounds * sources);
}

static void every_third_from_source_zero(struct frame *frame, __u32 turn)
{
	frame_set_source(frame, turn % 3 ? turn : 0);
}

static void a_heavy_sender_survives_two_cpus_evicting_around_it(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;
	int passed;

	rig_load(rig, "max-sources: 1\nlimits: [{name: a, rate: 10/s}]");
	frame_set_source(&udp, 0);
	assert_int_equal(rig_passes(rig, &udp, 10), 10);
	passed = rig_race(rig, &udp, 15000, every_third_from_source_zero);
	assert_int_equal(passed + rig_counted(rig, REASON_contended), 20000);
	assert_int_equal(rig_counted(rig, REASON_limited), 10000);
}

/* Each source's second packet may pass the check and lose the race for the narrow limit. */
static void a_lost_race_is_refunded(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;
	const int sources = 5000;

	rig_load(rig, "max-sources: 500000\n"
		      "limits: [{name: wide, prefix: {ipv4: 8}, rate: 1/s, burst: 6000},"
		      "         {name: narrow, rate: 1/s}]");
	assert_int_equal(rig_race(rig, &udp, sources, two_packets_a_source), sources);
	assert_int_equal(rig_passed(rig, "wide"), sources);
	assert_int_equal(rig_crowd_passes(rig, &udp, sources, 2000), 6000 - sources);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(two_cpus_share_one_burst),
		RIG_TEST(two_cpus_share_one_burst_when_a_clock_lags),
		RIG_TEST_BOTH_PATHS(no_charge_is_lost_while_both_cpus_pass),
		RIG_TEST_BOTH_PATHS(a_lagging_cpu_sees_a_drained_bucket_as_drained),
		RIG_TEST_BOTH_PATHS(a_new_source_gets_one_slot),
		RIG_TEST_BOTH_PATHS(a_heavy_sender_survives_two_cpus_evicting_around_it),
		RIG_TEST(a_lost_race_is_refunded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
