/* Runs the breakers and the backpressure: feeds them, and turns their decisions into throttles. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/counters.h"
#include "kernel/state/rates.h"
#include "kernel/state/throttle.h"
#include "kernel/tcp/sock_diag.h"
#include "service/events/events.h"
#include "service/gate/gate.h"
#include "service/logwatch/logwatch.h"
#include "service/metrics/exposition.h"
#include "service/overload/internal.h"
#include "service/services.h"

#define TICK_MS 100
#define THROTTLE_MS 2000
/* Less traffic counts as this much, so that a lull cannot lead to a cap of next to nothing. */
#define LEAST_PACKETS_PER_S 10

/* A limit, and the rules that control it. Either rule may be NULL. */
struct controlled_limit {
	const struct limit *limit;
	int index;
	const struct breaker_rule *breaker_rule;
	const struct backpressure_rule *pressure_rule;
	struct breaker breaker;
	struct backpressure pressure;
	__u64 admitted; /* the limit's counter when the period began */
};

struct overload {
	struct daemon *daemon;
	struct controlled_limit limits[MAX_LIMITS]; /* as the policy numbers its limits */
	struct origin_log seen;
};

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy->watch.overload.breaker_count || policy->watch.overload.backpressure_count;
}

/* What was logged since the last call. A watcher that starts again counts from zero. */
static struct origin_log read_news(struct overload *overload)
{
	const struct origin_log *log = watch_origin(overload->daemon);
	struct origin_log *seen = &overload->seen, news = {};

	if (!log || log->requests < seen->requests)
		*seen = news;
	if (!log)
		return news;
	news.requests = log->requests - seen->requests;
	news.errors = log->errors - seen->errors;
	for (int bin = 0; bin < LATENCY_BINS; bin++)
		news.latencies[bin] = log->latencies[bin] - seen->latencies[bin];
	*seen = *log;
	return news;
}

static __u64 requests_from_bin(const struct origin_log *log, int first)
{
	__u64 sum = 0;

	for (int bin = first; bin < LATENCY_BINS; bin++)
		sum += log->latencies[bin];
	return sum;
}

static struct log_stats weigh(struct overload *overload, const struct origin_log *news,
			      __u64 slow_ms)
{
	static const struct error untimed = {
		"the access log has no request times, so \"slow\" and \"latency\" do nothing: "
		"add $request_time to its format"
	};
	struct log_stats log_stats = { news->requests, news->errors };

	if (!slow_ms)
		return log_stats;
	if (news->requests && !requests_from_bin(&overload->seen, 0) &&
	    overload->daemon->inst.gen->policy->watch.log[0])
		daemon_complain(overload->daemon, &overload_service, &untimed);
	log_stats.slow = requests_from_bin(news, latency_bin(slow_ms) + 1);
	return log_stats;
}

/* A rate as a scale of the limit's live one, or 1 where that makes no sense. */
static double scale_for(const struct generation *gen, const struct controlled_limit *controlled,
			double per_ms)
{
	struct error ignored;
	struct rate_class cls;

	if (controlled->limit->count == COUNT_OPEN_CONNECTIONS ||
	    rate_class_read_effective(gen, controlled->index, 0, &cls, &ignored) || !cls.rate)
		return 1;
	return fmin(per_ms * controlled->limit->classes[0].rate.period_ms / (double)cls.rate, 1);
}

static double allowance_scale(const struct generation *gen,
			      const struct controlled_limit *controlled, struct allowance allowance)
{
	if (allowance.percent)
		return allowance.percent / 100.0;
	return scale_for(gen, controlled, (double)allowance.rate.amount / allowance.rate.period_ms);
}

static void announce_breaker(struct daemon *daemon, const struct controlled_limit *controlled)
{
	const char *name = controlled->limit->name,
		   *state = breaker_state_names[controlled->breaker.state];
	struct log_stats grounds = controlled->breaker.grounds;

	if (grounds.requests)
		say("limit %s: breaker %s: of %llu requests, %llu failed and %llu were slow", name,
		    state, grounds.requests, grounds.errors, grounds.slow);
	else
		say("limit %s: breaker %s", name, state);
	events_emit(daemon,
		    json_pack("{ss ss ss sI sI sI}", "event", "breaker", "limit", name, "state",
			      state, "requests", (json_int_t)grounds.requests, "errors",
			      (json_int_t)grounds.errors, "slow", (json_int_t)grounds.slow));
}

/* What backpressure leaves of the limit's live rate, for each second. */
static double held_rate(const struct daemon *daemon, const struct controlled_limit *controlled)
{
	struct rate_class cls = {};
	struct error ignored;

	rate_class_read_effective(daemon->inst.gen, controlled->index, 0, &cls, &ignored);
	return backpressure_scale(&controlled->pressure) * limit_per_s(controlled->limit, cls);
}

