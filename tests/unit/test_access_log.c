#include "accesslog/access_log.h"
#include "tests/unit/unit.h"

#define TIME "[17/May/2015:10:05:03 +0000]"
#define TIME_S 1431857103
#define HEAD "192.0.2.7 - - " TIME " "
#define COMMON HEAD "\"GET /a?b=c HTTP/1.1\" 404 12"
#define COMBINED COMMON " \"http://example.com/\" \"Agent/1 (x; y)\""
#define FORGED "[01/Jan/2001:00:00:00 +0000]"

static struct access read_line(const char *line)
{
	struct access access;

	if (!access_log_parse(line, strlen(line), &access))
		fail_msg("unreadable: %s", line);
	return access;
}

static void assert_slice(struct slice slice, const char *expected)
{
	if (slice.length != strlen(expected) || memcmp(slice.text, expected, slice.length) != 0)
		fail_msg("\"%.*s\" is not \"%s\"", (int)slice.length, slice.text, expected);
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
		{ COMBINED, "Agent/1 (x; y)", -1, "" },
		{ "\xef\xbb\xbf" COMBINED "\r\n", "Agent/1 (x; y)", -1, "" },
		{ "example.com:443 " COMBINED, "Agent/1 (x; y)", -1, "" },
		{ "127.0.1.1:80 " COMBINED, "Agent/1 (x; y)", -1, "" },
		{ COMBINED " \"198.51.100.1\"", "Agent/1 (x; y)", -1, "" },
		{ COMBINED " 12.034 \"id=1; b=2\"\r\n", "Agent/1 (x; y)", 12034, "id=1; b=2" },
		{ COMBINED " 0.000 \"-\"", "Agent/1 (x; y)", 0, "" },
		{ COMMON " \"-\" \"never closed\n", "never closed", -1, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct access access = read_line(cases[i].line);

		assert_string_equal(prefix_format(&access.client).text, "192.0.2.7");
		assert_int_equal(access.time_s, TIME_S);
		assert_int_equal(access.status, 404);
		assert_slice(access.method, "GET");
		assert_slice(access.path, "/a?b=c");
		assert_slice(access.agent, cases[i].agent);
		assert_int_equal(access.duration_ms, cases[i].duration_ms);
		assert_slice(access.cookie, cases[i].cookie);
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
	assert_int_equal(read_line("::1 - - [17/May/2015:15:35:03 +0530] \"-\" 200").time_s,
			 TIME_S);
	assert_int_equal(read_line("::1 - - [16/MAY/2015:23:05:03 -1100] \"-\" 200").time_s,
			 TIME_S);
	assert_int_equal(read_line("::1 - - [29/Feb/2040:00:00:00 +0000] \"-\" 200").time_s,
			 2214086400);
}

static void a_request_may_be_anything(void **state)
{
	static const struct {
		const char *line, *method, *path;
	} cases[] = {
		{ HEAD "\"-\" 400 0", "", "" },
		{ HEAD "\"\" 400 0", "", "" },
		{ HEAD "\"\\x16\\x03\\x01\" 400 0", "", "" },
		{ HEAD "\"GET /old\" 400 0", "GET", "/old" },
		{ HEAD "\"GET /a b\" 400 0", "GET", "/a b" },
		{ HEAD "\"POST /a b HTTP/2.0\" 400 0", "POST", "/a b" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct access access = read_line(cases[i].line);

		assert_slice(access.method, cases[i].method);
		assert_slice(access.path, cases[i].path);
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
		assert_int_equal(access.time_s, TIME_S);
		assert_int_equal(access.status, 401);
		assert_slice(access.agent, text);
		assert_int_equal(access.duration_ms, 5);
		assert_slice(access.cookie, text);
	}
	/* Apache's way to write an empty user name. */
	assert_int_equal(read_line("::1 - \"\" " TIME " \"GET /\" 401 0").status, 401);
}

static void other_lines_are_unreadable(void **state)
{
	static const char *const lines[] = {
		"",
		"example.com 192.0.2.7 - " TIME " \"-\" 200 0",
		"unix: - 192.0.2.7 " TIME " \"-\" 200 0",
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
		HEAD "\"GET /\" - 0",
		COMBINED "\r" COMBINED,
	};
	struct access access;

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		if (access_log_parse(lines[i], strlen(lines[i]), &access))
			fail_msg("accepted: %s", lines[i]);
}

/* The first may be the Host header, which would let a client name anyone. */
static void a_line_that_starts_with_two_addresses_is_unreadable(void **state)
{
	static const char line[] = "203.0.113.8 " COMBINED;
	struct access access;

	assert_false(access_log_parse(line, strlen(line), &access));
	assert_false(access_log_parse_strict(line, strlen(line), &access));
}

static void nothing_is_read_beyond_the_length(void **state)
{
	static const char line[] = COMBINED " 0.001 \"a\\\"b\"";
	struct access access;

	for (size_t length = 0; length < sizeof(line); length++) {
		bool readable = access_log_parse(line, length, &access);

		assert_int_equal(readable, length >= strlen(COMMON) - strlen(" 12"));
		if (readable)
			assert_true(access.cookie.text + access.cookie.length <= line + length);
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
		cmocka_unit_test(each_format_gives_the_fields_that_it_has),
		cmocka_unit_test(clients_may_be_ipv6_or_mapped),
		cmocka_unit_test(times_are_taken_to_utc),
		cmocka_unit_test(a_request_may_be_anything),
		cmocka_unit_test(a_client_cannot_shift_a_field),
		cmocka_unit_test(other_lines_are_unreadable),
		cmocka_unit_test(a_line_that_starts_with_two_addresses_is_unreadable),
		cmocka_unit_test(nothing_is_read_beyond_the_length),
		cmocka_unit_test(a_nat64_client_is_its_ipv4_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
