/* The largest policies leave half of the verifier's budget of a million instructions. */
#include <bpf/bpf.h>
#include <stdio.h>

#include "tests/support/rig.h"

#define MAX_VERIFIED_INSNS 500000

static void put_ports(FILE *out, const char *key, int count)
{
	fprintf(out, "%s: [", key);
	for (int i = 1; i <= count; i++)
		fprintf(out, "%d-%d, ", 100 * i, 100 * i + 9);
	fputs("], ", out);
}

static void put_match(FILE *out, int ports, int destinations, int first_group)
{
	fputs("match: {protocol: [tcp, udp], ", out);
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
	for (int row = 1; row < MAX_CLASSES; row++)
		fprintf(out, "g%d: {rate: %d/s}, ", MAX_GROUPS - row, 2000 * row);
	fputs("}, ", out);
}

static void put_shares(FILE *out)
{
	fputs("shares: [", out);
	for (int row = 1; row < MAX_CLASSES - 1; row++) {
		fprintf(out, "{name: s%d, guarantee: 2000/s, ", row);
		put_match(out, 2, 1, MAX_GROUPS - row);
		fputs("}, ", out);
	}
	fputs("{name: rest}], ", out);
}

/* The kinds of limit, which between them use every feature. */
static const struct kind {
	const char *keys;
	bool shared, open;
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
};

/* Limit N is of kind @first + N % @count. */
static void load(struct rig *rig, int first, int count)
{
	char *yaml;
	size_t size;
	FILE *out = must(open_memstream(&yaml, &size));

	fputs("cluster: {name: a, redis: b}\nallow: [g0]\ndeny: [g1]\ngroups:\n", out);
	for (int group = 0; group < MAX_GROUPS; group++)
		fprintf(out, "  g%d: {addresses: [203.0.113.%d, '2001:db8:%d::/48']}\n", group,
			group, group);
	fputs("limits:\n", out);
	for (int i = 0; i < MAX_LIMITS; i++) {
		const struct kind *kind = &kinds[first + i % count];

		fprintf(out, "- {name: l%d, %s", i, kind->open ? "" : "rate: 100000/s, ");
		put_match(out, MAX_PORT_RANGES, MAX_DESTINATIONS, 0);
		if (!kind->open)
			(kind->shared ? put_shares : put_tiers)(out);
		fprintf(out, "%s}\n", kind->keys);
	}
	fclose(out);
	rig_load(rig, "%s", yaml);
	free(yaml);
}

static void check(struct rig *rig, int first, int count)
{
	struct frame syn = FRAME(.source = "203.0.113.31", .source_port = 3209, .port = 3209,
				 .flags = TCP_SYN, PAYLOAD("GET / HTTP/1.1\r\n"));
	struct frame request = FRAME(.source = "203.0.113.31", .source_port = 3209, .port = 3209,
				     .flags = TCP_ACK, PAYLOAD("GET / HTTP/1.1\r\n"));
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);

	load(rig, first, count);
	assert_int_equal(bpf_obj_get_info_by_fd(rig->sim.gen->program, &info, &size), 0);
	print_message("verified %u instructions\n", info.verified_insns);
	assert_in_range(info.verified_insns, 1, MAX_VERIFIED_INSNS - 1);

	assert_int_equal(rig_passes(rig, &syn, 1) + rig_passes(rig, &request, 1), 2);
	for (int i = 0; i < MAX_LIMITS; i++)
		assert_in_range(rig_totals(rig).limits[i].passed.packets, 1, 2);
}

static void every_feature_at_once(void **state)
{
	check(*state, 0, ARRAY_SIZE(kinds));
}

static void sliding_windows_with_tiers_and_penalties(void **state)
{
	check(*state, 0, 1);
}

static void shares_for_each_tenant(void **state)
{
	check(*state, 1, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(every_feature_at_once),
		RIG_TEST(sliding_windows_with_tiers_and_penalties),
		RIG_TEST(shares_for_each_tenant),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
