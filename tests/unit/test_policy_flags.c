/* Limit flags. */
#include "tests/unit/unit.h"

static struct policy *flagged(struct policy_flags flags)
{
	struct policy *policy;
	struct error err;

	assert_accepted(policy_from_flags(&flags, &policy, &err), &err);
	return policy;
}

static void no_limit_flags_make_no_limit(void **state)
{
	assert_formats_as(flagged((struct policy_flags){}), "limits: []\n");
	assert_formats_as(flagged((struct policy_flags){ .observe = true }),
			  "observe: true\nlimits: []\n");
}

static void flags_make_the_limit_named_default(void **state)
{
	struct policy_flags flags = {
		.rate = "20/s",
		.burst = "60",
		.count = "connections",
		.per = "flow",
		.protocol = "udp,tcp",
		.ports = "443,80",
		.allow = "192.0.2.0/24, ::1",
		.max_sources = "10k",
	};

	assert_formats_as(flagged(flags), "max-sources: 10000\n"
					  "groups:\n"
					  "  allow: { addresses: [192.0.2.0/24, \"::1\"] }\n"
					  "allow: [allow]\n"
					  "limits:\n"
					  "  - name: default\n"
					  "    match: { protocol: [tcp, udp], ports: [80, 443] }\n"
					  "    count: connections\n"
					  "    per: flow\n"
					  "    rate: 20/s\n"
					  "    burst: 60\n");
}

static void a_size_and_a_byte_count_imply_each_other(void **state)
{
	static const char bytes[] = "limits:\n"
				    "  - name: default\n"
				    "    count: bytes\n"
				    "    rate: 1MB/s\n";

	assert_formats_as(flagged((struct policy_flags){ .ports = "all", .rate = "8Mbit/s" }),
			  bytes);
	assert_formats_as(
		flagged((struct policy_flags){ .ports = "all", .rate = "1M/s", .count = "bytes" }),
		bytes);
}

static void errors_start_with_the_flag(void **state)
{
	static const struct {
		struct policy_flags flags;
		const char *start;
	} cases[] = {
		{ { .rate = "1/s" }, "--ports is required" },
		{ { .ports = "53" }, "--rate is required" },
		{ { .allow = "192.0.2.1" }, "--rate is required" },
		{ { .ports = "53", .rate = "fast" }, "--rate: \"fast\" is not a rate" },
		{ { .ports = "53", .rate = "1MB/s", .count = "packets" }, "--rate: " },
		{ { .ports = "", .rate = "1/s" }, "--ports: " },
		{ { .ports = "53", .rate = "1/s", .protocol = "icmp" }, "--ports: only tcp" },
		{ { .ports = "53", .rate = "1/s", .protocol = "tcp," }, "--protocol: " },
		{ { .ports = "53", .rate = "1/s", .burst = "0" }, "--burst: " },
		{ { .ports = "53", .rate = "1/s", .count = "byte" }, "--count: " },
		{ { .ports = "53", .rate = "1/s", .per = "group" }, "--per: " },
		{ { .ports = "53", .rate = "1/s", .allow = "::1]}, deny: {" }, "--allow: " },
		{ { .ports = "53", .rate = "1/s", .max_sources = "0" }, "--max-sources: " },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct policy *policy;
		struct error err;

		assert_true(policy_from_flags(&cases[i].flags, &policy, &err) < 0);
		err.text[strlen(cases[i].start)] = '\0';
		assert_string_equal(err.text, cases[i].start);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_limit_flags_make_no_limit),
		cmocka_unit_test(flags_make_the_limit_named_default),
		cmocka_unit_test(a_size_and_a_byte_count_imply_each_other),
		cmocka_unit_test(errors_start_with_the_flag),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
