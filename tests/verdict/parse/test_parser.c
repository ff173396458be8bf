/* No encapsulation hides a port, and nothing poses as one. */
#include "tests/support/rig.h"

#define V4 .source = SOURCE_A
#define V6 .source = SOURCE_V6
#define SYN_443 .flags = TCP_SYN, .port = 443
#define DSTOPTS_4 IPPROTO_DSTOPTS, IPPROTO_DSTOPTS, IPPROTO_DSTOPTS, IPPROTO_DSTOPTS

/* Each frame's reason says what the parser saw in it. */
static void check(struct rig *rig, const struct fixture *fixtures, size_t count)
{
	rig_load(rig, "fragments: {rate: 0/s}\n"
		      "limits: [{name: a, match: {ports: [443]}, rate: 0/s}]");
	rig_check(rig, fixtures, count);
}

static void tags_do_not_make_a_new_source(void **state)
{
	struct frame frames[] = {
		FRAME(V4),
		FRAME(V4, .tags = { ETH_P_8021Q }),
		FRAME(V4, .tags = { ETH_P_8021AD, ETH_P_8021Q }),
	};
	struct rig *rig = *state;
	int passed = 0;

	rig_load(rig, "limits: [{name: a, rate: 10/s}]");
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		passed += rig_passes(rig, &frames[i], 10);
	assert_int_equal(passed, 10);
	assert_int_equal(rig_refused(rig, "a"), 20);
}

static void syns_behind_extension_headers_are_limited(void **state)
{
	struct frame syn =
		FRAME(V6, SYN_443, EXTENSIONS(IPPROTO_HOPOPTS, IPPROTO_DSTOPTS, IPPROTO_AH));
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, match: {protocol: tcp, ports: [443]}, rate: 10/s}]");
	assert_int_equal(rig_passes(rig, &syn, 20), 10);
	assert_int_equal(rig_refused(rig, "a"), 10);
}

