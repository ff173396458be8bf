#include "service/origin/condition.h"

#include <math.h>

/* A burst that is over sooner, or is smaller, is better waited out than shed. */
#define PATIENCE_S 1.3
#define STRAINING_BACKLOG_S 1.0
/* What could not be held at the gate cannot be taken back, so so much of it is strain at once. */
#define BURYING_BACKLOG_S 2.5
/* A shorter gap does not end a lack of room. */
#define RELIEF_S 0.5
/* With no sign of a queue, the window grows so many times in each second that requests wait. */
#define SLACK_GROWTH 8.0
#define MAX_SLACK 1e6

#define SPAN_S 2.5
#define USUAL_SPANS 48
/* A strain is over when no span has shed more than this for so long. */
#define FEW_SHED 0.1
#define RELEASE_S 10.0

/*
 * Shedding has not helped if no answer has been prompt for so long. An origin that was flooded
 * before the gate began to shed can need minutes to empty its queue, so that case gets longer.
 */
#define TRIAL_S 8.0
#define FLOODED_TRIAL_S 180.0
#define FLOOD_OF_USUAL 3
#define FAILING_ERRORS 5
#define RECOVERED_ANSWERS 5

const char *const origin_state_names[ORIGIN_STATES] = { "well", "strained", "failing" };

static void enter(struct origin_condition *condition, enum origin_state state, double now_s)
{
	condition->state = state;
	condition->since_s = condition->shedding_s = now_s;
	condition->prompt_answers = 0;
	condition->slack = 0;
	if (state != ORIGIN_STRAINED)
		condition->onset_s = 0;
}

void condition_press(struct origin_condition *condition, double now_s)
{
	if (condition->onset_s == 0)
		condition->onset_s = now_s;
	condition->pressed_s = now_s;
}

void condition_note_answer(struct origin_condition *condition, enum answer_quality quality,
			   double now_s)
{
	condition->errors += quality == ANSWER_ERROR;
	if (quality == ANSWER_PROMPT || quality == ANSWER_LATE) {
		condition->succeeded_s = now_s;
		condition->errors = 0;
	}
	if (quality == ANSWER_PROMPT) {
		condition->prompt_s = now_s;
		condition->prompt_answers++;
	}
}

static void end_span(struct origin_condition *condition, double now_s)
{
	double span_s = now_s - condition->span_began_s;

	if (span_s < SPAN_S)
		return;
	condition->asked_per_s = condition->asked / span_s;
	if (condition->shed > FEW_SHED * condition->asked)
		condition->shedding_s = now_s;
	if (condition->span_began_s > 0 && condition->state == ORIGIN_WELL &&
	    condition->onset_s == 0) {
		condition->usual_spans = fmin(condition->usual_spans + 1, USUAL_SPANS);
		condition->usual_per_s +=
			(condition->asked_per_s - condition->usual_per_s) / condition->usual_spans;
	}
	condition->asked = condition->shed = 0;
	condition->span_began_s = now_s;
}

static bool is_flooded(const struct origin_condition *condition)
{
	return condition->asked_per_s > FLOOD_OF_USUAL * condition->usual_per_s;
}

static bool gives_only_errors(const struct origin_condition *condition, double now_s)
{
	return condition->errors >= FAILING_ERRORS && now_s - condition->succeeded_s > TRIAL_S;
}

static void tick_well(struct origin_condition *condition, struct symptoms symptoms, double now_s)
{
	double pressed_for_s = now_s - condition->onset_s;

	if (now_s - condition->pressed_s > RELIEF_S) {
		condition->onset_s = 0;
		condition->slack = 0;
	}
	if (symptoms.overflows || (symptoms.is_queueing && symptoms.forced_s > BURYING_BACKLOG_S)) {
		enter(condition, ORIGIN_STRAINED, now_s);
		return;
	}
	if (!symptoms.lacks_room || pressed_for_s < PATIENCE_S)
		return;
	if (!symptoms.is_queueing)
		condition->slack = fmin(
			fmax(condition->slack * pow(SLACK_GROWTH, ORIGIN_TICK_S), 1), MAX_SLACK);
	else if (symptoms.backlog_s >= STRAINING_BACKLOG_S)
		enter(condition, ORIGIN_STRAINED, now_s);
}

static void tick_strained(struct origin_condition *condition, double now_s)
{
	double tried_s =
		now_s - fmax(fmax(condition->since_s, condition->prompt_s), condition->idle_s);

	if (now_s - condition->shedding_s > RELEASE_S)
		enter(condition, ORIGIN_WELL, now_s);
	else if (tried_s > FLOODED_TRIAL_S ||
		 (tried_s > TRIAL_S &&
		  (!is_flooded(condition) || gives_only_errors(condition, now_s))))
		enter(condition, ORIGIN_FAILING, now_s);
}

/* A flood that begins meanwhile gets a trial of its own. */
static void tick_failing(struct origin_condition *condition, double now_s)
{
	if (condition->prompt_answers >= RECOVERED_ANSWERS ||
	    now_s - condition->busy_s > RELEASE_S ||
	    (is_flooded(condition) && !gives_only_errors(condition, now_s) &&
	     now_s - condition->since_s > TRIAL_S))
		enter(condition, ORIGIN_WELL, now_s);
}

void condition_tick(struct origin_condition *condition, struct symptoms symptoms, double now_s)
{
	if (symptoms.lacks_room)
		condition_press(condition, now_s);
	if (symptoms.is_idle)
		condition->idle_s = now_s;
	else
		condition->busy_s = now_s;
	end_span(condition, now_s);
	if (condition->state == ORIGIN_WELL)
		tick_well(condition, symptoms, now_s);
	else if (condition->state == ORIGIN_STRAINED)
		tick_strained(condition, now_s);
	else
		tick_failing(condition, now_s);
}
