/* The formats of a list file. */
#include <sys/mman.h>

#include "policy/lists/listfile.h"
#include "unit.h"

#define BOTH "192.0.2.0/24 2001:db8::/32 "

static int print_range(void *context, const struct range *range, struct error *err)
{
	fprintf(context, "%s ", range_format(range).text);
	return 0;
}

static int read_bytes(const char *text, size_t len, char found[256], struct error *err)
{
	FILE *out = must(fmemopen(found, 256, "w"));
	int fd = memfd_create("list", 0), ret;
	char path[32];

	assert_int_equal(write(fd, text, len), len);
	snprintf(path, sizeof(path), "/dev/fd/%d", fd);
	ret = list_read(path, print_range, out, err);
	fclose(out);
	close(fd);
	return ret;
}

static void refuse(const struct refusal *refusal, size_t len)
{
	struct error err;
	char found[256];

	assert_refused(read_bytes(refusal->text, len, found, &err), &err, refusal);
}

static void lists_read_as_published(void **state)
{
	static const char *const cases[][2] = {
		{ "192.0.2.0/24\n2001:DB8::/32", BOTH },
		{ "\xef\xbb\xbf"
		  "192.0.2.0/24\r\n\r\n\xef\xbb\xbf  2001:db8::/32 \r\n",
		  BOTH },
		{ "192.0.2.0/24\r2001:db8::/32\r", BOTH },
		{ "224.0.0.0/3\n10.1.2.3/8", "224.0.0.0/3 10.0.0.0/8 " },
		{ "# 10.0.0.1\n; a\n// b\n192.0.2.0/24 ; SBL1\n2001:db8::/32# 10.0.0.1\n", BOTH },
		{ "Bad hosts, 25.12.2026 10:00:00\n\nnet,name\n\"192.0.2.0/24\",a\n,\n"
		  "2001:db8::/32,http://10.0.0.1/\n",
		  BOTH },
		{ "192.0.2.0-192.0.2.255\n2001:db8::/32\xc2\xa0\n", BOTH },
		{ "192.0.2.1 - 192.0.2.9 a\n192.0.2.1 to 192.0.2.8\n",
		  "192.0.2.1-192.0.2.9 192.0.2.1-192.0.2.8 " },
		{ "192.0.2.0,192.0.2.255,A B,http://a/\n", "192.0.2.0/24 " },
		{ "\"192.0.2.0\";\"192.0.2.255\"\n", "192.0.2.0/24 " },
		{ "Start\tEnd\n192.0.2.0\t192.0.2.255\t24\t-\n", "192.0.2.0/24 " },
		{ "2001:db8::, 2001:db8::ff\n", "2001:db8::/120 " },
		{ "192.0.2.0/24,192.0.2.0,192.0.2.255\n", "192.0.2.0/24 " },
		{ "192.0.2.1\t10\n192.0.2.2 ; 192.0.2.9\n192.0.2.3,192.0.2.3\n",
		  "192.0.2.1 192.0.2.2 192.0.2.3 " },
		{ "deny 192.0.2.0/24; DENY\t2001:db8::/32 ; # deny 10.0.0.1;\nallow all;\n", BOTH },
		{ "\xef\xbb\xbf\n [\"192.0.2.0/24\", \"2001:db8::/32\"]", BOTH },
		{ "{\"at\": \"2026-08-20T14:46:45.0\", \"by\": \"http://10.0.0.1/\", \"p\": "
		  "[{\"v4\": \"192.0.2.0\\/24\"}, {\"2001:db8::/32\": 1}]}",
		  BOTH },
		{ "{\"cidr\":\"192.0.2.0/24\"}\r\n{\"cidr\":\"2001:db8::/32\"}\n{\"records\":2}\n",
		  BOTH },
		{ "[{\"endIp\": \"192.0.2.255\", \"startIp\": \"192.0.2.0\"}]", "192.0.2.0/24 " },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char found[256] = "";
		struct error err;

		assert_accepted(read_bytes(cases[i][0], strlen(cases[i][0]), found, &err), &err);
		assert_string_equal(found, cases[i][1]);
	}
}

