/* `query`, `header`, `not` and files of user agents, on requests as logs give them. */
#include <sodium.h>

#include "policy/lists/lists.h"
#include "tests/unit/log_reading.h"

#define POLICY(match) \
	"gate: {listen: /g}\nlimits: {name: a, at: gate, rate: 1/s, match: {" match "}}"
#define CADDY(headers)                                                                     \
	"{'ts': 1700000000, 'request': {'remote_ip': '192.0.2.7', 'uri': '/', 'headers': " \
	"{" headers "}}}"

static bool fits(const char *text, struct access access)
{
	struct policy *policy = parsed(text);
	bool result = limit_classes_that_fit(policy->limits, &access.text);

	policy_free(policy);
	return result;
}

static void a_query_is_decoded_as_applications_do(void **state)
{
	static const struct {
		const char *policy, *target;
		bool fits;
	} cases[] = {
		{ POLICY("query: do=diff"), "/?id=a&do=diff", true },
		{ POLICY("query: do=diff"), "/?%64o=D%69ff", true },
		{ POLICY("query: do=diff"), "/?do=show&&do=diff&", true },
		{ POLICY("query: do=diff"), "/?+do=diff#x", true },
		{ POLICY("query: do=diff"), "/?do%5B0%5D=diff", true },
		{ POLICY("query: do=diff"), "/?p=repo;do=diff", true },
		{ POLICY("query: do=diff"), "http://a.example?do=diff", true },
		{ POLICY("query: do=diff"), "/?do=diffs", false },
		{ POLICY("query: do=diff"), "/?undo=diff", false },
		{ POLICY("query: do=diff"), "/?x=1%26do=diff", false },
		{ POLICY("query: do=diff"), "/?do%3Ddiff", false },
		{ POLICY("query: do=diff"), "/do=diff", false },
		{ POLICY("query: do=diff"), "/#?do=diff", false },
		{ POLICY("query: q"), "/?q", true },
		{ POLICY("query: q"), "/?qq=q", false },
		{ POLICY("query: q="), "/?q=a", false },
		{ POLICY("query: 'q=*a b*'"), "/?q=%zz+a+b%", true },
		{ POLICY("query: 'q=a;b'"), "/?q=a;b", true },
		{ POLICY("query: 'q=é*'"), "/?q=%C3%89t%00", true },
		{ POLICY("query: [x, 'utm_*']"), "/?utm_source=a", true },
		{ POLICY("query: '*'"), "/?", false },
		{ POLICY("query: {other-than: [id, do]}"), "/?id=1&do=2", false },
		{ POLICY("query: {other-than: [id, do]}"), "/?id=1&x9", true },
		{ POLICY("not: {query: q, path: /A}"), "/a?q", false },
		{ POLICY("not: {query: q, path: /A}"), "/b?q", true },
		{ POLICY("not: [{query: q}, {path: /a}]"), "/b?q", false },
	};
	char line[256];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		snprintf(line, sizeof(line), HEAD "\"GET %s HTTP/1.1\" 200 1", cases[i].target);
		if (fits(cases[i].policy, read_line(line)) != cases[i].fits)
			fail_msg("%s: %s", cases[i].target, cases[i].policy);
	}
}

