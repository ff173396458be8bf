#include "service/origin/capacity.h"

#include <math.h>

/* The means are of so many answers, or of one from each worker if that is more. */
#define MEAN_ANSWERS 10
#define USUAL_ANSWERS 500
#define CYCLE_S 2.5
#define CYCLE_COSTS 4
/* Of the estimate, in each cycle of an origin that is well and does not come up to it. */
#define WELL_FADE 0.97
/* Under strain, a cycle whose answers took this much longer than they cost had no idle worker. */
#define FULL_RATIO 1.2
#define PROBE_GAIN 1.15

/*
 * Every so many cycles under strain begin with so small a load, for a little over one answer's
 * time. Any longer, and requests would be shed in a second in which the origin was a fifth idle.
 */
#define DRAIN_CYCLES 2
#define DRAINED_LOAD 0.6
#define DRAIN_LATENCIES 1.4
#define MIN_DRAIN_S 0.2
#define MAX_DRAIN_S 0.6

#define QUEUEING_RATIO 1.3
/* An answer says nothing of the origin after this. */
#define STALE_S 3.0

/* An origin of which nothing is known gets so many at once. More would bury a small one. */
#define LEAST_WELL_WINDOW 8

static const struct {
	double per_worker, more;
	double delay_s; /* and as many as its workers get through in this time */
} windows[] = {
	/* It doubles with each round of answers, and leaves room for a slower release. */
	[WINDOW_WELL] = { 2, 0, 0.5 },
	[WINDOW_GREEDY] = { 1.3, 2, 0.02 },
	/* Under strain. */
	[WINDOW_FIRST] = { 1.3, 2, 0.15 },
	[WINDOW_SECOND] = { 1.25, 1.5, 0.1 },
	[WINDOW_THIRD] = { 1.2, 1, 0.05 },
	[WINDOW_SPARE] = { 1, 0, 0.02 },
	[WINDOW_COSTLY] = { 0.7, 0, 0.02 },
};

double capacity_workers(const struct capacity *capacity)
{
	return fmax(capacity->workers, 1);
}

void capacity_learn(struct capacity *capacity, int load, double cost_s, double latency_s,
		    double now_s)
{
	double busy;

	capacity->answers = fmin(capacity->answers + 1, fmax(MEAN_ANSWERS, capacity->workers));
	capacity->load += (load - capacity->load) / capacity->answers;
	capacity->cost_s += (cost_s - capacity->cost_s) / capacity->answers;
	capacity->latency_s += (latency_s - capacity->latency_s) / capacity->answers;
	capacity->answered_s = now_s;

	busy = capacity->load * fmin(1, capacity->cost_s / capacity->latency_s);
	capacity->cycle.peak = fmax(capacity->cycle.peak, busy);
	capacity->cycle.cost_s += cost_s;
	capacity->cycle.latency_s += latency_s;
	if (!capacity->cycle.is_strained)
		capacity->workers = fmax(capacity->workers, busy);
}

/* A geometric mean, weighted by cost: neither many icons nor a rare export moves it far. */
void capacity_learn_usual(struct capacity *capacity, double cost_s)
{
	double kept = 1 - 1.0 / USUAL_ANSWERS;

	capacity->usual_log_sum = kept * capacity->usual_log_sum + cost_s * log(cost_s);
	capacity->usual_weight = kept * capacity->usual_weight + cost_s;
}

double capacity_usual_s(const struct capacity *capacity)
{
	if (capacity->usual_weight == 0)
		return capacity->cost_s;
	return exp(capacity->usual_log_sum / capacity->usual_weight);
}

static double workers_after(const struct capacity *capacity, double span_s)
{
	const struct capacity_cycle *cycle = &capacity->cycle;
	double workers = capacity_workers(capacity), busy = cycle->cost_s / span_s;

	if (!cycle->is_strained)
		return fmax(cycle->peak, WELL_FADE * workers);
	if (!cycle->was_full || busy == 0)
		return workers;
	if (cycle->latency_s < FULL_RATIO * cycle->cost_s)
		return fmax(workers, PROBE_GAIN * fmax(busy, fmin(capacity->load, workers)));
	/* A cycle has few answers of a slow origin, so one that does badly is half believed. */
	return fmax(busy, (busy + workers) / 2);
}

void capacity_tick(struct capacity *capacity, bool is_strained, double now_s)
{
	double span_s = now_s - capacity->cycle.began_s;

	if (is_strained != capacity->cycle.is_strained)
		capacity->cycles = 0;
	else if (span_s >= fmax(CYCLE_S, CYCLE_COSTS * capacity->cost_s))
		capacity->workers = workers_after(capacity, span_s);
	else
		return;
	capacity->cycles++;
	capacity->cycle = (struct capacity_cycle){ now_s, .is_strained = is_strained };
}

static double drained_load(const struct capacity *capacity)
{
	return fmax(1, floor(DRAINED_LOAD * capacity->workers));
}

bool capacity_had_idle_worker(const struct capacity *capacity, int load)
{
	return load <= drained_load(capacity);
}

bool capacity_is_queueing(const struct capacity *capacity, double now_s)
{
	return now_s - capacity->answered_s < STALE_S &&
	       capacity->latency_s > QUEUEING_RATIO * capacity->cost_s;
}

static bool is_draining(const struct capacity *capacity, double now_s)
{
	double drain_s = fmax(DRAIN_LATENCIES * capacity->latency_s, MIN_DRAIN_S);

	return capacity->cycles % DRAIN_CYCLES == 0 &&
	       now_s - capacity->cycle.began_s < fmin(drain_s, MAX_DRAIN_S);
}

double capacity_window(const struct capacity *capacity, enum window window, struct flight_load load,
		       double delay_s, double now_s)
{
	double per_worker = windows[window].per_worker, size;

	if (window > WINDOW_FIRST && delay_s == 0 && is_draining(capacity, now_s))
		return drained_load(capacity);
	if (load.count)
		per_worker += (windows[window].delay_s + delay_s) * load.count / load.work_s;
	size = per_worker * capacity_workers(capacity) + windows[window].more;
	return window == WINDOW_WELL ? fmax(size, LEAST_WELL_WINDOW) : size;
}
