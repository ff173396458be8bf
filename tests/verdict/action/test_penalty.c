/* Bans and group memberships that a source earns by being refused. */
#include "maps/dynset.h"
#include "tests/support/rig.h"

#define BURST 10
#define AFTER 5
#define PENALTY(what) "penalty: {after: 5, within: 10s, trust: any, " what "}"
#define WEB(keys) "{name: web, match: {ports: 443}, rate: 10/s, " keys "}"
#define BANNING WEB(PENALTY("ban: 60s"))
#define JOINING WEB(PENALTY("join: slow, for: 60s"))
#define STRICT "{name: strict, match: {group: slow}, rate: 2/s}"

static enum reason reason_of(struct rig *rig, const char *source, __u16 port)
{
	struct frame syn = frame_tcp(source, port, TCP_SYN);

	return rig_reason(rig, &syn);
}

/* Spends a full bucket, and is then refused so many times. */
static void offend(struct rig *rig, const char *source, int refusals)
{
	struct frame syn = frame_tcp(source, 443, TCP_SYN);

	assert_int_equal(rig_passes(rig, &syn, BURST + refusals), BURST);
}

static void a_ban_covers_the_limits_ports_until_it_expires(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, "limits: [" BANNING "]");
	offend(rig, SOURCE_A, AFTER);
	assert_int_equal(rig_refused(rig, "web"), AFTER);
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_banned);
	assert_int_equal(reason_of(rig, SOURCE_A, 22), REASON_unmatched);
	assert_int_equal(reason_of(rig, SOURCE_B, 443), REASON_admitted);
	rig_set_clock(rig, 60 * NS_PER_S - RIG_TICK_NS);
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_banned);
	rig_set_clock(rig, 60 * NS_PER_S);
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_admitted);
	assert_int_equal(rig_limit(rig, "web").penalties, 1);
}

static void a_ban_can_be_earned_again(void **state)
{
	struct rig *rig = *state;

	/* The ban is shorter than `within`, and the refusals that earned it count only once. */
	rig_load(rig, "limits: [" WEB(PENALTY("ban: 2s")) "]");
	for (int round = 1; round <= 3; round++) {
		offend(rig, SOURCE_A, AFTER - 1);
		assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_limited);
		assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_banned);
		assert_int_equal(rig_limit(rig, "web").penalties, round);
		rig_advance(rig, 2 * NS_PER_S);
	}
}

static void a_flood_of_new_sources_lifts_no_ban(void **state)
{
	struct frame syn = frame_tcp(SOURCE_A, 443, TCP_SYN);
	struct rig *rig = *state;

	rig_load(rig, "max-sources: 100\nlimits: [" BANNING "]");
	offend(rig, SOURCE_A, AFTER);
	rig_advance(rig, 5 * NS_PER_S);
	assert_int_equal(rig_crowd_passes(rig, &syn, 0, 10000), 10000);
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_banned);
}

static void a_ban_covers_the_buckets_prefix(void **state)
{
	static const struct fixture fixtures[] = {
		{ "first", REASON_banned, { .source = "192.0.0.0", .port = 443 } },
		{ "last", REASON_banned, { .source = "192.0.15.255", .port = 443 } },
		{ "above", REASON_admitted, { .source = "192.0.16.0", .port = 443 } },
		{ "an allowed neighbour", REASON_allowed, { .source = SOURCE_B, .port = 443 } },
		{ "ICMP", REASON_unmatched, { .source = SOURCE_A, .protocol = IPPROTO_ICMP } },
		{ "IPv6", REASON_banned, { .source = "2001:db8:ffff::", .port = 443 } },
		{ "above IPv6", REASON_admitted, { .source = "2001:db9::", .port = 443 } },
		{ "IPv6 of the same bits", REASON_admitted, { .source = "c000::", .port = 443 } },
	};
	struct rig *rig = *state;

	rig_load(rig, "groups: {office: {addresses: [" SOURCE_B "]}}\nallow: [office]\n"
		      "limits: [" WEB("prefix: {ipv4: 20, ipv6: 32}, " PENALTY("ban: 60s")) "]");
	offend(rig, SOURCE_A, AFTER);
	offend(rig, SOURCE_V6, AFTER);
	rig_check(rig, fixtures, ARRAY_SIZE(fixtures));
}

static void a_ban_for_connections_drops_every_segment(void **state)
{
	struct frame ack = frame_tcp("2001:db8:0:7::2", 443, TCP_ACK);
	struct rig *rig = *state;

	rig_load(rig, "limits: [" WEB("count: connections, " PENALTY("ban: 60s")) "]");
	offend(rig, SOURCE_V6, AFTER);
	assert_int_equal(rig_reason(rig, &ack), REASON_banned);
}

