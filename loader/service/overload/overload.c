#include "service/overload/overload.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/counters.h"
#include "kernel/state/rates.h"
#include "kernel/state/throttle.h"
#include "kernel/tcp/sock_diag.h"
#include "service/events/events.h"
#include "service/logwatch/logwatch.h"
#include "service/metrics/exposition.h"
#include "service/overload/backpressure.h"
#include "service/overload/breaker.h"

#define TICK_MS 100
#define LEASE_MS 2000
/* Less traffic counts as this much, so that a lull cannot lead to a cap of next to nothing. */
#define LEAST_PACKETS_PER_S 10

/* A limit, and what governs it. Either rule may be NULL. */
struct ward {
	const struct limit *limit;
	int index;
	const struct breaker_rule *breaker_rule;
	const struct backpressure_rule *pressure_rule;
	struct breaker breaker;
	struct backpressure pressure;
	__u64 admitted; /* the limit's counter when the period began */
};

struct governor {
	struct host *host;
	struct event *timer;
	struct ward wards[MAX_LIMITS]; /* as the policy numbers its limits */
	struct origin_log seen;
	struct error complaint; /* said once */
};

static bool wanted(const struct host *host, const struct policy *policy)
{
	return policy->watch.origin.breaker_count || policy->watch.origin.backpressure_count;
}

static void complain(struct governor *governor, const struct error *err)
{
	if (strcmp(err->text, governor->complaint.text) != 0)
		governor->host->say("%s", err->text);
	governor->complaint = *err;
}

/* What was logged since the last call. A watcher that starts again counts from zero. */
static struct origin_log read_news(struct governor *governor)
{
	const struct origin_log *log = watch_origin(governor->host);
	struct origin_log *seen = &governor->seen, news = {};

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

static struct evidence weigh(struct governor *governor, const struct origin_log *news,
			     __u64 slow_ms)
{
	static const struct error untimed = {
		"the access log has no request times, so \"slow\" and \"latency\" do nothing: "
		"add $request_time to its format"
	};
	struct evidence evidence = { news->requests, news->errors };

	if (!slow_ms)
		return evidence;
	if (news->requests && !requests_from_bin(&governor->seen, 0))
		complain(governor, &untimed);
	evidence.slow = requests_from_bin(news, latency_bin(slow_ms) + 1);
	return evidence;
}

/* A rate as a scale of the limit's live one, or 1 where that makes no sense. */
static double portion_for(const struct generation *gen, const struct ward *ward, double per_ms)
{
	struct error ignored;
	struct rate_class row;

	if (ward->limit->count == COUNT_OPEN_CONNECTIONS ||
	    row_read_effective(gen, ward->index, 0, &row, &ignored) || !row.rate)
		return 1;
	return fmin(per_ms * ward->limit->rows[0].rate.period_ms / (double)row.rate, 1);
}

static double allowance_portion(const struct generation *gen, const struct ward *ward,
				struct allowance allowance)
{
	if (allowance.percent)
		return allowance.percent / 100.0;
	return portion_for(gen, ward, (double)allowance.rate.amount / allowance.rate.period_ms);
}

static void announce_breaker(struct host *host, const struct ward *ward)
{
	const char *name = ward->limit->name, *state = breaker_state_name(ward->breaker.state);
	struct evidence grounds = ward->breaker.grounds;

	if (grounds.requests)
		host->say("limit %s: breaker %s: of %llu requests, %llu failed and %llu were slow",
			  name, state, grounds.requests, grounds.errors, grounds.slow);
	else
		host->say("limit %s: breaker %s", name, state);
	events_emit(host,
		    json_pack("{ss ss ss sI sI sI}", "event", "breaker", "limit", name, "state",
			      state, "requests", (json_int_t)grounds.requests, "errors",
			      (json_int_t)grounds.errors, "slow", (json_int_t)grounds.slow));
}

static void announce_pressure(struct host *host, const struct ward *ward, struct evidence log)
{
	const struct backpressure *pressure = &ward->pressure;
	const char *name = ward->limit->name, *state = pressure->holding ? "holding" : "released";

	if (pressure->holding)
		host->say("limit %s: backpressure holds it to %.3g%%: of %llu requests, %llu were "
			  "slow; %u connections wait",
			  name, 100 * pressure->portion, log.requests, log.slow, pressure->queue);
	else
		host->say("limit %s: backpressure released", name);
	events_emit(host,
		    json_pack("{ss ss ss sf sI sI sI}", "event", "backpressure", "limit", name,
			      "state", state, "portion", backpressure_portion(pressure), "requests",
			      (json_int_t)log.requests, "slow", (json_int_t)log.slow,
			      "accept_queue", (json_int_t)pressure->queue));
}

/* What it cannot read is taken as no reason to hold back: a full cap, and an empty queue. */
static struct load measure_load(struct governor *governor, struct ward *ward, __u64 now_ms)
{
	const struct generation *gen = governor->host->inst.gen;
	const struct backpressure_rule *rule = ward->pressure_rule;
	struct load load = { .traffic = 1, .floor = allowance_portion(gen, ward, rule->floor) };
	bool bytes = ward->limit->count == COUNT_BYTES;
	double least = LEAST_PACKETS_PER_S / 1000.0 * (bytes ? gen->manifest->frame_bytes : 1);
	double period_ms = (double)(now_ms - ward->pressure.period_began_ms);
	const struct counter *passed;
	struct accept_queue queue;
	struct totals totals;
	struct error err;
	__u64 admitted;

