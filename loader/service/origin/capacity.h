/*
 * How many requests the origin can work on at once, and so how many may be in flight.
 *
 * By Little's law, an origin with n requests in flight, each of which takes `latency` and would
 * take `cost` alone, is working on n * cost / latency of them. That is n until it is full, and its
 * number of workers from then on. While it is well, the estimate is the recent peak of that, which
 * follows a crowd at once. Under strain it is the work that a whole cycle has got done, which is
 * exact. As in TCP's BBR, a little more is let in to find a rise, and now and then much less, to
 * see the costs with no queue.
 */
#pragma once

#include <stdbool.h>

/* Starts as zeros. */
struct capacity {
	double workers;
	double load, cost_s, latency_s; /* means of the latest answers */
	double answers;			/* in those means */
	double answered_s;		/* when the last came */
	struct capacity_cycle {
		double began_s;
		double peak;
		double cost_s, latency_s; /* sums */
		bool is_strained;
		bool was_full; /* some request found no room */
	} cycle;
	unsigned int cycles; /* of this strain */
	/* The cost of the requests on which the origin spends its time when it is well. */
	double usual_log_sum, usual_weight;
};

/* What is in flight. */
struct flight_load {
	int count;
	double work_s;
};

enum window {
	WINDOW_WELL,
	WINDOW_GREEDY, /* while it is well, for a client beyond its share */
	/* Under strain, each is narrower than the one before. */
	WINDOW_FIRST,
	WINDOW_SECOND,
	WINDOW_THIRD,
	WINDOW_SPARE,
	WINDOW_COSTLY, /* such requests must never hold all the workers */
};

/* @load: the requests in flight with it, itself included. */
void capacity_learn(struct capacity *capacity, int load, double cost_s, double latency_s,
		    double now_s);
void capacity_learn_usual(struct capacity *capacity, double cost_s);
void capacity_tick(struct capacity *capacity, bool is_strained, double now_s);

/* At least 1. */
double capacity_workers(const struct capacity *capacity);
/* 0 until something has been answered. */
double capacity_usual_s(const struct capacity *capacity);
/* Whether a request that made the load so large was surely worked on at once. */
bool capacity_had_idle_worker(const struct capacity *capacity, int load);
/* Whether the latest answers took clearly longer than they cost. */
bool capacity_is_queueing(const struct capacity *capacity, double now_s);
/* One more may go while fewer are in flight. It may then queue for a further @delay_s. */
double capacity_window(const struct capacity *capacity, enum window window, struct flight_load load,
		       double delay_s, double now_s);
