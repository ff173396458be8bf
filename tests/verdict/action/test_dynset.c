/* Bans and live group members, and reading a source's buckets from outside. */
#include <errno.h>
#include <string.h>

#include "kernel/dynset/dynset.h"
#include "kernel/state/buckets.h"
#include "kernel/state/table_reader.h"
#include "tests/support/rig.h"

#define OPEN "limits: []"
#define PENALTY                                                              \
	"limits: [{name: a, match: {ports: [443]}, rate: 1/hour, burst: 1, " \
	"penalty: {after: 1, within: 10s, ban: 60s, trust: any}}]"

static struct prefix prefix(const char *text)
{
	struct prefix parsed;
	struct error err;

	assert_int_equal(prefix_parse(text, &parsed, &err), 0);
	return parsed;
}

static __u64 after(struct rig *rig, __u64 seconds)
{
	return generation_now_ns(rig->sim.gen) + seconds * NS_PER_S;
}

static void add(struct rig *rig, struct dynset_entry entry)
{
	struct error err;

	assert_int_equal(dynset_add(rig->sim.gen, &(struct dynset_entries){ &entry, 1 }, &err), 0);
}

static void ban(struct rig *rig, const char *text, __u64 until_ns)
{
	add(rig, (struct dynset_entry){ .prefix = prefix(text), .until_ns = until_ns });
}

/* Bans the sources that frame_set_source() numbers from @first on. */
static int ban_crowd(struct rig *rig, __u32 first, size_t count, __u64 until_ns)
{
	struct dynset_entries entries = { must(calloc(count, sizeof(struct dynset_entry))), count };
	struct error err;
	int ret;

	for (size_t i = 0; i < count; i++) {
		entries.items[i] =
			(struct dynset_entry){ .prefix = prefix("10.0.0.0"), .until_ns = until_ns };
		entries.items[i].prefix.address.high += (first + i) << 32;
	}
	ret = dynset_add(rig->sim.gen, &entries, &err);
	free(entries.items);
	return ret;
}

static int lift_all(struct rig *rig)
{
	struct error err;

	return dynset_remove(rig->sim.gen, NULL, NULL, &err);
}

/* How many entries there are. @first, if given, gets the first. */
static size_t listed(struct rig *rig, struct dynset_entry *first)
{
	struct dynset_entries entries;
	struct error err;

	assert_int_equal(dynset_list(rig->sim.gen, NULL, NULL, &entries, &err), 0);
	if (first && entries.count)
		*first = entries.items[0];
	free(entries.items);
	return entries.count;
}

static bool is_banned(struct rig *rig, const char *source, __u16 port)
{
	struct frame udp = frame_udp(source, port);

	return rig_reason(rig, &udp) == REASON_banned;
}

static int passes(struct rig *rig, const char *source, int count)
{
	struct frame udp = frame_udp(source, 443);

	return rig_passes(rig, &udp, count);
}

static void a_ban_ends_on_time_and_banning_again_replaces_the_expiry(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, OPEN);
	ban(rig, SOURCE_A, FOREVER);
	ban(rig, SOURCE_A, after(rig, 60));
	assert_int_equal(listed(rig, NULL), 1);
	rig_set_clock(rig, 60 * NS_PER_S - RIG_TICK_NS);
	assert_true(is_banned(rig, SOURCE_A, 22));
	assert_false(is_banned(rig, SOURCE_B, 22));
	rig_set_clock(rig, 60 * NS_PER_S);
	assert_false(is_banned(rig, SOURCE_A, 22));
	assert_int_equal(listed(rig, NULL), 0);
}

static void a_ban_covers_its_prefix_and_no_more(void **state)
{
	static const struct {
		const char *prefix, *first, *last, *outside;
	} cases[] = {
		{ "192.0.2.6/31", "192.0.2.6", "192.0.2.7", "192.0.2.8" },
		{ "11.0.0.0/8", "11.0.0.0", "11.255.255.255", "12.0.0.0" },
		{ "0.0.0.0/0", "1.0.0.0", "223.255.255.255", SOURCE_V6 },
		{ "2001:db8::5", "2001:db8::5", "2001:db8::5", "2001:db8::4" },
		{ "2001:db8::/64", "2001:db8::", "2001:db8::ffff:0:0:1", "2001:db8:0:1::" },
		{ "2001:db8::/32", "2001:db8::", "2001:db8:ffff::1", "2001:db9::" },
		{ "2001::/16", "2001::", "2001:ffff::1", "2002::" },
		{ "::/0", "::2", "fd00::1", SOURCE_A },
	};
	struct rig *rig = *state;
	struct dynset_entry entry;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		rig_load(rig, OPEN);
		ban(rig, cases[i].prefix, FOREVER);
		assert_true(is_banned(rig, cases[i].first, 53));
		assert_true(is_banned(rig, cases[i].last, 53));
		assert_false(is_banned(rig, cases[i].outside, 53));
		assert_int_equal(listed(rig, &entry), 1);
		assert_string_equal(prefix_format(&entry.prefix).text, cases[i].prefix);
		assert_int_equal(lift_all(rig), 1);
		assert_false(is_banned(rig, cases[i].first, 53));
		assert_int_equal(rig->sim.gen->dynset_index->until_ns, 0);
		assert_int_equal(rig->sim.gen->dynset_index->unfiltered_until_ns, 0);
	}
}

