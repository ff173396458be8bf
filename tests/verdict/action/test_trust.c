/*
 * Refusals that must earn no penalty: those that forged packets cause, and those that a throttle
 * does.
 */
#include "kernel/state/throttle.h"
#include "tests/support/rig.h"

#define LIMIT(trust)                                                         \
	"groups: {everyone: {addresses: [192.0.2.0/24, '2001:db8::/32']}}\n" \
	"limits: [{name: a, match: {ports: 443}, count: connections, %s,\n"  \
	"          penalty: {after: 5, within: 10s, ban: 1h, trust: " trust "}}]"

static const char *const kinds[] = {
	"rate: 20/s",
	"rate: 20/s, algorithm: fixed-window",
	"rate: 20/s, algorithm: sliding-window",
	"rate: 1/s, tiers: {everyone: {rate: 20/s}}",
};

/* Connects so often, is then impersonated 100 times, and returns how many penalties there are. */
static __u64 connect_then_forge(struct rig *rig, const char *source, int connections)
{
	struct frame syn = frame_tcp(source, 443, TCP_SYN);

	rig->sim.world->genuine = true;
	assert_int_equal(rig_passes(rig, &syn, connections), connections);
	rig->sim.world->genuine = false;
	assert_int_equal(rig_passes(rig, &syn, 100), 20 - connections);
	return rig_limit(rig, "a").penalties;
}

static void refusals_count_once_real_traffic_has_drained_three_quarters(void **state)
{
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		rig_load(rig, LIMIT("handshake"), kinds[i]);
		assert_int_equal(connect_then_forge(rig, SOURCE_A, 0), 0);
		assert_int_equal(connect_then_forge(rig, SOURCE_B, 14), 0);
		assert_int_equal(connect_then_forge(rig, SOURCE_V6, 16), 1);
	}
}

static void real_traffic_of_the_past_convicts_nobody(void **state)
{
	struct frame syn = frame_tcp(SOURCE_A, 443, TCP_SYN);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		rig_load(rig, LIMIT("handshake"), kinds[i]);
		rig->sim.world->genuine = true;
		assert_int_equal(rig_drain(rig, &syn), 20);
		rig_advance(rig, 2 * NS_PER_S);
		assert_int_equal(connect_then_forge(rig, SOURCE_A, 1), 0);
	}
}

static void a_limit_that_a_lease_has_lowered_penalises_nobody(void **state)
{
	struct frame syn = frame_tcp(SOURCE_A, 443, TCP_SYN);
	struct rig *rig = *state;

	for (int any = 0; any < 2; any++) {
		rig_load(rig, any ? LIMIT("any") : LIMIT("handshake"), kinds[0]);
		rig->sim.world->genuine = true;
		throttle_set(rig->sim.gen, 0, THROTTLE_BACKPRESSURE, 0.25, 1000);
		assert_int_equal(rig_passes(rig, &syn, 20), 5);
		assert_int_equal(rig_limit(rig, "a").penalties, 0);
		rig_advance(rig, 3 * NS_PER_S);
		rig_passes(rig, &syn, 25);
		assert_int_equal(rig_limit(rig, "a").penalties, 1);
	}
}

/* A share that only borrows never drains the cap: it stops at a floor that depends on its rank. */
static void real_connections_in_any_share_earn_a_ban_and_forged_ones_do_not(void **state)
{
	static const char *const guarantees[] = { "0/s", "5/s" };
	struct rig *rig = *state;

	for (int run = 0; run < 12; run++) {
		struct frame syn = frame_tcp(SOURCE_A, 443 + run / 4, TCP_SYN);
		bool genuine = run % 2;

		rig_load(rig,
			 "limits: [{name: a, match: {ports: 443-445}, count: connections,"
			 "  rate: 20/s, burst: 40, penalty: {after: 50, within: 10s, ban: 1h},"
			 "  shares: [{name: first, match: {ports: 443}, guarantee: 10/s},"
			 "           {name: second, match: {ports: 444}},"
			 "           {name: rest, guarantee: %s}]}]",
			 guarantees[run / 2 % 2]);
		rig->sim.world->genuine = genuine;
		for (int i = 0; i < 400; i++) {
			rig_passes(rig, &syn, 1);
			rig_advance(rig, 5 * NS_PER_MS);
		}
		assert_true(rig_refused(rig, "a") >= 50);
		assert_int_equal(rig_limit(rig, "a").penalties, genuine);
		assert_int_equal(rig_counted(rig, REASON_banned) > 0, genuine);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(refusals_count_once_real_traffic_has_drained_three_quarters),
		RIG_TEST(real_traffic_of_the_past_convicts_nobody),
		RIG_TEST(a_limit_that_a_lease_has_lowered_penalises_nobody),
		RIG_TEST(real_connections_in_any_share_earn_a_ban_and_forged_ones_do_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
