/* The program that answers the gate, beside the one that sees packets. */
#include <string.h>

#include "kernel/state/gate.h"
#include "tests/support/rig.h"

#define GATE "gate: {listen: /run/g}\n"
#define FEW "at: gate, rate: 1/hour, burst: "

/* A request that fits the text of every class. */
static struct gate_question from(const char *source)
{
	struct gate_question question;
	struct prefix prefix;

	assert_int_equal(prefix_parse(source, &prefix, &(struct error){}), 0);
	question = (struct gate_question){ prefix.address, .ipv6 = prefix.ipv6 };
	memset(question.classes, 0xff, sizeof(question.classes));
	return question;
}

static struct gate_verdict ask(struct rig *rig, struct gate_question question)
{
	struct gate_verdict verdict;

	assert_int_equal(gate_ask(gate_program(rig->sim.gen), &question, &verdict), 0);
	return verdict;
}

static int admitted(struct rig *rig, struct gate_question question, int count)
{
	int passed = 0;

	while (count--)
		passed += !reason_refuses(ask(rig, question).reason);
	return passed;
}

static void requests_and_packets_meet_only_their_own_limits(void **state)
{
	struct frame frame = FRAME(.source = SOURCE_A, .port = 80);
	struct rig *rig = *state;

	rig_load(rig, GATE "limits: [{name: a, " FEW
			   "3}, {name: b, rate: 1/hour, burst: 5}, {name: c, " FEW "2}]");
	assert_int_equal(rig_passes(rig, &frame, 4), 4);
	assert_int_equal(admitted(rig, from(SOURCE_A), 9), 2);
	assert_int_equal(ask(rig, from("64:ff9b::" SOURCE_A)).limit, 2);
	assert_int_equal(rig_passes(rig, &frame, 4), 1);
	assert_int_equal(rig_passed(rig, "a"), 2);
	assert_int_equal(rig_totals(rig).passed.packets, 5);
	rig_advance(rig, 3600 * NS_PER_S);
	assert_int_equal(admitted(rig, from(SOURCE_A), 9), 1);
}

static void an_alias_has_a_bucket_of_its_own(void **state)
{
	struct gate_question one = from(SOURCE_A), other = from(SOURCE_V6);
	struct rig *rig = *state;

	rig_load(rig, GATE "limits: [{name: a, per: {header: Key}, " FEW "3}]");
	one.aliases[0] = other.aliases[0] = gate_alias(7);
	assert_int_equal(admitted(rig, one, 2), 2);
	assert_int_equal(admitted(rig, other, 2), 1);
	assert_int_equal(admitted(rig, from(SOURCE_A), 9), 3);
}

static void a_penalty_holds_at_both_and_only_on_the_sites_ports(void **state)
{
	struct gate_question spared = from(SOURCE_B);
	struct rig *rig = *state;

	rig_load(rig,
		 GATE "limits: [{name: a, penalty: {after: 2, within: 1m, ban: 1m}, " FEW "1}]");
	spared.spared = true;
	assert_int_equal(admitted(rig, from(SOURCE_A), 3) + admitted(rig, spared, 3), 2);
	assert_int_equal(ask(rig, from(SOURCE_A)).reason, REASON_banned);
	assert_int_equal(ask(rig, spared).reason, REASON_limited);
	assert_int_equal(
		rig_reason(rig, (struct frame[]){ FRAME(.source = SOURCE_A, .port = 443) }),
		REASON_banned);
	assert_int_equal(rig_reason(rig, (struct frame[]){ FRAME(.source = SOURCE_A, .port = 22) }),
			 REASON_unmatched);
}

static void a_page_is_challenged_unless_its_images_would_fit(void **state)
{
	struct gate_question page = from(SOURCE_A);
	struct rig *rig = *state;

	rig_load(rig, GATE "limits: [{name: a, per: all, action: challenge, " FEW "%d}]",
		 PAGE_REQUESTS + 4);
	page.opens_page = true;
	page.classes[1] = 0;
	assert_int_equal(admitted(rig, page, 9), 5);
	page.opens_page = false;
	assert_int_equal(admitted(rig, page, 2 * PAGE_REQUESTS), PAGE_REQUESTS - 1);
}

static void a_client_that_only_opens_pages_earns_the_penalty_too(void **state)
{
	struct gate_question page = from(SOURCE_A);
	struct rig *rig = *state;

	rig_load(rig, GATE "limits: [{name: a, action: challenge, penalty: {after: 3, within: 1m, "
			   "ban: 1m}, " FEW "9}]");
	page.opens_page = true;
	assert_int_equal(admitted(rig, page, 3), 0);
	assert_int_equal(ask(rig, page).reason, REASON_banned);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(requests_and_packets_meet_only_their_own_limits),
		RIG_TEST(a_client_that_only_opens_pages_earns_the_penalty_too),
		RIG_TEST(an_alias_has_a_bucket_of_its_own),
		RIG_TEST(a_penalty_holds_at_both_and_only_on_the_sites_ports),
		RIG_TEST(a_page_is_challenged_unless_its_images_would_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