static struct dynset_entry ban_on_port(__u16 port)
{
	return (struct dynset_entry){ .prefix = prefix(SOURCE_A),
				      .ports = { { { port, port } }, 1 },
				      .until_ns = FOREVER };
}

static void a_ban_with_ports_spares_the_rest(void **state)
{
	struct frame ping = FRAME(SOURCE_A, .protocol = IPPROTO_ICMP, .icmp = { 8 });
	struct frame syn = frame_tcp(SOURCE_A, 443, TCP_SYN);
	struct rig *rig = *state;

	rig_load(rig, OPEN);
	add(rig, ban_on_port(443));
	assert_true(is_banned(rig, SOURCE_A, 443));
	assert_int_equal(rig_reason(rig, &syn), REASON_banned);
	assert_false(is_banned(rig, SOURCE_A, 22));
	assert_int_equal(rig_passes(rig, &ping, 1), 1);
}

static void rosters_run_out_cleanly_and_come_back(void **state)
{
	struct dynset_entry two[] = { ban_on_port(1001), ban_on_port(1002) };
	struct rig *rig = *state;
	struct error err;

	rig_load(rig, OPEN);
	for (int port = 1; port < MAX_DYNSET_CLASSES; port++)
		add(rig, ban_on_port(port));
	assert_int_equal(dynset_add(rig->sim.gen, &(struct dynset_entries){ two, 2 }, &err),
			 -ENOSPC);
	assert_false(is_banned(rig, SOURCE_A, 1001));
	assert_int_equal(lift_all(rig), MAX_DYNSET_CLASSES - 1);
	assert_int_equal(dynset_add(rig->sim.gen, &(struct dynset_entries){ two, 2 }, &err), 0);
	assert_true(is_banned(rig, SOURCE_A, 1002));
	assert_false(is_banned(rig, SOURCE_A, 1));
}

static void an_allowed_source_passes_a_ban(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, "{groups: {office: {addresses: [" SOURCE_A "]}}, allow: [office]}");
	ban(rig, "192.0.2.0/24", FOREVER);
	assert_int_equal(passes(rig, SOURCE_A, 3), 3);
	assert_true(is_banned(rig, SOURCE_B, 443));
}

static void entries_outlast_a_policy_but_not_their_group(void **state)
{
	static const char vip[] = "{groups: {%s vip: {}}, limits: [{name: a, rate: 1/hour, "
				  "burst: 1, tiers: {vip: {rate: 1/hour, burst: 5}}}]}";
	struct rig *rig = *state;
	struct error err;

	rig_load(rig, vip, "");
	ban(rig, SOURCE_B, FOREVER);
	add(rig, (struct dynset_entry){ prefix(SOURCE_A), .group = "vip", .until_ns = FOREVER });
	rig_reload(rig, vip, "first: {},");
	assert_int_equal(dynset_tidy(rig->sim.gen, &err), 0);
	assert_int_equal(passes(rig, SOURCE_A, 9), 5);

	rig_reload(rig, OPEN);
	assert_int_equal(listed(rig, NULL), 1);
	assert_int_equal(dynset_tidy(rig->sim.gen, &err), 0);
	rig_reload(rig, vip, "");
	assert_int_equal(passes(rig, SOURCE_A, 9), 1);
	assert_true(is_banned(rig, SOURCE_B, 53));
}

static void the_quota_takes_all_or_nothing_and_expired_entries_make_room(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, OPEN);
	assert_int_equal(ban_crowd(rig, 0, MAX_MANUAL_ENTRIES - 1, after(rig, 10)), 0);
	assert_int_equal(ban_crowd(rig, MAX_MANUAL_ENTRIES - 2, 3, FOREVER), -ENOSPC);
	assert_int_equal(listed(rig, NULL), MAX_MANUAL_ENTRIES - 1);
	assert_int_equal(ban_crowd(rig, MAX_MANUAL_ENTRIES - 3, 3, FOREVER), 0);
	rig_advance(rig, 10 * NS_PER_S);
	assert_int_equal(ban_crowd(rig, 1 << 20, MAX_MANUAL_ENTRIES - 3, FOREVER), 0);
	assert_int_equal(listed(rig, NULL), MAX_MANUAL_ENTRIES);
}

static void an_earned_ban_is_listed_lifted_and_earned_again(void **state)
{
	struct rig *rig = *state;
	struct dynset_entry entry = {};

	rig_load(rig, PENALTY);
	for (int round = 0; round < 2; round++) {
		passes(rig, SOURCE_A, 3);
		assert_true(is_banned(rig, SOURCE_A, 443));
		assert_int_equal(listed(rig, &entry), 1);
		assert_string_equal(entry.limit, "a");
		assert_int_equal(entry.ports.ranges[0].first, 443);
		assert_int_equal(entry.until_ns, after(rig, 60));
		assert_int_equal(lift_all(rig), 1);
		assert_false(is_banned(rig, SOURCE_A, 443));
	}
}