static void announce_pressure(struct daemon *daemon, const struct controlled_limit *controlled,
			      struct log_stats log)
{
	const struct backpressure *pressure = &controlled->pressure;
	const char *name = controlled->limit->name,
		   *state = pressure->holding ? "holding" : "released";

	if (pressure->holding)
		say("limit %s: backpressure holds it to %.3g%% (%.0f%s): of %llu requests, %llu "
		    "were "
		    "slow; %u connections wait",
		    name, 100 * pressure->scale, held_rate(daemon, controlled),
		    controlled->limit->count == COUNT_OPEN_CONNECTIONS ? " open" : "/s",
		    log.requests, log.slow, pressure->queue);
	else
		say("limit %s: backpressure released", name);
	events_emit(daemon, json_pack("{ss ss ss sf sf sI sI sI}", "event", "backpressure", "limit",
				      name, "state", state, "portion", backpressure_scale(pressure),
				      "rate", held_rate(daemon, controlled), "requests",
				      (json_int_t)log.requests, "slow", (json_int_t)log.slow,
				      "accept_queue", (json_int_t)pressure->queue));
}

/* What it cannot read is taken as no reason to hold back: a full cap, and an empty queue. */
static struct load measure_load(struct overload *overload, struct controlled_limit *controlled,
				__u64 now_ms)
{
	const struct generation *gen = overload->daemon->inst.gen;
	const struct backpressure_rule *rule = controlled->pressure_rule;
	struct load load = { .traffic = 1, .floor = allowance_scale(gen, controlled, rule->floor) };
	bool bytes = controlled->limit->count == COUNT_BYTES;
	double least = LEAST_PACKETS_PER_S / 1000.0 * (bytes ? gen->frame_bytes : 1);
	double period_ms = (double)(now_ms - controlled->pressure.period_began_ms);
	const struct counter *passed;
	struct accept_queue queue;
	struct totals totals;
	struct error err;
	__u64 admitted;

	if (counters_read(gen, &totals, &err)) {
		daemon_complain(overload->daemon, &overload_service, &err);
		return load;
	}
	passed = &totals.limits[controlled->index].passed;
	admitted = bytes ? passed->bytes : passed->packets;
	load.traffic =
		scale_for(gen, controlled,
			  fmax((double)(admitted - controlled->admitted) / period_ms, least));
	controlled->admitted = admitted;

	if (!rule->accept_queue)
		return load;
	if (sockets_accept_queue(limit_ports(gen->policy, controlled->limit), &queue, &err))
		daemon_complain(overload->daemon, &overload_service, &err);
	else
		load.queue = queue.full ? MAX(queue.length, rule->accept_queue) : queue.length;
	return load;
}

static void press(struct overload *overload, struct controlled_limit *controlled,
		  struct log_stats news, __u64 now_ms)
{
	struct backpressure *pressure = &controlled->pressure;
	struct log_stats log;
	struct load load;
	bool has_changed;

	if (!backpressure_note(pressure, news, now_ms))
		return;
	log = pressure->log;
	load = measure_load(overload, controlled, now_ms);
	/* The first reading of the counter is only something to count from. */
	if (!pressure->period_began_ms) {
		pressure->period_began_ms = now_ms;
		return;
	}
	if (controlled->pressure_rule->latency_ms && gate_protects_origin(overload->daemon))
		has_changed = backpressure_yield(pressure, now_ms);
	else
		has_changed = backpressure_step(pressure, controlled->pressure_rule, load, now_ms);
	if (has_changed)
		announce_pressure(overload->daemon, controlled, log);
}

static void throttle(const struct generation *gen, int limit, enum throttle_owner owner,
		     double scale)
{
	if (scale < 1)
		throttle_set(gen, limit, owner, scale, THROTTLE_MS);
	else
		throttle_clear(gen, limit, owner);
}

static void renew_throttles(const struct generation *gen, const struct controlled_limit *controlled)
{
	double scale = controlled->breaker.state == BREAKER_OPEN ? 0 : 1;

	if (controlled->breaker_rule && controlled->breaker.state == BREAKER_HALF_OPEN)
		scale = allowance_scale(gen, controlled, controlled->breaker_rule->trickle);
	throttle(gen, controlled->index, THROTTLE_BREAKER, scale);
	throttle(gen, controlled->index, THROTTLE_BACKPRESSURE,
		 backpressure_scale(&controlled->pressure));
}

static void clear_throttles(const struct generation *gen, int limit)
{
	throttle_clear(gen, limit, THROTTLE_BREAKER);
	throttle_clear(gen, limit, THROTTLE_BACKPRESSURE);
}

