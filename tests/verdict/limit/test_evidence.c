/* A live limit refuses only the packets that have its evidence, though all fit its signature. */
#include "kernel/flood/live_limits.h"
#include "kernel/host/survey.h"
#include "tests/support/rig.h"

#define HOST "198.51.100.1"
#define GUEST "198.51.100.20"
#define GAME_PORT 27015
#define QUERY PAYLOAD("ID\0\0\0\1\0\0\0\0\0\0\1a\0\0\1\0\1")

/* Its rate is spent for good. */
static void apply(struct rig *rig, struct live_limit limit)
{
	struct error err;
	__u32 kept = 0;
	int index = live_limit_apply(rig->sim.gen, &limit, 3600 * NS_PER_S, &kept, &err);

	assert_true(index >= 0);
	rig->sim.gen->floods->live.tat_ns[index][0] = ~0ULL / 2;
	rig_advance(rig, RIG_TICK_NS);
}

static void start(struct rig *rig, enum evidence evidence)
{
	struct host_survey *survey;
	struct prefix host;
	struct error err;

	rig_load(rig, "adaptive: {}");
	survey = &rig->sim.gen->floods->host.survey;
	assert_int_equal(prefix_parse(HOST, &host, &err), 0);
	survey_add_address(rig->sim.gen, survey, &host);
	survey->ports[0][GAME_PORT / 64] = 1ULL << GAME_PORT % 64;
	for (int i = 0; i < 2; i++) {
		struct frame other = FRAME("203.0.113.99", i ? HOST : GUEST, .port = 9);

		rig_answer(rig, &other);
	}
	apply(rig, (struct live_limit){ .per_s = 1, .verifies = true, .evidence = evidence });
}

static enum xdp_action verdict(struct rig *rig, struct shape shape)
{
	struct frame frame = frame_build(&shape);

	return rig_send(rig, &frame, NULL);
}

#define EXPECT(action, ...) assert_int_equal(verdict(*state, (struct shape){ __VA_ARGS__ }), action)

/* Sends for a fifth of a second, and returns whether the last packet passed. */
static bool persist(struct rig *rig, const struct frame *frame)
{
	for (int i = 0; i < 20; i++) {
		rig_passes(rig, frame, 1);
		rig_advance(rig, 10 * NS_PER_MS);
	}
	return rig_passes(rig, frame, 1);
}

static void a_limit_on_closed_ports_spares_the_rest_and_verifies_syns(void **state)
{
	start(*state, EVIDENCE_CLOSED);
	EXPECT(XDP_DROP, SOURCE_A, HOST, .port = 1000);
	EXPECT(XDP_TX, SOURCE_A, HOST, .port = 1000, .flags = TCP_SYN);
	EXPECT(XDP_TX, SOURCE_A, HOST, .port = 53, QUERY);
	EXPECT(XDP_PASS, SOURCE_A, HOST, .port = GAME_PORT);
	EXPECT(XDP_PASS, SOURCE_A, GUEST, .port = 1000);
	assert_int_equal(rig_totals(*state).live_limits[0].packets, 3);
}

static void the_peer_of_a_new_tunnel_has_until_the_next_survey(void **state)
{
	start(*state, EVIDENCE_CLOSED);
	EXPECT(XDP_DROP, SOURCE_A, HOST, .protocol = IPPROTO_ESP);
	EXPECT(XDP_PASS, SOURCE_A, HOST, .protocol = IPPROTO_ESP);
	rig_advance(*state, 4 * NS_PER_S);
	EXPECT(XDP_DROP, SOURCE_A, HOST, .protocol = IPPROTO_ESP);
}

static void an_answer_is_unasked_only_where_the_request_would_be_seen(void **state)
{
	struct frame asked = FRAME(SOURCE_B, GUEST, .source_port = 123, .port = 40000);

	start(*state, EVIDENCE_UNASKED);
	rig_answer(*state, &asked);
	EXPECT(XDP_PASS, SOURCE_B, GUEST, .source_port = 123, .port = 40000);
	EXPECT(XDP_DROP, SOURCE_A, GUEST, .source_port = 123, .port = 40000);
	EXPECT(XDP_DROP, SOURCE_A, GUEST, .port = 80, .flags = TCP_ACK);
	EXPECT(XDP_PASS, SOURCE_A, "198.51.100.21", .source_port = 123, .port = 40000);
	EXPECT(XDP_PASS, SOURCE_A, GUEST, .source_port = 123, .port = 123);
	EXPECT(XDP_PASS, SOURCE_A, GUEST, .source_port = 161, .port = 162);
	EXPECT(XDP_PASS, SOURCE_A, GUEST, .port = 514);
	EXPECT(XDP_PASS, SOURCE_A, GUEST, .port = 80, .flags = TCP_SYN);
}

static void a_sender_is_ignored_only_by_a_service_that_answers_others(void **state)
{
	struct frame junk = FRAME(SOURCE_A, HOST, .port = GAME_PORT);
	struct frame stream = FRAME("192.0.2.10", HOST, .port = GAME_PORT);
	struct frame player = FRAME(SOURCE_B, HOST, .port = GAME_PORT);
	struct frame same_player = FRAME(SOURCE_B, HOST, .source_port = 7, .port = GAME_PORT);

	start(*state, EVIDENCE_IGNORED);
	assert_true(persist(*state, &stream));
	assert_int_equal(rig_passes(*state, &player, 100), 100);
	rig_answer(*state, &player);
	assert_false(persist(*state, &junk));
	assert_true(persist(*state, &stream));
	assert_true(persist(*state, &same_player));
	EXPECT(XDP_PASS, "192.0.2.9", HOST, .port = GAME_PORT);
	rig_answer(*state, &junk);
	assert_int_equal(rig_passes(*state, &junk, 1), 1);
}

