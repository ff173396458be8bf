/* Listed groups, and `allow` and `deny`. */
#include <arpa/inet.h>
#include <stdio.h>

#include "tests/support/rig.h"

#define GROUPS                                          \
	"groups: {office: {addresses: [" SOURCE_A "]}," \
	"         bad: {addresses: [192.0.2.0/24, '2001:db8::/48']}}\n"
#define THREE_TAGS .tags = { ETH_P_8021Q, ETH_P_8021Q, ETH_P_8021Q }
#define LATER_FRAGMENT .offset = 1480, .length = 100

static void allow_comes_before_deny_and_every_limit(void **state)
{
	static const struct fixture fixtures[] = {
		{ "in both", REASON_allowed, { .source = SOURCE_A } },
		{ "its fragment", REASON_allowed, { .source = SOURCE_A, LATER_FRAGMENT } },
		{ "denied", REASON_denied, { .source = SOURCE_B } },
		{ "its fragment", REASON_denied, { .source = SOURCE_B, LATER_FRAGMENT } },
		{ "IPv6", REASON_denied, { .source = SOURCE_V6 } },
		{ "IPv6 of a listed address's bits", REASON_limited, { .source = "c000:207::" } },
		{ "in neither", REASON_limited, { .source = "192.0.3.0" } },
	};

	rig_load(*state, GROUPS "allow: [office]\ndeny: [bad]\nfragments: {rate: 0/s}\n"
				"limits: [{name: a, rate: 0/s}]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
	assert_int_equal(rig_refused(*state, "a"), 2);
}

static void deny_needs_no_limit(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "denied", REASON_denied, { .source = SOURCE_A } },
		{ "tagged", REASON_denied, { .source = SOURCE_A, .tags = { ETH_P_8021Q } } },
		{ "behind three tags", REASON_unparsed, { .source = SOURCE_A, THREE_TAGS } },
		{ "to a denied address", REASON_unmatched,
		  { .source = "192.0.3.0", .destination = SOURCE_A } },
		{ "neighbour discovery", REASON_neighbour_discovery,
		  { .source = SOURCE_V6, .protocol = IPPROTO_ICMPV6, .icmp = { 135 },
		    .hop_limit = 255, .length = 86 } },
	};
	// clang-format on

	rig_load(*state, GROUPS "deny: [bad]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void an_observing_policy_denies_nothing(void **state)
{
	struct frame udp = frame_udp(SOURCE_B, 53);

	rig_load(*state, GROUPS "observe: true\ndeny: [bad]\nlimits: [{name: a, rate: 10/s}]");
	assert_int_equal(rig_reason(*state, &udp), REASON_observed);
}

static void an_observing_limit_does_not_soften_deny(void **state)
{
	struct frame udp = frame_udp(SOURCE_B, 53);

	rig_load(*state, GROUPS "deny: [bad]\nlimits: [{name: a, rate: 10/s, observe: true}]");
	assert_int_equal(rig_reason(*state, &udp), REASON_denied);
}

static void deny_skips_private_ranges_only_in_files(void **state)
{
	static const struct fixture fixtures[] = {
		{ "public", REASON_denied, { .source = "192.0.2.1" } },
		{ "private", REASON_unmatched, { .source = "10.1.1.1" } },
		{ "private, in the policy itself", REASON_denied, { .source = "10.2.2.2" } },
	};
	char path[] = "/tmp/xdplimit-list-XXXXXX";
	int file = mkstemp(path);

	assert_true(dprintf(file, "10.0.0.0/8\n192.0.2.0/24\n") > 0);
	close(file);
	rig_load(*state, "groups: {bad: {files: [%s], addresses: [10.2.0.0/16]}}\ndeny: [bad]",
		 path);
	unlink(path);
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_reload_replaces_the_lists(void **state)
{
	struct frame a = frame_udp(SOURCE_A, 53), b = frame_udp(SOURCE_B, 53);
	struct rig *rig = *state;

	rig_load(rig, "groups: {bad: {addresses: [" SOURCE_A "]}}\ndeny: [bad]");
	assert_int_equal(rig_reason(rig, &a), REASON_denied);
	rig_reload(rig, "groups: {bad: {addresses: [" SOURCE_B "]}}\ndeny: [bad]");
	assert_int_equal(rig_reason(rig, &a), REASON_unmatched);
	assert_int_equal(rig_reason(rig, &b), REASON_denied);
}

#define MODEL_GROUPS 4
#define MAX_SPANS 400

typedef unsigned __int128 number;

/* Random ranges within 2^bits addresses from a base. Range N is in group N % MODEL_GROUPS. */
struct layout {
	number base;
	int bits;
	int count;
	bool ipv6;
};

struct burst_tt {
	number first, last;
};

static number random_bits(__u64 *seed, int bits)
{
	number high = rig_random(seed, ~0ULL);

	return bits ? (high << 64 | rig_random(seed, ~0ULL)) >> (128 - bits) : 0;
}

static const char *address_text(number address, bool ipv6, char text[INET6_ADDRSTRLEN])
{
	__u8 bytes[16];

	for (int i = ipv6 ? 15 : 3; i >= 0; i--, address >>= 8)
		bytes[i] = address;
	return inet_ntop(ipv6 ? AF_INET6 : AF_INET, bytes, text, INET6_ADDRSTRLEN);
}

/* Port N + 1 is shut to group N. */
static void load_spans(struct rig *rig, const struct layout *layout, const struct burst_tt *spans)
{
	char first[INET6_ADDRSTRLEN], last[INET6_ADDRSTRLEN], *yaml;
	size_t size;
	FILE *out = must(open_memstream(&yaml, &size));

	fputs("groups:\n", out);
	for (int group = 0; group < MODEL_GROUPS; group++) {
		fprintf(out, "  g%d:\n    addresses:\n", group);
		for (int i = group; i < layout->count; i += MODEL_GROUPS)
			fprintf(out, "    - '%s-%s'\n",
				address_text(spans[i].first, layout->ipv6, first),
				address_text(spans[i].last, layout->ipv6, last));
	}
	fputs("limits:\n", out);
	for (int group = 0; group < MODEL_GROUPS; group++)
		fprintf(out, "- {name: l%d, match: {ports: %d, group: g%d}, rate: 0/s}\n", group,
			group + 1, group);
	fclose(out);
	rig_load(rig, "%s", yaml);
	free(yaml);
}

static void probe(struct rig *rig, const struct layout *layout, const struct burst_tt *spans,
		  number address)
{
	char text[INET6_ADDRSTRLEN];

	if (!layout->ipv6)
		address = (__u32)address;
	address_text(address, layout->ipv6, text);
	for (int group = 0; group < MODEL_GROUPS; group++) {
		struct frame udp = frame_udp(text, group + 1);
		bool member = false;

		for (int i = group; i < layout->count; i += MODEL_GROUPS)
			member |= spans[i].first <= address && address <= spans[i].last;
		if (rig_passes(rig, &udp, 1) == member)
			fail_msg("%s is %sin g%d", text, member ? "" : "not ", group);
	}
}

static void check_layout(struct rig *rig, const struct layout *layout, __u64 seed)
{
	number end = ~(number)0 >> (128 - layout->bits);
	struct burst_tt spans[MAX_SPANS];

	for (int i = 0; i < layout->count; i++) {
		number first = random_bits(&seed, layout->bits);
		number size = random_bits(&seed, rig_random(&seed, layout->bits - 2));

		/* Some start on a round number, as the index's blocks do. */
		if (i % 3 == 0)
			first &= ~(number)0 << rig_random(&seed, layout->bits);
		spans[i].first = layout->base + first;
		spans[i].last = spans[i].first + MIN(size, end - first);
	}
	load_spans(rig, layout, spans);
	probe(rig, layout, spans, 0);
	probe(rig, layout, spans, ~(number)0);
	for (int i = 0; i < layout->count; i++) {
		probe(rig, layout, spans, spans[i].first - 1);
		probe(rig, layout, spans, spans[i].first);
		probe(rig, layout, spans, spans[i].last);
		probe(rig, layout, spans, spans[i].last + 1);
		probe(rig, layout, spans, layout->base + random_bits(&seed, layout->bits));
	}
}

static void listed_groups_agree_with_a_search_of_every_range(void **state)
{
	static const struct layout layouts[] = {
		{ 0, 32, MAX_SPANS },
		{ 0, 32, MODEL_GROUPS },
		{ 0xc6120000, 16, 200 },
		{ 0, 6, 20 },
		{ 0xffffffc0, 6, 20 },
		{ 0, 128, MAX_SPANS, .ipv6 = true },
		{ (number)0x20010db8 << 96, 96, MAX_SPANS, .ipv6 = true },
		{ (number)0x20010db8 << 96, 67, 100, .ipv6 = true },
		{ (number)0x20010db8 << 96, 16, 200, .ipv6 = true },
		{ ~(number)63, 6, 20, .ipv6 = true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		check_layout(*state, &layouts[i], i);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(allow_comes_before_deny_and_every_limit),
		RIG_TEST(deny_needs_no_limit),
		RIG_TEST_BOTH_PATHS(an_observing_policy_denies_nothing),
		RIG_TEST(an_observing_limit_does_not_soften_deny),
		RIG_TEST(deny_skips_private_ranges_only_in_files),
		RIG_TEST(a_reload_replaces_the_lists),
		RIG_TEST(listed_groups_agree_with_a_search_of_every_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
