/* One node's side of a cluster: what the program reports, and what a debt does to it. */
#include "kernel/state/cluster_sync.h"
#include "tests/support/rig.h"

#define POLICY(keys)                                                                         \
	"cluster: {name: c, redis: r}\ngroups: {vip: {addresses: [" SOURCE_B "]}}\nlimits: " \
	"[{name: a, scope: cluster, " keys "}]"
#define HOUR_NS (3600 * NS_PER_S)

/* What each lane has reported. */
struct reports {
	struct usage of[MAX_CLASSES];
	int count;
};

static void add_report(void *context, const struct usage *usage)
{
	struct reports *reports = context;

	reports->of[usage->name.class_id].name = usage->name;
	reports->of[usage->name.class_id].amount += usage->amount;
	reports->count++;
}

static struct reports admit(struct rig *rig, const struct frame *frame, int count)
{
	struct reports reports = {};
	struct cluster_sync *cluster_sync;
	struct error err;

	assert_int_equal(cluster_sync_open(rig->sim.gen, add_report, &reports, &cluster_sync, &err),
			 0);
	assert_int_equal(rig_passes(rig, frame, count), count);
	cluster_sync_read(cluster_sync);
	cluster_sync_close(cluster_sync);
	return reports;
}

static void owe(struct rig *rig, struct bucket_name name, __u64 amount, __u64 at_ns)
{
	struct remote_debt debt = { name, amount << DEBT_FRACTION_BITS, RIG_START_NS + at_ns };
	struct error err;

	assert_int_equal(cluster_sync_apply(rig->sim.gen, &debt, 1, &err), 0);
}

static void a_debt_finds_the_bucket_that_was_reported(void **state)
{
	static const struct {
		const char *policy, *source, *sharer;
		__u8 class_id;
		__u64 cost;
	} cases[] = {
		{ POLICY("rate: 100/s"), SOURCE_A, SOURCE_A, 0, 1 },
		{ POLICY("rate: 100/s"), SOURCE_V6, "2001:db8:0:7::2", 0, 1 },
		{ POLICY("rate: 100/s, prefix: {ipv4: 24}"), SOURCE_A, SOURCE_B, 0, 1 },
		{ POLICY("rate: 100/s, per: all"), SOURCE_A, SOURCE_V6, 0, 1 },
		{ POLICY("rate: 100/s, per: group, match: {group: vip}"), SOURCE_B, SOURCE_B, 0,
		  1 },
		{ POLICY("rate: 1/s, tiers: {vip: {rate: 100/s}}"), SOURCE_B, SOURCE_B, 1, 1 },
		{ POLICY("rate: 100/s, algorithm: fixed-window"), SOURCE_V6, SOURCE_V6, 0, 1 },
		{ POLICY("rate: 100kB/s, burst: 100kB"), SOURCE_A, SOURCE_A, 0, 1000 },
	};
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct frame frame = FRAME(.source = cases[i].source, .length = 1000);
		struct usage usage;

		rig_load(rig, "%s", cases[i].policy);
		usage = admit(rig, &frame, 20).of[cases[i].class_id];
		assert_in_range(usage.amount, 11 * cases[i].cost, 20 * cases[i].cost);
		owe(rig, usage.name, 70 * cases[i].cost, 0);
		owe(rig, usage.name, 70 * cases[i].cost, 0);
		owe(rig, usage.name, 1, 0);
		frame = FRAME(.source = cases[i].sharer, .length = 1000);
		assert_int_equal(rig_drain(rig, &frame), 30);
	}
}

static void a_share_reports_its_guarantee_and_the_cap(void **state)
{
	struct frame vip = frame_udp(SOURCE_B, 53), other = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;
	struct reports reports;

	rig_load(rig, POLICY("per: all, rate: 40/s, shares: [{name: v, match: {group: vip}, "
			     "guarantee: 20/s}, {name: rest}]"));
	reports = admit(rig, &vip, 2);
	assert_int_equal(reports.of[0].amount, 2);
	assert_int_equal(reports.of[1].amount, 2);
	owe(rig, reports.of[0].name, 38, 0);
	assert_int_equal(rig_drain(rig, &other), 0);
	assert_int_equal(rig_drain(rig, &vip), 2);
}

static void one_packet_is_not_reported(void **state)
{
	struct frame frame = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, POLICY("rate: 10/s"));
	assert_int_equal(admit(rig, &frame, 1).count, 0);
	assert_int_equal(admit(rig, &frame, 1).of[0].amount, 2);
}

static void no_debt_shuts_a_bucket_for_long(void **state)
{
	struct frame frame = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, POLICY("rate: 100/s"));
	owe(rig, admit(rig, &frame, 2).of[0].name, 1ULL << 54, 0);
	assert_int_equal(rig_drain(rig, &frame), 0);
	rig_advance(rig, 3 * NS_PER_S);
	assert_int_equal(rig_drain(rig, &frame), 100);
}

static void a_windows_debt_that_arrives_after_its_edge_is_not_charged(void **state)
{
	struct frame frame = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;
	struct bucket_name name;

	rig_load(rig, POLICY("per: all, algorithm: fixed-window, rate: 100/hour"));
	name = admit(rig, &frame, 2).of[0].name;
	rig_set_clock(rig, HOUR_NS + NS_PER_MS);
	owe(rig, name, 100, HOUR_NS - NS_PER_MS);
	assert_int_equal(rig_drain(rig, &frame), 100);
}

static void a_windows_excess_is_taken_from_the_next(void **state)
{
	struct frame frame = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, POLICY("algorithm: fixed-window, rate: 100/s"));
	owe(rig, admit(rig, &frame, 2).of[0].name, 200, 0);
	for (int second = 0; second < 3; second++) {
		rig_set_clock(rig, second * NS_PER_S);
		assert_int_equal(rig_drain(rig, &frame), second < 2 ? 0 : 100);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_debt_finds_the_bucket_that_was_reported),
		RIG_TEST(a_share_reports_its_guarantee_and_the_cap),
		RIG_TEST(one_packet_is_not_reported),
		RIG_TEST(no_debt_shuts_a_bucket_for_long),
		RIG_TEST(a_windows_debt_that_arrives_after_its_edge_is_not_charged),
		RIG_TEST(a_windows_excess_is_taken_from_the_next),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
