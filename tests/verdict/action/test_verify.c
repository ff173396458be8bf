/* Asking refused packets to prove their source. */
#include <string.h>

#include "tests/support/rig.h"
#include "tests/support/wire.h"

#define BURST 5
#define VERIFYING \
	"limits: [{name: a, count: connections, rate: 1/hour, burst: 5, action: verify%s}]"
#define SERVER_SEQ 5000
#define HEADER(flags, additionals) "\x12\x34" flags "\0\1\0\0\0\0\0" additionals
#define QUESTION "\3www\7example\3org\0\0\1\0\1"

static struct shape client(__u16 port)
{
	return (struct shape){
		.source = SOURCE_A, .source_port = port, .port = 443, .seq = port * 77777
	};
}

static enum xdp_action send_as(struct rig *rig, struct shape shape, __u8 flags, __u32 *ack)
{
	struct frame frame, out;
	enum xdp_action verdict;

	shape.flags = flags;
	frame = frame_build(&shape);
	verdict = rig_send(rig, &frame, &out);
	if (verdict == XDP_TX) {
		assert_true(wire_is_reply(&out, &frame));
		assert_int_equal(out.bytes[out.transport + 13], TCP_ACK);
	}
	if (ack)
		*ack = wire_number(&out.bytes[out.transport + 8], 4);
	return verdict;
}

static enum xdp_action syn(struct rig *rig, struct shape shape)
{
	return send_as(rig, shape, TCP_SYN, NULL);
}

static __u32 challenge_of(struct rig *rig, struct shape shape)
{
	__u32 ack;

	assert_int_equal(send_as(rig, shape, TCP_SYN, &ack), XDP_TX);
	return ack;
}

static enum xdp_action reset(struct rig *rig, struct shape shape, __u32 seq)
{
	shape.seq = seq;
	return send_as(rig, shape, TCP_RST, NULL);
}

/* As any live host does, whether or not it sent the SYN. */
static void answer_challenge(struct rig *rig, struct shape shape)
{
	assert_int_equal(reset(rig, shape, challenge_of(rig, shape)), XDP_DROP);
}

static bool completes(struct rig *rig, struct shape shape)
{
	struct frame syn_ack;

	shape.flags = TCP_SYN | TCP_ACK;
	shape.seq = SERVER_SEQ;
	shape.ack = SERVER_SEQ + 1;
	syn_ack = frame_build(&shape);
	rig_answer(rig, &syn_ack);
	return send_as(rig, shape, TCP_ACK, NULL) == XDP_PASS;
}

/* As a real stack does: it ignores a probe, and tries again each second. */
static bool connects(struct rig *rig, struct shape shape)
{
	for (int try = 0; try < 4; try++) {
		__u32 ack;
		enum xdp_action verdict = send_as(rig, shape, TCP_SYN, &ack);

		if (verdict == XDP_PASS)
			return completes(rig, shape);
		if (verdict == XDP_TX && ack != shape.seq + 1)
			reset(rig, shape, ack);
		else
			rig_advance(rig, NS_PER_S);
	}
	return false;
}

static void start_under_forgery(struct rig *rig, struct shape like, const char *keys)
{
	struct frame other = frame_udp("203.0.113.99", 9);

	rig_load(rig, VERIFYING, keys);
	rig_answer(rig, &other);
	for (like.source_port = 1; like.source_port <= 2 * BURST; like.source_port++)
		assert_int_equal(syn(rig, like), like.source_port <= BURST ? XDP_PASS : XDP_TX);
}

/* The forger sends its SYNs again, as they were and renumbered. Returns how many passed. */
static int forge_again(struct rig *rig)
{
	int passed = 0;

	for (int round = 0; round < 3; round++) {
		for (int port = 1000; port < 1000 + 2 * BURST; port++) {
			struct shape forged = client(port);

			forged.seq += round / 2 << 20;
			passed += syn(rig, forged) == XDP_PASS;
		}
		rig_advance(rig, NS_PER_S);
	}
	return passed;
}

