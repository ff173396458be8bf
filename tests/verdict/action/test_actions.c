/* What becomes of a refused packet. */
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#include "maps/sync_state.h"
#include "tests/support/rig.h"
#include "tests/support/wire.h"

#define V4 .source = SOURCE_A
#define V6 .source = SOURCE_V6
#define NAT64 .source = "64:ff9b::" SOURCE_A
#define SYN .flags = TCP_SYN, .port = 443
#define SEGMENT .flags = TCP_ACK | TCP_PSH, .port = 443, .seq = 0x01020304, .ack = 0x0a0b0c0d
#define RESETTING "limits: [{name: a, rate: 0/s, action: reset}]"

/* Offsets in the TCP header. */
enum {
	PORTS = 0,
	SEQ = 4,
	ACK = 8,
	WORDS = 12,
	FLAGS = 13
};

/* A frame's headers, as a receiver would find them. */
struct view {
	__u8 *ip, *addresses, *tcp;
	size_t address_bytes;
	__u32 tcp_bytes;
	bool ipv6;
};

static struct view view_of(struct frame *frame)
{
	__u8 *ip = &frame->bytes[frame->network];
	struct view view = { ip, .tcp = &frame->bytes[frame->transport], .ipv6 = *ip >> 4 == 6 };

	if (view.ipv6) {
		view.addresses = ip + offsetof(struct ip6_hdr, ip6_src);
		view.address_bytes = sizeof(struct in6_addr);
	} else {
		view.addresses = ip + offsetof(struct iphdr, saddr);
		view.address_bytes = sizeof(struct in_addr);
	}
	view.tcp_bytes = wire_transport_bytes(frame);
	assert_true(frame->transport + view.tcp_bytes <= frame->length);
	return view;
}

static struct frame with_checksums(const struct shape *shape)
{
	struct frame frame = frame_build(shape);

	wire_set_checksums(&frame);
	return frame;
}

static void assert_valid_and_empty(struct frame *frame)
{
	struct view view = view_of(frame);

	assert_true(view.tcp_bytes >= 20);
	assert_int_equal(view.tcp_bytes, (view.tcp[WORDS] >> 4) * 4);
	assert_true(wire_checksums_hold(frame));
}

static void assert_swapped(const __u8 *pair, const __u8 *was, size_t size)
{
	assert_memory_equal(pair, was + size, size);
	assert_memory_equal(pair + size, was, size);
}

static void a_refused_syn_is_answered_with_a_reset(void **state)
{
	static const struct shape shapes[] = {
		{ V4, SYN, .seq = 0x01020304 },
		{ V6, SYN, .seq = 0x01020304 },
		{ V4, SYN, .seq = 0xffffffff, .tcp_option_words = 5, .hop_limit = 1 },
		{ V6, SYN, .seq = 0xffff, .tcp_option_words = 10, .hop_limit = 1 },
		{ V4, SYN, .length = 60, .disowned = 6 },
		{ V4, .flags = TCP_SYN | TCP_ECN },
		{ V4, SYN, .tags = { ETH_P_8021Q } },
		{ V6, SYN, .tags = { ETH_P_8021AD, ETH_P_8021Q } },
		{ NAT64, SYN, .seq = 0x01020304 },
	};
	struct rig *rig = *state;

	rig_load(rig, RESETTING);
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct frame syn = with_checksums(&shapes[i]), reply;
		struct view in = view_of(&syn), out;

		assert_int_equal(rig_send(rig, &syn, &reply), XDP_TX);
		out = view_of(&reply);
		assert_valid_and_empty(&reply);
		assert_swapped(reply.bytes, syn.bytes, ETH_ALEN);
		assert_memory_equal(&reply.bytes[2 * ETH_ALEN], &syn.bytes[2 * ETH_ALEN],
				    syn.network - 2 * ETH_ALEN);
		assert_swapped(out.addresses, in.addresses, in.address_bytes);
		assert_swapped(out.tcp + PORTS, in.tcp + PORTS, 2);
		assert_int_equal(out.tcp[FLAGS], TCP_RST | TCP_ACK);
		assert_int_equal(wire_number(out.tcp + SEQ, 4), 0);
		assert_int_equal(wire_number(out.tcp + ACK, 4), shapes[i].seq + 1);
		assert_true(out.ip[out.ipv6 ? offsetof(struct ip6_hdr, ip6_hlim)
					    : offsetof(struct iphdr, ttl)] >= 64);
	}
	assert_int_equal(rig_counted(rig, REASON_reset), ARRAY_SIZE(shapes));
	assert_int_equal(rig_refused(rig, "a"), ARRAY_SIZE(shapes));
}

