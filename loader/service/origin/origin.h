/*
 * Keeps an origin from being overloaded, with no number given: it bounds the requests in flight.
 * One beyond the bound waits for its turn; under strain, those whose turn does not come are shed.
 * It reads no clock and does no I/O.
 *
 *   kinds.c      what each kind of request costs
 *   capacity.c   how many the origin can work on at once, and so the bound
 *   condition.c  whether it is well, strained or failing
 *   standing.c   who goes first, by the clients' accounts.c and the paths of machines.c
 *   flights.c    the requests in flight, and what their answers teach
 *   waiting.c    those that wait for room
 *   origin.c     admitting, waiting and shedding
 *   strain.c     the daemon's half: events, health and metrics
 */
#pragma once

#include "service/origin/condition.h"
#include "service/origin/kinds.h"
#include "service/origin/standing.h"

#define MAX_WAITING 4096

struct origin_question {
	struct request_line line;
	struct claim claim;
	bool has_body;	   /* the client may take its time to send that */
	bool is_logged;	   /* its answer will be read from a log, which may be behind */
	double max_wait_s; /* for which the web server can hold it */
};

enum origin_verdict {
	ORIGIN_ADMIT,
	ORIGIN_WAIT,
	ORIGIN_CHALLENGE,
	ORIGIN_REFUSE, /* a pass would not help it */
};

struct origin_decision {
	enum origin_verdict verdict;
	__u64 ticket;  /* for origin_answered(), or 0 if the answer is not wanted */
	double cost_s; /* what it is expected to cost the origin */
	bool is_cheap;
	void *owner; /* from origin_next() */
};

struct origin_answer {
	int status;
	int upstream_ms; /* until the origin's header, or -1 if the origin was not asked */
};

/* The counts are of the time since the last, and leave out what costs the origin nothing. */
struct origin_report {
	__u32 state;
	__u32 in_flight, waiting;
	__u32 served, shed, errors;
	float latency_ms, unloaded_ms;
	float capacity_per_s; /* of usual requests; 0 until a strain has shown it */
};

/* What has been learnt. It holds no pointer, starts as zeros, and may serve one after another. */
extern const size_t origin_memory_bytes;

/* With @observes it finds strain, but admits everything at once. */
struct origin *origin_new(void *memory, bool observes);
void origin_free(struct origin *origin);

/* A keyed hash for a claim, which is never 0. */
__u64 origin_name(const struct origin *origin, __u64 first, __u64 second);

/* Most static requests need no more than this. Of the claim, it reads the address and the page. */
bool origin_admits_static(struct origin *origin, const struct origin_question *question,
			  double now_s);
struct origin_decision origin_ask(struct origin *origin, const struct origin_question *question,
				  double now_s);
/* Must follow ORIGIN_WAIT, before origin_next(), which gives @owner back. */
void origin_own(struct origin *origin, __u64 ticket, void *owner);
/* For one that origin_next() has not given back yet. */
void origin_withdraw(struct origin *origin, __u64 ticket);
/* A ticket that is unknown, or given twice, is ignored. */
void origin_answered(struct origin *origin, __u64 ticket, struct origin_answer answer,
		     double now_s);
/* Every ORIGIN_TICK_S, for as long as it returns true; and again after origin_ask(). */
bool origin_tick(struct origin *origin, double now_s);
/* After any of those: takes a waiting request whose verdict has come. False if there is none. */
bool origin_next(struct origin *origin, struct origin_decision *decision, double now_s);
bool origin_has_waiting(const struct origin *origin);

enum origin_state origin_state(const struct origin *origin);
/* Whether requests lack room, be the origin strained yet or not. */
bool origin_is_pressed(const struct origin *origin);
/* Adds to its counts, and sets the rest. */
void origin_report(struct origin *origin, struct origin_report *report);
