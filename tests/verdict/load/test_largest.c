/* The largest policies load with room to spare, both simulated and as `attach` loads them. */
#include <stdio.h>
#include <string.h>

#include "tests/support/rig.h"
#include "tests/support/verifier.h"

#define MAX_REFERENCED_MAPS 58
/* Every limit matches packets from and to this port. */
#define PORT 3209
/* A limit's own match, and one for each share but the last. */
#define MATCHES_PER_LIMIT (MAX_CLASSES - 1)
#define MAX_MATCHES (MAX_LIMITS * MATCHES_PER_LIMIT)

static void put_ports(FILE *out, const char *key, int count)
{
	fprintf(out, "%s: [", key);
	for (int i = 1; i <= count; i++)
		fprintf(out, "%d-%d, ", 100 * i, 100 * i + 9);
	fputs("], ", out);
}

static void put_match(FILE *out, int ports, int destinations, int first_group, bool signature)
{
	fputs("match: {protocol: [tcp, udp], ", out);
	if (signature)
		fputs("source: [203.0.113.0/24, '2001:db8::/32'], length: [40-99, 1500], ttl: [1, "
		      "30-255], fragment: false, established: true, payload: {hex: '4745'}, ",
		      out);
	put_ports(out, "ports", ports);
	put_ports(out, "source-ports", ports);
	fputs("destination: [", out);
	for (int i = 0; i < destinations; i++)
		fprintf(out, i % 2 ? "'2001:db8:ff%02x::/48', " : "198.51.%d.0/24, ", 100 + i);
	fputs("], group: [", out);
	for (int group = first_group; group < MAX_GROUPS; group++)
		fprintf(out, "g%d, ", group);
	fputs("], except: [g2]}, ", out);
}

static void put_tiers(FILE *out)
{
	fputs("tiers: {", out);
	for (int cls = 1; cls < MAX_CLASSES; cls++)
		fprintf(out, "g%d: {rate: %d/s}, ", MAX_GROUPS - cls, 2000 * cls);
	fputs("}, ", out);
}

static void put_shares(FILE *out)
{
	fputs("shares: [", out);
	for (int cls = 1; cls < MAX_CLASSES - 1; cls++) {
		fprintf(out, "{name: s%d, guarantee: 2000/s, ", cls);
		put_match(out, 2, 1, MAX_GROUPS - cls, false);
		fputs("}, ", out);
	}
	fputs("{name: rest}], ", out);
}

/* The kinds of limit, which between them use every feature. */
static const struct kind {
	const char *keys;
	bool shared, open, signature;
} kinds[] = {
	{ "algorithm: sliding-window, slices: 60, count: requests, action: reset,"
	  "penalty: {after: 5, within: 1s, ban: 1h, trust: any}" },
	{ "per: group, count: bytes, action: {redirect: eth1}", true },
	{ "algorithm: fixed-window, prefix: {ipv4: 24, ipv6: 48}, count: connections,"
	  "penalty: {after: 5, within: 1s, join: g2, for: 1h, trust: any}" },
	{ "algorithm: leaky-bucket, per: flow, observe: true" },
	{ "per: destination, count: bytes, action: reset" },
	{ "per: all, count: connections, scope: cluster", true },
	{ "count: connections, action: {divert: 8429}, penalty: {after: 5, within: 1s, ban: 1h}" },
	{ "algorithm: leaky-bucket, queue: 100, penalty: {after: 5, within: 1s, ban: 1h}" },
	{ "count: open-connections, max: 100, tiers: {known: {max: 200}}", .open = true },
	{ "count: connections, action: verify, penalty: {after: 5, within: 1s, ban: 1h}",
	  .signature = true },
	{ "per: all, action: verify", true, .signature = true },
};

/* Limit N is of kind @first + N % @count. */
static void put_limits(FILE *out, int first, int count)
{
	for (int i = 0; i < MAX_LIMITS; i++) {
		const struct kind *kind = &kinds[first + i % count];

		fprintf(out, "- {name: l%d, %s", i, kind->open ? "" : "rate: 100000/s, ");
		put_match(out, MAX_PORT_RANGES, MAX_PREFIXES, 0, kind->signature);
		if (!kind->open)
			(kind->shared ? put_shares : put_tiers)(out);
		fprintf(out, "%s}\n", kind->keys);
	}
}

static void every_feature_at_once(FILE *out)
{
	put_limits(out, 0, ARRAY_SIZE(kinds));
}

static void sliding_windows_with_tiers_and_penalties(FILE *out)
{
	put_limits(out, 0, 1);
}

static void shares_for_each_tenant(FILE *out)
{
	put_limits(out, 1, 1);
}

static void all_verifying_with_signatures(FILE *out)
{
	put_limits(out, ARRAY_SIZE(kinds) - 2, 1);
}