static void refusals_count_from_the_first_for_a_time(void **state)
{
	static const struct {
		__u64 last_ms;
		enum reason reason;
	} cases[] = { { 16996, REASON_banned }, { 17004, REASON_limited } };
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		rig_load(rig, "limits: [" BANNING "]");
		rig_set_clock(rig, 7 * NS_PER_S);
		offend(rig, SOURCE_A, 1);
		rig_set_clock(rig, 15 * NS_PER_S);
		offend(rig, SOURCE_A, AFTER - 2);
		rig_set_clock(rig, cases[i].last_ms * NS_PER_MS);
		offend(rig, SOURCE_A, 1);
		assert_int_equal(reason_of(rig, SOURCE_A, 443), cases[i].reason);
	}
}

static void sources_do_not_pool_their_refusals(void **state)
{
	struct frame syn = frame_tcp(SOURCE_A, 443, TCP_SYN);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: web, rate: 0/s, " PENALTY("ban: 60s") "}]");
	for (int round = 1; round <= AFTER; round++) {
		assert_int_equal(rig_crowd_passes(rig, &syn, 0, 500), 0);
		assert_int_equal(rig_limit(rig, "web").penalties, round < AFTER ? 0 : 500);
	}
}

static void another_limits_refusals_earn_nothing(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: cap, per: all, rate: 10/s}, " BANNING "]");
	offend(rig, SOURCE_A, 100);
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_limited);
}

static void a_joined_group_meets_a_stricter_limit_until_it_expires(void **state)
{
	struct frame a = frame_udp(SOURCE_A, 53), b = frame_udp(SOURCE_B, 53);
	struct rig *rig = *state;

	rig_load(rig, "groups: {slow: {}}\nlimits: [" JOINING ", " STRICT "]");
	offend(rig, SOURCE_A, AFTER);
	assert_int_equal(rig_passes(rig, &a, 20), 2);
	assert_int_equal(rig_passes(rig, &b, 20), 20);
	rig_set_clock(rig, 60 * NS_PER_S - RIG_TICK_NS);
	assert_int_equal(rig_passes(rig, &a, 20), 2);
	rig_set_clock(rig, 60 * NS_PER_S);
	assert_int_equal(rig_passes(rig, &a, 20), 20);
	assert_int_equal(rig_refused(rig, "strict"), 36);
}

static void a_source_can_join_a_denied_group(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, "groups: {slow: {}}\ndeny: [slow]\nlimits: [" JOINING "]");
	offend(rig, SOURCE_A, AFTER);
	assert_int_equal(reason_of(rig, SOURCE_A, 22), REASON_denied);
}

static void observing_penalises_nobody(void **state)
{
	static const char *const policies[] = {
		"limits: [" WEB("observe: true, " PENALTY("ban: 60s")) "]",
		"observe: true\nlimits: [" BANNING "]",
	};
	struct frame syn = frame_tcp(SOURCE_A, 443, TCP_SYN);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		rig_load(rig, "%s", policies[i]);
		assert_int_equal(rig_passes(rig, &syn, 100), 100);
		assert_int_equal(rig_limit(rig, "web").would_refuse.packets, 100 - BURST);
		rig_reload(rig, "limits: [" BANNING "]");
		assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_limited);
	}
}

static void an_observing_policy_enforces_no_ban(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, "limits: [" BANNING "]");
	offend(rig, SOURCE_A, AFTER);
	rig_reload(rig, "observe: true\nlimits: [" BANNING "]");
	rig_advance(rig, NS_PER_S);
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_observed);
}

static void a_ban_and_the_refusals_towards_one_survive_a_reload(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, "limits: [" BANNING "]");
	offend(rig, SOURCE_A, AFTER);
	offend(rig, SOURCE_B, AFTER - 1);
	rig_reload(rig, "limits: [{name: dns, match: {ports: 53}, rate: 1/s}, " BANNING "]");
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_banned);
	assert_int_equal(reason_of(rig, SOURCE_A, 53), REASON_admitted);
	assert_int_equal(reason_of(rig, SOURCE_B, 443), REASON_limited);
	assert_int_equal(reason_of(rig, SOURCE_B, 443), REASON_banned);
}

static void a_ban_outlives_its_limit(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, "limits: [" BANNING "]");
	offend(rig, SOURCE_A, AFTER);
	rig_reload(rig, "limits: [{name: other, rate: 10/s}]");
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_banned);
	assert_int_equal(reason_of(rig, SOURCE_A, 22), REASON_admitted);
	rig_advance(rig, 60 * NS_PER_S);
	assert_int_equal(reason_of(rig, SOURCE_A, 443), REASON_admitted);
}

