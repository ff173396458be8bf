#include "log_reading.h"

#define STAMP "2015-05-17T10:05:03.123456789Z "

static __u64 time_of(const char *line)
{
	return read_line(line).time_ns / NS_PER_S;
}

static void each_format_gives_the_fields_that_it_has(void **state)
{
	static const struct {
		const char *line, *agent;
		int duration_ms;
		const char *cookie;
	} cases[] = {
		{ COMMON, "", -1, "" },
		{ COMMON " \"-\" \"-\"\n", "", -1, "" },
		{ COMBINED, "agent/1 (x; y)", -1, "" },
		{ "\xef\xbb\xbf" COMBINED "\r\n", "agent/1 (x; y)", -1, "" },
		{ "example.com:443 " COMBINED, "agent/1 (x; y)", -1, "" },
		{ "127.0.1.1:80 " COMBINED, "agent/1 (x; y)", -1, "" },
		{ COMBINED " \"198.51.100.1\"", "agent/1 (x; y)", -1, "" },
		{ COMBINED " 12.034 \"id=1; b=2\"\r\n", "agent/1 (x; y)", 12034, "id=1; b=2" },
		{ COMBINED " 0.000 \"-\"", "agent/1 (x; y)", 0, "" },
		{ "May 17 10:05:03 web nginx[12]: " COMBINED, "agent/1 (x; y)", -1, "" },
		{ "2015-05-17T10:05:03.1+00:00 web nginx: " COMMON, "", -1, "" },
		{ "192.0.2.7  -  -  " TIME "  \"GET /a HTTP/1.1\"  404  12", "", -1, "" },
		{ "example.com " COMMON, "", -1, "" },
		{ COMMON " \"-\" \"never closed\n", "never closed", -1, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct access access = read_line(cases[i].line);

		assert_string_equal(prefix_format(&access.client).text, "192.0.2.7");
		assert_int_equal(access.time_ns / NS_PER_S, TIME_S);
		assert_int_equal(access.status, 404);
		assert_slice(access.text.method, "get");
		assert_slice(access.text.path, "/a");
		assert_slice(access.text.agent, cases[i].agent);
		assert_int_equal(access.duration_ms, cases[i].duration_ms);
		assert_slice(access.text.cookies, cases[i].cookie);
	}
}

static void clients_may_be_ipv6_or_mapped(void **state)
{
	struct access ipv6 = read_line("2001:DB8::80 - - " TIME " \"-\" 400 0");
	struct access mapped = read_line("::ffff:" COMMON);

	assert_string_equal(prefix_format(&ipv6.client).text, "2001:db8::80");
	assert_string_equal(prefix_format(&mapped.client).text, "192.0.2.7");
}

static void times_are_taken_to_utc(void **state)
{
	assert_int_equal(time_of("::1 - - [17/May/2015:15:35:03 +0530] \"-\" 200"), TIME_S);
	assert_int_equal(time_of("::1 - - [16/MAY/2015:23:05:03 -1100] \"-\" 200"), TIME_S);
	assert_int_equal(time_of("::1 - - [29/Feb/2040:00:00:00 +0000] \"-\" 200"), 2214086400);
}

static void a_request_may_be_anything(void **state)
{
	static const struct {
		const char *line, *method, *path;
	} cases[] = {
		{ HEAD "\"-\" 400 0", "", "" },
		{ HEAD "\"\" 400 0", "", "" },
		{ HEAD "\"\\x16\\x03\\x01\" 400 0", "", "" },
		{ HEAD "\"GET /old\" 400 0", "get", "/old" },
		{ HEAD "\"GET /a b\" 400 0", "get", "/a" },
		{ HEAD "\"POST /a b HTTP/2.0\" 400 0", "post", "/a" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct access access = read_line(cases[i].line);

		assert_slice(access.text.method, cases[i].method);
		assert_slice(access.text.path, cases[i].path);
		assert_int_equal(access.status, 400);
	}
}

static void a_client_cannot_shift_a_field(void **state)
{
	static const char *const texts[] = {
		"198.51.100.1 - - " FORGED,
		FORGED " \\\"GET / HTTP/1.1\\\" 200 1",
		FORGED " \\x22GET / HTTP/1.1\\x22 200 1",
		"x\\\" 200 1 \\\"-\\\" \\\"y\\\" 9.999 \\\"z",
		"ends in a backslash\\\\",
		"\\\\\\\" 200 ",
	};
	char line[1024];

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		const char *text = texts[i];
		struct access access;

		snprintf(line, sizeof(line),
			 "192.0.2.7 - %s " TIME " \"GET /%s\" 401 0 \"%s\" \"%s\" 0.005 \"%s\"",
			 text, text, text, text, text);
		access = read_line(line);
		assert_string_equal(prefix_format(&access.client).text, "192.0.2.7");
		assert_int_equal(access.time_ns / NS_PER_S, TIME_S);
		assert_int_equal(access.status, 401);
		assert_int_equal(access.duration_ms, 5);
		assert_int_equal(access.text.cookies.length, access.text.agent.length);
	}
	/* Apache's way to write an empty user name. */
	assert_int_equal(read_line("::1 - \"\" " TIME " \"GET /\" 401 0").status, 401);
}

static void other_lines_are_unreadable(void **state)
{
	static const char *const lines[] = {
		"example.com 192.0.2.7 - " TIME " \"-\" 200 0",
		"192.0.2.0/24 - - " TIME " \"-\" 200 0",
		"192.0.2.7, 192.0.2.8 - - " TIME " \"-\" 200 0",
		"::1 ] \"-\" 200 0",
		"::1 - - [31/Feb/2015:10:05:03 +0000] \"-\" 200 0",
		"::1 - - [17/Mai/2015:10:05:03 +0000] \"-\" 200 0",
		"::1 - - [17/May/2015:24:05:03 +0000] \"-\" 200 0",
		"::1 - - [17/May/2015:10:05:61 +0000] \"-\" 200 0",
		"::1 - - [17/May/1969:10:05:03 +0000] \"-\" 200 0",
		"::1 - - [17/May/9999:10:05:03 +0000] \"-\" 200 0",
		"::1 - - [17/May/2015:10:05:03 00000] \"-\" 200 0",
		HEAD "\"GET / 200 0",
		HEAD "\"GET /\" 2000 0",
		COMBINED "\r" COMBINED,
	};

	assert_int_equal(outcome(" \r\n"), LINE_SKIPPED);
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		if (outcome(lines[i]) != LINE_UNREADABLE)
			fail_msg("accepted: %s", lines[i]);
}

/* The first may be the Host header, which would let a client name anyone. */
static void a_line_that_starts_with_two_addresses_is_unreadable(void **state)
{
	assert_int_equal(outcome("203.0.113.8 " COMBINED), LINE_UNREADABLE);
	read_line("example.com " COMBINED);
	assert_int_equal(outcome("x 203.0.113.8 - - " COMBINED), LINE_UNREADABLE);
	assert_int_equal(outcome("203.0.113.8 - - " COMBINED), LINE_UNREADABLE);
	use("$host $remote_addr - $remote_user [$time_local] \"$request\" $status");
	assert_int_equal(read_line("203.0.113.8 " COMBINED).client.address.high,
			 read_line("example.com " COMBINED).client.address.high);
}

static void nothing_is_read_beyond_the_length(void **state)
{
	static const char line[] = COMBINED " 0.001 \"a=b\"";
	struct access access;

	for (size_t length = 1; length < sizeof(line); length++) {
		enum log_line read = log_parse(parser, line, length, &access);

		if (length < strlen(HEAD) || length >= strlen(COMMON))
			assert_int_equal(read == LINE_READ, length >= strlen(COMMON));
		if (read == LINE_READ)
			assert_int_equal(access.text.cookies.length,
					 length == strlen(line) ? 3 : 0);
	}
}

static const struct {
	const char *format, *line;
} samples[] = {
	{ "caddy", "{'ts':1431857103.25,'request':{'remote_ip':'192.0.2.7','method':'GET',"
		   "'headers':{'remote_ip':['203.0.113.8']},'uri':'/a?b'},'status':404}" },
	{ "traefik", "{'ClientAddr':'192.0.2.7:4000','ClientHost':'203.0.113.8',"
		     "'DownstreamStatus':404,'RequestMethod':'GET','RequestPath':'/a',"
		     "'StartUTC':'2015-05-17T10:05:03.000000001Z'}" },
	{ "haproxy", "May 17 10:05:03 lb haproxy[1]: 192.0.2.7:4000 [17/May/2015:10:05:03.120] web "
		     "app/one 0/0/1/2/3 404 12 - - ---- 1/1/0/0/0 0/0 'GET /#61 HTTP/1.1'" },
	{ "nginx-json", "{'time_local':'17/May/2015:10:05:03 +0000','remote_addr':'192.0.2.7',"
			"'request':'GET \\/a HTTP/1.1','status':'404'}" },
	{ "alb",
	  "h2 2015-05-17T10:05:03.1Z app/a/0 192.0.2.7:4100 198.51.100.4:80 0.001 0.010 0.000 404 "
	  "200 9 5 'GET https://shop.example:443/a?b HTTP/2.0' 'A/1' - - 'Root=1'" },
	{ "elb", "2015-05-17T10:05:03.100000Z shop 192.0.2.7:4100 - -1 -1 -1 404 - 0 0 'GET "
		 "http://shop.example:80/a HTTP/1.1' '-' - -" },
	{ "{address: c.ip, time: t, status: s, request: r}",
	  "{'ip':'203.0.113.8','c':{'ip':'192.0.2.7'},'t':1431857103000,'s':404,'r':'GET /a'}" },
	{ "$time_iso8601|$remote_addr|$request_method|$status|$uri$is_args$args",
	  "2015-05-17T12:05:03+02:00|192.0.2.7|GET|404|/a?b" },
	{ "log_format main '$msec \"$http_x_forwarded_for\" '\n '$remote_addr \"$request\" "
	  "$status';",
	  "1431857103.000 '203.0.113.8' 192.0.2.7 'GET /a HTTP/2.0' 404" },
	{ "combined", "{'log':'192.0.2.7 - - " TIME " \\'GET /a HTTP/1.1\\' 404 1\\n',"
		      "'stream':'stdout','time':'2015-05-17T10:05:03Z'}" },
};

static void every_format_gives_the_same_request(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		struct access access;

		use(samples[i].format);
		access = read_line(double_quoted(samples[i].line));
		assert_string_equal(prefix_format(&access.client).text, "192.0.2.7");
		assert_int_equal(access.time_ns / NS_PER_S, TIME_S);
		assert_int_equal(access.status, 404);
		assert_slice(access.text.method, "get");
		assert_slice(access.text.path, "/a");
	}
}