	if (counters_read(gen, &totals, &err)) {
		complain(governor, &err);
		return load;
	}
	passed = &totals.limits[ward->index].passed;
	admitted = bytes ? passed->bytes : passed->packets;
	load.traffic = portion_for(gen, ward,
				   fmax((double)(admitted - ward->admitted) / period_ms, least));
	ward->admitted = admitted;

	if (!rule->accept_queue)
		return load;
	if (sockets_accept_queue(&ward->limit->rows[0].match.ports, &queue, &err))
		complain(governor, &err);
	else
		load.queue = queue.full ? MAX(queue.length, rule->accept_queue) : queue.length;
	return load;
}

static void press(struct governor *governor, struct ward *ward, struct evidence news, __u64 now_ms)
{
	struct backpressure *pressure = &ward->pressure;
	struct evidence log;
	struct load load;

	if (!backpressure_note(pressure, news, now_ms))
		return;
	log = pressure->log;
	load = measure_load(governor, ward, now_ms);
	/* The first reading of the counter is only something to count from. */
	if (!pressure->period_began_ms)
		pressure->period_began_ms = now_ms;
	else if (backpressure_step(pressure, ward->pressure_rule, load, now_ms))
		announce_pressure(governor->host, ward, log);
}

static void throttle(const struct generation *gen, int limit, enum throttle_owner owner,
		     double portion)
{
	if (portion < 1)
		throttle_set(gen, limit, owner, portion, LEASE_MS);
	else
		throttle_clear(gen, limit, owner);
}

static void renew_leases(const struct generation *gen, const struct ward *ward)
{
	double portion = ward->breaker.state == BREAKER_OPEN ? 0 : 1;

	if (ward->breaker_rule && ward->breaker.state == BREAKER_HALF_OPEN)
		portion = allowance_portion(gen, ward, ward->breaker_rule->trickle);
	throttle(gen, ward->index, THROTTLE_BREAKER, portion);
	throttle(gen, ward->index, THROTTLE_BACKPRESSURE, backpressure_portion(&ward->pressure));
}

static void release_leases(const struct generation *gen, int limit)
{
	throttle_clear(gen, limit, THROTTLE_BREAKER);
	throttle_clear(gen, limit, THROTTLE_BACKPRESSURE);
}

static void tick(evutil_socket_t fd, short what, void *context)
{
	struct governor *governor = context;
	const struct generation *gen = governor->host->inst.gen;
	struct origin_log news = read_news(governor);
	__u64 now_ms = time_ns(CLOCK_MONOTONIC) / NS_PER_MS;

	for (struct ward *ward = governor->wards; ward < governor->wards + MAX_LIMITS; ward++) {
		const struct breaker_rule *rule = ward->breaker_rule;

		if (rule && breaker_step(&ward->breaker, rule,
					 weigh(governor, &news, rule->slow_ms), now_ms))
			announce_breaker(governor->host, ward);
		if (ward->pressure_rule)
			press(governor, ward,
			      weigh(governor, &news, ward->pressure_rule->latency_ms), now_ms);
		if (ward->limit)
			renew_leases(gen, ward);
	}
}

static void assign_wards(struct governor *governor)
{
	const struct policy *policy = governor->host->inst.gen->policy;
	const struct origin_section *origin = &policy->watch.origin;

	memset(governor->wards, 0, sizeof(governor->wards));
	for (int i = 0; i < policy->limit_count; i++)
		governor->wards[i] = (struct ward){ &policy->limits[i], i };
	for (int i = 0; i < origin->breaker_count; i++)
		governor->wards[origin->breakers[i].limit].breaker_rule = &origin->breakers[i];
	for (int i = 0; i < origin->backpressure_count; i++)
		governor->wards[origin->backpressures[i].limit].pressure_rule =
			&origin->backpressures[i];
}

static int start(struct host *host, void **state, struct error *err)
{
	struct governor *governor = must(calloc(1, sizeof(*governor)));

	governor->host = host;
	assign_wards(governor);
	read_news(governor);
	governor->timer = loop_every(host->loop, TICK_MS, tick, governor);
	*state = governor;
	return 0;
}

/* A limit that keeps its name and its rule keeps their state: a reload must not close a breaker. */
static bool follow(void *state, const struct generation *old)
{
	struct governor *governor = state;
	const struct generation *gen = governor->host->inst.gen;
	struct ward before[MAX_LIMITS];
	struct error ignored;

	memcpy(before, governor->wards, sizeof(before));
	assign_wards(governor);
	for (int i = 0; i < old->policy->limit_count; i++) {
		int index = policy_find_limit(gen->policy, before[i].limit->name, &ignored);
		struct ward *ward = &governor->wards[MAX(index, 0)];

		if (index < 0) {
			release_leases(old, i);
			continue;
		}
		if (ward->breaker_rule)
			ward->breaker = before[i].breaker;
		if (ward->pressure_rule) {
			ward->pressure = before[i].pressure;
			ward->pressure.period_began_ms = 0; /* the counter may be another */
		}
	}
	tick(-1, 0, governor);
	return true;
}

static void measure(void *state, struct exposition *out)
{
	const struct governor *governor = state;
	const struct ward *first = governor->wards, *end = first + MAX_LIMITS;

	expose_family(out, "breaker_state", "1 for the state that a limit's breaker is in.");
	for (const struct ward *ward = first; ward < end; ward++)
		for (enum breaker_state i = 0; ward->breaker_rule && i < BREAKER_STATE_COUNT; i++)
			expose_count(
				out,
				LABELS("limit", ward->limit->name, "state", breaker_state_name(i)),
				ward->breaker.state == i);
	expose_family(out, "breaker_openings_total", "Times that a limit's breaker has opened.");
	for (const struct ward *ward = first; ward < end; ward++)
		if (ward->breaker_rule)
			expose_count(out, LABELS("limit", ward->limit->name),
				     ward->breaker.openings);
	expose_family(out, "backpressure_ratio",
		      "How much of its rate backpressure leaves a limit.");
	for (const struct ward *ward = first; ward < end; ward++)
		if (ward->pressure_rule)
			expose_real(out, LABELS("limit", ward->limit->name),
				    backpressure_portion(&ward->pressure));
	expose_family(out, "backpressure_cuts_total",
		      "Half seconds in which the origin was strained.");
	for (const struct ward *ward = first; ward < end; ward++)
		if (ward->pressure_rule)
			expose_count(out, LABELS("limit", ward->limit->name), ward->pressure.cuts);
}

/* The wards may be those of a policy that has been replaced, so this goes by the running one. */
static void stop(void *state)
{
	struct governor *governor = state;
	const struct generation *gen = governor->host->inst.gen;

	for (int i = 0; i < gen->policy->limit_count; i++)
		release_leases(gen, i);
	event_free(governor->timer);
	free(governor);
}

const struct service governor_service = { .name = "governor",
					  .wanted = wanted,
					  .start = start,
					  .follow = follow,
					  .measure = measure,
					  .stop = stop };