static void a_membership_follows_its_groups_name(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "groups: {slow: {}}\nlimits: [" JOINING "]");
	offend(rig, SOURCE_A, AFTER);
	rig_reload(rig, "groups: {bad: {}, slow: {}}\ndeny: [bad]\nlimits: [" STRICT "]");
	assert_int_equal(rig_passes(rig, &udp, 20), 2);
}

#define AT_ONCE(name, port, time)                               \
	"{name: " name ", match: {ports: " port "}, rate: 0/s," \
	" penalty: {after: 1, within: 10s, trust: any, ban: " time "}}"

static void assert_crowd_is_banned(struct rig *rig, __u16 port, __u32 first, int count)
{
	__u64 before = rig_counted(rig, REASON_banned);
	struct frame udp = frame_udp(SOURCE_A, port);

	assert_int_equal(rig_crowd_passes(rig, &udp, first, count), 0);
	assert_int_equal(rig_counted(rig, REASON_banned) - before, count);
}

/* A new source offends each millisecond, and those of the last @ban_s must then be under a ban. */
static void ban_a_stream(struct rig *rig, int offenders, int ban_s)
{
	struct frame udp = frame_udp(SOURCE_A, 443);
	int live = (ban_s - 1) * 1000;

	for (int i = 0; i < offenders; i++) {
		rig_advance(rig, NS_PER_MS);
		frame_set_source(&udp, i);
		assert_int_equal(rig_passes(rig, &udp, 1), 0);
	}
	assert_int_equal(rig_refused(rig, "web"), offenders);
	assert_int_equal(rig_limit(rig, "web").penalties, offenders);
	assert_crowd_is_banned(rig, 443, offenders - live, live);
}

static void under_the_quota_nobody_escapes_of_150000(void **state)
{
	rig_load(*state, "limits: [" AT_ONCE("web", "443", "57s") "]");
	ban_a_stream(*state, 150000, 57);
}

static void long_bans_do_not_keep_short_ones_from_making_room(void **state)
{
	struct frame ssh = frame_udp(SOURCE_A, 22);
	const int first = 1 << 20, count = 20000;
	struct rig *rig = *state;

	rig_load(rig, "limits: [" AT_ONCE("ssh", "22", "1d") ", " AT_ONCE("web", "443", "40s") "]");
	assert_int_equal(rig_crowd_passes(rig, &ssh, first, count), 0);
	ban_a_stream(rig, 100000, 40);
	assert_crowd_is_banned(rig, 22, first, count);
}

static void from_beyond_the_quota(struct frame *frame, __u32 turn)
{
	frame_set_source(frame, MAX_EARNED_ENTRIES + turn);
}

static void two_cpus_at_a_full_quota_lift_no_ban(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 443);
	struct rig *rig = *state;

	rig_load(rig, "limits: [" AT_ONCE("web", "443", "1h") "]");
	assert_int_equal(rig_crowd_passes(rig, &udp, 0, MAX_EARNED_ENTRIES), 0);
	assert_int_equal(rig_limit(rig, "web").penalties, MAX_EARNED_ENTRIES);
	assert_int_equal(rig_race(rig, &udp, 20000, from_beyond_the_quota), 0);
	assert_crowd_is_banned(rig, 443, 0, MAX_EARNED_ENTRIES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_ban_covers_the_limits_ports_until_it_expires),
		RIG_TEST(a_ban_can_be_earned_again),
		RIG_TEST(a_flood_of_new_sources_lifts_no_ban),
		RIG_TEST(a_ban_covers_the_buckets_prefix),
		RIG_TEST(a_ban_for_connections_drops_every_segment),
		RIG_TEST(refusals_count_from_the_first_for_a_time),
		RIG_TEST(sources_do_not_pool_their_refusals),
		RIG_TEST(another_limits_refusals_earn_nothing),
		RIG_TEST(a_joined_group_meets_a_stricter_limit_until_it_expires),
		RIG_TEST(a_source_can_join_a_denied_group),
		RIG_TEST(observing_penalises_nobody),
		RIG_TEST(an_observing_policy_enforces_no_ban),
		RIG_TEST(a_ban_and_the_refusals_towards_one_survive_a_reload),
		RIG_TEST_BOTH_PATHS(a_ban_outlives_its_limit),
		RIG_TEST(a_membership_follows_its_groups_name),
		RIG_TEST(under_the_quota_nobody_escapes_of_150000),
		RIG_TEST(long_bans_do_not_keep_short_ones_from_making_room),
		RIG_TEST(two_cpus_at_a_full_quota_lift_no_ban),
	};

	/* It takes long there, and the test with long bans asks the same of the kernel. */
	if (getenv("XDPLIMIT_TEST_EMULATED"))
		cmocka_set_skip_filter("*_of_150000");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
