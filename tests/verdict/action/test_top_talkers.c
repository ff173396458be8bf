/* Finding the heaviest sources. */
#include <stdlib.h>

#include "kernel/state/top_talkers.h"
#include "tests/support/rig.h"

#define HEAVY 10
#define CROWD 1000000
/* Half a million packets a second, so that most are not sampled. */
#define PACKET_NS 2000

static void ten_heavy_talkers_stand_out_of_a_million(void **state)
{
	struct frame frame = frame_udp(SOURCE_A, 53);
	struct top_talker top[HEAVY];
	struct rig *rig = *state;

	rig_load(rig, "{}");
	/* Each is one packet in two thousand. */
	for (__u32 n = 0; n < CROWD; n++) {
		rig_crowd_passes(rig, &frame, HEAVY + n, 1);
		if (n % 200 == 0)
			rig_crowd_passes(rig, &frame, n / 200 % HEAVY, 1);
		rig_advance(rig, PACKET_NS);
	}
	assert_int_equal(top_talkers_read(rig->sim.gen, top, HEAVY), HEAVY);
	for (int i = 0; i < HEAVY; i++) {
		assert_in_range(top[i].source.address.high >> 32, 10 << 24, (10 << 24) + HEAVY - 1);
		assert_in_range(top[i].passed, 200, 800);
	}
}

static void light_traffic_is_counted_exactly(void **state)
{
	struct frame dns = frame_udp(SOURCE_V6, 53), web = frame_tcp(SOURCE_V6, 443, TCP_SYN);
	struct top_talker top[2];
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, match: {ports: 443}, rate: 1/hour, burst: 2}]");
	rig_passes(rig, &dns, 1);
	rig_passes(rig, &web, 5);
	assert_int_equal(top_talkers_read(rig->sim.gen, top, 2), 1);
	assert_string_equal(prefix_format(&top->source).text, "2001:db8:0:7::/64");
	assert_int_equal(top->passed, 3);
	assert_int_equal(top->refused, 3);
	assert_int_equal(top->bytes, dns.length + 5 * web.length);
	assert_int_equal(top->ports[0].port, 443);
	assert_int_equal(top->ports[0].protocol, IPPROTO_TCP);
	assert_int_equal(top->ports[1].port, 53);
}

static void a_flood_is_sampled_in_proportion_and_then_fades(void **state)
{
	struct frame flood = frame_udp(SOURCE_A, 53), visitor = frame_udp(SOURCE_B, 53);
	struct top_talker top[2];
	struct rig *rig = *state;

	rig_load(rig, "{}");
	for (int i = 0; i < 20; i++) {
		rig_passes(rig, &flood, 5000);
		rig_advance(rig, RIG_TICK_NS);
	}
	rig_advance(rig, NS_PER_S);
	rig_passes(rig, &visitor, 3);
	assert_int_equal(top_talkers_read(rig->sim.gen, top, 2), 2);
	assert_in_range(top[0].passed, 85000, 115000);
	assert_int_equal(top[1].passed, 3);

	rig_advance(rig, 120 * NS_PER_S);
	assert_int_equal(top_talkers_read(rig->sim.gen, top, 2), 0);
}

static void refusals_are_sampled_within_a_budget(void **state)
{
	struct frame frame = frame_udp(SOURCE_A, 53);
	struct pkt_event refusals[REFUSAL_RING];
	__u64 next = 0, dropped = 0;
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 9/s}, {name: b, rate: 0/s}]");
	for (int i = 0; i < 100; i++) {
		rig_passes(rig, &frame, 1);
		rig_advance(rig, i % 10 == 9 ? NS_PER_S : 0);
	}
	assert_int_equal(refusals_read(rig->sim.gen, &next, refusals, &dropped), REFUSAL_RING);
	assert_int_equal(next, dropped + REFUSAL_RING);
	assert_int_equal(refusals[0].limit, 1);
	assert_int_equal(refusals[0].port, 53);
	rig_passes(rig, &frame, 300);
	assert_in_range(refusals_read(rig->sim.gen, &next, refusals, &dropped), 1, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(ten_heavy_talkers_stand_out_of_a_million),
		RIG_TEST(light_traffic_is_counted_exactly),
		RIG_TEST(a_flood_is_sampled_in_proportion_and_then_fades),
		RIG_TEST(refusals_are_sampled_within_a_budget),
	};

	/* It takes long there, and asks nothing of the kernel that the others do not. */
	if (getenv("XDPLIMIT_TEST_EMULATED"))
		cmocka_set_skip_filter("*_of_a_million");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
