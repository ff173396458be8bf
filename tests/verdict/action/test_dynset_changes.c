/* Earned entries that userspace adds, and watching entries come and go. */
#include <stdio.h>
#include <string.h>

#include "kernel/dynset/dynset.h"
#include "tests/support/rig.h"

#define OPEN "groups: {vip: {}}"
#define PENALTY(what)                                                                  \
	"{groups: {vip: {}}, limits: [{name: a, match: {ports: [443]}, rate: 1/hour, " \
	"burst: 1, penalty: {after: 1, within: 10s, trust: any, " what "}}]}"

/* The sources that frame_set_source() numbers from @first on. 0 seconds is for good. */
static int add(struct rig *rig, struct dynset_entry kind, __u32 first, size_t count, __u64 seconds)
{
	struct dynset_entries entries = { must(calloc(count, sizeof(struct dynset_entry))), count };
	struct error err;
	int ret;

	kind.until_ns = seconds ? generation_now_ns(rig->sim.gen) + seconds * NS_PER_S : FOREVER;
	for (size_t i = 0; i < count; i++) {
		entries.items[i] = kind;
		entries.items[i].prefix =
			(struct prefix){ { ((10ULL << 24) + first + i) << 32 }, .length = 32 };
	}
	ret = dynset_add(rig->sim.gen, &entries, &err);
	free(entries.items);
	return ret;
}

static const struct dynset_entry manual, earned = { .limit = "log" };

static bool is_banned(struct rig *rig, const char *source)
{
	struct frame udp = frame_udp(source, 443);

	return rig_reason(rig, &udp) == REASON_banned;
}

static void offend(struct rig *rig, const char *source)
{
	struct frame udp = frame_udp(source, 443);

	rig_passes(rig, &udp, 2);
}

static int lift_all(struct rig *rig)
{
	struct error err;

	return dynset_remove(rig->sim.gen, NULL, NULL, &err);
}

static void a_listed_entry_goes_back_as_the_one_that_was_earned(void **state)
{
	struct rig *rig = *state;
	struct dynset_entries entries;
	struct error err;

	rig_load(rig, PENALTY("ban: 60s"));
	offend(rig, SOURCE_A);
	assert_int_equal(dynset_list(rig->sim.gen, NULL, NULL, &entries, &err), 0);
	rig_load(rig, PENALTY("ban: 60s"));
	assert_int_equal(dynset_add(rig->sim.gen, &entries, &err), 0);
	assert_true(is_banned(rig, SOURCE_A));
	assert_int_equal(rig->sim.gen->dynset_index->nr_classes, 2);
	rig_advance(rig, 60 * NS_PER_S);
	assert_false(is_banned(rig, SOURCE_A));
	free(entries.items);
}

static void userspace_and_the_program_share_the_earned_quota(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, PENALTY("ban: 60s"));
	assert_int_equal(add(rig, earned, 0, MAX_EARNED_ENTRIES + 7, 10), 7);
	assert_int_equal(add(rig, earned, 0, 5, 10), 0);
	offend(rig, SOURCE_A);
	assert_false(is_banned(rig, SOURCE_A));
	assert_int_equal(add(rig, manual, 1 << 20, MAX_MANUAL_ENTRIES, 0), 0);

	rig_advance(rig, 10 * NS_PER_S);
	offend(rig, SOURCE_A);
	assert_true(is_banned(rig, SOURCE_A));
	assert_int_equal(add(rig, earned, 2 << 20, 1000, 10), 0);
	assert_int_equal(lift_all(rig), MAX_MANUAL_ENTRIES + 1001);
}

static int add_origins(struct rig *rig, const char *stem, __u64 seconds)
{
	int added = 0;

	for (int i = 0; i < MAX_DYNSET_CLASSES; i++) {
		struct dynset_entry kind = {};

		snprintf(kind.limit, NAME_SIZE, "%s%d", stem, i);
		added += !add(rig, kind, i, 1, seconds);
	}
	return added;
}

static void many_origins_leave_rosters_for_others_and_give_theirs_back(void **state)
{
	struct rig *rig = *state;

	rig_load(rig, PENALTY("ban: 60s"));
	assert_int_equal(add_origins(rig, "first", 10), MAX_DYNSET_CLASSES / 4);
	assert_int_equal(add(rig, manual, 1000, 1, 0), 0);
	rig_advance(rig, 11 * NS_PER_S);
	assert_int_equal(add_origins(rig, "second", 0), MAX_DYNSET_CLASSES / 4);
	assert_int_equal(lift_all(rig), MAX_DYNSET_CLASSES / 4 + 1);
	assert_int_equal(add_origins(rig, "third", 10), MAX_DYNSET_CLASSES / 4);
	offend(rig, SOURCE_A);
	assert_true(is_banned(rig, SOURCE_A));
}