static void headers_come_from_each_kind_of_log(void **state)
{
	static const struct {
		const char *format, *line, *policy;
		bool fits;
	} cases[] = {
		{ "caddy", CADDY("'X-A': ['no', 'Yes!']"), POLICY("header: {x-a: 'yes*'}"), true },
		{ "caddy", CADDY("'X-A': ['yes!']"), POLICY("header: {x-a: 'yes'}"), false },
		{ "caddy", CADDY("'X-A': ['b']"), POLICY("header: {X-A: [a, b], X-B: ''}"), true },
		{ "caddy", CADDY("'X-A': ['b']"), POLICY("header: {X-A: b, X-B: '*'}"), false },
		{ "caddy", CADDY("'Cookie': []"), POLICY("header: {Cookie: '*'}"), true },
		{ "caddy", CADDY("'Cookie': []"), POLICY("header: {Cookie: ''}"), false },
		{ "", COMBINED, POLICY("header: {Referer: '*example.com/', User-Agent: 'agent/*'}"),
		  true },
		{ "", COMMON " '-' '-'", POLICY("header: {Referer: ''}"), true },
		{ "$remote_addr $msec '$http_x_key'", "192.0.2.7 1700000000 'a\\x22'",
		  POLICY("header: {X-Key: 'a\"'}"), true },
		{ "nginx-json",
		  "{'remote_addr': '192.0.2.7', 'msec': 1700000000, 'http_x_key': ''}",
		  POLICY("header: {X-Key: ''}"), true },
		{ "nginx-json", "{'remote_addr': '192.0.2.7', 'msec': 1700000000, 'args': 'q=1'}",
		  POLICY("query: q"), true },
		{ "", COMMON " '-' '\\xC3\\x89Bot'", POLICY("user-agent: Ébot"), true },
		/* What a log does not show is neither present nor absent. */
		{ "", COMBINED, POLICY("header: {Accept: ''}"), false },
		{ "", COMBINED, POLICY("not: {header: {Accept: '*'}}"), false },
		{ "", COMMON, POLICY("header: {Referer: ''}"), false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		use(double_quoted(cases[i].format));
		if (fits(cases[i].policy, read_line(double_quoted(cases[i].line))) != cases[i].fits)
			fail_msg("%s: %s", cases[i].line, cases[i].policy);
	}
}

static void a_log_of_bare_paths_is_known_to_lack_the_query(void **state)
{
	use("$remote_addr $msec $uri");
	assert_false(read_line("192.0.2.7 1700000000 /a").logged >> LOG_QUERY & 1);
	use("$remote_addr $msec $uri$is_args$args");
	assert_true(read_line("192.0.2.7 1700000000 /a").logged >> LOG_QUERY & 1);
	use("$remote_addr $msec $uri $args");
	assert_slice(read_line("192.0.2.7 1700000000 /a q=1").text.query, "q=1");
}

static void what_could_never_match_is_refused(void **state)
{
	static const struct refusal refusals[] = {
		{ POLICY("query: '?do=diff'"), "one parameter" },
		{ POLICY("query: 'a=1&b=2'"), "one parameter" },
		{ POLICY("query: 'q=a%20b'"), "decoded" },
		{ POLICY("query: ''"), "empty pattern" },
		{ POLICY("query: {do: diff}"), "NAME=VALUE" },
		{ POLICY("path: '/a?do=diff'"), "under \"query\"" },
		{ POLICY("header: Referer"), "keys and values" },
		{ POLICY("header: {}"), "name a header" },
		{ POLICY("header: {Referer: }"), "needs a pattern" },
		{ POLICY("header: {'A B': c}"), "name of a header" },
		{ POLICY("header: {a: b, A: c}"), "twice" },
		{ POLICY("not: {}"), "no request" },
		{ POLICY("not: {source: 10.0.0.0/8}"), "except" },
		{ POLICY("not: {not: {path: /a}}"), "unknown key" },
		{ POLICY("user-agent: {file: a}"), "did you mean \"files\"" },
		{ "limits: {name: a, rate: 1/s, match: {query: q}}", "at: gate" },
		{ "limits: {name: a, rate: 1/s, match: {not: {path: /a}}}", "at: gate" },
		{ "groups: {g: {dns: com}}", "whole domain" },
		{ "groups: {g: {dns: 8.8.8.8}}", "not a domain" },
		{ "groups: {g: {dns: 'https://googlebot.com'}}", "not a domain" },
		{ "groups: {g: {dns: '*'}}", "not a domain" },
	};
	struct policy *policy;
	struct error err;

	for (const struct refusal *it = refusals; it < refusals + ARRAY_SIZE(refusals); it++)
		assert_refused(policy_parse(it->text, strlen(it->text), "p", "/", &policy, &err),
			       &err, it);
}

static int read_names(const char *text, struct policy **policy, struct error *err)
{
	FILE *file = must(tmpfile());
	char yaml[256];
	int ret;

	fputs(text, file);
	fflush(file);
	snprintf(yaml, sizeof(yaml), POLICY("user-agent: {files: /proc/self/fd/%d}"), fileno(file));
	*policy = parsed(yaml);
	ret = agent_files_read(*policy, err);
	fclose(file);
	return ret;
}

static void names_are_read_as_people_save_them(void **state)
{
	static const char *const files[] = {
		"GPTBot\nBlack Hole\n",
		"\xef\xbb\xbf# Robots\r\n\r\n  GPTBot\t# since May\r\n\"Black Hole\";;\r\ngptbot/2",
		"User-agent: GPTBot\nUser-Agent: Black Hole\nDisallow: /\n",
		"```\n- GPTBot\n- Black\\ Hole\xc2\xa0\n```\n",
	};
	struct policy *policy;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		assert_accepted(read_names(files[i], &policy, &err), &err);
		assert_int_equal(policy->agent_lists[0]->name_count, 2);
		assert_string_equal(policy->agent_lists[0]->names[0], "black hole");
		assert_string_equal(policy->agent_lists[0]->names[1], "gptbot");
		policy_free(policy);
	}
}