static void every_format_is_read_behind_every_prefix(void **state)
{
	static const char *const prefixes[] = {
		STAMP "stdout F ",
		"2015-05-17T12:05:03.5+02:00 stderr F ",
		STAMP,
		"2015-05-17T10:05:03Z ",
		"[pod/web-5d9c/nginx] ",
		"[pod/web-5d9c/nginx] " STAMP,
		"web-1  | ",
		"web_1 | ",
		"web-1  | " STAMP,
		"\033[36mweb-1  | \033[0m",
		"\033[33;1mweb_1     |\033[0m ",
		STAMP "web.1.k3x@node    | ",
	};
	char line[1024];

	for (size_t i = 0; i < ARRAY_SIZE(samples) - 1; i++) {
		for (size_t j = 0; j < ARRAY_SIZE(prefixes); j++) {
			struct access access;

			use(samples[i].format);
			snprintf(line, sizeof(line), "%s%s\r\n", prefixes[j],
				 double_quoted(samples[i].line));
			access = read_line(line);
			assert_string_equal(prefix_format(&access.client).text, "192.0.2.7");
			assert_int_equal(access.time_ns / NS_PER_S, TIME_S);
			assert_slice(access.text.path, "/a");
			if (i < 5)
				assert_non_null(
					strstr(log_advice(log_diagnose(line, strlen(line))).text,
					       samples[i].format));
			assert_int_equal(outcome(prefixes[j]), LINE_SKIPPED);
		}
	}
}

