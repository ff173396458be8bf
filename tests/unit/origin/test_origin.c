#include <malloc.h>
#include <math.h>

#include "service/origin/machines.h"
#include "tests/unit/origin/simulation.h"
#include "tests/unit/unit.h"

#define MODULE_WAIT_S 10
#define HAPROXY_WAIT_S 1.6

static const struct scenario origins[] = {
	{ .workers = 5, .page_s = 0.2, .costly = 5, .spread = 0.2 },
	{ .workers = 2, .page_s = 0.08, .costly = 8, .spread = 0.3 },
	{ .workers = 20, .page_s = 0.5, .costly = 3, .spread = 0.3 },
	{ .workers = 4, .page_s = 0.02, .costly = 10, .spread = 0.3, .shares_cores = true },
};

#define for_each_origin(it) \
	for (const struct scenario *(it) = origins; (it) < origins + ARRAY_SIZE(origins); (it)++)

/* Fills in what @scenario leaves out. */
static struct outcome run(const struct scenario *origin, struct scenario scenario)
{
	scenario.workers = origin->workers;
	scenario.page_s = origin->page_s;
	scenario.costly = origin->costly;
	scenario.spread = origin->spread;
	scenario.shares_cores = origin->shares_cores;
	scenario.warm_s = 15;
	scenario.lasts_s = 30;
	scenario.seed += 1 + scenario.flood + FLOODS * (origin - origins);
	if (scenario.honest == 0)
		scenario.honest = 0.4;
	if (scenario.max_wait_s == 0)
		scenario.max_wait_s = MODULE_WAIT_S;
	scenario.max_wait_s = fmax(scenario.max_wait_s, 0);
	return simulate(&scenario);
}

#define BY_LOG (-1)

/* The share of each actor that is served, over all the origins. */
struct service_levels {
	double of[ACTORS];
};

static struct service_levels flood_all(struct scenario scenario)
{
	int asked[ACTORS] = {}, served[ACTORS] = {};
	struct service_levels levels;

	for_each_origin(origin)
	{
		struct outcome outcome = run(origin, scenario);

		if (outcome.strained_after_s < 0 || outcome.strained_after_s > 5)
			fail_msg("flood %d, origin %td: strained after %.1f s", scenario.flood,
				 origin - origins, outcome.strained_after_s);
		assert_true(outcome.failing_after_s < 0 && outcome.released_after_s < 30);
		/* The fast origin must not outweigh the others. */
		for (int actor = 0; actor < ACTORS; actor++) {
			asked[actor] += 1000;
			served[actor] +=
				1000 * outcome.served[actor] / MAX(outcome.asked[actor], 1);
		}
	}
	for (int actor = 0; actor < ACTORS; actor++)
		levels.of[actor] = (double)served[actor] / asked[actor];
	return levels;
}

static void expect(struct scenario scenario, double old, double new, double machines)
{
	struct service_levels levels = flood_all(scenario);

	if (levels.of[OLD_VISITOR] < old || levels.of[NEW_VISITOR] < new ||
	    levels.of[MACHINE] < machines || levels.of[CRAWLER] < machines)
		fail_msg("flood %d at %g times: old %.3f, new %.3f, machines %.3f, crawler %.3f",
			 scenario.flood, scenario.times_capacity, levels.of[OLD_VISITOR],
			 levels.of[NEW_VISITOR], levels.of[MACHINE], levels.of[CRAWLER]);
}

static void everyone_honest_is_served_under_bots_that_run_no_script(void **state)
{
	static const enum flood floods[] = { SWARM,	 RANDOM_QUERIES, RANDOM_PATHS,
					     COSTLY_URL, FALSE_IMAGES,	 ONE_ADDRESS };

	for (size_t i = 0; i < ARRAY_SIZE(floods); i++)
		expect((struct scenario){ .flood = floods[i], .times_capacity = i % 2 ? 20 : 4 },
		       0.99, 0.99, 0.95);
}

static void bots_that_hang_up_or_ask_for_feeds_gain_little(void **state)
{
	expect((struct scenario){ .flood = HIT_AND_RUN, .times_capacity = 4 }, 0.99, 0.95, 0.95);
	expect((struct scenario){ .flood = FALSE_FEEDS, .times_capacity = 4 }, 0.99, 0.95, 0.95);
}