static void a_file_that_is_no_list_of_names_is_refused(void **state)
{
	char *huge = repeated("", "crawler-number-#\n", 120000, "");
	const struct refusal refusals[] = {
		{ "# nothing\n", "holds no name" },
		{ "GPTBot\nSafari\n", ":2: \"safari\" is part of an ordinary browser's" },
		{ "GPTBot,OpenAI\n", "columns" },
		{ "{\"GPTBot\": {}}", "JSON" },
		{ "User-agent: Googlebot\nAllow: /\n", "lets a robot in" },
		{ "User-agent: *\nDisallow: /\n", "pattern" },
		{ "GPTBot\nx\n", "so short" },
		{ "caf\xe9 bot\n", "UTF-8" },
		{ huge, "over 2 MiB" },
	};
	struct policy *policy;
	struct error err;

	for (const struct refusal *it = refusals; it < refusals + ARRAY_SIZE(refusals); it++) {
		assert_refused(read_names(it->text, &policy, &err), &err, it);
		policy_free(policy);
	}
	free(huge);
}

static void random_text(char *text, size_t least, size_t most)
{
	size_t length = least + randombytes_uniform(most - least + 1);

	for (size_t i = 0; i < length; i++)
		text[i] = "qxz-\xc3"[randombytes_uniform(5)];
	text[length] = '\0';
}

/* With few letters, names often begin with one another, and end where the user agent does. */
static void the_index_finds_what_a_plain_search_does(void **state)
{
	struct agent_list *list = must(calloc(1, sizeof(*list)));
	char names[300][9], agent[16];
	int found = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		random_text(names[i], i < 3 ? 3 : 4, i < 3 ? 3 : 8);
		agent_list_add(list, slice_of(names[i]));
	}
	agent_list_index(list);
	for (int round = 0; round < 20000; round++) {
		bool expected = false;

		random_text(agent, 0, sizeof(agent) - 1);
		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			expected |= strstr(agent, names[i]) != NULL;
		assert_int_equal(agent_list_holds(list, slice_of(agent)), expected);
		found += expected;
	}
	assert_in_range(found, 2000, 18000);
	agent_list_free(list);
}

static void the_stored_text_carries_the_names(void **state)
{
	struct policy *policy, *back;
	struct error err;
	char *text, *again;

	assert_accepted(read_names("GPTBot\nYak\n", &policy, &err), &err);
	text = policy_format_stored(policy);
	back = parsed(text);
	again = policy_format_stored(back);
	assert_string_equal(again, text);
	assert_true(agent_list_holds(back->agent_lists[0], slice_of("a yak")));
	free(text);
	free(again);
	policy_free(policy);
	policy_free(back);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_query_is_decoded_as_applications_do),
		TEST(headers_come_from_each_kind_of_log),
		TEST(a_log_of_bare_paths_is_known_to_lack_the_query),
		TEST(what_could_never_match_is_refused),
		TEST(names_are_read_as_people_save_them),
		TEST(a_file_that_is_no_list_of_names_is_refused),
		TEST(the_index_finds_what_a_plain_search_does),
		TEST(the_stored_text_carries_the_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