static void tags_and_pppoe_are_followed(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "another port", REASON_unmatched, { V4, .port = 53, .tags = { ETH_P_8021Q } } },
		{ "802.1Q", REASON_limited, { V4, SYN_443, .tags = { ETH_P_8021Q } } },
		{ "802.1ad", REASON_limited, { V6, SYN_443, .tags = { ETH_P_8021AD } } },
		{ "old QinQ", REASON_limited,
		  { V4, SYN_443, .tags = { ETH_P_QINQ1, ETH_P_8021Q } } },
		{ "three tags", REASON_unparsed,
		  { V4, .port = 53, .tags = { ETH_P_8021Q, ETH_P_8021Q, ETH_P_8021Q } } },
		{ "tagged ARP", REASON_non_ip,
		  { .type = ETH_P_ARP, .tags = { ETH_P_8021Q }, .length = 64 } },
		{ "PPPoE", REASON_limited, { V4, SYN_443, .pppoe = PPPOE_PLAIN } },
		{ "PPPoE, IPv6", REASON_limited, { V6, SYN_443, .pppoe = PPPOE_PLAIN } },
		{ "compressed", REASON_limited, { V4, SYN_443, .pppoe = PPPOE_COMPRESSED } },
		{ "compressed, IPv6", REASON_limited, { V6, SYN_443, .pppoe = PPPOE_COMPRESSED } },
		{ "PPPoE in two tags", REASON_limited,
		  { V4, SYN_443, .pppoe = PPPOE_PLAIN, .tags = { ETH_P_8021AD, ETH_P_8021Q } } },
		{ "LCP", REASON_non_ip, { .pppoe = PPPOE_PLAIN, .type = 0xc021, .length = 60 } },
		{ "PPPoE discovery", REASON_non_ip, { .type = ETH_P_PPP_DISC, .length = 60 } },
	};
	// clang-format on

	check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void options_and_extension_headers_are_followed(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "one option", REASON_limited, { V4, SYN_443, .option_words = 1 } },
		{ "all options", REASON_limited, { V4, SYN_443, .option_words = 10 } },
		{ "options, another port", REASON_unmatched,
		  { V4, .port = 53, .option_words = 3 } },
		{ "hop-by-hop", REASON_limited, { V6, SYN_443, EXTENSIONS(IPPROTO_HOPOPTS) } },
		{ "routing", REASON_limited, { V6, SYN_443, EXTENSIONS(IPPROTO_ROUTING) } },
		{ "AH", REASON_limited, { V6, SYN_443, EXTENSIONS(IPPROTO_AH) } },
		{ "eight headers", REASON_limited,
		  { V6, SYN_443, EXTENSIONS(DSTOPTS_4, DSTOPTS_4) } },
		{ "eight, another port", REASON_unmatched,
		  { V6, .port = 53, EXTENSIONS(DSTOPTS_4, DSTOPTS_4) } },
		{ "nine headers", REASON_unparsed,
		  { V6, .port = 53, EXTENSIONS(IPPROTO_HOPOPTS, DSTOPTS_4, DSTOPTS_4) } },
		{ "ESP has no ports", REASON_unmatched,
		  { V6, .protocol = IPPROTO_ESP, .port = 443 } },
		{ "no next header", REASON_unmatched,
		  { V6, .protocol = IPPROTO_NONE, .port = 443 } },
	};
	// clang-format on

	check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void padding_is_not_believed(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "honest padding", REASON_limited, { V4, SYN_443, .length = 60, .disowned = 6 } },
		{ "as UDP ports", REASON_unparsed, { V4, .port = 53, .disowned = 8 } },
		{ "as half a port", REASON_unparsed, { V4, .port = 53, .disowned = 5 } },
		{ "as IPv6 ports", REASON_unparsed, { V6, .port = 53, .disowned = 6 } },
		{ "as TCP flags", REASON_unparsed, { V4, .flags = TCP_ACK, .disowned = 8 } },
		{ "as IP options", REASON_unparsed, { V4, .option_words = 2, .disowned = 12 } },
		{ "as an extension header", REASON_unparsed,
		  { V6, .port = 53, EXTENSIONS(IPPROTO_DSTOPTS), .disowned = 28 } },
		{ "as a fragment's ports", REASON_fragment_flood,
		  { V4, .port = 53, .more_fragments = true, .disowned = 8 } },
	};
	// clang-format on

	check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_frame_is_counted_at_its_true_length(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "full", REASON_limited, { V4, SYN_443, .length = ETH_FRAME_LEN } },
		{ "jumbo", REASON_limited, { V4, SYN_443, .length = 9014 } },
		{ "jumbo, IPv6", REASON_limited, { V6, SYN_443, .length = 9014 } },
		{ "jumbo, mostly padding", REASON_limited,
		  { V4, SYN_443, .length = 9014, .disowned = 8900 } },
		{ "jumbo, not IP", REASON_non_ip, { .type = ETH_P_MPLS_UC, .length = 9014 } },
		{ "jumbo, three tags", REASON_unparsed,
		  { V4, .tags = { ETH_P_8021Q, ETH_P_8021Q, ETH_P_8021Q }, .length = 9014 } },
		{ "offloaded segment", REASON_limited,
		  { V4, SYN_443, .length = FRAME_MAX_BYTES, .states_no_length = true } },
		{ "jumbogram", REASON_limited,
		  { V6, SYN_443, EXTENSIONS(IPPROTO_HOPOPTS), .length = FRAME_MAX_BYTES,
		    .states_no_length = true } },
	};
	// clang-format on

	check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_frame_cut_anywhere_in_its_headers_is_refused(void **state)
{
	static const struct shape shapes[] = {
		{ V4, .flags = TCP_ACK, .option_words = 2 },
		{ V4, .flags = TCP_ACK, .tags = { ETH_P_8021AD, ETH_P_8021Q },
		  .pppoe = PPPOE_PLAIN },
		{ V6, .flags = TCP_ACK, EXTENSIONS(IPPROTO_HOPOPTS, IPPROTO_FRAGMENT, IPPROTO_AH) },
	};
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, match: {ports: [443]}, rate: 10/s}]");
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct frame frame = frame_build(&shapes[i]);

		assert_int_equal(rig_reason(rig, &frame), REASON_unmatched);
		while (--frame.length >= ETH_HLEN)
			assert_int_equal(rig_reason(rig, &frame), REASON_unparsed);
	}
}