static void new_visitors_go_before_costly_solvers_and_shared_passes(void **state)
{
	for (int times = 4; times <= 20; times += 16) {
		expect((struct scenario){ .flood = SOLVERS_COSTLY, .times_capacity = times }, 0.99,
		       0.95, 0.95);
		expect((struct scenario){ .flood = SHARED_PASSES, .times_capacity = times }, 0.99,
		       0.95, 0.95);
	}
}

/* Pages overtake a costly request there, as they do a long poll. */
static void new_visitors_go_before_costly_solvers_where_cores_are_shared(void **state)
{
	int asked = 0, served = 0;

	for (unsigned int seed = 0; seed < 800; seed += 100) {
		struct outcome outcome = simulate(&(struct scenario){ .workers = 3,
								      .page_s = 0.1,
								      .costly = 10,
								      .spread = 0.3,
								      .shares_cores = true,
								      .warm_s = 15,
								      .lasts_s = 30,
								      .honest = 0.4,
								      .max_wait_s = MODULE_WAIT_S,
								      .flood = SOLVERS_COSTLY,
								      .times_capacity = 20,
								      .seed = seed });

		asked += outcome.asked[NEW_VISITOR];
		served += outcome.served[NEW_VISITOR];
	}
	assert_in_range(served, 95 * asked / 100, asked);
}

static void no_pass_is_refused_while_the_origin_has_room(void **state)
{
	for_each_origin(origin)
	{
		struct outcome outcome = run(origin, (struct scenario){ .flood = SOLVERS_ORDINARY,
									.times_capacity = 20 });

		assert_int_equal(outcome.refused_while_idle, 0);
	}
}

static void old_visitors_go_before_bots_that_act_like_people_even_after_a_reload(void **state)
{
	expect((struct scenario){ .flood = SOLVERS_ORDINARY,
				  .times_capacity = 4,
				  .happening = RELOAD },
	       0.99, 0, 0.95);
}

static void it_also_works_with_a_short_wait_and_from_a_log(void **state)
{
	expect((struct scenario){ .flood = COSTLY_URL,
				  .times_capacity = 4,
				  .max_wait_s = HAPROXY_WAIT_S },
	       0.99, 0.97, 0.95);
	expect((struct scenario){ .flood = SWARM, .times_capacity = 4, .max_wait_s = BY_LOG }, 0.97,
	       0.95, 0.95);
}

static void the_capacity_is_found_and_used(void **state)
{
	for_each_origin(origin)
	{
		struct outcome outcome =
			run(origin, (struct scenario){ .flood = SWARM, .times_capacity = 4 });
		double found = outcome.capacity_per_s * origin->page_s / origin->workers;

		assert_true(found > 0.75 && found < 1.4);
		assert_true(outcome.busy > 0.9);
		assert_int_equal(outcome.refused_while_idle, 0);
	}
}

static void an_origin_that_is_well_turns_nobody_away(void **state)
{
	static const struct scenario scenarios[] = {
		{ .honest = 0.8 },
		{ .happening = CROWD, .honest = 0.08 },
		{ .happening = DEPLOY },
		{ .happening = LONG_POLLS },
		{ .happening = SLOW_UPLOADS },
		{ .happening = EXPORTS, .honest = 0.25 },
	};

	for_each_origin(origin) for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++)
	{
		struct outcome outcome = run(origin, scenarios[i]);

		if (outcome.challenged || outcome.refused ||
		    outcome.served[OLD_VISITOR] < outcome.asked[OLD_VISITOR])
			fail_msg("origin %td, scenario %zu: %d challenged, %d refused",
				 origin - origins, i, outcome.challenged, outcome.refused);
	}
}

static void a_burst_of_long_polls_does_not_strain_a_busy_origin(void **state)
{
	for (unsigned int seed = 0; seed < 2000; seed += 100) {
		struct outcome outcome = run(
			&origins[1],
			(struct scenario){ .happening = LONG_POLLS, .honest = 0.7, .seed = seed });

		assert_int_equal(outcome.challenged + outcome.refused, 0);
	}
}

