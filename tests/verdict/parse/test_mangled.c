/* What holds for any frame at all. The frames are valid ones of every shape, damaged at random. */
#include <string.h>

#include "maps/sync_state.h"
#include "tests/support/rig.h"
#include "tests/support/wire.h"

#define FRAMES 20000
/* Damage beyond the longest chain of headers would show nothing. */
#define HEADER_BYTES 320

#define PICK(seed, ...) \
	((const __u16[]){ __VA_ARGS__ }[rig_random(seed, ARRAY_SIZE(((__u16[]){ __VA_ARGS__ })))])
#define TAGS ETH_P_8021Q, ETH_P_8021AD, ETH_P_QINQ1
#define HEADERS IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_FRAGMENT, IPPROTO_AH, IPPROTO_DSTOPTS

#define BUSY                                                                                       \
	"groups: {good: {addresses: 192.0.2.1}, bad: {addresses: [192.0.2.2, '2001:db8:2::/48']}," \
	"  slow: {}}\n"                                                                            \
	"allow: good\n"                                                                            \
	"deny: bad\n"                                                                              \
	"fragments: {rate: 2/s}\n"                                                                 \
	"limits:\n"                                                                                \
	"- {name: a, match: {ports: 80}, count: requests, rate: 1/s, action: reset}\n"             \
	"- {name: b, match: {ports: 80}, count: connections, algorithm: sliding-window,"           \
	"   rate: 2/s, action: reset, penalty: {after: 5, within: 1s, ban: 1s, trust: any}}\n"     \
	"- {name: c, match: {ports: 443}, count: connections, rate: 2/s, action: {divert: 1}}\n"   \
	"- {name: d, match: {protocol: [sctp, icmp]}, per: destination, count: bytes,"             \
	"   algorithm: fixed-window, rate: 9kB/s, action: {redirect: eth1}}\n"                     \
	"- {name: e, match: {ports: 53}, rate: 5/s, tiers: {slow: {rate: 1/s}},"                   \
	"   penalty: {after: 5, within: 1s, join: slow, for: 1s, trust: any}}\n"                   \
	"- {name: f, match: {ports: 22}, count: open-connections, max: 3}\n"                       \
	"- {name: g, match: {protocol: udp}, per: all, rate: 50/s, observe: true}\n"

#define REFUSE_ALL "{fragments: {rate: 0/s, burst: 0}, limits: [{name: a, rate: 0/s, burst: 0}]}"

static bool one_in(__u64 *seed, int odds)
{
	return !rig_random(seed, odds);
}

static struct shape random_transport(__u64 *seed, bool ipv6)
{
	static const struct shape kinds[] = {
		{ .port = 53 },
		{ .port = 53,
		  PAYLOAD("id\1\0\0\1\0\0\0\0\0\1\1a\3org\0\0\1\0\1\0\0\x29\x10\0\0\0\0\0\0\0") },
		{ .port = 443, QUIC_INITIAL },
		{ .source_port = 67, .port = 68 },
		{ .source_port = 547, .port = 546 },
		{ .port = 22, .flags = TCP_SYN },
		{ .port = 80, .flags = TCP_SYN },
		{ .port = 443, .flags = TCP_SYN, .tcp_option_words = 5 },
		{ .port = 80, .flags = TCP_ACK, PAYLOAD("GET / HTTP/1.1\r\n") },
		{ .port = 80, .flags = TCP_RST },
		{ .port = 80, .protocol = IPPROTO_SCTP },
		{ .protocol = IPPROTO_GRE },
		{ .protocol = IPPROTO_ICMP, .icmp = { 3, 4 } },
		{ .protocol = IPPROTO_ICMPV6, .icmp = { 2 } },
		{ .protocol = IPPROTO_ICMPV6, .icmp = { 135 }, .hop_limit = 255 },
		{ .protocol = IPPROTO_ICMPV6,
		  .icmp = { 130 },
		  .hop_limit = 1,
		  EXTENSIONS(IPPROTO_HOPOPTS) },
	};
	static const char *const sources[2][4] = {
		{ SOURCE_A, SOURCE_B, "192.0.2.1", "192.0.2.2" },
		{ SOURCE_V6, SOURCE_V6, "fe80::1", "2001:db8:2::1" },
	};
	struct shape shape = kinds[rig_random(seed, ARRAY_SIZE(kinds))];