static void a_relay_that_only_sends_on_is_not_known_to_answer(void **state)
{
	struct frame in = FRAME(SOURCE_A, HOST, .port = GAME_PORT);
	struct frame out = FRAME(SOURCE_B, HOST, .port = GAME_PORT);

	start(*state, EVIDENCE_IGNORED);
	rig_answer(*state, &out);
	assert_true(persist(*state, &in));
}

static void an_initial_passes_if_it_is_sent_again_or_its_sender_was_served(void **state)
{
	struct frame initial = FRAME(SOURCE_A, GUEST, .port = 443, QUIC_INITIAL);

	start(*state, EVIDENCE_UNREPEATED);
	assert_int_equal(rig_passes(*state, &initial, 1), 0);
	rig_advance(*state, NS_PER_S);
	assert_int_equal(rig_passes(*state, &initial, 1), 1);
	EXPECT(XDP_DROP, SOURCE_A, GUEST, .source_port = 7, .port = 443, QUIC_INITIAL);
	rig_answer(*state, &initial);
	rig_advance(*state, 300 * NS_PER_S);
	rig_answer(*state, &initial);
	EXPECT(XDP_PASS, SOURCE_A, GUEST, .source_port = 8, .port = 443, QUIC_INITIAL);
	EXPECT(XDP_DROP, SOURCE_B, GUEST, .port = 443, QUIC_INITIAL);
}

static void where_other_hosts_reject_packets_only_what_repeats_passes(void **state)
{
	struct frame junk = FRAME(SOURCE_B, GUEST, .port = 1000);
	struct frame error =
		FRAME(GUEST, SOURCE_B, .protocol = IPPROTO_ICMP, .icmp = { 3, 3 },
		      .payload = (char *)junk.bytes + junk.network, .payload_bytes = 28);

	start(*state, EVIDENCE_REJECTED);
	EXPECT(XDP_PASS, SOURCE_B, GUEST, .port = 1000);
	rig_emit(*state, &error);
	EXPECT(XDP_DROP, SOURCE_A, "198.51.100.21", .port = 514);
	EXPECT(XDP_PASS, "192.0.2.9", "198.51.100.21", .port = 514);
	rig_advance(*state, NS_PER_S);
	EXPECT(XDP_PASS, SOURCE_A, "198.51.100.21", .source_port = 7, .port = 514);
	EXPECT(XDP_DROP, SOURCE_A, GUEST, .port = 1000);
	EXPECT(XDP_DROP, "192.0.2.9", GUEST, .port = 1000);
	EXPECT(XDP_PASS, SOURCE_A, "198.51.101.21", .port = 514);
	rig_advance(*state, 5 * NS_PER_S);
	EXPECT(XDP_PASS, SOURCE_A, GUEST, .port = 1001);
}

static void a_limit_on_harm_holds_each_sender_even_in_a_flow(void **state)
{
	struct frame heavy = FRAME(SOURCE_A, HOST, .port = GAME_PORT);
	struct frame light = FRAME(SOURCE_B, HOST, .port = GAME_PORT);
	int passed = 0;

	start(*state, EVIDENCE_IGNORED);
	rig_answer(*state, &heavy);
	apply(*state,
	      (struct live_limit){ .per_s = 200, .evidence = EVIDENCE_HARM, .per_sender = true });
	for (int i = 0; i < 100; i++) {
		passed += rig_passes(*state, &heavy, 20);
		assert_int_equal(rig_passes(*state, &light, i % 10 ? 0 : 5), i % 10 ? 0 : 5);
		rig_advance(*state, 10 * NS_PER_MS);
	}
	assert_in_range(passed, 200, 212);
}

static void each_of_the_live_limits_counts_its_own(void **state)
{
	struct rig *rig = *state;
	struct error err;
	__u32 kept = 0;

	rig_load(*state, "limits: []");
	for (__u64 i = 0; i <= MAX_LIVE_LIMITS; i++) {
		struct live_limit limit = { .per_s = 1,
					    .signature.clauses[PKT_PORT] = {
						    1, ~0ULL, { { i + 1, i + 1 } } } };

		assert_int_equal(live_limit_apply(rig->sim.gen, &limit, NS_PER_S, &kept, &err) < 0,
				 i == MAX_LIVE_LIMITS);
	}
	rig_advance(*state, RIG_TICK_NS);
	for (int i = 0; i < MAX_LIVE_LIMITS; i++) {
		struct frame udp = frame_udp(SOURCE_A, i + 1);

		assert_int_equal(rig_passes(*state, &udp, i + 2), 1);
		assert_int_equal(rig_totals(*state).live_limits[i].packets, i + 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_limit_on_closed_ports_spares_the_rest_and_verifies_syns),
		RIG_TEST(the_peer_of_a_new_tunnel_has_until_the_next_survey),
		RIG_TEST(an_answer_is_unasked_only_where_the_request_would_be_seen),
		RIG_TEST(a_sender_is_ignored_only_by_a_service_that_answers_others),
		RIG_TEST(a_relay_that_only_sends_on_is_not_known_to_answer),
		RIG_TEST(an_initial_passes_if_it_is_sent_again_or_its_sender_was_served),
		RIG_TEST(where_other_hosts_reject_packets_only_what_repeats_passes),
		RIG_TEST(a_limit_on_harm_holds_each_sender_even_in_a_flow),
		RIG_TEST(each_of_the_live_limits_counts_its_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