static void an_ipv4_header_shorter_than_its_fields_is_refused(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, match: {ports: [443]}, rate: 10/s}]");
	for (int words = 0; words < 5; words++) {
		udp.bytes[udp.network] = 4 << 4 | words;
		assert_int_equal(rig_reason(rig, &udp), REASON_unparsed);
	}
}

static void a_fragment_shows_its_port_or_is_portless(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "first", REASON_limited, { V4, .port = 443, .more_fragments = true } },
		{ "first, another port", REASON_unmatched,
		  { V4, .port = 53, .more_fragments = true } },
		{ "first, which reassembly cuts to nothing", REASON_fragment_flood,
		  { V4, .port = 53, .more_fragments = true, .disowned = 1 } },
		{ "middle", REASON_fragment_flood,
		  { V4, .offset = 8, .more_fragments = true, .length = 98 } },
		{ "last", REASON_fragment_flood, { V4, .offset = 65528, .length = 41 } },
		{ "IPv6, first", REASON_limited,
		  { V6, .port = 443, EXTENSIONS(IPPROTO_FRAGMENT), .more_fragments = true } },
		{ "IPv6, later", REASON_fragment_flood,
		  { V6, EXTENSIONS(IPPROTO_FRAGMENT), .offset = 8, .length = 100 } },
		{ "IPv6, later, among headers", REASON_fragment_flood,
		  { V6, EXTENSIONS(IPPROTO_FRAGMENT, IPPROTO_DSTOPTS), .offset = 8 } },
		{ "IPv6, first, ends before its ports", REASON_fragment_flood,
		  { V6, EXTENSIONS(IPPROTO_FRAGMENT, IPPROTO_DSTOPTS), .more_fragments = true,
		    .disowned = 8 } },
		{ "IPv6, first, ends before a header", REASON_fragment_flood,
		  { V6, EXTENSIONS(IPPROTO_FRAGMENT, IPPROTO_DSTOPTS), .more_fragments = true,
		    .disowned = 32 } },
		{ "atomic", REASON_limited, { V6, SYN_443, EXTENSIONS(IPPROTO_FRAGMENT) } },
		{ "atomic, another port", REASON_unmatched,
		  { V6, .port = 53, EXTENSIONS(IPPROTO_FRAGMENT) } },
	};
	// clang-format on

	check(*state, fixtures, ARRAY_SIZE(fixtures));
}

/* Tries every place in the headers, and each byte of the payload that the program reads. */
static void check_splits(struct rig *rig, const struct fixture *fixtures, size_t count)
{
	rig_check(rig, fixtures, count);
	for (rig->split = ETH_HLEN; rig->split <= 160; rig->split++) {
		/* That refills the budgets. */
		rig_advance(rig, NS_PER_S);
		rig_check(rig, fixtures, count);
	}
	rig->split = 0;
}

