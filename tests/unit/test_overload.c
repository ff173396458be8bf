#include "service/overload/internal.h"
#include "tests/unit/unit.h"

#define LIMITS                                                                \
	"limits: [{name: a, rate: 100/s}, {name: b, rate: 1MB/s},\n"          \
	"  {name: c, match: {ports: 80}, count: open-connections, max: 9}]\n" \
	"watch:\n  log: /log\n  "

static const struct breaker_rule rule = {
	.error_percent = 50, .within_ms = 10000, .min_requests = 20, .cooldown_ms = 5000
};

static enum breaker_state after(struct breaker *breaker, __u64 now_ms, __u64 requests, __u64 errors)
{
	enum breaker_state before = breaker->state;
	bool changed = breaker_step(breaker, &rule, (struct log_stats){ requests, errors }, now_ms);

	assert_int_equal(changed, breaker->state != before);
	return breaker->state;
}

static void a_breaker_opens_tries_and_closes(void **state)
{
	struct breaker breaker = {};

	assert_int_equal(after(&breaker, 0, 21, 10), BREAKER_CLOSED);
	assert_int_equal(after(&breaker, 1000, 1, 1), BREAKER_OPEN);
	assert_int_equal(after(&breaker, 5999, 500, 0), BREAKER_OPEN);
	assert_int_equal(after(&breaker, 6000, 500, 500), BREAKER_HALF_OPEN);
	assert_int_equal(after(&breaker, 7000, 9, 9), BREAKER_HALF_OPEN);
	assert_int_equal(after(&breaker, 8000, 1, 1), BREAKER_OPEN);
	assert_int_equal(after(&breaker, 13000, 0, 0), BREAKER_HALF_OPEN);
	assert_int_equal(after(&breaker, 14000, 19, 9), BREAKER_HALF_OPEN);
	assert_int_equal(after(&breaker, 15000, 1, 0), BREAKER_CLOSED);
	assert_int_equal(after(&breaker, 15100, 19, 19), BREAKER_CLOSED);
	assert_int_equal(breaker.openings, 2);
}

static void no_evidence_is_not_success_and_a_thin_trickle_adds_up(void **state)
{
	struct breaker breaker = { .state = BREAKER_HALF_OPEN };

	assert_int_equal(after(&breaker, 3600000, 0, 0), BREAKER_HALF_OPEN);
	for (int i = 1; i < 20; i++)
		assert_int_equal(after(&breaker, 3600000 + i * 60000, 1, 0), BREAKER_HALF_OPEN);
	assert_int_equal(after(&breaker, 7200000, 1, 0), BREAKER_CLOSED);
}

static void a_closed_breaker_remembers_only_its_window(void **state)
{
	struct breaker breaker = {}, copy;

	assert_int_equal(after(&breaker, 50000, 19, 19), BREAKER_CLOSED);
	copy = breaker;
	assert_int_equal(after(&breaker, 59999, 1, 1), BREAKER_OPEN);
	assert_int_equal(after(&copy, 60000, 1, 1), BREAKER_CLOSED);
}

static void slow_requests_and_errors_are_separate_shares(void **state)
{
	struct breaker breaker = {};

	assert_false(breaker_step(&breaker, &rule, (struct log_stats){ 100, 40, 40 }, 0));
	assert_true(breaker_step(&breaker, &rule, (struct log_stats){ 20, 0, 20 }, 0));
}

/* One period of 100 requests, with @offered arriving. Returns the scale that it leaves. */
static double period(struct backpressure *pressure, double offered, __u64 slow, __u32 queue)
{
	static const struct backpressure_rule pressed = { .accept_queue = 100,
							  .floor.percent = 10 };
	struct load load = { MIN(offered, backpressure_scale(pressure)), .queue = queue };
	__u64 end_ms = pressure->period_began_ms + BACKPRESSURE_PERIOD_MS;

	assert_false(backpressure_note(pressure, (struct log_stats){ 100, 0, slow }, end_ms - 1));
	assert_true(backpressure_note(pressure, (struct log_stats){}, end_ms));
	backpressure_step(pressure, &pressed, load, end_ms);
	return backpressure_scale(pressure);
}

#define assert_near(a, b) assert_float_equal(a, b, 1e-7)

static void backpressure_cuts_from_the_traffic_and_restores_in_steps(void **state)
{
	struct backpressure pressure = {};

	assert_near(period(&pressure, 0.01, 10, 0), 1);
	assert_near(period(&pressure, 0.01, 11, 0), 0.007);
	assert_near(period(&pressure, 0.01, 11, 0), 0.0049);
	for (int i = 0; i < 20; i++)
		period(&pressure, 0.01, 100, 0);
	assert_near(pressure.scale, 0.001);
	for (int i = 1; i <= 18; i++)
		assert_near(period(&pressure, 0.01, 0, 0), 0.001 + i * 0.0005);
	for (int i = 0; i < 7; i++)
		period(&pressure, 0.01, 0, 0);
	assert_false(pressure.holding);
}