static void a_prefix_does_not_pass_for_the_first_field(void **state)
{
	static const char *const lines[] = { "[pod/a/b] 203.0.113.8 " COMMON,
					     STAMP "203.0.113.8 " COMMON };

	use("$host $remote_addr $remote_user [$time_local]");
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_client(lines[i], "192.0.2.7");
	use("$host | $remote_addr | $http_referer | $msec");
	assert_client("shop | 192.0.2.7 | 203.0.113.8 | x | 1431857103.000", "192.0.2.7");
	assert_client("web-1  | 203.0.113.8 | 192.0.2.7 | x | 1431857103.000", "192.0.2.7");
	use("");
	assert_client("2015-05-17T10:05:03Z 2001:db8:: - - " TIME " \"-\" 400 0", "2001:db8::");
}

static void a_piece_of_a_cri_line_is_not_a_line(void **state)
{
	struct access access;

	assert_int_equal(outcome(STAMP "stdout P " COMMON " \"-\" \"a \n"), LINE_SKIPPED);
	assert_int_equal(outcome(STAMP "stderr F a notice\n"), LINE_UNREADABLE);
	access = read_line(STAMP "stdout F  203.0.113.8 - - " FORGED "\"\n");
	assert_string_equal(prefix_format(&access.client).text, "192.0.2.7");
	assert_slice(access.text.agent, "a  203.0.113.8 - - [01/jan/2001:00:00:00 +0000]");
}

