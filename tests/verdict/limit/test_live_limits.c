/* The limits that are put in a loaded program, and the samples that they are found from. */
#include "flood/describe.h"
#include "kernel/flood/live_limits.h"
#include "kernel/flood/samples.h"
#include "tests/support/rig.h"

static struct clause only(__u64 value)
{
	return (struct clause){ 1, ~0ULL, { { value, value } } };
}

/* One with no clause fits every packet. */
static void apply(struct rig *rig, struct live_limit limit)
{
	struct error err;
	__u32 kept = 0;

	assert_true(live_limit_apply(rig->sim.gen, &limit, 10 * NS_PER_S, &kept, &err) >= 0);
	rig_advance(rig, RIG_TICK_NS);
}

static void a_live_limit_holds_its_packets_to_its_rate_until_it_lapses(void **state)
{
	struct frame flood = FRAME(SOURCE_A, .port = 53, .hop_limit = 249);
	struct frame honest = FRAME(SOURCE_A, .port = 53, .hop_limit = 64);
	struct rig *rig = *state;

	rig_load(rig, "limits: [{name: a, rate: 1/hour, burst: 40}]");
	apply(rig, (struct live_limit){ .per_s = 5, .signature.clauses[PKT_TTL] = only(249) });
	assert_int_equal(rig_passes(rig, &flood, 20), 5);
	assert_int_equal(rig_passes(rig, &honest, 20), 20);
	assert_int_equal(rig_totals(rig).live_limits[0].packets, 15);
	rig_advance(rig, 10 * NS_PER_S);
	assert_int_equal(rig_passes(rig, &flood, 20), 40 - 25);
}

static void a_live_limit_spares_allowed_sources_link_upkeep_and_flows(void **state)
{
	static const struct fixture fixtures[] = {
		{ "allowed", REASON_allowed, { SOURCE_B } },
		{ "dhcp", REASON_dhcp, { SOURCE_A, .source_port = 67, .port = 68 } },
		{ "ssh", REASON_unmatched, { SOURCE_A, .port = 2222, .flags = TCP_ACK } },
		{ "stray", REASON_limited, { SOURCE_A, .port = 2223, .flags = TCP_ACK } },
	};
	struct frame ssh = frame_tcp(SOURCE_A, 2222, TCP_ACK), other = frame_udp(SOURCE_A, 9);
	struct rig *rig = *state;

	rig_load(rig, "adaptive: {}\ngroups: {a: {addresses: [" SOURCE_B "]}}\nallow: a");
	rig_answer(rig, &ssh);
	apply(rig, (struct live_limit){ .per_s = 1 });
	assert_int_equal(rig_drain(rig, &other), 1);
	rig_check(rig, fixtures, ARRAY_SIZE(fixtures));
}

static void a_live_limit_that_verifies_answers_a_syn(void **state)
{
	struct frame syn = frame_tcp(SOURCE_V6, 80, TCP_SYN), other = frame_udp(SOURCE_A, 9);
	struct rig *rig = *state;

	rig_load(rig, "adaptive: {}");
	rig_answer(rig, &other);
	apply(rig, (struct live_limit){ .per_s = 1, .verifies = true });
	assert_int_equal(rig_send(rig, &syn, NULL), XDP_PASS);
	assert_int_equal(rig_send(rig, &syn, NULL), XDP_TX);
	assert_int_equal(rig_totals(rig).reasons[REASON_challenged].packets, 1);
}

/* Returns how many of the clients get their resent SYN through. */
static int resend(struct rig *rig, int first_port, int clients, bool acknowledge)
{
	int admitted = 0;

	for (int round = 0; round < 2; round++) {
		for (int port = first_port; port < first_port + clients; port++) {
			struct frame syn =
				FRAME(SOURCE_A, .source_port = port, .port = 80, .flags = TCP_SYN);
			struct frame ack =
				FRAME(SOURCE_A, .source_port = port, .port = 80, .flags = TCP_ACK);

			if (rig_send(rig, &syn, NULL) != XDP_PASS || round == 0)
				continue;
			admitted++;
			if (acknowledge)
				rig_send(rig, &ack, NULL);
			rig_advance(rig, 10 * NS_PER_US);
		}
		rig_advance(rig, NS_PER_S);
	}
	return admitted;
}

