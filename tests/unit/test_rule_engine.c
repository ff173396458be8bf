/* Which lines a rule matches, and which sources it catches. */
#include <sodium.h>

#include "requests/rule_engine.h"
#include "tests/unit/unit.h"

#define TIME_S 1431857103ULL
#define NOW_NS (TIME_S * NS_PER_S)
#define LATER_NS (NOW_NS + 3600 * NS_PER_S)
#define GET(target) "\"GET " target " HTTP/1.1\" 200 1"
#define AGENT(agent) GET("/") " \"-\" \"" agent "\""
#define COOKIE(cookie) AGENT("a") " 0.001 \"" cookie "\""

static struct policy *policy;
static struct rule_engine *rule_engine;
static struct offender last;
static int caught;

static void take(void *context, const struct offender *offender)
{
	last = *offender;
	caught++;
}

static void load(const char *match, const char *rate)
{
	char text[512];

	if (rule_engine)
		free(rule_engine);
	policy_free(policy);
	snprintf(text, sizeof(text),
		 "watch: {log: /a, rules: [{name: a, match: {%s}, rate: %s, penalty: {ban: 1h}}]}",
		 match, rate);
	policy = parsed(text);
	rule_engine = rule_engine_new(&policy->watch, take, NULL);
	caught = 0;
}

static struct access line_of(const char *client, const char *request)
{
	static struct log_parser *parser;
	struct access access;
	char line[512];

	if (!parser)
		assert_int_equal(log_parser_new("", &parser, &(struct error){}), 0);
	snprintf(line, sizeof(line), "%s - - [17/May/2015:10:05:03 +0000] %s", client, request);
	assert_int_equal(log_parse(parser, line, strlen(line), &access), LINE_READ);
	return access;
}

static void judge(const struct access *access, __u64 now_ns)
{
	rule_engine_line(rule_engine, rules_that_fit(&policy->watch, access), access, now_ns);
}

/* Returns whether these requests got their source caught. */
static bool send_lines(const char *client, int count, int second, __u64 now_ns)
{
	struct access access = line_of(client, GET("/"));
	int before = caught;

	access.time_ns += second * NS_PER_S;
	while (count--)
		judge(&access, now_ns);
	return caught > before;
}

static void the_rule_that_matches_is_the_one_that_catches(void **state)
{
	load("path: /other}, rate: 0/s, penalty: {ban: 1h}}, {name: b, match: {path: /", "0/s");
	assert_true(send_lines("192.0.2.1", 1, 0, NOW_NS));
	assert_int_equal(last.rule, 1);
	assert_false(last.is_crowd);
}

