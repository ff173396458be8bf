/* The text of a policy. */
#include "tests/unit/unit.h"

static const char everything[] =
	"max-sources: 5000\n"
	"observe: true\n"
	"fragments: { rate: 100/s }\n"
	"groups:\n"
	"  office: { addresses: [198.51.100.0/24, \"2001:db8:1::/48\"] }\n"
	"  \"null\": {}\n"
	"  bad:\n"
	"    addresses:\n"
	"      - 192.0.2.1-192.0.2.9\n"
	"      - \"::1\"\n"
	"    files:\n"
	"      - /etc/lists/level1.netset\n"
	"      - \"/etc/lists/a b.txt\"\n"
	"allow: [office]\n"
	"deny: [\"null\", bad]\n"
	"limits:\n"
	"  - name: client\n"
	"    match: { protocol: [tcp], ports: [80, 8000-8100], except: [bad] }\n"
	"    count: requests\n"
	"    rate: 100/s\n"
	"    burst: 200\n"
	"    tiers:\n"
	"      office: { rate: 1000/min, burst: 2000 }\n"
	"    action: reset\n"
	"    penalty: { after: 50, within: 10s, ban: 1h30m, trust: any }\n"
	"  - name: window\n"
	"    match: { protocol: [1, 253], destination: [192.0.2.0/24, \"2001:db8::1\"] }\n"
	"    prefix: { ipv4: 24, ipv6: 64 }\n"
	"    algorithm: sliding-window\n"
	"    slices: 5\n"
	"    rate: 5/10s\n"
	"    penalty: { after: 1, within: 1s, join: bad, for: 10m, trust: any }\n"
	"    observe: true\n"
	"  - name: tenants\n"
	"    match: { protocol: [icmpv6], group: [bad, office] }\n"
	"    per: group\n"
	"    algorithm: leaky-bucket\n"
	"    rate: 1/hour\n"
	"    action: { redirect: eth0.100 }\n"
	"  - name: origin\n"
	"    count: bytes\n"
	"    per: all\n"
	"    rate: 10Mbit/s\n"
	"    burst: 64KiB\n"
	"    shares:\n"
	"      - { name: dns, match: { source-ports: [53] }, guarantee: 9Mbit/s, burst: 9kB }\n"
	"      - { name: ping, match: { protocol: [icmp] }, guarantee: 1Mbit/s }\n"
	"      - { name: rest }\n";

static void every_key_is_written_as_it_was_read(void **state)
{
	assert_formats_as(parsed(everything), everything);
}

static void defaults_are_left_out(void **state)
{
	assert_formats_as(policy_new(), "limits: []\n");
	assert_formats_as(parsed("max-sources: 1M\n"
				 "observe: false\n"
				 "fragments: {rate: 10k/s, burst: 20k}\n"
				 "limits: {name: a, match: {ports: all}, per: source, rate: 1/s,\n"
				 "  prefix: {ipv4: 32}, algorithm: sliding-window, slices: 10}"),
			  "limits:\n"
			  "  - name: a\n"
			  "    algorithm: sliding-window\n"
			  "    rate: 1/s\n");
}

static void any_path_reads_back(void **state)
{
	static const char *const paths[] = {
		"/a: b #c",
		"/a, [b] {c}",
		"/\"a\"\\n",
		"/a\nlimits: []",
		"/a\t\r\x1b\x7f ",
		"/caf\u00e9 \U0001f600",
		"/\xc2\x85 \u2028 \u2029 \ufeff \uffff",
	};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct policy *policy = parsed("groups: {g: {files: /x}}"), *back;
		char *text;

		free(policy->groups[0].files[0]);
		policy->groups[0].files[0] = must(strdup(paths[i]));
		text = policy_format(policy);
		back = parsed(text);
		assert_string_equal(back->groups[0].files[0], paths[i]);
		policy_free(back);
		policy_free(policy);
		free(text);
	}
}

static void a_directory_that_could_not_be_written_is_refused(void **state)
{
	static const struct refusal latin1 = { "groups: {g: {files: x}}", "UTF-8" };
	struct policy *policy;
	struct error err;

	assert_refused(policy_parse(latin1.text, strlen(latin1.text), "p", "/\xe9", &policy, &err),
		       &err, &latin1);
}

static void the_text_may_outgrow_the_largest_file(void **state)
{
	char *input = repeated("groups: {g: {files: [", "#,", 50000, "]}}");
	struct policy *policy = parsed(input);
	char *text = policy_format(policy);

	assert_true(strlen(input) < POLICY_MAX_BYTES && strlen(text) > POLICY_MAX_BYTES);
	assert_formats_as(parsed(text), text);
	policy_free(policy);
	free(text);
	free(input);
}

/* Whatever is accepted will be stored as text, so it must come back the same. */
static void every_accepted_variation_reads_back(void **state)
{
	int accepted = 0;

	for (size_t at = 0; at < strlen(everything); at++) {
		for (const char *c = "0 #,-"; *c; c++) {
			char variant[sizeof(everything)], *text;
			struct policy *policy, *back;
			struct error err;

			memcpy(variant, everything, sizeof(variant));
			variant[at] = *c;
			if (policy_parse(variant, strlen(variant), "p", "/", &policy, &err))
				continue;
			text = policy_format(policy);
			back = parsed(text);
			/* Policies start zeroed, so their padding is equal too. */
			assert_memory_equal(back->limits, policy->limits,
					    policy->limit_count * sizeof(struct limit));
			assert_formats_as(back, text);
			policy_free(policy);
			free(text);
			accepted++;
		}
	}
	assert_true(accepted > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_is_written_as_it_was_read),
		cmocka_unit_test(defaults_are_left_out),
		cmocka_unit_test(any_path_reads_back),
		cmocka_unit_test(a_directory_that_could_not_be_written_is_refused),
		cmocka_unit_test(the_text_may_outgrow_the_largest_file),
		cmocka_unit_test(every_accepted_variation_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