static void tick(void *context)
{
	struct overload *overload = context;
	const struct generation *gen = overload->daemon->inst.gen;
	struct origin_log news = read_news(overload);
	__u64 now_ms = time_ns(CLOCK_MONOTONIC) / NS_PER_MS;

	for (struct controlled_limit *controlled = overload->limits;
	     controlled < overload->limits + gen->policy->limit_count; controlled++) {
		const struct breaker_rule *rule = controlled->breaker_rule;

		if (rule && breaker_step(&controlled->breaker, rule,
					 weigh(overload, &news, rule->slow_ms), now_ms))
			announce_breaker(overload->daemon, controlled);
		if (controlled->pressure_rule)
			press(overload, controlled,
			      weigh(overload, &news, controlled->pressure_rule->latency_ms),
			      now_ms);
		renew_throttles(gen, controlled);
	}
}

static void assign_limits(struct overload *overload)
{
	const struct policy *policy = overload->daemon->inst.gen->policy;
	const struct overload_section *section = &policy->watch.overload;

	memset(overload->limits, 0, sizeof(overload->limits));
	for (int i = 0; i < policy->limit_count; i++)
		overload->limits[i] = (struct controlled_limit){ &policy->limits[i], i };
	for (int i = 0; i < section->breaker_count; i++)
		overload->limits[section->breakers[i].limit].breaker_rule = &section->breakers[i];
	for (int i = 0; i < section->backpressure_count; i++)
		overload->limits[section->backpressures[i].limit].pressure_rule =
			&section->backpressures[i];
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct overload *overload = *state;

	assign_limits(overload);
	read_news(overload);
	return 0;
}

/* A limit that keeps its name and its rule keeps their state: a reload must not close a breaker. */
static bool follow(void *state, const struct generation *old)
{
	struct overload *overload = state;
	const struct generation *gen = overload->daemon->inst.gen;
	struct controlled_limit before[MAX_LIMITS];
	struct error ignored;

	memcpy(before, overload->limits, sizeof(before));
	assign_limits(overload);
	for (int i = 0; i < old->policy->limit_count; i++) {
		int index = policy_find_limit(gen->policy, before[i].limit->name, &ignored);
		struct controlled_limit *controlled = &overload->limits[MAX(index, 0)];

		if (index < 0) {
			clear_throttles(old, i);
			continue;
		}
		if (controlled->breaker_rule)
			controlled->breaker = before[i].breaker;
		if (controlled->pressure_rule) {
			controlled->pressure = before[i].pressure;
			controlled->pressure.period_began_ms = 0; /* the counter may be another */
		}
	}
	tick(overload);
	return true;
}

static void measure(void *state, struct exposition *out)
{
	const struct overload *overload = state;
	const struct controlled_limit *first = overload->limits, *end = first + MAX_LIMITS;

	expose_family(out, "breaker_state", "1 for the state that a limit's breaker is in.");
	for (const struct controlled_limit *controlled = first; controlled < end; controlled++)
		for (enum breaker_state i = 0; controlled->breaker_rule && i < BREAKER_STATE_COUNT;
		     i++)
			expose_count(out,
				     LABELS("limit", controlled->limit->name, "state",
					    breaker_state_names[i]),
				     controlled->breaker.state == i);
	expose_family(out, "breaker_openings_total", "Times that a limit's breaker has opened.");
	for (const struct controlled_limit *controlled = first; controlled < end; controlled++)
		if (controlled->breaker_rule)
			expose_count(out, LABELS("limit", controlled->limit->name),
				     controlled->breaker.openings);
	expose_family(out, "backpressure_ratio",
		      "How much of its rate backpressure leaves a limit.");
	for (const struct controlled_limit *controlled = first; controlled < end; controlled++)
		if (controlled->pressure_rule)
			expose_real(out, LABELS("limit", controlled->limit->name),
				    backpressure_scale(&controlled->pressure));
	expose_family(out, "backpressure_rate", "The same in the limit's unit, for each second.");
	for (const struct controlled_limit *controlled = first; controlled < end; controlled++)
		if (controlled->pressure_rule)
			expose_real(out, LABELS("limit", controlled->limit->name),
				    held_rate(overload->daemon, controlled));
	expose_family(out, "backpressure_cuts_total",
		      "Half seconds in which the origin was strained.");
	for (const struct controlled_limit *controlled = first; controlled < end; controlled++)
		if (controlled->pressure_rule)
			expose_count(out, LABELS("limit", controlled->limit->name),
				     controlled->pressure.cuts);
}

/* The controlled limits may be those of a policy that has been replaced, so this goes by the
 * running one. */
static void stop(void *state)
{
	struct overload *overload = state;
	const struct generation *gen = overload->daemon->inst.gen;

	for (int i = 0; i < gen->policy->limit_count; i++)
		clear_throttles(gen, i);
}

const struct service overload_service = {
	.name = "overload",
	.wanted = wanted,
	.without = "runs the breaker or backpressure",
	.size = sizeof(struct overload),
	.start = start,
	.tick = tick,
	.tick_ms = TICK_MS,
	.follow = follow,
	.measure = measure,
	.stop = stop,
};
