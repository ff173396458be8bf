/* What a valid policy means. */
#include <errno.h>

#include "maps/rate_clock.h"
#include "policy/protocol.h"
#include "tests/unit/unit.h"

static void keys_fill_the_policy_in_any_order(void **state)
{
	struct policy *policy = parsed(
		"limits:\n"
		"  - penalty: {trust: any, for: 10m, join: b, within: 10s, after: 50}\n"
		"    tiers: {b: {burst: 2k, rate: 5/min}}\n"
		"    action: {redirect: eth1}\n"
		"    burst: 200\n"
		"    rate: 100/s\n"
		"    prefix: {ipv6: 48}\n"
		"    count: connections\n"
		"    match: {group: [b, a, b], except: c, source-ports: 53, ports: [443, 80]}\n"
		"    name: web\n"
		"deny: [b, c]\n"
		"allow: a\n"
		"groups: {a: {addresses: 192.0.2.0/24}, b: , c: {files: [x.txt, /y.txt]}}\n"
		"max-sources: 2M\n");
	const struct limit *web = policy->limits;
	const struct match *match = &web->classes[0].match;

	assert_int_equal(policy->max_sources, 2000000);
	assert_int_equal(policy->allow, 1);
	assert_int_equal(policy->deny, 6);
	assert_int_equal(policy->groups[0].address_count, 1);
	assert_string_equal(policy->groups[2].files[0].path, "/etc/lists/x.txt");
	assert_string_equal(policy->groups[2].files[1].path, "/y.txt");
	assert_int_equal(match->group_count, 2);
	assert_memory_equal(match->groups, "\1\0", 2);
	assert_int_equal(match->except, 4);
	assert_int_equal(match->ports.ranges[0].first, 80);
	assert_int_equal(match->source_ports.ranges[0].first, 53);
	assert_int_equal(web->count, COUNT_CONNECTIONS);
	assert_int_equal(web->prefix_length[0], 32);
	assert_int_equal(web->prefix_length[1], 48);
	assert_int_equal(web->nr_classes, 2);
	assert_int_equal(web->classes[0].burst, 200);
	assert_int_equal(web->classes[1].burst, 2000);
	assert_int_equal(web->classes[1].rate.period_ms, 60000);
	assert_int_equal(web->classes[1].match.groups[0], 1);
	assert_int_equal(web->action, ACTION_REDIRECT);
	assert_int_equal(web->penalty.group, 1);
	assert_int_equal(web->penalty.within_ms, 10000);
	assert_int_equal(web->penalty.for_ms, 600000);
	policy_free(policy);
}

static void spelling_does_not_change_the_meaning(void **state)
{
	static const char *const spellings[] = {
		"limits: [{name: a, match: {ports: [53]}, per: flow, rate: 1/s}]",
		"\xef\xbb\xbflimits:\r\n- name: a\r\n  match: {ports: 53}\r\n  per: flow\r\n"
		"  rate: 1/s\r\n",
		"---\nLIMITS: {Name: a, Match: {PORTS: '53'}, Per: FLOW, rate: 1/S, observe: "
		"No}\n...",
		"{\"limits\": [{\"name\": \"a\", \"match\": {\"ports\": [53]}, \"per\": \"flow\","
		"\"rate\": \"1/s\", \"action\": \"drop\", \"count\": \"packets\"}], \"allow\": []}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		assert_formats_as(parsed(spellings[i]), "limits:\n"
							"  - name: a\n"
							"    match: { ports: [53] }\n"
							"    per: flow\n"
							"    rate: 1/s\n");
}