static void the_advice_names_the_preset_that_fits(void **state)
{
	for (size_t i = 0; i < 5; i++) {
		const char *line = double_quoted(samples[i].line);

		assert_int_equal(outcome(line), LINE_UNREADABLE);
		assert_non_null(strstr(log_advice(log_diagnose(line, strlen(line))).text,
				       samples[i].format));
	}
}

static void a_piece_of_a_docker_line_is_not_a_line(void **state)
{
	struct access access;

	assert_int_equal(outcome(double_quoted("{'log':'192.0.2.7 - - " TIME " \\'GET /',"
					       "'stream':'stdout'}")),
			 LINE_SKIPPED);
	access = read_line(double_quoted("{'log':'203.0.113.8 - - " FORGED " \\' 404 1\\n',"
					 "'stream':'stdout'}"));
	assert_string_equal(prefix_format(&access.client).text, "192.0.2.7");
}

#define JSON_LINE(agent) \
	"{'remote_addr':'192.0.2.7','msec':1431857103,'http_user_agent':'" agent "','status':404}"

static void no_text_of_a_client_hides_a_json_line(void **state)
{
	static const char *const cases[][2] = {
		{ JSON_LINE("a\xff\xc3"), "a\xff\xc3" },
		{ JSON_LINE("\xff\\u00e9\\t"), "\xff\xc3\xa9\t" },
		{ JSON_LINE("\\ud800 bot"), "\\ud800 bot" },
		{ JSON_LINE("\\\\"), "\\" },
	};

	use("nginx-json");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct access access = read_line(double_quoted(cases[i][0]));

		assert_slice(access.text.agent, cases[i][1]);
		assert_int_equal(access.status, 404);
	}
}

static void a_json_line_must_be_one_whole_object(void **state)
{
	static const char *const lines[] = {
		JSON_LINE("a") JSON_LINE("b"), JSON_LINE("a") "}",     JSON_LINE("a' 'b"),
		JSON_LINE("a','b':nul,'c':'"), JSON_LINE("a','b':['"), JSON_LINE("a'"),
	};

	use("nginx-json");
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_int_equal(outcome(double_quoted(lines[i])), LINE_UNREADABLE);
}

static void a_format_that_lets_a_client_name_anyone_is_refused(void **state)
{
	static const struct refusal refusals[] = {
		{ "$http_x_forwarded_for [$time_local]", "realip" },
		{ "$http_host $remote_addr [$time_local]", "$http_host" },
		{ "log_format a escape=none '$remote_addr $msec';", "forge" },
		{ "$remote_addr $status", "$time_local" },
		{ "{address: ip, when: ts}", "\"when\"" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
		struct error err;

		free(parser);
		assert_refused(log_parser_new(refusals[i].text, &parser, &err), &err, &refusals[i]);
	}
}

static void a_nat64_client_is_its_ipv4_address(void **state)
{
	struct access access = read_line("64:ff9b::" COMMON);

	assert_string_equal(prefix_format(&access.client).text, "192.0.2.7");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_format_gives_the_fields_that_it_has),
		TEST(clients_may_be_ipv6_or_mapped),
		TEST(times_are_taken_to_utc),
		TEST(a_request_may_be_anything),
		TEST(a_client_cannot_shift_a_field),
		TEST(other_lines_are_unreadable),
		TEST(a_line_that_starts_with_two_addresses_is_unreadable),
		TEST(nothing_is_read_beyond_the_length),
		TEST(every_format_gives_the_same_request),
		TEST(every_format_is_read_behind_every_prefix),
		TEST(a_prefix_does_not_pass_for_the_first_field),
		TEST(a_piece_of_a_cri_line_is_not_a_line),
		TEST(the_advice_names_the_preset_that_fits),
		TEST(a_piece_of_a_docker_line_is_not_a_line),
		TEST(no_text_of_a_client_hides_a_json_line),
		TEST(a_json_line_must_be_one_whole_object),
		TEST(a_format_that_lets_a_client_name_anyone_is_refused),
		TEST(a_nat64_client_is_its_ipv4_address),
	};

	setenv("TZ", "UTC", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