	shape.source = sources[ipv6][rig_random(seed, 4)];
	return shape;
}

/* Tags and extension headers run to more than the parser follows. */
static struct shape random_shape(__u64 *seed)
{
	struct shape shape = random_transport(seed, one_in(seed, 2));

	if (one_in(seed, 30))
		shape = (struct shape){ .type = ETH_P_ARP, .length = 60 };
	for (int i = 0; i < 3 && one_in(seed, 4); i++)
		shape.tags[i] = PICK(seed, TAGS);
	if (one_in(seed, 8))
		shape.pppoe = PICK(seed, PPPOE_PLAIN, PPPOE_COMPRESSED);
	if (one_in(seed, 3)) {
		shape.option_words = rig_random(seed, 11);
		shape.extension_count = PICK(seed, 1, 1, 1, 2, 3, 8, 9, 12);
		for (int i = 0; i < shape.extension_count; i++)
			shape.extensions[i] = PICK(seed, HEADERS);
	}
	shape.more_fragments = one_in(seed, 10);
	shape.offset = one_in(seed, 10) ? PICK(seed, 8, 1480, 65528) : 0;
	shape.states_no_length = one_in(seed, 10);
	/* The largest take more than one buffer. */
	if (one_in(seed, 10))
		shape.length = PICK(seed, 600, ETH_FRAME_LEN, ETH_FRAME_LEN + 1, 9000);
	return shape;
}

static void store16(__u8 *bytes, __u16 value)
{
	bytes[0] = value >> 8;
	bytes[1] = value;
}

static void damage(struct frame *frame, __u64 *seed)
{
	__u32 at = rig_random(seed, MIN(frame->length, HEADER_BYTES));
	__u8 *ip = &frame->bytes[frame->network];
	bool ipv6 = ip[0] >> 4 == 6;

	switch (rig_random(seed, 7)) {
	case 0:
		frame->bytes[at] ^= 1 << rig_random(seed, 8);
		break;
	case 1: /* A test run takes nothing shorter. */
		frame->length = MAX(at, ETH_HLEN);
		break;
	case 2: /* The length of the packet. */
		store16(&ip[ipv6 ? 4 : 2], one_in(seed, 4) ? PICK(seed, 1, 0x8000, 0xffff) : at);
		break;
	case 3: /* The length of the IPv4 header, of the first extension, or of TCP's. */
		if (one_in(seed, 2))
			ip[ipv6 ? 41 : 0] = rig_random(seed, 256);
		else
			frame->bytes[frame->transport + 12] = rig_random(seed, 256);
		break;
	case 4: /* What follows the IP header, or the first extension. */
		ip[ipv6 ? PICK(seed, 6, 40) : 9] =
			PICK(seed, HEADERS, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMPV6, IPPROTO_NONE);
		break;
	case 5:
		store16(ip - 2, PICK(seed, TAGS, ETH_P_IP, ETH_P_IPV6, ETH_P_PPP_SES));
		break;
	default:
		for (__u32 i = rig_random(seed, 16); i; i--)
			frame->bytes[at + i] = rig_random(seed, 256);
	}
}

static void mangle(struct frame *frame, __u64 *seed)
{
	struct shape shape = random_shape(seed);

	*frame = frame_build(&shape);
	for (int i = (int)rig_random(seed, 4); i; i--)
		damage(frame, seed);
}

static void require(bool holds, const char *claim, const struct frame *frame, enum reason reason)
{
	if (holds)
		return;
	print_error("%u bytes, counted as %s:", frame->length, reason_name(reason));
	for (__u32 i = 0; i < MIN(frame->length, HEADER_BYTES); i++)
		print_error("%s%02x", i % 16 ? " " : "\n", frame->bytes[i]);
	fail_msg("\nexpected that %s", claim);
}

#define REQUIRE(claim, frame, reason) require(claim, #claim, frame, reason)

static bool verdict_fits(enum xdp_action verdict, enum reason reason)
{
	if (reason == REASON_reset)
		return verdict == XDP_TX || verdict == XDP_PASS;
	if (reason == REASON_diverted)
		return verdict == XDP_PASS;
	/* That includes a redirect, which has nowhere to go in a simulation. */
	return verdict == (reason_refuses(reason) ? XDP_DROP : XDP_PASS);
}