static void ports_narrow_a_match_to_tcp_and_udp(void **state)
{
	static const struct {
		const char *match;
		__u64 protocols[4];
	} cases[] = {
		{ "{ports: all}" },
		{ "{ports: 53}", { 1 << IPPROTO_TCP | 1 << IPPROTO_UDP } },
		{ "{source-ports: 53}", { 1 << IPPROTO_TCP | 1 << IPPROTO_UDP } },
		{ "{ports: 53, protocol: sctp}", { [2] = 1 << (IPPROTO_SCTP - 128) } },
		{ "{ports: all, protocol: icmp}", { 1 << IPPROTO_ICMP | 1ULL << IPPROTO_ICMPV6 } },
		{ "{protocol: [1, 255]}", { 1 << IPPROTO_ICMP, [3] = 1ULL << 63 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *text =
			repeated("limits: {name: a, rate: 1/s, match: ", cases[i].match, 1, "}");
		struct policy *policy = parsed(text);
		__u64 protocols[4];

		assert_int_equal(match_protocols(&policy->limits[0].classes[0].match, protocols),
				 !protocols_empty(cases[i].protocols));
		assert_memory_equal(protocols, cases[i].protocols, sizeof(protocols));
		policy_free(policy);
		free(text);
	}
}

static void bursts_have_defaults(void **state)
{
	static const struct {
		const char *keys;
		int cls;
		__u64 burst;
	} cases[] = {
		{ "rate: 100/s, burst: 7", 0, 7 },
		{ "rate: 600/min", 0, 10 },
		{ "rate: 1/hour", 0, 1 },
		{ "rate: 0/s", 0, 0 },
		{ "rate: 10Mbit/s", 0, 1250000 },
		{ "rate: 100/s, count: bytes", 0, 9000 },
		{ "rate: 100/s, algorithm: leaky-bucket", 0, 1 },
		{ "rate: 1MB/s, algorithm: leaky-bucket", 0, 9000 },
		{ "rate: 100/s, algorithm: fixed-window", 0, 0 },
		{ "rate: 100/s, burst: 800, shares: {name: s, guarantee: 3000/min}", 1, 100 },
		{ "rate: 100/s, shares: {name: s, guarantee: 1/s}", 1, 1 },
		{ "rate: 100/s, shares: {name: s, guarantee: 1/s, burst: 9}", 1, 9 },
		{ "rate: 0/s, shares: {name: s}", 1, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *text = repeated("limits: {name: a, ", cases[i].keys, 1, "}");
		struct policy *policy = parsed(text);

		assert_int_equal(limit_burst(policy->limits, cases[i].cls, 9000), cases[i].burst);
		policy_free(policy);
		free(text);
	}
}

static void fragments_have_a_bucket_of_their_own(void **state)
{
	static const struct {
		const char *text;
		__u64 rate, burst;
	} cases[] = {
		{ "limits: []", 10000, 20000 },
		{ "fragments: {burst: 5}", 10000, 5 },
		{ "fragments: {rate: 50/s}", 50, 50 },
		{ "fragments: {rate: 0/s}", 0, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct policy *policy = parsed(cases[i].text);

		assert_int_equal(policy->limit_count, 0);
		assert_int_equal(policy->fragments.classes[0].rate.amount, cases[i].rate);
		assert_int_equal(limit_burst(&policy->fragments, 0, 1514), cases[i].burst);
		policy_free(policy);
	}
}

static void a_class_holds_what_its_clock_can(void **state)
{
	struct limit limit = { .count = COUNT_PACKETS };
	struct rate rate = { clock_max_rate(limit.count, MAX_PERIOD_MS), MAX_PERIOD_MS };
	__u64 burst = clock_max_burst(limit.count);
	struct error err;

	assert_accepted(limit_check_class(&limit, rate, burst, &err), &err);
	assert_int_equal(limit_check_class(&limit, rate, burst + 1, &err), -ERANGE);
	rate.amount++;
	assert_int_equal(limit_check_class(&limit, rate, burst, &err), -ERANGE);
	rate = (struct rate){ 1, MAX_PERIOD_MS + 1 };
	assert_int_equal(limit_check_class(&limit, rate, burst, &err), -ERANGE);
}

static void a_byte_limit_must_fit_a_frame(void **state)
{
	static const struct refusal cases[] = {
		{ "limits: {name: a, rate: 1MB/s, burst: 1514}", "limit a: a burst of 1514 bytes" },
		{ "limits: {name: a, rate: 1514B/s, algorithm: fixed-window}", "a window of 1514" },
		{ "groups: {g: }\nlimits: {name: a, rate: 0B/s, tiers: {g: {rate: 1/s, burst: "
		  "1514}}}",
		  "limit a: tier g: " },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct policy *policy = parsed(cases[i].text);
		struct error err;

		assert_accepted(policy_check_frame(policy, 1514, &err), &err);
		assert_refused(policy_check_frame(policy, 1515, &err), &err, &cases[i]);
		policy_free(policy);
	}
}

/* Reads a file in /tmp that names one list, and is padded with blank lines to @size. */
static int read_padded(size_t size, const char *base, struct policy **policy, struct error *err)
{
	static const char head[] = "groups: {g: {files: list}}";
	char *text = repeated(head, "\n", size - strlen(head), "");
	char path[] = "/tmp/xdplimit-policy-XXXXXX";
	int fd = mkstemp(path), ret;

	assert_int_equal(write(fd, text, size), size);
	ret = policy_read_file(path, base, policy, err);
	unlink(path);
	close(fd);
	free(text);
	return ret;
}

static void a_file_may_be_one_mebibyte(void **state)
{
	struct policy *policy;
	struct error err;

	assert_accepted(read_padded(POLICY_MAX_BYTES, NULL, &policy, &err), &err);
	policy_free(policy);
	assert_int_equal(read_padded(POLICY_MAX_BYTES + 1, NULL, &policy, &err), -EFBIG);
	assert_int_equal(policy_read_file("/dev/zero", NULL, &policy, &err), -EFBIG);
	assert_int_equal(policy_read_file("/", NULL, &policy, &err), -EISDIR);
	assert_int_equal(policy_read_file("/no/such", NULL, &policy, &err), -ENOENT);
	assert_string_equal(err.text, "/no/such: No such file or directory");
}

static void lists_lie_beside_the_file_or_under_the_base(void **state)
{
	static const char *const cases[][2] = {
		{ NULL, "/tmp/list" },
		{ "/srv/", "/srv/list" },
		{ "./dev", "/dev/list" },
	};

	assert_int_equal(chdir("/"), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct policy *policy;
		struct error err;

		assert_accepted(read_padded(100, cases[i][0], &policy, &err), &err);
		assert_string_equal(policy->groups[0].files[0].path, cases[i][1]);
		policy_free(policy);
	}
}

static void lists_of_a_piped_policy_lie_in_the_working_directory(void **state)
{
	struct policy *policy;
	struct error err;
	char path[32];
	int ends[2];

	assert_int_equal(chdir("/"), 0);
	assert_int_equal(pipe(ends), 0);
	dprintf(ends[1], "groups: {g: {files: list}}");
	close(ends[1]);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
	assert_accepted(policy_read_file(path, NULL, &policy, &err), &err);
	assert_string_equal(policy->groups[0].files[0].path, "/list");
	policy_free(policy);
	close(ends[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_fill_the_policy_in_any_order),
		cmocka_unit_test(spelling_does_not_change_the_meaning),
		cmocka_unit_test(ports_narrow_a_match_to_tcp_and_udp),
		cmocka_unit_test(bursts_have_defaults),
		cmocka_unit_test(fragments_have_a_bucket_of_their_own),
		cmocka_unit_test(a_class_holds_what_its_clock_can),
		cmocka_unit_test(a_byte_limit_must_fit_a_frame),
		cmocka_unit_test(a_file_may_be_one_mebibyte),
		cmocka_unit_test(lists_lie_beside_the_file_or_under_the_base),
		cmocka_unit_test(lists_of_a_piped_policy_lie_in_the_working_directory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
