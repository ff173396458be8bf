/* A QUIC connection is charged once, though it takes several Initial packets to open. */
#include "tests/support/rig.h"

#define V4 .source = SOURCE_A
#define V6 .source = SOURCE_V6
#define START PAYLOAD("\xc3\0\0\0\1")
#define INITIAL .port = 443, QUIC_INITIAL
#define CONNECTIONS(keys) "limits: [{name: a, count: connections, " keys "}]"

/* How many more Initials a charge covers. */
#define COVERED 3

static void expect(struct rig *rig, const struct frame *frame, int count, enum reason reason)
{
	for (int i = 0; i < count; i++)
		assert_string_equal(reason_name(rig_reason(rig, frame)), reason_name(reason));
}

/* A server discards an Initial in a smaller one (RFC 9000, 14.1). */
static void only_a_datagram_of_1200_bytes_opens_a_connection(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "5 bytes", REASON_unmatched, { V4, START } },
		{ "1,199", REASON_unmatched, { V4, START, .payload_length = 1199 } },
		{ "1,200", REASON_limited, { V4, START, .payload_length = 1200 } },
		{ "IPv6, 1,199", REASON_unmatched, { V6, START, .payload_length = 1199 } },
		{ "IPv6, 1,200", REASON_limited, { V6, START, .payload_length = 1200 } },
		{ "options are no payload", REASON_unmatched,
		  { V4, START, .payload_length = 1199, .option_words = 10 } },
		{ "nor is padding", REASON_unmatched,
		  { V4, START, .payload_length = 1200, .disowned = 1, .udp_length = 8 + 1199 } },
		{ "a first fragment of 1,200", REASON_limited,
		  { V4, START, .payload_length = 8, .more_fragments = true,
		    .udp_length = 8 + 1200 } },
		{ "a first fragment of 1,199", REASON_unmatched,
		  { V4, START, .payload_length = 8, .more_fragments = true,
		    .udp_length = 8 + 1199 } },
		{ "an IPv6 first fragment of 1,200", REASON_limited,
		  { V6, START, .payload_length = 8, EXTENSIONS(IPPROTO_FRAGMENT),
		    .more_fragments = true, .udp_length = 8 + 1200 } },
		{ "a first fragment that hides its payload", REASON_limited,
		  { V4, .more_fragments = true, .udp_length = 8 + 1200 } },
	};
	// clang-format on

	rig_load(*state, CONNECTIONS("rate: 0/s"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

/* Over IPv6, Linux takes a UDP length of 0 to mean the rest of the packet. */
static void a_udp_length_of_zero_hides_no_initial(void **state)
{
	struct frame initial = FRAME(V6, INITIAL);

	initial.bytes[initial.transport + 4] = initial.bytes[initial.transport + 5] = 0;
	rig_load(*state, CONNECTIONS("rate: 0/s"));
	expect(*state, &initial, 1, REASON_limited);
}

static void one_charge_covers_three_more_initials_and_no_others(void **state)
{
	static const char *const sources[] = { SOURCE_A, SOURCE_V6 };
	struct rig *rig = *state;

	rig_load(rig, CONNECTIONS("rate: 10/s"));
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct frame initial = FRAME(.source = sources[i], INITIAL);

		expect(rig, &initial, 1, REASON_admitted);
		expect(rig, &initial, COVERED, REASON_unmatched);
		expect(rig, &initial, 9, REASON_admitted);
		expect(rig, &initial, 5, REASON_limited);
	}
	assert_int_equal(rig_passed(rig, "a"), 20);
	assert_int_equal(rig_refused(rig, "a"), 10);
}

static void a_charge_lasts_two_to_four_seconds(void **state)
{
	struct frame initial = FRAME(V4, INITIAL);
	struct rig *rig = *state;

	rig_load(rig, CONNECTIONS("rate: 1/min"));
	for (int minute = 0; minute < 2; minute++) {
		rig_set_clock(rig, minute * (60 * NS_PER_S));
		expect(rig, &initial, 1, REASON_admitted);
		rig_advance(rig, 1900 * NS_PER_MS);
		expect(rig, &initial, 1, REASON_unmatched);
		rig_advance(rig, 2400 * NS_PER_MS);
		expect(rig, &initial, 1, REASON_limited);
	}
}

static void a_charge_covers_only_its_own_flow(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "IPv4", REASON_admitted, { V4, INITIAL } },
		{ "IPv6", REASON_admitted, { V6, INITIAL } },
		{ "another source", REASON_limited, { .source = SOURCE_B, INITIAL } },
		{ "another in the /64", REASON_limited, { .source = "2001:db8:0:7::2", INITIAL } },
		{ "another source port", REASON_limited, { V4, INITIAL, .source_port = 40001 } },
		{ "another port", REASON_limited, { V4, QUIC_INITIAL, .port = 444 } },
		{ "another destination", REASON_limited,
		  { V4, INITIAL, .destination = "198.51.100.2" } },
		{ "another IPv6 destination", REASON_limited,
		  { V6, INITIAL, .destination = "2001:db8:ffff::2" } },
		{ "a SYN", REASON_limited, { V4, .port = 443, .flags = TCP_SYN } },
		{ "IPv4 again", REASON_unmatched, { V4, INITIAL } },
		{ "IPv6 again", REASON_unmatched, { V6, INITIAL } },
	};
	// clang-format on

	rig_load(*state, CONNECTIONS("per: all, rate: 2/s"));
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_refused_initial_covers_none(void **state)
{
	struct frame other = FRAME(V4, INITIAL, .source_port = 1024), initial = FRAME(V4, INITIAL);
	struct rig *rig = *state;

	rig_load(rig, CONNECTIONS("rate: 1/s"));
	expect(rig, &other, 1, REASON_admitted);
	expect(rig, &initial, 1 + COVERED, REASON_limited);
	rig_advance(rig, NS_PER_S);
	expect(rig, &initial, 1, REASON_admitted);
	expect(rig, &initial, COVERED, REASON_unmatched);
	assert_int_equal(rig_refused(rig, "a"), 1 + COVERED);
}