/* A diverted SYN leaves with RST set too, which tc clears. */
static bool take_back_rst(struct frame *out, const struct frame *frame)
{
	for (__u32 i = 0; i < frame->length; i++)
		if (out->bytes[i] != frame->bytes[i])
			return (out->bytes[i] ^= 0x04) & 0x02;
	return false;
}

/* Checks what holds under any policy. @totals are the counters, before and after. */
static enum reason send_checked(struct rig *rig, const struct frame *frame, struct totals *totals)
{
	struct frame out;
	enum xdp_action verdict = rig_send(rig, frame, &out);
	struct totals after = rig_totals(rig);
	enum reason reason = 0;

	while (reason < REASON_COUNT - 1 &&
	       after.reasons[reason].packets == totals->reasons[reason].packets)
		reason++;
	totals->reasons[reason].packets++;
	totals->reasons[reason].bytes += frame->length;
	REQUIRE(!memcmp(totals->reasons, after.reasons, sizeof(after.reasons)), frame, reason);
	REQUIRE(verdict_fits(verdict, reason), frame, reason);
	if (reason == REASON_diverted)
		REQUIRE(take_back_rst(&out, frame), frame, reason);
	if (reason != REASON_reset)
		REQUIRE(!memcmp(out.bytes, frame->bytes, frame->length), frame, reason);
	return reason;
}

static void each_frame_is_counted_once_and_only_a_reset_changes_it(void **state)
{
	struct totals totals = {};
	struct rig *rig = *state;
	struct frame frame;
	__u64 seed = 1;

	rig_load(rig, BUSY);
	for (int i = 0; i < FRAMES; i++) {
		mangle(&frame, &seed);
		send_checked(rig, &frame, &totals);
		rig_advance(rig, rig_random(&seed, NS_PER_MS));
	}
	/* Every outcome occurs that takes no deadline, service, second CPU or `verify`. */
	for (enum reason reason = 0; reason <= REASON_mld_query; reason++)
		if (!totals.reasons[reason].packets && reason != REASON_unconfirmed &&
		    reason != REASON_queued && reason != REASON_contended)
			fail_msg("no frame was counted as %s", reason_name(reason));
}

/* Past the end of the frame, a value that matches nothing. */
static int read8(const struct frame *frame, __u32 at)
{
	return at < frame->length ? frame->bytes[at] : 1 << 16;
}

static int read16(const struct frame *frame, __u32 at)
{
	return read8(frame, at) << 8 | read8(frame, at + 1);
}

/* The version of IP in the frame, or 0, by a reading that shares nothing with the program's. */
static int find_ip(const struct frame *frame, __u32 *at)
{
	int type;

	for (*at = ETH_HLEN;; *at += 4) {
		type = read16(frame, *at - 2);
		if (type != ETH_P_8021Q && type != ETH_P_8021AD && type != ETH_P_QINQ1)
			break;
	}
	if (type != ETH_P_PPP_SES)
		return type == ETH_P_IP ? 4 : type == ETH_P_IPV6 ? 6 : 0;
	*at += read8(frame, *at + 6) ? 7 : 8;
	type = read8(frame, *at - 1);
	if (*at % 2 == 0 && read8(frame, *at - 2))
		return 0;
	return type == 0x21 ? 4 : type == 0x57 ? 6 : 0;
}

static enum reason ipv4_excuse(const struct frame *frame, __u32 ip)
{
	__u32 at = ip + read8(frame, ip) % 16 * 4;
	int protocol = read8(frame, ip + 9);

	if (at < ip + 20 || read16(frame, ip + 6) & 0x3fff)
		return REASON_COUNT;
	if (protocol == IPPROTO_UDP && read16(frame, at) == 67 && read16(frame, at + 2) == 68)
		return REASON_dhcp;
	return protocol == IPPROTO_ICMP && read16(frame, at) == 0x0304 ? REASON_too_big
								       : REASON_COUNT;
}

static enum reason ipv6_excuse(const struct frame *frame, __u32 ip)
{
	int protocol = read8(frame, ip + 6), type;
	bool link_local = read16(frame, ip + 8) >> 6 == 0xfe80 >> 6, hop_by_hop = false;
	__u32 at = ip + 40;