static void earned_bans_do_not_crowd_out_manual_ones(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 443);
	struct rig *rig = *state;

	rig_load(rig, PENALTY);
	for (__u32 i = 0; i < MAX_EARNED_ENTRIES + 1000; i++) {
		frame_set_source(&udp, (1 << 20) + i);
		rig_passes(rig, &udp, 3);
	}
	assert_int_equal(listed(rig, NULL), MAX_EARNED_ENTRIES);
	assert_int_equal(ban_crowd(rig, 0, MAX_MANUAL_ENTRIES, FOREVER), 0);
	assert_int_equal(listed(rig, NULL), MAX_EARNED_ENTRIES + MAX_MANUAL_ENTRIES);
	assert_true(is_banned(rig, "10.0.255.255", 22));
}

static __u64 left(struct rig *rig, const char *source, int cls, __u64 groups)
{
	struct prefix address = prefix(source);
	struct level level;
	struct error err;

	assert_int_equal(bucket_read(rig->sim.gen, 0, cls, &address, groups, &level, &err), 0);
	return level.left;
}

static void what_is_said_to_be_left_is_what_passes(void **state)
{
	static const char *const limits[] = {
		"burst: 20",
		"per: all",
		"per: group, match: {group: [other, g]}",
		"prefix: {ipv4: 24, ipv6: 48}",
		"algorithm: leaky-bucket",
		"algorithm: fixed-window",
		"algorithm: sliding-window",
		"algorithm: sliding-window, slices: 7, tiers: {g: {rate: 30/s}}",
		"tiers: {g: {rate: 7/s, burst: 30}}",
	};
	struct rig *rig = *state;
	__u64 seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		int cls = !!strstr(limits[i], "tiers");

		rig_load(rig,
			 "{groups: {other: {}, g: {addresses: [0.0.0.0/0, '::/0']}}, "
			 "limits: [{name: a, rate: 20/s, %s}]}",
			 limits[i]);
		for (int step = 0; step < 300; step++) {
			const char *source = rig_random(&seed, 2) ? SOURCE_A : SOURCE_V6;
			__u64 said = left(rig, source, cls, 2), sent = rig_random(&seed, 12);

			assert_int_equal(passes(rig, source, sent), MIN(said, sent));
			rig_advance(rig, rig_random(&seed, step % 50 ? 40 : 400) * RIG_TICK_NS);
		}
	}
}

static void what_is_left_follows_an_edit_that_no_packet_has_met(void **state)
{
	static const struct {
		__u64 rate, burst, left;
	} cases[] = { { 1, 10, 5 }, { 1, 30, 25 }, { 1, 3, 3 }, { 0, 0, 0 }, { 4, 10, 8 } };
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		rig_load(rig, "limits: [{name: a, rate: 10/s}]");
		passes(rig, SOURCE_A, 6);
		rig_write_rate(rig, "a", cases[i].rate, cases[i].burst);
		rig_advance(rig, NS_PER_S);
		assert_int_equal(left(rig, SOURCE_A, 0, 0), cases[i].left);
		assert_int_equal(passes(rig, SOURCE_A, 50), cases[i].left);
	}
}

static __u64 slots_used(struct rig *rig)
{
	struct table_use use;
	struct error err;

	assert_int_equal(table_measure(rig->sim.gen, 0, after(rig, 0), UINT32_MAX, &use, &err), 0);
	return use.used;
}

static void a_window_holds_its_slot_until_it_is_empty(void **state)
{
	static const char *const algorithms[] = { "fixed-window", "sliding-window" };
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++) {
		rig_load(rig, "limits: [{name: a, rate: 5/10s, algorithm: %s}]", algorithms[i]);
		assert_int_equal(rig_crowd_passes(rig, &udp, 0, 20), 20);
		rig_advance(rig, 9 * NS_PER_S);
		assert_int_equal(slots_used(rig), 20);
		rig_advance(rig, NS_PER_S);
		assert_int_equal(slots_used(rig), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_ban_ends_on_time_and_banning_again_replaces_the_expiry),
		RIG_TEST(a_ban_covers_its_prefix_and_no_more),
		RIG_TEST(a_ban_with_ports_spares_the_rest),
		RIG_TEST(rosters_run_out_cleanly_and_come_back),
		RIG_TEST(an_allowed_source_passes_a_ban),
		RIG_TEST(entries_outlast_a_policy_but_not_their_group),
		RIG_TEST(the_quota_takes_all_or_nothing_and_expired_entries_make_room),
		RIG_TEST_BOTH_PATHS(an_earned_ban_is_listed_lifted_and_earned_again),
		RIG_TEST(earned_bans_do_not_crowd_out_manual_ones),
		RIG_TEST(what_is_said_to_be_left_is_what_passes),
		RIG_TEST(what_is_left_follows_an_edit_that_no_packet_has_met),
		RIG_TEST(a_window_holds_its_slot_until_it_is_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
