/* The match keys for a packet's own fields. */
#include "tests/support/rig.h"

#define V4 .source = SOURCE_A
#define V6 .source = SOURCE_V6
#define HIT REASON_limited
#define MISS REASON_unmatched

/* Once as constants in the code, and once in a match that is too long for that. */
static void check(struct rig *rig, const char *keys, const struct fixture *fixtures, size_t count)
{
	static const char *const fillers[] = {
		"", "destination: [198.51.100.1, '2001:db8:ffff::1', 10.0.0.1, 10.0.0.3, 10.0.0.5, "
		    "10.0.0.7, 10.0.0.9], "
	};

	for (size_t i = 0; i < ARRAY_SIZE(fillers); i++) {
		rig_load(rig, "limits: [{name: a, match: {%s%s}, rate: 0/s}]", fillers[i], keys);
		rig_check(rig, fixtures, count);
	}
}

#define CHECK(keys, ...)                                                  \
	do {                                                              \
		static const struct fixture fixtures[] = { __VA_ARGS__ }; \
		check(*state, keys, fixtures, ARRAY_SIZE(fixtures));      \
	} while (0)

static void sources_match_within_their_family(void **state)
{
	CHECK("source: [192.0.2.0/29, '2001:db8:0:7::/64']", { "IPv4", HIT, { V4 } },
	      { "IPv6", HIT, { V6 } }, { "next door", MISS, { .source = SOURCE_B } },
	      { "the same bits in IPv6", MISS, { .source = "c000:207::" } },
	      { "NAT64", HIT, { .source = "64:ff9b::" SOURCE_A } });
}

static void a_length_is_the_ip_packets_own(void **state)
{
	CHECK("length: [100, 468-1500]", { "exact", HIT, { V4, .length = 114 } },
	      { "one more", MISS, { V4, .length = 115 } }, { "IPv6", HIT, { V6, .length = 114 } },
	      { "tagged", HIT, { V4, .length = 118, .tags = { ETH_P_8021Q } } },
	      { "padded", HIT, { V4, .length = 120, .disowned = 6 } },
	      { "the top", HIT, { V4, .length = 1514 } }, { "jumbo", MISS, { V4, .length = 1515 } },
	      { "a last fragment", HIT, { V4, .length = 482, .offset = 1480 } },
	      { "ICMP", HIT, { V4, .protocol = IPPROTO_ICMP, .length = 114 } });
}

static void a_ttl_is_a_hop_limit_too(void **state)
{
	CHECK("ttl: [1, 240-255]", { "low", HIT, { V4, .hop_limit = 1 } },
	      { "high", HIT, { V4, .hop_limit = 255 } },
	      { "between", MISS, { V4, .hop_limit = 239 } },
	      { "IPv6", HIT, { V6, .hop_limit = 240 } }, { "IPv6, usual", MISS, { V6 } },
	      { "options", HIT, { V4, .hop_limit = 1, .option_words = 1 } });
}

static void tcp_flags_must_be_set_and_unset(void **state)
{
	CHECK("tcp-flags: {set: [syn, fin], unset: ack}",
	      { "both", HIT, { V4, .flags = TCP_SYN | TCP_FIN } },
	      { "and others", HIT, { V6, .flags = TCP_SYN | TCP_FIN | TCP_ECN } },
	      { "UDP after a match", MISS, { V4 } }, { "one", MISS, { V4, .flags = TCP_SYN } },
	      { "with ACK", MISS, { V4, .flags = TCP_SYN | TCP_FIN | TCP_ACK } },
	      { "tagged", HIT, { V4, .flags = TCP_SYN | TCP_FIN, .tags = { ETH_P_8021Q } } });
}

static void the_first_fragment_is_one_too(void **state)
{
	CHECK("fragment: true", { "whole", MISS, { V4 } },
	      { "first", HIT, { V4, .more_fragments = true, .length = 114 } },
	      { "later", HIT, { V4, .offset = 8 } },
	      { "IPv6", HIT, { V6, EXTENSIONS(IPPROTO_FRAGMENT), .offset = 8 } });
	CHECK("fragment: false", { "whole", HIT, { V4 } },
	      { "later", REASON_fragment, { V4, .offset = 8 } });
}

static void a_payload_must_hold_all_the_bytes(void **state)
{
	CHECK("payload: {offset: 3, hex: '00 ff 00'}",
	      { "UDP", HIT, { V4, PAYLOAD("abc\0\xff\0z") } },
	      { "too short", MISS, { V4, PAYLOAD("abc\0\xff") } },
	      { "only in the padding", MISS, { V4, PAYLOAD("abc\0\xff\0"), .disowned = 1 } },
	      { "elsewhere", MISS, { V4, PAYLOAD("ab\0\xff\0\0") } },
	      { "TCP",
		HIT,
		{ V6, .flags = TCP_ACK, .tcp_option_words = 3, PAYLOAD("abc\0\xff\0") } },
	      { "empty after a match", MISS, { V4, .flags = TCP_ACK } });
	CHECK("payload: {offset: 112, hex: '00000000000000000000000000000000'}",
	      { "the last 16", HIT, { V4, .payload_length = 128 } },
	      { "one short", MISS, { V4, .payload_length = 127 } });
	CHECK("payload: {hex: 30313233343536373839616263646566}",
	      { "all 16", HIT, { V4, PAYLOAD("0123456789abcdef") } },
	      { "the last differs", MISS, { V4, PAYLOAD("0123456789abcdeg") } });
}

static void shares_take_the_same_keys(void **state)
{
	struct frame small = FRAME(V4, .length = 100), large = FRAME(V4, .length = 1000);

	rig_load(*state, "limits: [{name: a, per: all, rate: 100/s, burst: 100, shares: ["
			 "{name: small, match: {length: 0-200}, guarantee: 90/s}, {name: rest}]}]");
	rig_drain(*state, &large);
	assert_int_equal(rig_passes(*state, &small, 10), 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(sources_match_within_their_family),
		RIG_TEST(a_length_is_the_ip_packets_own),
		RIG_TEST(a_ttl_is_a_hop_limit_too),
		RIG_TEST(tcp_flags_must_be_set_and_unset),
		RIG_TEST(the_first_fragment_is_one_too),
		RIG_TEST(a_payload_must_hold_all_the_bytes),
		RIG_TEST(shares_take_the_same_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
