#include "tests/unit/unit.h"

static struct prefix prefix(const char *text)
{
	struct prefix result;
	struct error err;

	assert_accepted(prefix_parse(text, &result, &err), &err);
	return result;
}

static struct range range(const char *text)
{
	struct range result;
	struct error err;

	assert_accepted(range_parse(text, &result, &err), &err);
	return result;
}

static void ipv4_takes_the_top_bits(void **state)
{
	struct range host = range("192.0.2.1");

	assert_false(host.ipv6);
	assert_int_equal(host.first.high, 0xc000020100000000);
	assert_int_equal(host.first.low, 0);
	assert_int_equal(host.last.high, 0xc0000201ffffffff);
	assert_int_equal(host.last.low, UINT64_MAX);
}

static void ranges_are_written_in_their_shortest_form(void **state)
{
	static const char *const cases[][2] = {
		{ "192.0.2.1/32", "192.0.2.1" },
		{ "192.0.2.77/24", "192.0.2.0/24" },
		{ "192.0.2.77/0", "0.0.0.0/0" },
		{ "::/0", "::/0" },
		{ "2001:DB8:0:0:ffff::1/65", "2001:db8:0:0:8000::/65" },
		{ "::ffff:192.0.2.1", "192.0.2.1" },
		{ "::ffff:192.0.2.1/120", "192.0.2.0/24" },
		{ "::ffff:192.0.2.1/95", "::fffe:0:0/95" },
		{ "192.0.2.0 - 192.0.2.255", "192.0.2.0/24" },
		{ "192.0.2.1-192.0.2.2", "192.0.2.1-192.0.2.2" },
		{ "192.0.2.0-192.0.2.2", "192.0.2.0-192.0.2.2" },
		{ "2001:db8:1111:2222:3333:4444:5555:6666-2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff",
		  "2001:db8:1111:2222:3333:4444:5555:6666-2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct range read = range(cases[i][0]);

		assert_string_equal(range_format(&read).text, cases[i][1]);
	}
}

static void bad_addresses_are_refused(void **state)
{
	static const struct refusal cases[] = {
		{ "", "not an IP" },
		{ "192.0.2", "not an IP" },
		{ "192.0.2.010", "not an IP" },
		{ "example.org", "not an IP" },
		{ "fe80::1%eth0", "not an IP" },
		{ "1111:2222:3333:4444:5555:6666:7777:8888:9999:aaaa", "not an IP" },
		{ "192.0.2.0/", "0 to 32" },
		{ "192.0.2.0/33", "0 to 32" },
		{ "192.0.2.0/+8", "0 to 32" },
		{ "::/129", "0 to 128" },
		{ "::/256", "0 to 128" },
		{ "192.0.2.1-", "not an IP" },
		{ "192.0.2.0/24-192.0.3.0", "not an IP" },
		{ "192.0.2.2-192.0.2.1", "ends before" },
		{ "192.0.2.1-ffff::", "mixes" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct range result;
		struct error err;

		assert_refused(range_parse(cases[i].text, &result, &err), &err, &cases[i]);
	}
}

static void containment_and_overlap_keep_to_a_family(void **state)
{
	static const struct {
		const char *a, *b;
		bool contains, overlaps;
	} cases[] = {
		{ "192.0.2.0/24", "192.0.2.255", true, true },
		{ "192.0.2.0/24", "192.0.3.0", false, false },
		{ "192.0.2.0/24", "192.0.1.255", false, false },
		{ "192.0.2.0/25", "192.0.2.0/24", false, true },
		{ "2001:db8::1", "2001:db8::1", true, true },
		{ "2001:db8::/127", "2001:db8::2", false, false },
		{ "::/0", "192.0.2.1", false, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct prefix outer = prefix(cases[i].a), inner = prefix(cases[i].b);
		struct range a = range(cases[i].a), b = range(cases[i].b);

		assert_int_equal(prefix_contains(&outer, &inner), cases[i].contains);
		assert_int_equal(range_overlaps(&a, &b), cases[i].overlaps);
	}
}

static void bytes_are_in_network_order(void **state)
{
	static const __u8 bytes[] = { 192, 0, 2, 1, 0xee };
	struct prefix host = prefix_from_bytes(bytes, false);
	__u8 back[] = { 0, 0, 0, 0, 0xee };

	assert_string_equal(prefix_format(&host).text, "192.0.2.1");
	prefix_to_bytes(&host, back);
	assert_memory_equal(back, bytes, sizeof(bytes));
}

static void only_a_whole_nat64_address_is_an_ipv4_client(void **state)
{
	static const char *const cases[][2] = {
		{ "64:ff9b::192.0.2.7", "192.0.2.7" },
		{ "64:FF9B::c000:207/128", "192.0.2.7" },
		{ "64:ff9b::", "0.0.0.0" },
		{ "64:ff9b::ffff:ffff", "255.255.255.255" },
		{ "64:ff9b::/96", "64:ff9b::/96" },
		{ "64:ff9b::c000:206/127", "64:ff9b::c000:206/127" },
		{ "64:ff9b::1:c000:207", "64:ff9b::1:c000:207" },
		{ "64:ff9b:1::c000:207", "64:ff9b:1::c000:207" },
		{ "2001:db8::c000:207", "2001:db8::c000:207" },
		/* This has the prefix's bits. */
		{ "0.100.255.155", "0.100.255.155" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct prefix client = prefix_as_client(prefix(cases[i][0]));

		assert_string_equal(prefix_format(&client).text, cases[i][1]);
	}
}

static void parsing_leaves_nat64_addresses_as_ipv6(void **state)
{
	assert_true(prefix("64:ff9b::192.0.2.7").ipv6);
	assert_true(range("64:ff9b::192.0.2.7").ipv6);
	assert_true(range("64:ff9b::/96").ipv6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ipv4_takes_the_top_bits),
		cmocka_unit_test(ranges_are_written_in_their_shortest_form),
		cmocka_unit_test(bad_addresses_are_refused),
		cmocka_unit_test(containment_and_overlap_keep_to_a_family),
		cmocka_unit_test(bytes_are_in_network_order),
		cmocka_unit_test(only_a_whole_nat64_address_is_an_ipv4_client),
		cmocka_unit_test(parsing_leaves_nat64_addresses_as_ipv6),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