static void a_proof_admits_one_syn(void **state)
{
	static const struct shape ways[] = {
		{ .source = SOURCE_A, .tcp_option_words = 5 },
		{ .source = SOURCE_V6 },
		{ .source = "64:ff9b::" SOURCE_A },
		{ .source = SOURCE_A, .tags = { ETH_P_8021Q } },
		{ .source = SOURCE_V6, .tags = { ETH_P_8021AD, ETH_P_8021Q } },
	};

	for (const struct shape *way = ways; way < ways + ARRAY_SIZE(ways); way++) {
		struct shape other = *way;
		__u32 challenge;

		start_under_forgery(*state, *way, "");
		challenge = challenge_of(*state, *way);
		assert_int_equal(reset(*state, *way, challenge), XDP_DROP);
		other.seq++;
		assert_int_not_equal(syn(*state, other), XDP_PASS);
		assert_int_equal(syn(*state, *way), XDP_PASS);
		assert_int_equal(syn(*state, *way), XDP_TX);
		reset(*state, *way, challenge);
		assert_int_equal(syn(*state, *way), XDP_TX);
		assert_int_equal(rig_totals(*state).reasons[REASON_proof].packets, 2);
		assert_int_equal(rig_totals(*state).reasons[REASON_challenged].packets, BURST + 3);
	}
}

static void a_guessed_stolen_or_late_proof_gains_nothing(void **state)
{
	struct shape own = client(100), thief = own;
	__u32 challenge;

	thief.source = SOURCE_B;
	start_under_forgery(*state, own, ", per: all");
	forge_again(*state);
	challenge = challenge_of(*state, own);
	for (int bit = 0; bit < 32; bit++)
		reset(*state, own, challenge ^ 1U << bit);
	reset(*state, thief, challenge);
	assert_int_equal(syn(*state, own), XDP_TX);
	assert_int_equal(syn(*state, thief), XDP_TX);

	rig_advance(*state, 3 * NS_PER_S);
	reset(*state, own, challenge);
	assert_int_not_equal(challenge_of(*state, own), challenge);

	answer_challenge(*state, own);
	rig_advance(*state, 5 * NS_PER_S);
	assert_int_equal(syn(*state, own), XDP_TX);
}

static void challenges_differ_between_attaches(void **state)
{
	__u32 first;

	start_under_forgery(*state, client(1), "");
	first = challenge_of(*state, client(100));
	start_under_forgery(*state, client(1), "");
	assert_int_not_equal(challenge_of(*state, client(100)), first);
}

static void nat_may_give_the_second_syn_another_port(void **state)
{
	struct shape own = client(100);

	start_under_forgery(*state, own, "");
	answer_challenge(*state, own);
	own.source_port++;
	assert_int_equal(syn(*state, own), XDP_PASS);
	own.source_port++;
	assert_int_equal(syn(*state, own), XDP_TX);
}

static void a_syn_that_is_sent_again_gets_in_with_no_proof(void **state)
{
	struct shape own = client(100), late = client(101);

	start_under_forgery(*state, own, "");
	assert_int_equal(syn(*state, own), XDP_TX);
	assert_int_equal(syn(*state, late), XDP_TX);
	rig_advance(*state, 100 * NS_PER_MS);
	assert_int_equal(syn(*state, own), XDP_TX);
	rig_advance(*state, 100 * NS_PER_MS);
	assert_int_equal(syn(*state, own), XDP_PASS);
	assert_int_equal(syn(*state, own), XDP_TX);
	rig_advance(*state, 9 * NS_PER_S);
	assert_int_equal(syn(*state, late), XDP_TX);
	assert_int_equal(rig_totals(*state).resent.packets, 1);
}

static void syns_that_are_sent_again_keep_to_their_allowances(void **state)
{
	start_under_forgery(*state, client(1), "");
	assert_int_equal(forge_again(*state), 2 * BURST);
	for (int port = 200; port < 200 + BURST; port++)
		assert_true(connects(*state, client(port)));
}