	while (protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_AH) {
		int next = read8(frame, at), length = read8(frame, at + 1);

		at += 8 + length * (protocol == IPPROTO_AH ? 4 : 8);
		hop_by_hop |= protocol == IPPROTO_HOPOPTS;
		protocol = next;
	}
	if (protocol == IPPROTO_UDP && read16(frame, at) == 547 && read16(frame, at + 2) == 546)
		return REASON_dhcp;
	type = protocol == IPPROTO_ICMPV6 ? read8(frame, at) : 0;
	if (type >= 133 && type <= 137 && read8(frame, ip + 7) == 255)
		return REASON_neighbour_discovery;
	if (type == 130 && read8(frame, ip + 7) == 1 && link_local && hop_by_hop)
		return REASON_mld_query;
	return type == 2 ? REASON_too_big : REASON_COUNT;
}

/* The only reason for which the frame may get past any policy, or REASON_COUNT. */
static enum reason excuse(const struct frame *frame)
{
	__u32 ip;
	int version = find_ip(frame, &ip);

	if (!version)
		return REASON_non_ip;
	return version == 4 ? ipv4_excuse(frame, ip) : ipv6_excuse(frame, ip);
}

static void only_control_traffic_gets_past_a_rate_of_zero(void **state)
{
	struct totals totals = {};
	struct rig *rig = *state;
	struct frame frame;
	__u64 seed = 2 + rig->stacked;
	const int seconds = 2;

	rig_load(rig, REFUSE_ALL);
	for (int i = 0; i < FRAMES; i++) {
		enum reason reason;

		/* The clock moves in whole seconds, each of which refills the budgets. */
		rig_set_clock(rig, i / (FRAMES / seconds) * NS_PER_S);
		mangle(&frame, &seed);
		reason = send_checked(rig, &frame, &totals);
		REQUIRE(reason_refuses(reason) || reason == excuse(&frame), &frame, reason);
	}
	assert_true(totals.reasons[REASON_mld_query].packets > 0);
	assert_int_equal(totals.reasons[REASON_dhcp].packets, seconds * DHCP_PER_S);
	assert_int_equal(totals.reasons[REASON_too_big].packets, seconds * TOO_BIG_PER_S);
}

static void no_reply_is_malformed_or_larger_than_its_cause(void **state)
{
	static const char *const actions[] = { "verify", "reset" };
	struct rig *rig = *state;
	struct frame frame, out;
	__u64 seed = 30;

	for (size_t action = 0; action < ARRAY_SIZE(actions); action++) {
		int replies = 0;

		rig_load(rig, "limits: [{name: a, rate: 0/s, action: %s}]", actions[action]);
		for (int i = 0; i < FRAMES; i++) {
			mangle(&frame, &seed);
			rig_advance(rig, NS_PER_MS);
			if (rig_send(rig, &frame, &out) != XDP_TX)
				continue;
			out.transport = find_ip(&out, &out.network) == 4 ? 20 : 40;
			out.transport += frame.network = out.network;
			REQUIRE(wire_is_reply(&out, &frame), &frame, REASON_reset);
			replies++;
		}
		assert_true(replies > FRAMES / 40);
		assert_true(action || rig_totals(rig).reasons[REASON_truncated].packets > 100);
	}
}

/* The parser fills a scratch area that is never cleared, and that the last frame has used. */
static void a_verdict_owes_nothing_to_the_frame_before(void **state)
{
	struct frame frame, other;
	struct totals totals = {};
	struct rig *rig = *state;
	__u64 seed = 4;

	rig_load(rig,
		 "limits:\n"
		 "- {name: a, match: {ports: [80, 443]}, count: connections, rate: 0/s}\n"
		 "- {name: b, match: {source-ports: 40000}, count: requests, rate: 0/s}\n"
		 "- {name: c, match: {ports: 53, destination: 198.51.100.1}, rate: 0/s}\n"
		 "- {name: d, match: {tcp-flags: {set: rst}, ttl: 64, length: 0-99}, rate: 0/s}\n"
		 "- {name: e, match: {payload: {offset: 1, hex: '4554'}}, rate: 0/s}\n");
	for (int i = 0; i < FRAMES / 4; i++) {
		enum reason first, second;

		rig_advance(rig, NS_PER_S);
		mangle(&frame, &seed);
		mangle(&other, &seed);
		first = send_checked(rig, &frame, &totals);
		send_checked(rig, &other, &totals);
		second = send_checked(rig, &frame, &totals);
		REQUIRE(first == second, &frame, second);
	}
}

