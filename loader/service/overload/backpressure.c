/*
 * Backpressure's decisions. It reads no clock and acts on nothing. Every amount of traffic here is
 * a scale of the limit's rate.
 */
#include <math.h>

#include "service/overload/internal.h"

#define CUT 0.7
#define STEP 0.05
#define IN_USE 0.8 /* traffic above this much of the cap may be held back by it */
#define FEW_SLOW 3
#define STEADY_RISES 3

enum pressure {
	PRESSURE_NONE,
	PRESSURE_DOUBTFUL, /* reason enough not to admit more */
	PRESSURE_CLEAR,
};

static enum pressure latency_pressure(struct log_stats log)
{
	if (10 * log.slow <= log.requests)
		return PRESSURE_NONE;
	return log.slow < FEW_SLOW ? PRESSURE_DOUBTFUL : PRESSURE_CLEAR;
}

static enum pressure queue_pressure(struct backpressure *pressure, __u32 threshold, __u32 queue)
{
	bool draining = queue < pressure->queue;

	pressure->rises = queue > pressure->queue ? pressure->rises + 1 : 0;
	pressure->queue = queue;
	if (!threshold)
		return PRESSURE_NONE;
	if (queue >= threshold)
		return draining ? PRESSURE_DOUBTFUL : PRESSURE_CLEAR;
	return pressure->rises >= STEADY_RISES && 2 * queue >= threshold ? PRESSURE_CLEAR
									 : PRESSURE_NONE;
}

/* Cuts start from the traffic, since those of a cap that is far above it would change nothing. */
static void cut(struct backpressure *pressure, const struct backpressure_rule *rule,
		struct load load)
{
	double admitted = fmin(load.traffic, backpressure_scale(pressure));
	double floor;

	if (!pressure->holding)
		pressure->onset = admitted;
	floor = rule->floor.percent ? pressure->onset * rule->floor.percent / 100 : load.floor;
	pressure->scale = fmax(CUT * admitted, floor);
	pressure->holding = pressure->scale < 1;
	pressure->cuts++;
}

/* It lets go once the cap is back where it began and holds nobody back. */
static void restore(struct backpressure *pressure, struct load load)
{
	bool idle = pressure->scale >= pressure->onset && load.traffic < IN_USE * pressure->scale;

	pressure->scale += STEP * fmax(pressure->onset, pressure->scale);
	pressure->holding = !idle && pressure->scale < 1;
}

bool backpressure_note(struct backpressure *pressure, struct log_stats news, __u64 now_ms)
{
	log_stats_add(&pressure->log, news);
	return now_ms - pressure->period_began_ms >= BACKPRESSURE_PERIOD_MS;
}

bool backpressure_step(struct backpressure *pressure, const struct backpressure_rule *rule,
		       struct load load, __u64 now_ms)
{
	enum pressure queue = queue_pressure(pressure, rule->accept_queue, load.queue);
	enum pressure latency = latency_pressure(pressure->log);
	bool held = pressure->holding;

	if (queue == PRESSURE_CLEAR || latency == PRESSURE_CLEAR)
		cut(pressure, rule, load);
	else if (held && queue == PRESSURE_NONE && latency == PRESSURE_NONE)
		restore(pressure, load);
	pressure->log = (struct log_stats){};
	pressure->period_began_ms = now_ms;
	return pressure->holding != held;
}

bool backpressure_yield(struct backpressure *pressure, __u64 now_ms)
{
	bool held = pressure->holding;

	*pressure = (struct backpressure){ .cuts = pressure->cuts, .period_began_ms = now_ms };
	return held;
}