static void a_roster_that_a_penalty_took_over_is_not_given_away(void **state)
{
	struct dynset_entry kind = { .limit = "a", .ports = { { { 443, 443 } }, 1 } };
	struct rig *rig = *state;
	struct frame ssh = frame_udp(SOURCE_A, 22);

	rig_load(rig, OPEN);
	assert_int_equal(add(rig, kind, 0, 1, 1), 0);
	rig_reload(rig, PENALTY("ban: 60s"));
	rig_advance(rig, 10 * NS_PER_S);
	assert_int_equal(add(rig, earned, 0, 1, 10), 0);
	offend(rig, SOURCE_A);
	assert_true(is_banned(rig, SOURCE_A));
	assert_int_equal(rig_passes(rig, &ssh, 1), 1);
}

static void note(const struct dynset_entry *entry, enum dynset_change change, void *notes)
{
	static const char *const words[] = { "began", "changed", "expired", "lifted" };

	fprintf(notes, "%s %s %s/%s;", words[change], prefix_format(&entry->prefix).text,
		entry->limit, entry->group);
}

static void expect_after(struct rig *rig, struct dynset_changes *watch, __u64 seconds,
			 const char *expected)
{
	char text[256] = "";
	FILE *notes = must(fmemopen(text, sizeof(text), "w"));
	struct error err;

	rig_advance(rig, seconds * NS_PER_S);
	assert_int_equal(dynset_changes_poll(watch, rig->sim.gen, note, notes, &err), 0);
	fclose(notes);
	assert_string_equal(text, expected);
}

static void a_watch_reports_each_change_once(void **state)
{
	struct dynset_changes *watch = dynset_changes_new();
	struct rig *rig = *state;

	rig_load(rig, OPEN);
	add(rig, manual, 1, 2, 100);
	expect_after(rig, watch, 10, "began 10.0.0.1 /;began 10.0.0.2 /;");
	expect_after(rig, watch, 10, "");
	add(rig, manual, 2, 1, 0);
	add(rig, earned, 2, 1, 1000);
	expect_after(rig, watch, 10, "changed 10.0.0.2 /;began 10.0.0.2 log/;");
	expect_after(rig, watch, 70, "expired 10.0.0.1 /;");
	lift_all(rig);
	expect_after(rig, watch, 10, "lifted 10.0.0.2 /;lifted 10.0.0.2 log/;");
	assert_int_equal(dynset_changes_count(watch), 0);
	dynset_changes_free(watch);
}

static void a_watch_follows_a_roster_to_its_next_meaning(void **state)
{
	struct dynset_changes *watch = dynset_changes_new();
	struct rig *rig = *state;

	rig_load(rig, OPEN);
	add(rig, manual, 1, 1, 0);
	expect_after(rig, watch, 10, "began 10.0.0.1 /;");
	lift_all(rig);
	add(rig, (struct dynset_entry){ .group = "vip" }, 1, 1, 0);
	expect_after(rig, watch, 10, "lifted 10.0.0.1 /;began 10.0.0.1 /vip;");
	rig_reload(rig, "limits: []");
	expect_after(rig, watch, 10, "lifted 10.0.0.1 /vip;");
	dynset_changes_free(watch);
}

static void a_ban_is_earned_anew_and_a_membership_is_prolonged(void **state)
{
	static const struct {
		const char *policy, *first, *second;
		__u64 gap_s;
	} cases[] = {
		{ PENALTY("ban: 60s"), "began " SOURCE_A " a/;",
		  "expired " SOURCE_A " a/;began " SOURCE_A " a/;", 60 },
		{ PENALTY("join: vip, for: 60s"), "began " SOURCE_A " a/vip;",
		  "changed " SOURCE_A " a/vip;", 40 },
	};
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct dynset_changes *watch = dynset_changes_new();

		rig_load(rig, "%s", cases[i].policy);
		offend(rig, SOURCE_A);
		expect_after(rig, watch, 0, cases[i].first);
		rig_advance(rig, cases[i].gap_s * NS_PER_S);
		offend(rig, SOURCE_A);
		expect_after(rig, watch, 30, cases[i].second);
		dynset_changes_free(watch);
	}
}

static void a_watch_rests_after_a_look_and_needs_no_map_while_idle(void **state)
{
	struct dynset_changes *watch = dynset_changes_new();
	struct rig *rig = *state;
	int map;

	rig_load(rig, OPEN);
	expect_after(rig, watch, 0, "");
	add(rig, manual, 1, 1, 0);
	expect_after(rig, watch, 0, "");
	expect_after(rig, watch, 10, "began 10.0.0.1 /;");
	map = rig->sim.gen->maps[MAP_DYNSET];
	rig->sim.gen->maps[MAP_DYNSET] = -1;
	expect_after(rig, watch, 10, "");
	rig->sim.gen->maps[MAP_DYNSET] = map;
	dynset_changes_free(watch);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_listed_entry_goes_back_as_the_one_that_was_earned),
		RIG_TEST(userspace_and_the_program_share_the_earned_quota),
		RIG_TEST(many_origins_leave_rosters_for_others_and_give_theirs_back),
		RIG_TEST(a_roster_that_a_penalty_took_over_is_not_given_away),
		RIG_TEST(a_watch_reports_each_change_once),
		RIG_TEST(a_watch_follows_a_roster_to_its_next_meaning),
		RIG_TEST(a_ban_is_earned_anew_and_a_membership_is_prolonged),
		RIG_TEST(a_watch_rests_after_a_look_and_needs_no_map_while_idle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
