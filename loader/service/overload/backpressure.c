#include "service/overload/backpressure.h"

#include <math.h>

#define CUT 0.7
#define STEP 0.05
#define IN_USE 0.8 /* traffic above this much of the cap may be held back by it */
#define FEW_SLOW 3
#define STEADY_RISES 3

enum strain {
	STRAIN_NONE,
	STRAIN_DOUBTFUL, /* reason enough not to admit more */
	STRAIN_CLEAR,
};

static enum strain latency_strain(struct evidence log)
{
	if (10 * log.slow <= log.requests)
		return STRAIN_NONE;
	return log.slow < FEW_SLOW ? STRAIN_DOUBTFUL : STRAIN_CLEAR;
}

static enum strain queue_strain(struct backpressure *pressure, __u32 threshold, __u32 queue)
{
	bool draining = queue < pressure->queue;

	pressure->rises = queue > pressure->queue ? pressure->rises + 1 : 0;
	pressure->queue = queue;
	if (!threshold)
		return STRAIN_NONE;
	if (queue >= threshold)
		return draining ? STRAIN_DOUBTFUL : STRAIN_CLEAR;
	return pressure->rises >= STEADY_RISES && 2 * queue >= threshold ? STRAIN_CLEAR
									 : STRAIN_NONE;
}

/* Cuts start from the traffic, since those of a cap that is far above it would change nothing. */
static void cut(struct backpressure *pressure, const struct backpressure_rule *rule,
		struct load load)
{
	double admitted = fmin(load.traffic, backpressure_portion(pressure));
	double floor;

	if (!pressure->holding)
		pressure->onset = admitted;
	floor = rule->floor.percent ? pressure->onset * rule->floor.percent / 100 : load.floor;
	pressure->portion = fmax(CUT * admitted, floor);
	pressure->holding = pressure->portion < 1;
	pressure->cuts++;
}

/* It lets go once the cap is back where it began and holds nobody back. */
static void restore(struct backpressure *pressure, struct load load)
{
	bool idle =
		pressure->portion >= pressure->onset && load.traffic < IN_USE * pressure->portion;

	pressure->portion += STEP * fmax(pressure->onset, pressure->portion);
	pressure->holding = !idle && pressure->portion < 1;
}

bool backpressure_note(struct backpressure *pressure, struct evidence news, __u64 now_ms)
{
	evidence_add(&pressure->log, news);
	return now_ms - pressure->period_began_ms >= BACKPRESSURE_PERIOD_MS;
}

bool backpressure_step(struct backpressure *pressure, const struct backpressure_rule *rule,
		       struct load load, __u64 now_ms)
{
	enum strain queue = queue_strain(pressure, rule->accept_queue, load.queue);
	enum strain latency = latency_strain(pressure->log);
	bool held = pressure->holding;

	if (queue == STRAIN_CLEAR || latency == STRAIN_CLEAR)
		cut(pressure, rule, load);
	else if (held && queue == STRAIN_NONE && latency == STRAIN_NONE)
		restore(pressure, load);
	pressure->log = (struct evidence){};
	pressure->period_began_ms = now_ms;
	return pressure->holding != held;
}
