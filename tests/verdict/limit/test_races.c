/* Two CPUs at once, with the clock stopped. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "kernel/bpf_util.h"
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

struct sender {
	const struct simulator *sim;
	struct frame frame;
	atomic_ullong finished; /* packets */
	atomic_bool stop;
	__u64 passed;
};

static void *send_until_stopped(void *argument)
{
	struct sender *sender = argument;

	for (; !sender->stop; sender->finished++)
		sender->passed += simulator_run(sender->sim, sender->frame.bytes,
						sender->frame.length, NULL) == XDP_PASS;
	return NULL;
}

static void await_packet_in_flight(struct sender *sender)
{
	for (__u64 finished = sender->finished; sender->finished == finished;)
		continue;
}

/*
 * Lends the slot to a stranger, and returns whether its word grew. The word is first read after the
 * tag has changed, so no charge that was still the sender's due can count. It is read again only
 * when the one packet that may have seen the old tag is over, so a charge that is taken back
 * cannot count either.
 */
static bool stranger_is_charged(struct set *set, int slot, struct sender *sender, int delay)
{
	__u64 before, after;
	__u32 tag;

	while (__atomic_exchange_n(&set->lock, 1, __ATOMIC_SEQ_CST))
		continue;
	await_packet_in_flight(sender);
	for (volatile int spin = 0; spin < delay; spin++)
		continue;
	tag = __atomic_fetch_xor(&set->tags[slot], 1U << 31, __ATOMIC_SEQ_CST);
	before = __atomic_load_n(&set->words[slot], __ATOMIC_SEQ_CST);
	await_packet_in_flight(sender);
	after = __atomic_load_n(&set->words[slot], __ATOMIC_SEQ_CST);
	__atomic_store_n(&set->tags[slot], tag, __ATOMIC_SEQ_CST);
	__atomic_store_n(&set->lock, 0, __ATOMIC_SEQ_CST);
	return (__s64)(after - before) > 0;
}

static void hand_a_slot_over(struct rig *rig, const char *keys)
{
	struct sender sender = { &rig->sim, frame_udp(SOURCE_A, 53) };
	__u64 seed = 1, until_ns;
	int slot = 0, charged = 0;
	pthread_t thread;
	struct set *set;

	/* The thread inherits this CPU. */
	rig_use_cpu(rig, 0);
	rig_load(rig, "max-sources: 1\nlimits: [{name: a, %s}]", keys);
	assert_int_equal(rig->sim.gen->manifest->limits[0].sets, 1);
	assert_int_equal(rig_reason(rig, &sender.frame), REASON_admitted);
	set = must(array_map(rig->sim.gen->tables[0], sizeof(*set)));
	while (!set->tags[slot])
		assert_true(++slot < SET_SLOTS);

	assert_int_equal(pthread_create(&thread, NULL, send_until_stopped, &sender), 0);
	rig_use_cpu(rig, 1);
	until_ns = time_ns(CLOCK_MONOTONIC) + 2 * NS_PER_S;
	for (int round = 0; round < 20000 && time_ns(CLOCK_MONOTONIC) < until_ns; round++)
		charged += stranger_is_charged(set, slot, &sender, (int)rig_random(&seed, 2000));
	sender.stop = true;
	pthread_join(thread, NULL);
	munmap(set, sizeof(*set));

	assert_int_equal(charged, 0);
	assert_counted(rig, "a", 1 + sender.passed, sender.finished - sender.passed);
}

static void a_buckets_new_owner_is_not_charged_for_the_old(void **state)
{
	hand_a_slot_over(*state, "rate: 1M/s, burst: 1G");
}

static void a_windows_new_owner_is_not_charged_for_the_old(void **state)
{
	hand_a_slot_over(*state, "algorithm: fixed-window, rate: 1G/min");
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
		RIG_TEST_BOTH_PATHS(a_buckets_new_owner_is_not_charged_for_the_old),
		RIG_TEST(a_windows_new_owner_is_not_charged_for_the_old),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