static void headers_are_read_when_split_between_buffers(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "ARP", REASON_non_ip, { .type = ETH_P_ARP, .length = 60 } },
		{ "tagged ARP", REASON_non_ip,
		  { .type = ETH_P_ARP, .tags = { ETH_P_8021Q }, .length = 64 } },
		{ "SSH", REASON_unmatched, { V4, .flags = TCP_SYN, .port = 22 } },
		{ "SSH, jumbo", REASON_unmatched,
		  { V6, .flags = TCP_ACK, .port = 22, .length = 9014 } },
		{ "TCP", REASON_limited, { V4, SYN_443 } },
		{ "UDP", REASON_limited, { V6, .port = 443, .length = 100 } },
		{ "IP options", REASON_limited, { V4, SYN_443, .option_words = 10 } },
		{ "two tags", REASON_limited,
		  { V4, SYN_443, .tags = { ETH_P_8021AD, ETH_P_8021Q } } },
		{ "a tag, SSH", REASON_unmatched, { V4, .port = 22, .tags = { ETH_P_8021Q } } },
		{ "three tags", REASON_unparsed,
		  { V4, .port = 22, .tags = { ETH_P_8021Q, ETH_P_8021Q, ETH_P_8021Q } } },
		{ "PPPoE", REASON_limited, { V4, SYN_443, .pppoe = PPPOE_PLAIN } },
		{ "compressed", REASON_limited, { V6, SYN_443, .pppoe = PPPOE_COMPRESSED } },
		{ "extensions", REASON_limited,
		  { V6, SYN_443, EXTENSIONS(IPPROTO_HOPOPTS, IPPROTO_FRAGMENT, IPPROTO_AH) } },
		{ "eight headers, SSH", REASON_unmatched,
		  { V6, .port = 22, EXTENSIONS(DSTOPTS_4, DSTOPTS_4) } },
		{ "a later fragment", REASON_fragment_flood, { V4, .offset = 8, .length = 98 } },
		{ "neighbour discovery", REASON_neighbour_discovery,
		  { V6, .protocol = IPPROTO_ICMPV6, .icmp = { 135 }, .hop_limit = 255 } },
		{ "DHCP", REASON_dhcp, { V4, .source_port = 67, .port = 68 } },
		{ "DHCPv6", REASON_dhcp, { V6, .source_port = 547, .port = 546 } },
		{ "fragmentation needed", REASON_too_big,
		  { V4, .protocol = IPPROTO_ICMP, .icmp = { 3, 4 } } },
		{ "packet too big", REASON_too_big,
		  { V6, .protocol = IPPROTO_ICMPV6, .icmp = { 2 } } },
	};
	// clang-format on

	rig_load(*state, "fragments: {rate: 0/s}\n"
			 "limits: [{name: a, match: {ports: [80, 443]}, rate: 0/s}]");
	check_splits(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void connections_and_requests_are_seen_when_split_between_buffers(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "SYN", REASON_limited, { V4, SYN_443 } },
		{ "ACK", REASON_unmatched, { V6, .flags = TCP_ACK, .port = 443 } },
		{ "QUIC Initial", REASON_limited, { V4, .port = 443, QUIC_INITIAL } },
		{ "QUIC Initial, IPv6", REASON_limited, { V6, .port = 443, QUIC_INITIAL } },
		{ "QUIC data", REASON_unmatched, { V4, .port = 443, QUIC_PAYLOAD("\x40") } },
		{ "a request", REASON_limited,
		  { V4, .flags = TCP_ACK, .port = 80, PAYLOAD("GET / HTTP/1.1\r\n") } },
		{ "a request behind options", REASON_limited,
		  { V6, .flags = TCP_ACK, .port = 80, PAYLOAD("OPTIONS * HTTP/1.1\r\n"),
		    .tcp_option_words = 10 } },
		{ "a body", REASON_unmatched,
		  { V4, .flags = TCP_ACK, .port = 80, PAYLOAD("name=value&more") } },
	};
	// clang-format on

	rig_load(*state, "limits: [{name: a, match: {ports: 443}, count: connections, rate: 0/s},"
			 "         {name: b, match: {ports: 80}, count: requests, rate: 0/s}]");
	check_splits(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void a_source_keeps_its_bucket_when_split_between_buffers(void **state)
{
	static const char *const sources[] = { SOURCE_A, SOURCE_B, SOURCE_V6 };
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, match: {ports: 443}, rate: 10/s}]");
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct frame syn = frame_tcp(sources[i], 443, TCP_SYN);

		for (int sent = 0; sent < 20; sent++) {
			rig->split = sent % 2 ? ETH_HLEN + 2 * (sent - 1) : 0;
			assert_int_equal(rig_reason(rig, &syn),
					 sent < 10 ? REASON_admitted : REASON_limited);
		}
	}
	assert_int_equal(rig_passed(rig, "a"), 30);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(tags_do_not_make_a_new_source),
		RIG_TEST(syns_behind_extension_headers_are_limited),
		RIG_TEST(tags_and_pppoe_are_followed),
		RIG_TEST(options_and_extension_headers_are_followed),
		RIG_TEST(padding_is_not_believed),
		RIG_TEST(a_frame_is_counted_at_its_true_length),
		RIG_TEST(a_frame_cut_anywhere_in_its_headers_is_refused),
		RIG_TEST(an_ipv4_header_shorter_than_its_fields_is_refused),
		RIG_TEST_BOTH_PATHS(a_fragment_shows_its_port_or_is_portless),
		RIG_TEST_BOTH_PATHS(headers_are_read_when_split_between_buffers),
		RIG_TEST(connections_and_requests_are_seen_when_split_between_buffers),
		RIG_TEST_BOTH_PATHS(a_source_keeps_its_bucket_when_split_between_buffers),
	};

	rig_omit_unsupported_splits();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