static void a_syn_that_a_firewall_has_renumbered_is_left_to_come_again(void **state)
{
	struct shape own = client(100);

	start_under_forgery(*state, own, "");
	answer_challenge(*state, own);
	own.seq += 1 << 20;
	assert_int_equal(syn(*state, own), XDP_DROP);
	rig_advance(*state, NS_PER_S);
	assert_int_equal(syn(*state, own), XDP_PASS);
}

static void a_firewall_may_change_both_port_and_number_after_each_reset(void **state)
{
	struct shape other = client(300);

	other.source = SOURCE_B;
	start_under_forgery(*state, client(1), ", per: all");
	answer_challenge(*state, client(100));
	answer_challenge(*state, client(101));
	rig_advance(*state, NS_PER_S);
	assert_int_equal(syn(*state, other), XDP_TX);
	assert_int_equal(syn(*state, client(102)), XDP_PASS);
}

static void a_client_that_proves_every_syn_gets_its_limit_and_no_more(void **state)
{
	static const char *const kinds[] = { "", ", per: all", ", prefix: {ipv4: 24}" };

	for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		int connected = 0;

		start_under_forgery(*state, client(1), kinds[kind]);
		for (int port = 100; port < 100 + 4 * BURST; port++)
			connected += connects(*state, client(port));
		assert_int_equal(connected, BURST);
	}
}

static void handshakes_that_are_held_back_still_keep_to_the_limit(void **state)
{
	int completed = 0;

	start_under_forgery(*state, client(1), "");
	for (int port = 100; port < 100 + BURST; port++) {
		answer_challenge(*state, client(port));
		assert_int_equal(syn(*state, client(port)), XDP_PASS);
	}
	rig_advance(*state, 20 * NS_PER_S);
	for (int n = 0; n < BURST; n++)
		completed += completes(*state, client(1 + n)) + completes(*state, client(100 + n));
	assert_int_equal(completed, BURST);
}

static void borrowed_proofs_have_a_budget_and_shut_nobody_out(void **state)
{
	int passed = 0;

	start_under_forgery(*state, client(1), "");
	forge_again(*state);
	for (int port = 100; port < 150; port++) {
		__u32 challenge, probe;

		if (send_as(*state, client(port), TCP_SYN, &challenge) == XDP_PASS) {
			passed++;
			continue;
		}
		reset(*state, client(port), challenge);
		if (send_as(*state, client(port), TCP_SYN, &probe) == XDP_PASS) {
			passed++;
			continue;
		}
		reset(*state, client(port), probe);
		rig_advance(*state, NS_PER_S);
		passed += syn(*state, client(port)) == XDP_PASS;
	}
	/* One allowance is for proofs, and one for a source whose proofs lie unspent. */
	assert_int_equal(passed, 2 * BURST);
	for (int port = 200; port < 200 + BURST; port++)
		assert_true(connects(*state, client(port)));
}

static void only_completed_handshakes_earn_a_penalty(void **state)
{
	start_under_forgery(*state, client(1), ", penalty: {after: 3, within: 1h, ban: 1h}");
	assert_int_equal(rig_limit(*state, "a").penalties, 0);
	for (int port = 100; port < 100 + 2 * BURST; port++)
		connects(*state, client(port));
	assert_int_equal(rig_limit(*state, "a").penalties, 1);
}

static void answers_keep_to_their_rate(void **state)
{
	int answered = 0;

	rig_load(*state, "{answers: 7/s, limits: [{name: a, rate: 0/s, action: verify}]}");
	for (int port = 1; port < 20; port++)
		answered += syn(*state, client(port)) == XDP_TX;
	assert_int_equal(answered, 7);
	assert_int_equal(rig_counted(*state, REASON_limited), 12);
}