static void a_page_of_costly_images_comes_whole(void **state)
{
	for (int i = 0; i < 2; i++) {
		struct outcome outcome =
			run(origins, (struct scenario){ .happening = GALLERY,
							.max_wait_s = i * HAPROXY_WAIT_S });

		assert_true(outcome.asked[BACKGROUND] > 100);
		assert_int_equal(outcome.served[BACKGROUND], outcome.asked[BACKGROUND]);
	}
}

static void it_lets_go_when_shedding_does_not_help(void **state)
{
	for_each_origin(origin) for (enum happening it = DATABASE_HANGS; it <= DATABASE_SLOW; it++)
	{
		struct outcome outcome = run(origin, (struct scenario){ .happening = it });

		if (outcome.strained_after_s >= 0 &&
		    (outcome.failing_after_s < 0 ||
		     outcome.failing_after_s > outcome.strained_after_s + 12))
			fail_msg("origin %td, happening %d: shed from %.1f s to %.1f s",
				 origin - origins, it, outcome.strained_after_s,
				 outcome.failing_after_s);
	}
}

/* Returns the verdict. An admitted request is answered at once, as if after @ms. */
static enum origin_verdict serve(struct origin *origin, __u64 client, const char *uri, int ms,
				 double now_s)
{
	struct origin_question question = {
		{ slice_of("get"), slice_of("a"), slice_of(uri) },
		{ origin_name(origin, client, 1), origin_name(origin, client >> 8, 2) },
	};
	struct origin_decision decision = origin_ask(origin, &question, now_s);

	origin_answered(origin, decision.ticket, (struct origin_answer){ 200, ms }, now_s);
	return decision.verdict;
}

/* $ORIGIN_CLIENTS is ten million in `make soak`. */
static void new_addresses_paths_and_queries_take_no_memory(void **state)
{
	const char *given = getenv("ORIGIN_CLIENTS");
	__u64 clients = given ? strtoull(given, NULL, 10) : 300000;
	void *memory = must(calloc(1, origin_memory_bytes));
	struct origin *origin = origin_new(memory, false);
	struct mallinfo2 before = mallinfo2(), after;
	char uri[64];

	for (__u64 i = 1; i <= clients; i++) {
		snprintf(uri, sizeof(uri), "/%llx/a?%llx=%llu", i * 7919, i, i);
		assert_int_equal(serve(origin, i << 8, uri, 5, 1 + (double)i / 1000), ORIGIN_ADMIT);
	}
	after = mallinfo2();
	assert_int_equal(after.uordblks + after.hblkhd, before.uordblks + before.hblkhd);
	assert_true(origin_memory_bytes < 17 << 20);
	origin_free(origin);
	free(memory);
}

static void a_redirect_to_https_does_not_make_a_url_static(void **state)
{
	static const struct {
		int status;
		bool is_static;
	} cases[] = { { 200, true }, { 304, true }, { 301, false }, { 401, false }, { 0, false } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct origin_question question = { { slice_of("get"), slice_of("a"),
						      slice_of("/") } };
		void *memory = must(calloc(1, origin_memory_bytes));
		struct origin *origin = origin_new(memory, false);

		origin_answered(origin, origin_ask(origin, &question, 1).ticket,
				(struct origin_answer){ cases[i].status, -1 }, 1);
		assert_int_equal(origin_admits_static(origin, &question, 2), cases[i].is_static);
		origin_free(origin);
		free(memory);
	}
}

static void a_swarm_under_strain_does_not_push_out_the_regulars(void **state)
{
	struct standings *standings = must(calloc(1, sizeof(*standings)));
	struct circumstances well = { 10, 5, 0.2, 0, true }, strained = { 20, 5, 0.2, 15, false };
	const __u64 spread = 0x9e3779b97f4a7c15;
	int kept = 0;

	for (__u64 i = 1; i <= 1000; i++)
		standing_note_admitted(standings, &(struct claim){ i * spread, 1 }, 0.2, &well);
	for (__u64 i = 2000; i < 1000000; i++)
		standing_note_admitted(standings, &(struct claim){ i * spread, 1 }, 0, &strained);
	for (__u64 i = 1; i <= 1000; i++)
		kept += standing_rank(standings, &(struct claim){ i * spread, 2 }, 0.2, &strained)
				.standing == STANDING_REGULAR;
	assert_int_equal(kept, 1000);
	free(standings);
}