static void a_refused_segment_becomes_a_reset_for_the_server(void **state)
{
	static const struct shape shapes[] = {
		{ V4, SEGMENT, PAYLOAD("GET / HTTP/1.1\r\n\r\n") },
		{ V6, SEGMENT, PAYLOAD("odd"), .tcp_option_words = 3 },
		{ V4, SEGMENT, .length = 1514, .tags = { ETH_P_8021Q } },
		{ V6, .flags = TCP_ACK, .seq = 7 },
		{ NAT64, SEGMENT, PAYLOAD("odd") },
	};
	struct rig *rig = *state;

	rig_load(rig, RESETTING);
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct frame segment = with_checksums(&shapes[i]), reset;
		struct view in = view_of(&segment), out;

		assert_int_equal(rig_send(rig, &segment, &reset), XDP_PASS);
		out = view_of(&reset);
		assert_valid_and_empty(&reset);
		assert_memory_equal(reset.bytes, segment.bytes, segment.network);
		assert_memory_equal(out.addresses, in.addresses, 2 * in.address_bytes);
		assert_memory_equal(out.tcp + PORTS, in.tcp + PORTS, 4);
		assert_int_equal(out.tcp[FLAGS], TCP_RST);
		assert_int_equal(wire_number(out.tcp + SEQ, 4), shapes[i].seq);
		assert_int_equal(rig_reason(rig, &segment), REASON_reset);
	}
}

static void what_cannot_be_reset_is_dropped(void **state)
{
	// clang-format off
	static const struct fixture fixtures[] = {
		{ "RST", REASON_limited, { V4, .flags = TCP_RST } },
		{ "RST with ACK", REASON_limited, { V6, .flags = TCP_RST | TCP_ACK } },
		{ "RST with SYN", REASON_limited, { V4, .flags = TCP_RST | TCP_SYN } },
		{ "UDP", REASON_limited, { V4, .length = 100 } },
		{ "ICMP", REASON_limited, { V4, .protocol = IPPROTO_ICMP, .length = 100 } },
		{ "a fragment", REASON_limited, { V4, SYN, .more_fragments = true, .length = 58 } },
		{ "IP options", REASON_limited, { V4, SYN, .option_words = 1 } },
		{ "a segment with IP options", REASON_limited, { V4, SEGMENT, .option_words = 1 } },
		{ "an extension", REASON_limited, { V6, SYN, EXTENSIONS(IPPROTO_DSTOPTS) } },
		{ "an atomic fragment", REASON_limited, { V6, SYN, EXTENSIONS(IPPROTO_FRAGMENT) } },
		{ "a broadcast frame", REASON_limited,
		  { V4, SYN, .mac = "\xff\xff\xff\xff\xff\xff" } },
		{ "a multicast frame", REASON_limited, { V6, SYN, .mac = "\x33\x33\0\0\0\1" } },
		{ "to multicast", REASON_limited, { V4, SYN, .destination = "224.0.0.1" } },
		{ "to broadcast", REASON_limited, { V4, SYN, .destination = "255.255.255.255" } },
		{ "to IPv6 multicast", REASON_limited, { V6, SYN, .destination = "ff02::1" } },
		{ "from multicast", REASON_limited, { .source = "224.0.0.1", SYN } },
		{ "from broadcast", REASON_limited, { .source = "255.255.255.255", SYN } },
		{ "from IPv6 multicast", REASON_limited, { .source = "ff02::1", SYN } },
	};
	// clang-format on

	rig_load(*state, RESETTING);
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

/* Each comes from a new source, as forged packets would. */
static int count_resets(struct rig *rig, struct frame *frame, int count)
{
	int resets = 0;

	for (int i = 0; i < count; i++) {
		frame_set_source(frame, i);
		resets += rig_send(rig, frame, NULL) != XDP_DROP;
	}
	return resets;
}

static void resets_keep_to_their_budgets(void **state)
{
	struct frame syn = FRAME(V4, SYN), segment = FRAME(V4, SEGMENT);
	struct rig *rig = *state;

	rig_load(rig, RESETTING);
	for (int second = 1; second <= 2; second++) {
		assert_int_equal(count_resets(rig, &syn, RESETS_PER_S + 100), RESETS_PER_S);
		assert_int_equal(count_resets(rig, &segment, TEARDOWNS_PER_S + 100),
				 TEARDOWNS_PER_S);
		assert_int_equal(rig_counted(rig, REASON_limited), second * 200);
		rig_advance(rig, NS_PER_S);
	}
}

static void a_packet_that_is_not_refused_is_untouched(void **state)
{
	static const char *const policies[] = {
		"limits: [{name: a, rate: 1/s, action: reset}]",
		"limits: [{name: a, rate: 0/s, action: reset, observe: true}]",
		"observe: true\nlimits: [{name: a, rate: 0/s, action: reset}]",
		"observe: true\nlimits: [{name: a, rate: 0/s, action: {redirect: eth1}}]",
	};
	struct frame syn = FRAME(V4, SYN), out;

	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		rig_load(*state, "%s", policies[i]);
		assert_int_equal(rig_send(*state, &syn, &out), XDP_PASS);
		assert_memory_equal(out.bytes, syn.bytes, syn.length);
	}
}