static void anything_else_is_dropped(void **state)
{
#define DNS .source = SOURCE_A, .port = 53
	static const struct fixture fixtures[] = {
		{ "a response", REASON_limited, { DNS, PAYLOAD(HEADER("\x80\0", "\0") QUESTION) } },
		{ "an update", REASON_limited, { DNS, PAYLOAD(HEADER("\x28\0", "\0") QUESTION) } },
		{ "cut short",
		  REASON_limited,
		  { DNS, PAYLOAD(HEADER("\0\0", "\0") "\3www\0\0\1") } },
		{ "a pointer",
		  REASON_limited,
		  { DNS, PAYLOAD(HEADER("\0\0", "\0") "\xc0\x0c\0\1\0\1") } },
		{ "no DNS", REASON_limited, { DNS, .payload_length = 100 } },
		{ "from a group",
		  REASON_limited,
		  { .source = "224.0.0.1", PAYLOAD(HEADER("\0\0", "\0") QUESTION) } },
		{ "an ACK", REASON_limited, { DNS, .flags = TCP_ACK } },
		{ "a SYN-ACK", REASON_limited, { DNS, .flags = TCP_SYN | TCP_ACK } },
		{ "SYN and RST", REASON_limited, { DNS, .flags = TCP_SYN | TCP_RST } },
		{ "ICMP", REASON_limited, { .source = SOURCE_A, .protocol = IPPROTO_ICMP } },
	};

	rig_load(*state, "limits: [{name: a, rate: 0/s, action: verify}]");
	rig_check(*state, fixtures, ARRAY_SIZE(fixtures));
}

static void tcp_proves_no_later_datagram(void **state)
{
	struct frame query = FRAME(.source = SOURCE_A, .port = 443, .source_port = 100,
				   PAYLOAD(HEADER("\0\0", "\0") QUESTION));

	rig_load(*state, "limits: [{name: a, rate: 1/hour, burst: 1, action: verify}]");
	assert_int_equal(rig_send(*state, &query, NULL), XDP_PASS);
	answer_challenge(*state, client(100));
	assert_int_equal(rig_send(*state, &query, NULL), XDP_TX);
	assert_int_equal(syn(*state, client(100)), XDP_PASS);
	assert_int_equal(rig_send(*state, &query, NULL), XDP_TX);
}

static void a_handshake_is_not_matched_by_an_earlier_packets_payload(void **state)
{
	struct frame syn_ack = FRAME(SOURCE_A, .port = 80, .flags = TCP_SYN | TCP_ACK, .seq = 7);
	struct frame ack = FRAME(SOURCE_A, .port = 80, .flags = TCP_ACK, .ack = 8);
	struct frame other = FRAME(SOURCE_B, .port = 9, PAYLOAD("a"));
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, match: {protocol: tcp, payload: {hex: \"61\"}}, "
		      "count: connections, rate: 0/s, action: verify}]");
	rig_answer(rig, &syn_ack);
	assert_int_equal(rig_send(rig, &other, NULL), XDP_PASS);
	assert_int_equal(rig_send(rig, &ack, NULL), XDP_PASS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_handshake_is_not_matched_by_an_earlier_packets_payload),
		RIG_TEST(a_proof_admits_one_syn),
		RIG_TEST_BOTH_PATHS(a_guessed_stolen_or_late_proof_gains_nothing),
		RIG_TEST(challenges_differ_between_attaches),
		RIG_TEST(nat_may_give_the_second_syn_another_port),
		RIG_TEST(a_syn_that_is_sent_again_gets_in_with_no_proof),
		RIG_TEST(syns_that_are_sent_again_keep_to_their_allowances),
		RIG_TEST(a_syn_that_a_firewall_has_renumbered_is_left_to_come_again),
		RIG_TEST(a_firewall_may_change_both_port_and_number_after_each_reset),
		RIG_TEST(a_client_that_proves_every_syn_gets_its_limit_and_no_more),
		RIG_TEST(handshakes_that_are_held_back_still_keep_to_the_limit),
		RIG_TEST(borrowed_proofs_have_a_budget_and_shut_nobody_out),
		RIG_TEST(only_completed_handshakes_earn_a_penalty),
		RIG_TEST(answers_keep_to_their_rate),
		RIG_TEST(anything_else_is_dropped),
		RIG_TEST(tcp_proves_no_later_datagram),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