static void a_cap_in_use_is_never_raised_by_more_than_a_step(void **state)
{
	struct backpressure pressure = {};
	double scale = period(&pressure, 0.01, 100, 0);

	for (int i = 0; i < 200; i++) {
		double next = period(&pressure, 5, 0, 0);

		assert_true(next <= scale + 0.0501 * MAX(scale, 0.01));
		scale = next;
	}
	assert_false(pressure.holding);
}

static void a_long_or_growing_queue_cuts_and_a_draining_one_waits(void **state)
{
	static const struct {
		__u32 queue;
		double scale;
	} steps[] = { { 99, 1 },    { 100, 0.7 }, { 200, 0.49 }, { 150, 0.49 },
		      { 40, 0.54 }, { 50, 0.59 }, { 60, 0.64 },	 { 70, 0.448 } };
	struct backpressure pressure = {};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		assert_near(period(&pressure, 1, 0, steps[i].queue), steps[i].scale);
}

static void two_slow_requests_cut_nothing_and_a_rate_is_a_floor(void **state)
{
	static const struct backpressure_rule by_rate = {};
	struct backpressure pressure = { .log = { 2, 0, 2 } };
	struct load load = { .traffic = 0.1, .floor = 0.25 };

	assert_false(backpressure_step(&pressure, &by_rate, load, 500));
	pressure.log = (struct log_stats){ 3, 0, 3 };
	assert_true(backpressure_step(&pressure, &by_rate, load, 1000));
	assert_near(pressure.scale, 0.25);
}

static void the_rules_are_written_as_they_were_read(void **state)
{
	struct policy *policy = parsed(
		LIMITS "breaker: [{limit: b, errors: 30 %, slow: 2s, within: 1m, min-requests: 7,\n"
		       "    cooldown: 9s, trickle: 1kB/s}, {limit: a}, {limit: c}]\n"
		       "  backpressure: [{limit: a, latency: 500ms, floor: 3/min},\n"
		       "    {limit: c, accept-queue: 100}]");
	char *text = policy_format(policy);
	struct policy *again = parsed(text);

	assert_int_equal(policy->watch.overload.breakers[0].error_percent, 30);
	assert_int_equal(policy->watch.overload.breakers[1].trickle.rate.amount, 5);
	assert_int_equal(policy->watch.overload.breakers[2].trickle.percent, 5);
	assert_int_equal(policy->watch.overload.backpressures[1].limit, 2);
	assert_non_null(strstr(text, "- { limit: a, latency: 500ms, floor: 3/min }\n"));
	assert_non_null(strstr(text, "accept-queue: 100, floor: 10% }\n"));
	for (int i = 0; i < 3; i++)
		assert_memory_equal(&policy->watch.overload.breakers[i],
				    &again->watch.overload.breakers[i],
				    sizeof(struct breaker_rule));
	assert_formats_as(again, text);
	policy_free(policy);
	free(text);
}

static void bad_rules_are_refused(void **state)
{
	static const struct refusal refusals[] = {
		{ LIMITS "breaker: {}", "limit" },
		{ LIMITS "breaker: {limit: z}", "p.yaml:5:20: " },
		{ LIMITS "breaker: [{limit: a}, {limit: a}]", "twice" },
		{ LIMITS "breaker: {limit: a, errors: 50}", "percentage" },
		{ LIMITS "breaker: {limit: a, errors: 0%}", "percentage" },
		{ LIMITS "breaker: {limit: a, errors: 101%}", "percentage" },
		{ LIMITS "breaker: {limit: a, errors: 5%x}", "percentage" },
		{ LIMITS "breaker: {limit: a, within: 5ms}", "from 1s to 1h" },
		{ LIMITS "breaker: {limit: a, slow: 2m}", "from 1ms to 1m" },
		{ LIMITS "breaker: {limit: a, trickle: 0/s}", "recovery" },
		{ LIMITS "breaker: {limit: b, trickle: 5/s}", "counts bytes" },
		{ LIMITS "breaker: {limit: c, trickle: 5/s}", "percentage" },
		{ LIMITS "backpressure: {limit: a}", "needs \"latency\" or" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
		const char *text = refusals[i].text;
		struct policy *policy;
		struct error err;

		assert_refused(policy_parse(text, strlen(text), "p.yaml", "/", &policy, &err), &err,
			       &refusals[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_breaker_opens_tries_and_closes),
		cmocka_unit_test(no_evidence_is_not_success_and_a_thin_trickle_adds_up),
		cmocka_unit_test(a_closed_breaker_remembers_only_its_window),
		cmocka_unit_test(slow_requests_and_errors_are_separate_shares),
		cmocka_unit_test(backpressure_cuts_from_the_traffic_and_restores_in_steps),
		cmocka_unit_test(a_cap_in_use_is_never_raised_by_more_than_a_step),
		cmocka_unit_test(a_long_or_growing_queue_cuts_and_a_draining_one_waits),
		cmocka_unit_test(two_slow_requests_cut_nothing_and_a_rate_is_a_floor),
		cmocka_unit_test(the_rules_are_written_as_they_were_read),
		cmocka_unit_test(bad_rules_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