static void a_busy_network_goes_after_a_quiet_one(void **state)
{
	struct standings *standings = must(calloc(1, sizeof(*standings)));
	struct circumstances at = { 20, 5, 0.2, 15, false };
	struct claim neighbour = { 1ULL << 33, 7, .pass = 9 },
		     other = { 2ULL << 33, 8, .pass = 10 };

	for (__u64 i = 100; i < 400; i++) {
		struct claim bot = { i << 33 | i, 7 };

		standing_note_asked(standings, &bot, STANDING_STRANGER, 0.2, &at);
		standing_note_admitted(standings, &bot, 0.2, &at);
	}
	assert_true(standing_rank(standings, &other, 0.2, &at).order <
		    standing_rank(standings, &neighbour, 0.2, &at).order);
	free(standings);
}

static void a_named_flood_goes_last_unless_it_has_a_pass(void **state)
{
	struct standings *standings = must(calloc(1, sizeof(*standings)));
	struct circumstances at = { 20, 5, 0.2, 15, false };
	const struct claim claims[] = {
		{ 1, 2, .pass = 3 },
		{ 1, 2, .pass = 3, .fits_flood = true },
		{ 1, 2 },
		{ 1, 2, .fits_flood = true },
	};

	for (size_t i = 1; i < ARRAY_SIZE(claims); i++)
		assert_true(standing_rank(standings, &claims[i - 1], 0.2, &at).order <
			    standing_rank(standings, &claims[i], 0.2, &at).order);
	free(standings);
}

static void clients_with_no_browser_are_known_by_path(void **state)
{
	static const struct {
		const char *path;
		enum machine_use use;
	} cases[] = {
		{ "/robots.txt", MACHINE_ROBOTS },
		{ "/sitemap_index.xml", MACHINE_ROBOTS },
		{ "/.well-known/acme-challenge/x", MACHINE_WELL_KNOWN },
		{ "/blog/feed/", MACHINE_FEED },
		{ "/a/commits.atom", MACHINE_FEED },
		{ "/a/b/info/refs", MACHINE_GIT },
		{ "/a.git/objects/ab/cd", MACHINE_GIT },
		{ "/feedback", MACHINE_NONE },
		{ "/", MACHINE_NONE },
		{ "", MACHINE_NONE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(machine_use_of(&(struct request_text){
					 slice_of(cases[i].path), .agent = slice_of("git/2") }),
				 cases[i].use);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(everyone_honest_is_served_under_bots_that_run_no_script),
		cmocka_unit_test(bots_that_hang_up_or_ask_for_feeds_gain_little),
		cmocka_unit_test(new_visitors_go_before_costly_solvers_and_shared_passes),
		cmocka_unit_test(
			old_visitors_go_before_bots_that_act_like_people_even_after_a_reload),
		cmocka_unit_test(it_also_works_with_a_short_wait_and_from_a_log),
		cmocka_unit_test(new_visitors_go_before_costly_solvers_where_cores_are_shared),
		cmocka_unit_test(no_pass_is_refused_while_the_origin_has_room),
		cmocka_unit_test(a_burst_of_long_polls_does_not_strain_a_busy_origin),
		cmocka_unit_test(the_capacity_is_found_and_used),
		cmocka_unit_test(an_origin_that_is_well_turns_nobody_away),
		cmocka_unit_test(a_page_of_costly_images_comes_whole),
		cmocka_unit_test(it_lets_go_when_shedding_does_not_help),
		cmocka_unit_test(new_addresses_paths_and_queries_take_no_memory),
		cmocka_unit_test(a_redirect_to_https_does_not_make_a_url_static),
		cmocka_unit_test(a_swarm_under_strain_does_not_push_out_the_regulars),
		cmocka_unit_test(a_busy_network_goes_after_a_quiet_one),
		cmocka_unit_test(a_named_flood_goes_last_unless_it_has_a_pass),
		cmocka_unit_test(clients_with_no_browser_are_known_by_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