static void a_covered_initial_is_still_a_packet(void **state)
{
	struct frame initial = FRAME(V4, INITIAL);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, count: connections, rate: 10/s}, {name: b, rate: 2/s}]");
	assert_int_equal(rig_passes(rig, &initial, 1 + COVERED), 2);
	assert_int_equal(rig_passed(rig, "a"), 1);
	assert_int_equal(rig_refused(rig, "b"), 2);
}

/* A ClientHello takes two Initials, and a third acknowledges the server's. */
static void connections_under_the_rate_lose_no_initial(void **state)
{
	struct rig *rig = *state;
	int passed = 0;

	rig_load(rig, CONNECTIONS("rate: 20/s"));
	for (int i = 0; i < 10 * 15; i++) {
		struct frame initial = FRAME(V4, INITIAL, .source_port = 50000 + i);

		rig_set_clock(rig, i * NS_PER_S / 15);
		passed += rig_passes(rig, &initial, 2);
		rig_advance(rig, 30 * NS_PER_MS);
		passed += rig_passes(rig, &initial, 1);
	}
	assert_int_equal(passed, 450);
	assert_int_equal(rig_passed(rig, "a"), 150);
	assert_int_equal(rig_counted(rig, REASON_unmatched), 300);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(only_a_datagram_of_1200_bytes_opens_a_connection),
		RIG_TEST(a_udp_length_of_zero_hides_no_initial),
		RIG_TEST_BOTH_PATHS(one_charge_covers_three_more_initials_and_no_others),
		RIG_TEST(a_charge_lasts_two_to_four_seconds),
		RIG_TEST(a_charge_covers_only_its_own_flow),
		RIG_TEST_BOTH_PATHS(a_refused_initial_covers_none),
		RIG_TEST(a_covered_initial_is_still_a_packet),
		RIG_TEST_BOTH_PATHS(connections_under_the_rate_lose_no_initial),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