/* A simulation has no device to redirect to, so the verdict is a drop. */
static void the_first_limit_that_refuses_chooses_the_action(void **state)
{
	static const struct fixture fixtures[] = {
		{ "all three", REASON_limited, { V4, .flags = TCP_SYN, .port = 1 } },
		{ "the last two", REASON_redirected, { V4, .flags = TCP_SYN, .port = 2 } },
		{ "the last", REASON_reset, { V4, .flags = TCP_SYN, .port = 3 } },
		{ "denied", REASON_denied, { .source = SOURCE_B, .flags = TCP_SYN, .port = 3 } },
	};

	rig_load(*state, "groups: {bad: {addresses: [" SOURCE_B "]}}\ndeny: [bad]\nlimits:\n"
			 "- {name: a, match: {ports: 1}, rate: 0/s}\n"
			 "- {name: b, match: {ports: 1-2}, rate: 0/s, action: {redirect: eth1}}\n"
			 "- {name: c, rate: 0/s, action: reset}");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
	assert_int_equal(rig_refused(*state, "b"), 1);
}

static void a_reset_is_the_same_when_split_between_buffers(void **state)
{
	static const struct shape shapes[] = {
		{ V4, SYN, .seq = 0x01020304 },
		{ V6, SYN, .tcp_option_words = 10, .tags = { ETH_P_8021AD, ETH_P_8021Q } },
		{ V4, SEGMENT, PAYLOAD("GET / HTTP/1.1\r\n\r\n") },
		{ V6, SEGMENT, PAYLOAD("odd"), .tcp_option_words = 3 },
	};
	struct rig *rig = *state;
	int sent = 0;

	rig_load(rig, RESETTING);
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct frame frame = with_checksums(&shapes[i]), whole, split;
		enum xdp_action verdict = rig_send(rig, &frame, &whole);

		for (__u32 at = ETH_HLEN; at < frame.length; at++, sent++) {
			assert_int_equal(rig_send_split(rig, &frame, at, &split), verdict);
			assert_memory_equal(split.bytes, whole.bytes, frame.length);
		}
	}
	assert_int_equal(rig_counted(rig, REASON_reset), ARRAY_SIZE(shapes) + sent);
	assert_int_equal(rig_refused(rig, "a"), ARRAY_SIZE(shapes) + sent);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_refused_syn_is_answered_with_a_reset),
		RIG_TEST(a_refused_segment_becomes_a_reset_for_the_server),
		RIG_TEST(what_cannot_be_reset_is_dropped),
		RIG_TEST(resets_keep_to_their_budgets),
		RIG_TEST(a_packet_that_is_not_refused_is_untouched),
		RIG_TEST(the_first_limit_that_refuses_chooses_the_action),
		RIG_TEST(a_reset_is_the_same_when_split_between_buffers),
	};

	rig_omit_unsupported_splits();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