/* The port pool is divided evenly among all lists, and this writes the part of number @list. */
static void put_pooled_ports(FILE *out, const char *key, int list, bool with_port)
{
	int first = list * RANGE_POOL / (2 * MAX_MATCHES);
	int end = (list + 1) * RANGE_POOL / (2 * MAX_MATCHES);

	fprintf(out, "%s: [", key);
	if (with_port)
		fprintf(out, "%d, ", PORT);
	for (int i = first + with_port; i < end; i++)
		fprintf(out, "%d-%d, ", 4000 + 10 * i, 4004 + 10 * i);
	fputs("], ", out);
}

/* No two lists are equal, so none can be shared. Only a limit's own match fits the test frames. */
static void put_pooled_match(FILE *out, int match)
{
	bool own = match % MATCHES_PER_LIMIT == 0;
	int first = match * PREFIX_POOL / MAX_MATCHES;
	int end = (match + 1) * PREFIX_POOL / MAX_MATCHES;

	fputs("match: {", out);
	put_pooled_ports(out, "ports", 2 * match, own);
	put_pooled_ports(out, "source-ports", 2 * match + 1, own);
	fprintf(out, "destination: [%s", own ? "198.51.100.0/24, " : "");
	for (int i = first + own; i < end; i++)
		fprintf(out, i % 2 ? "'2001:db8:%x:%x::/64', " : "10.%d.%d.0/24, ", i / 256,
			i % 256);
	fputs("]}, ", out);
}

static void shares_with_small_lists_that_fill_the_pools(FILE *out)
{
	for (int i = 0; i < MAX_LIMITS; i++) {
		fprintf(out, "- {name: l%d, rate: 100000/s, per: all, ", i);
		put_pooled_match(out, i * MATCHES_PER_LIMIT);
		fputs("shares: [", out);
		for (int share = 1; share < MATCHES_PER_LIMIT; share++) {
			fprintf(out, "{name: s%d, guarantee: 2000/s, ", share);
			put_pooled_match(out, i * MATCHES_PER_LIMIT + share);
			fputs("}, ", out);
		}
		fputs("{name: rest}]}\n", out);
	}
}

/* Shares with the shortest matches are all unrolled, so this makes the longest function. */
static void shares_that_unroll_the_most_code(FILE *out)
{
	for (int i = 0; i < MAX_LIMITS; i++) {
		fprintf(out, "- {name: l%d, rate: 100MB/s, per: all, scope: cluster, shares: [", i);
		for (int cls = 1; cls < MAX_CLASSES - 1; cls++)
			fprintf(out,
				"{name: s%d, guarantee: 1MB/s, match: {group: g%d, except: g2, "
				"fragment: false, established: true, source-ports: %d-999}}, ",
				cls, cls + 2, cls);
		fputs("{name: rest}], action: reset}\n", out);
	}
}

/* As many as still get a copy of the code for each shape of packet. No shape rules any out. */
static void the_most_that_are_copied_for_each_shape(FILE *out)
{
	static const char *const ways[] = {
		"rate: 100k/s, action: verify, tiers: {g20: {rate: 1/s}}",
		"rate: 100k/s, algorithm: sliding-window, action: reset",
		"rate: 100MB/s, count: bytes, scope: cluster, action: verify",
	};

	for (int i = 0; i < 7; i++)
		fprintf(out,
			"- {name: l%d, %s, match: {ports: [%d, %d], except: g%d, "
			"established: false}%s}\n",
			i, ways[i % ARRAY_SIZE(ways)], PORT, i + 1, i + 2,
			i < 3 ? ", penalty: {after: 5, within: 1s, ban: 1s}" : "");
	fputs("adaptive: {}\n", out);
}

static void all_at_the_gate(FILE *out)
{
	for (int i = 0; i < MAX_LIMITS; i++) {
		fprintf(out, "- {name: l%d, rate: 100k/s, ", i);
		if (i % 2)
			put_tiers(out);
		else
			fputs("shares: [{name: a, match: {path: /a, group: g3}}, {name: b, match: "
			      "{source: 192.0.2.0/24}}, {name: c, match: {host: c}}, {name: d}], ",
			      out);
		fprintf(out, "at: gate, scope: cluster, algorithm: %s, %s, ",
			i % 4 == 1 ? "fixed-window" : "token-bucket",
			i ? "action: challenge" : "per: pass");
		fputs(i ? "penalty: {after: 5, within: 1s, ban: 1s}}\n" : "}\n", out);
	}
	fputs("gate: {listen: /g, ports: [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23]}\n", out);
}

/* Free the result. */
static char *policy_text(void (*put)(FILE *out))
{
	char *yaml;
	size_t size;
	FILE *out = must(open_memstream(&yaml, &size));

	fprintf(out, "max-sources: %d\n", RIG_MAX_SOURCES);
	fputs("cluster: {name: a, redis: b}\nallow: [g0]\ndeny: [g1]\ngroups:\n", out);
	for (int group = 0; group < MAX_GROUPS; group++)
		fprintf(out, "  g%d: {map: true, addresses: [203.0.113.%d, '2001:db8:%d::/48']}\n",
			group, group, group);
	fputs("limits:\n", out);
	put(out);
	fclose(out);
	return yaml;
}

