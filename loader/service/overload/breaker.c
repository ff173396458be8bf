/* A circuit breaker's decisions. It reads no clock and acts on nothing. */
#include "base/util.h"
#include "service/overload/internal.h"

const char *const breaker_state_names[BREAKER_STATE_COUNT] = { "closed", "open", "half-open" };

/* Each state is judged only on what was logged during it. */
static bool enter(struct breaker *breaker, enum breaker_state state, struct log_stats grounds,
		  __u64 now_ms)
{
	*breaker = (struct breaker){ .state = state,
				     .since_ms = now_ms,
				     .openings = breaker->openings + (state == BREAKER_OPEN),
				     .grounds = grounds,
				     .slice_began_ms = now_ms };
	return true;
}

static void forget_old(struct breaker *breaker, __u64 slice_ms, __u64 now_ms)
{
	__u64 passed = (now_ms - breaker->slice_began_ms) / slice_ms;

	breaker->slice_began_ms += passed * slice_ms;
	for (__u64 i = 0; i < MIN(passed, BREAKER_SLICES); i++) {
		breaker->slice = (breaker->slice + 1) % BREAKER_SLICES;
		breaker->slices[breaker->slice] = (struct log_stats){};
	}
}

static bool is_failing(const struct breaker_rule *rule, struct log_stats sum, __u64 out_of)
{
	return 100 * MAX(sum.errors, sum.slow) >= rule->error_percent * out_of;
}

bool breaker_step(struct breaker *breaker, const struct breaker_rule *rule, struct log_stats news,
		  __u64 now_ms)
{
	struct log_stats sum = {};
	bool enough;

	if (breaker->state == BREAKER_OPEN)
		return now_ms - breaker->since_ms >= rule->cooldown_ms &&
		       enter(breaker, BREAKER_HALF_OPEN, sum, now_ms);

	/* A trial forgets nothing, or a thin trickle would never add up to a verdict. */
	if (breaker->state == BREAKER_CLOSED)
		forget_old(breaker, rule->within_ms / BREAKER_SLICES, now_ms);
	log_stats_add(&breaker->slices[breaker->slice], news);
	for (int i = 0; i < BREAKER_SLICES; i++)
		log_stats_add(&sum, breaker->slices[i]);
	enough = sum.requests >= rule->min_requests;

	if (breaker->state == BREAKER_CLOSED)
		return enough && is_failing(rule, sum, sum.requests) &&
		       enter(breaker, BREAKER_OPEN, sum, now_ms);
	/* It fails as soon as the requests still to come could not save it. */
	if (is_failing(rule, sum, MAX(sum.requests, rule->min_requests)))
		return enter(breaker, BREAKER_OPEN, sum, now_ms);
	return enough && enter(breaker, BREAKER_CLOSED, sum, now_ms);
}
