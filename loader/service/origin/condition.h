/*
 * Whether the origin is well, strained or failing.
 *
 *   well      Nobody is refused. Requests beyond the window wait their turn at the gate.
 *   strained  They have been waiting for a while, more work than a second's, and the origin is
 *             seen to queue. So the window is narrowed, and those who come last are shed.
 *   failing   Shedding has not helped, as when its database is down. Everything is admitted.
 */
#pragma once

#include <stdbool.h>

#define ORIGIN_TICK_S 0.05

enum origin_state {
	ORIGIN_WELL,
	ORIGIN_STRAINED,
	ORIGIN_FAILING,
	ORIGIN_STATES,
};

extern const char *const origin_state_names[ORIGIN_STATES];

/* Starts as zeros. A time is 0 for never. */
struct origin_condition {
	enum origin_state state;
	double since_s;
	double onset_s, pressed_s; /* the first and the last moment of an unbroken lack of room */
	double shedding_s;	   /* the end of the last span in which many were shed */
	double succeeded_s, prompt_s;
	double idle_s, busy_s; /* the last tick of each */
	int errors;	       /* since the last success */
	int prompt_answers;    /* since it began to fail */
	double slack;	       /* added to the window, for requests that are long by their nature */

	double span_began_s;
	int asked, shed; /* in this span */
	double asked_per_s;
	double usual_per_s, usual_spans;
};

/* What is seen at a tick. */
struct symptoms {
	bool lacks_room;  /* requests are waiting, or would be if they could */
	bool is_queueing; /* by the origin's answers, or by their absence */
	bool is_idle;	  /* nothing is in flight or waiting */
	bool overflows;	  /* no more can wait */
	double forced_s;  /* the part of backlog_s that is at the origin, as it could not wait */
	double backlog_s; /* how long the origin needs for those beyond the window */
};

enum answer_quality {
	ANSWER_PROMPT,
	ANSWER_LATE,
	ANSWER_ERROR, /* the application's own, so the request got through any queue */
	ANSWER_NONE,  /* the web server or the client gave up */
};

/* For a request that finds no room. */
void condition_press(struct origin_condition *condition, double now_s);
void condition_note_answer(struct origin_condition *condition, enum answer_quality quality,
			   double now_s);
void condition_tick(struct origin_condition *condition, struct symptoms symptoms, double now_s);