static void what_cannot_be_read_is_named(void **state)
{
	static const struct refusal cases[] = {
		{ "", "holds no address" },
		{ "# nothing today\n", "holds no address" },
		{ "404: Not Found\n", ":1: a line must start with an address" },
		{ "Too many requests\n", "holds no address" },
		{ "{\"error\": \"quota\"}", "holds no address" },
		{ "\n<!DOCTYPE html>\n192.0.2.1\n", "HTML" },
		{ "192.0.2.300\n192.0.2.1\n", ":1: \"192.0.2.300\"" },
		{ "192.0.2\n192.0.2.1\n", ":1: " },
		{ "l92.0.2.1\n192.0.2.1\n", ":1: " },
		{ "example.com\n192.0.2.1\n", ":1: " },
		{ "a\nb\nc\nd\ne\nf\n192.0.2.1\n", ":6: " },
		{ "192.0.2.1\r\n\r\nwords\r\n", ":3: a line must start with an address" },
		{ "192.0.2.0/33\n", "prefix length" },
		{ "192.0.2.0 /24\n", "must touch" },
		{ "192.0.2.1 - 9\n", "192.0.2.1-9" },
		{ "192.0.2.9,192.0.2.1\n", "ends before it starts" },
		{ "192.0.2.1,192.0.2.999\n", "192.0.2.999" },
		{ "192.0.2.1 203.0.113.1\n", "one entry a line" },
		{ "192.0.2.1,198.51.100.1,203.0.113.1\n", "one entry a line" },
		{ "192.0.2.0/24,203.0.113.0/24\n", "one entry a line" },
		{ "192.0.2.0\t255.255.255.0\n", "netmask" },
		{ "192.0.2.0/24\n198.51.100.0/2", ":2: \"198.51.100.0/2\" has bits" },
		{ "2001:db8:1::/48\n2001:db8::/3", ":2: \"2001:db8::/3\" has bits" },
		{ "deny 2001:db8::1/12", "cut short" },
		{ "allow 192.0.2.1;\ndeny 192.0.2.0/24;\n", ":1: a list cannot hold an exception" },
		{ "deny all;\ndeny 192.0.2.1;\n", ":1: \"all\"" },
		{ "deny 192.0.2.1 192.0.2.2;\n", "one address" },
		{ "\n[\n\"192.0.2.1\",\n\"192.0.2.300\"]", ":4: \"192.0.2.300\"" },
		{ "{\"a\":\"192.0.2.1\"}\n{\"a\":\n", ":3: invalid JSON" },
		{ "{\"a\":\"192.0.2.1\", \"a\":\"192.0.2.2\"}", "duplicate" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		refuse(&cases[i], strlen(cases[i].text));
	refuse(&(struct refusal){ "\xff\xfe"
				  "1\0"
				  "9\0",
				  "UTF-8" },
	       6);
}

static void sizes_are_bounded(void **state)
{
	char *text = must(malloc(LIST_MAX_JSON_BYTES + 1));

	memset(text, '\n', LIST_MAX_JSON_BYTES + 1);
	refuse(&(struct refusal){ text, "lines" }, LIST_MAX_LINES + 1);
	text[0] = '[';
	refuse(&(struct refusal){ text, "at most 32 MiB" }, LIST_MAX_JSON_BYTES + 1);
	memset(text, '#', LIST_MAX_LINE_BYTES + 1);
	refuse(&(struct refusal){ text, "holds no address" }, LIST_MAX_LINE_BYTES);
	refuse(&(struct refusal){ text, ":1: the line is longer" }, LIST_MAX_LINE_BYTES + 1);
	free(text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_read_as_published),
		cmocka_unit_test(what_cannot_be_read_is_named),
		cmocka_unit_test(sizes_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