static void start_verifying(struct rig *rig)
{
	struct frame other = frame_udp(SOURCE_B, 9);

	rig_load(rig, "adaptive: {}");
	rig_answer(rig, &other);
	apply(rig,
	      (struct live_limit){ .per_s = 1, .verifies = true, .evidence = EVIDENCE_VERIFIABLE });
}

static void clients_that_resend_all_pass_where_their_answers_leave_another_way(void **state)
{
	struct rig *rig = *state;

	start_verifying(rig);
	assert_in_range(resend(rig, 10000, 1000, true), 990, 1000);
	/* A forger only uses up the credit. */
	assert_in_range(resend(rig, 20000, 1000, false), 500, 520);
}

static void a_refused_handshake_repays_no_credit(void **state)
{
	struct frame syn_ack = FRAME(SOURCE_B, .port = 81, .flags = TCP_SYN | TCP_ACK, .seq = 7);
	struct frame ack = FRAME(SOURCE_B, .port = 81, .flags = TCP_ACK, .ack = 8);
	struct rig *rig = *state;

	rig_load(rig, "adaptive: {}\nlimits: [{name: shut, match: {ports: 81}, count: connections, "
		      "rate: 0/s, action: verify}]");
	rig_answer(rig, &syn_ack);
	apply(rig,
	      (struct live_limit){ .per_s = 1, .verifies = true, .evidence = EVIDENCE_VERIFIABLE });
	assert_in_range(resend(rig, 10000, 600, false), 500, 520);
	assert_int_equal(rig_passes(rig, &ack, 100), 0);
	assert_in_range(resend(rig, 20000, 600, false), 0, 10);
}

static void a_forger_who_reuses_its_ports_takes_no_credit_from_resent_syns(void **state)
{
	struct rig *rig = *state;

	start_verifying(rig);
	for (__u32 round = 0; round < 2; round++) {
		for (int port = 10000; port < 11000; port++) {
			struct frame syn = FRAME(SOURCE_B, .source_port = port, .port = 80,
						 .flags = TCP_SYN, .seq = round * port * 77777);

			rig_send(rig, &syn, NULL);
		}
		rig_advance(rig, NS_PER_S);
	}
	assert_in_range(resend(rig, 20000, 400, false), 396, 400);
}

static void a_policy_that_observes_keeps_live_limits_from_refusing(void **state)
{
	struct frame udp = frame_udp(SOURCE_A, 53);
	struct rig *rig = *state;

	rig_load(rig, "observe: true");
	apply(rig, (struct live_limit){ .per_s = 1 });
	assert_int_equal(rig_passes(rig, &udp, 5), 5);
	assert_int_equal(rig_totals(rig).live_limits[0].packets, 4);
}

static void samples_thin_out_and_still_add_up(void **state)
{
	struct frame udp = FRAME(SOURCE_A, .port = 53, .tags = { ETH_P_8021Q }, PAYLOAD("abc"));
	__u64 cursor = 0, count = 0, packets = 0;
	struct pkt_sample sample = {};
	struct rig *rig = *state;

	rig_load(rig, "limits: []");
	for (int tick = 0; tick < 250; tick++) {
		rig_passes(rig, &udp, 200);
		rig_advance(rig, RIG_TICK_NS);
	}
	for (; samples_next(rig->sim.gen, &cursor, &sample); count++)
		packets += sample.weight;
	assert_in_range(count, 2000, 9000);
	assert_in_range(packets, 46000, 54000);
	assert_string_equal(
		prefix_format((struct prefix[]){ field_prefix(sample.fields[PKT_SOURCE],
							      sample.fields[PKT_SOURCE]) })
			.text,
		SOURCE_A);
	assert_int_equal(sample.fields[PKT_LENGTH], 31);
	assert_memory_equal(&sample.fields[PKT_PAYLOAD], "abc", 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_live_limit_holds_its_packets_to_its_rate_until_it_lapses),
		RIG_TEST(a_live_limit_spares_allowed_sources_link_upkeep_and_flows),
		RIG_TEST(a_live_limit_that_verifies_answers_a_syn),
		RIG_TEST(a_refused_handshake_repays_no_credit),
		RIG_TEST(a_forger_who_reuses_its_ports_takes_no_credit_from_resent_syns),
		RIG_TEST(clients_that_resend_all_pass_where_their_answers_leave_another_way),
		RIG_TEST(a_policy_that_observes_keeps_live_limits_from_refusing),
		RIG_TEST(samples_thin_out_and_still_add_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