static int count_excesses(const struct generation *gen)
{
	return verifier_count_excesses(gen,
				       (struct map_limits){ .referenced = MAX_REFERENCED_MAPS });
}

static void check_simulated(struct rig *rig, void (*put)(FILE *out))
{
	struct frame syn = FRAME(.source = "203.0.113.31", .source_port = PORT, .port = PORT,
				 .flags = TCP_SYN, PAYLOAD("GET / HTTP/1.1\r\n"));
	struct frame request = FRAME(.source = "203.0.113.31", .source_port = PORT, .port = PORT,
				     .flags = TCP_ACK, PAYLOAD("GET / HTTP/1.1\r\n"));
	char *yaml = policy_text(put);

	rig_load(rig, "%s", yaml);
	free(yaml);
	assert_int_equal(rig_passes(rig, &syn, 1) + rig_passes(rig, &request, 1), 2);
	for (int i = 0; i < MAX_LIMITS; i++)
		assert_in_range(rig_totals(rig).limits[i].passed.packets, 1, 2);
	assert_int_equal(count_excesses(rig->sim.gen), 0);
}

static struct generation *load_production(void (*put)(FILE *out))
{
	char *yaml = policy_text(put);
	struct policy *policy = NULL;
	struct error err;
	int ret = policy_parse(yaml, strlen(yaml), "policy", "/", &policy, &err);

	free(yaml);
	if (ret)
		fail_msg("%s", err.text);
	return verifier_load(policy);
}

static void check_production(void (*put)(FILE *out))
{
	struct generation *gen = load_production(put);
	int excesses = count_excesses(gen);

	generation_close(gen);
	assert_int_equal(excesses, 0);
}

#define DEFINE_TESTS(put)                             \
	static void put##_simulated(void **state)     \
	{                                             \
		check_simulated(*state, put);         \
	}                                             \
	static void put##_in_production(void **state) \
	{                                             \
		check_production(put);                \
	}
#define TESTS(put) RIG_TEST(put##_simulated), cmocka_unit_test(put##_in_production)

DEFINE_TESTS(every_feature_at_once)
DEFINE_TESTS(sliding_windows_with_tiers_and_penalties)
DEFINE_TESTS(shares_for_each_tenant)
DEFINE_TESTS(shares_that_unroll_the_most_code)
DEFINE_TESTS(all_verifying_with_signatures)
DEFINE_TESTS(shares_with_small_lists_that_fill_the_pools)

static void all_at_the_gate_in_production(void **state)
{
	check_production(all_at_the_gate);
}

static void the_most_that_are_copied_for_each_shape_in_production(void **state)
{
	check_production(the_most_that_are_copied_for_each_shape);
}

static void set_jit_hardening(const char *level)
{
	FILE *file = must(fopen("/proc/sys/net/core/bpf_jit_harden", "we"));

	fputs(level, file);
	assert_int_equal(fclose(file), 0);
}

static int harden_jit(void **state)
{
	set_jit_hardening("2");
	return 0;
}

static int relax_jit(void **state)
{
	set_jit_hardening("0");
	return 0;
}

/* The kernel then makes three instructions of each that has a constant, so jumps grow. */
static void the_longest_load_with_a_hardened_jit(void **state)
{
	generation_close(load_production(every_feature_at_once));
	generation_close(load_production(the_most_that_are_copied_for_each_shape));
	generation_close(load_production(shares_that_unroll_the_most_code));
}

/* By the kernel's command line, which no variable in a developer's shell can imitate. */
static bool is_in_guest(void)
{
	FILE *file = must(fopen("/proc/cmdline", "re"));
	char line[4096];
	bool is_named = fgets(line, sizeof(line), file) && strstr(line, " xdplimit.guest");

	fclose(file);
	return is_named;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TESTS(every_feature_at_once),
		TESTS(sliding_windows_with_tiers_and_penalties),
		TESTS(shares_for_each_tenant),
		TESTS(shares_that_unroll_the_most_code),
		cmocka_unit_test(all_at_the_gate_in_production),
		cmocka_unit_test(the_most_that_are_copied_for_each_shape_in_production),
		TESTS(all_verifying_with_signatures),
		TESTS(shares_with_small_lists_that_fill_the_pools),
		cmocka_unit_test_setup_teardown(the_longest_load_with_a_hardened_jit, harden_jit,
						relax_jit),
	};

	/* That setting is the whole machine's, so only a guest may change it. */
	if (!is_in_guest())
		cmocka_set_skip_filter("*hardened_jit");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