static void a_lone_limit_decides_as_it_would_in_a_stack(void **state)
{
	static const char *const limits[] = {
		"match: {protocol: [tcp, udp]}",
		"match: {ports: [53, 68, 546]}, prefix: {ipv4: 29}",
		"match: {ports: [80, 443]}, count: connections",
		"match: {source-ports: 40000}, count: requests",
		"match: {protocol: udp}, per: flow",
		"match: {protocol: udp}, observe: true",
		"match: {protocol: udp, destination: 203.0.113.0/24}",
	};
	struct rig *rig = *state;
	enum reason reasons[FRAMES / 10] = {};
	struct frame frame;

	for (size_t run = 0; run < 2 * ARRAY_SIZE(limits); run++) {
		struct totals totals = {};
		__u64 seed = 5 + run / 2;

		rig->stacked = run % 2;
		rig_load(rig, "limits: [{name: a, rate: 3/s, burst: 5, %s}]", limits[run / 2]);
		for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
			enum reason reason;

			mangle(&frame, &seed);
			reason = send_checked(rig, &frame, &totals);
			if (rig->stacked)
				REQUIRE(reason == reasons[i], &frame, reason);
			REQUIRE(rig->sim.world->seen.length == frame.length, &frame, reason);
			reasons[i] = reason;
			rig_advance(rig, rig_random(&seed, NS_PER_MS));
		}
	}
}

/* No rate is above 0, so the first sending changes nothing for the second. */
static void a_frame_fares_the_same_when_split_between_buffers(void **state)
{
	struct frame frame, whole, split;
	struct totals totals = {};
	struct rig *rig = *state;
	__u64 seed = 20;

	rig_load(rig,
		 "groups: {good: {addresses: 192.0.2.1}, bad: {addresses: '2001:db8:2::/48'}}\n"
		 "allow: good\ndeny: bad\nfragments: {rate: 0/s}\nlimits:\n"
		 "- {name: a, match: {ports: 80}, count: requests, rate: 0/s, action: reset}\n"
		 "- {name: b, match: {ports: 80}, count: connections, rate: 0/s, action: reset}\n"
		 "- {name: c, match: {ports: 443}, count: connections, rate: 0/s, action: {divert: "
		 "1}}\n"
		 "- {name: d, match: {ports: 53, destination: 198.51.100.1}, rate: 0/s}\n"
		 "- {name: e, match: {protocol: icmp}, rate: 0/s, action: {redirect: eth1}}\n");
	for (int i = 0; i < FRAMES / 4; i++) {
		enum xdp_action verdict;
		enum reason reason;
		__u64 counted;
		__u32 at;

		rig_advance(rig, NS_PER_S);
		mangle(&frame, &seed);
		at = ETH_HLEN +
		     (one_in(&seed, 3) ? 0 : rig_random(&seed, MIN(frame.length, HEADER_BYTES)));
		reason = send_checked(rig, &frame, &totals);
		verdict = rig_send(rig, &frame, &whole);
		REQUIRE(rig_send_split(rig, &frame, at, &split) == verdict, &frame, reason);
		REQUIRE(!memcmp(split.bytes, whole.bytes, frame.length), &frame, reason);
		counted = totals.reasons[reason].packets;
		totals = rig_totals(rig);
		REQUIRE(totals.reasons[reason].packets == counted + 2, &frame, reason);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(each_frame_is_counted_once_and_only_a_reset_changes_it),
		RIG_TEST_BOTH_PATHS(only_control_traffic_gets_past_a_rate_of_zero),
		RIG_TEST(no_reply_is_malformed_or_larger_than_its_cause),
		RIG_TEST(a_verdict_owes_nothing_to_the_frame_before),
		RIG_TEST(a_lone_limit_decides_as_it_would_in_a_stack),
		RIG_TEST(a_frame_fares_the_same_when_split_between_buffers),
	};

	rig_omit_unsupported_splits();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