static void a_line_matches_by_what_the_server_made_of_it(void **state)
{
	static const struct {
		const char *match, *request;
		int matches;
	} cases[] = {
		{ "path: /login", GET("/login/x?y"), 1 },
		{ "path: /login", GET("//%6cogin"), 1 },
		{ "path: /login", GET("/a/b/%2e%2E%2f.././login"), 1 },
		{ "path: /login", GET("http://example.com//login"), 1 },
		{ "path: /login", GET("/login?/../a"), 1 },
		{ "path: /login", GET("/login/../a"), 0 },
		{ "path: /login", GET("/%256cogin"), 0 },
		{ "path: /login", GET("/a?/../login"), 0 },
		{ "path: /login", GET("/logi"), 0 },
		{ "path: /", "\"\\x16\\x03\\x01\" 400 1", 0 },
		{ "path: /\xc3\xa9", GET("/\\xC3%a9"), 1 },
		{ "path: '*.php'", GET("/a.php/b.php#c"), 1 },
		{ "path: '*.php'", "\"GET  /a.php  HTTP/1.1 \" 200 1", 1 },
		{ "path: '*.php'", GET("/a.phps"), 0 },
		{ "path: [/x, '/a*b*b']", GET("/abb"), 1 },
		{ "path: '/a*b*b'", GET("/ab"), 0 },
		{ "status: 2xx", GET("/"), 1 },
		{ "status: [201-599]", GET("/"), 0 },
		{ "status: 2xx, path: /a", GET("/"), 0 },
		{ "status: 5xx", "\"GET / HTTP/1.1\" 999 1", 0 },
		{ "user-agent: [x, GPTBot]", AGENT("Mozilla gptBOT/1"), 1 },
		{ "user-agent: bot", GET("/bot") " \"bot\" \"a\"", 0 },
		{ "user-agent: '-'", AGENT("-"), 1 },
		{ "user-agent: '-'", AGENT("a-b"), 0 },
		{ "missing-cookie: id", COOKIE("-"), 1 },
		{ "missing-cookie: id", COOKIE("sid=1; a=id=1; id2=1; id="), 1 },
		{ "missing-cookie: id", COOKIE("a=1; id=1"), 0 },
		{ "missing-cookie: id", AGENT("a"), 0 },
		{ "missing-cookie: id", AGENT("a") " 0.001", 0 },
		{ "missing-cookie: id", AGENT("a") " 0.001 \"a=1; i", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct access access = line_of("192.0.2.7", cases[i].request);

		load(cases[i].match, "0/s");
		judge(&access, NOW_NS);
		if (caught != cases[i].matches)
			fail_msg("%s on %s: %d", cases[i].match, cases[i].request, caught);
	}
}

static void a_source_is_caught_once_past_its_burst(void **state)
{
	load("", "1/min, burst: 5");
	assert_false(send_lines("192.0.2.7", 5, 0, NOW_NS));
	assert_false(send_lines("192.0.2.8", 5, 0, NOW_NS));
	assert_false(send_lines("192.0.2.8", 1, 60, NOW_NS + 60 * NS_PER_S));
	assert_true(send_lines("::ffff:192.0.2.7", 1, 0, NOW_NS));
	assert_false(send_lines("192.0.2.7", 1000, 0, NOW_NS));
	assert_false(send_lines("192.0.2.7", 5, 10, NOW_NS + QUIET_NS));
	assert_true(send_lines("192.0.2.7", 1, 10, NOW_NS + QUIET_NS));

	assert_false(send_lines("2001:db8::1", 5, 0, NOW_NS));
	assert_false(send_lines("2001:db8:0:1::1", 5, 0, NOW_NS));
	assert_true(send_lines("2001:db8::2", 1, 0, NOW_NS));
	assert_false(send_lines("unix:", 100, 0, NOW_NS));
}

static void a_backlog_catches_only_those_who_were_fast(void **state)
{
	load("", "10/s, burst: 1");
	for (int second = 0; second < 600; second++)
		assert_false(send_lines("192.0.2.7", 10, second, LATER_NS));
	assert_false(send_lines("192.0.2.7", 10, 300, LATER_NS));
	assert_true(send_lines("192.0.2.8", 12, 0, LATER_NS));
}

static void slow_requests_are_charged_to_their_own_time(void **state)
{
	load("", "1/min, burst: 5");
	assert_false(send_lines("192.0.2.7", 1, 100, LATER_NS));
	assert_false(send_lines("192.0.2.7", 5, 40, LATER_NS));
	assert_true(send_lines("192.0.2.7", 2, 40, LATER_NS));

	load("", "1/s, burst: 1");
	for (int second = 200; second >= 0; second--)
		assert_false(send_lines("192.0.2.8", 1, second, LATER_NS));
}

static void a_wrong_clock_neither_catches_nor_shields(void **state)
{
	load("", "1/s, burst: 5");
	assert_false(send_lines("192.0.2.7", 5, 3600, LATER_NS));
	assert_false(send_lines("192.0.2.7", 5, 0, NOW_NS));
	assert_true(send_lines("192.0.2.7", 1, 7200, NOW_NS));
}

static void a_crowd_does_not_push_out_a_heavy_source(void **state)
{
	struct access access = line_of("10.0.0.0", GET("/"));

	load("", "1/min, burst: 5");
	assert_false(send_lines("192.0.2.7", 5, 0, NOW_NS));
	for (int i = 0; i < 8 * RULE_SLOTS; i++) {
		access.client.address.high += 1ULL << 32;
		judge(&access, NOW_NS);
	}
	assert_int_equal(caught, 0);
	assert_true(send_lines("192.0.2.7", 1, 0, NOW_NS));
}

static void the_heaviest_path_of_a_confirmed_offender_is_reported(void **state)
{
	struct hits paths[REPORTED_PATHS];

	load("", "1/min, burst: 5");
	assert_true(send_lines("192.0.2.8", 50, 0, NOW_NS));
	assert_true(send_lines("192.0.2.7", 50, 0, NOW_NS));
	assert_int_equal(rule_engine_report(rule_engine, paths), 0);
	rule_engine_confirm(rule_engine, &last);
	for (int i = 0; i < 1000; i++) {
		char request[64];
		struct access access;

		snprintf(request, sizeof(request), GET("/%d"), i % 10 ? i : 0);
		access = line_of("192.0.2.7", request);
		judge(&access, NOW_NS);
	}
	assert_int_equal(rule_engine_report(rule_engine, paths), REPORTED_PATHS);
	assert_memory_equal(paths[0].text, "/0", 3);
	assert_int_equal(paths[0].score, 100);
	assert_int_equal(paths[1].score, 50);
	assert_int_equal(rule_engine_report(rule_engine, paths), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_rule_that_matches_is_the_one_that_catches),
		cmocka_unit_test(a_line_matches_by_what_the_server_made_of_it),
		cmocka_unit_test(a_source_is_caught_once_past_its_burst),
		cmocka_unit_test(a_backlog_catches_only_those_who_were_fast),
		cmocka_unit_test(slow_requests_are_charged_to_their_own_time),
		cmocka_unit_test(a_wrong_clock_neither_catches_nor_shields),
		cmocka_unit_test(a_crowd_does_not_push_out_a_heavy_source),
		cmocka_unit_test(the_heaviest_path_of_a_confirmed_offender_is_reported),
	};

	return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
