#include "service/adaptive/relief.h"

#include <math.h>
#include <netinet/in.h>

#include "base/util.h"
#include "flood/describe.h"
#include "flood/shares.h"
#include "flood/signature.h"
#include "flood/traffic.h"
#include "kernel/flood/live_limits.h"
#include "service/adaptive/apply.h"

/* Harm is at least so much: drops a second, a core's time in softirqs, and conntrack's table. */
static const double thresholds[HARM_COUNT] = {
	[HARM_SOCKET] = 200, [HARM_CARD] = 1000, [HARM_CORE] = 0.95, [HARM_CONNTRACK] = 0.95
};
/* A busy host stalls a service now and then, and that must not look like a flood. */
#define STEPS_TO_BEGIN 3
#define LEAST_DROPPED_PART 0.25
/* A limit has so many steps to help. Conntrack keeps what a flood has left for half a minute. */
#define STEPS_TO_HELP 8
#define STEPS_TO_HELP_CONNTRACK 80
#define REST_NS (60 * NS_PER_S)
#define LEASE_NS (3 * NS_PER_S)
/* A service that reads less has stopped, and no limit would serve anyone. */
#define LEAST_READ_PER_S 50
/* Samples give a rate to within this factor. */
#define SAMPLING_ERROR 1.05
/* The target's factors in a step. While a service has a backlog, it reads all that it can. */
#define DRAIN 0.95
#define RAISE 1.1
#define LOWER 0.5

static const struct gauges *newest(const struct reliefs *reliefs)
{
	return &reliefs->readings[reliefs->newest];
}

static const struct gauges *older(const struct reliefs *reliefs)
{
	return &reliefs->readings[!reliefs->newest];
}

/* A counter falls when its socket or its device goes. */
static double growth_per_s(const struct reliefs *reliefs, __u64 then, __u64 now)
{
	return (double)(now - MIN(then, now)) * NS_PER_S /
	       (double)(newest(reliefs)->at_ns - older(reliefs)->at_ns);
}

static double level_of(const struct reliefs *reliefs, enum harm harm, __u16 port)
{
	const struct gauges *now = newest(reliefs), *then = older(reliefs);
	double busiest = 0;

	if (harm == HARM_SOCKET)
		return growth_per_s(reliefs, then->udp_drops[port], now->udp_drops[port]);
	if (harm == HARM_CARD)
		return growth_per_s(reliefs, then->card_drops, now->card_drops);
	if (harm == HARM_CONNTRACK)
		return now->conntrack_use;
	for (int cpu = 0; cpu < MAX_GAUGED_CPUS; cpu++)
		busiest = fmax(busiest,
			       growth_per_s(reliefs, then->softirq_ns[cpu], now->softirq_ns[cpu]));
	return busiest / NS_PER_S;
}

static void open_if_harmed(struct reliefs *reliefs, enum harm harm, __u16 port)
{
	struct relief *free = NULL;

	if (level_of(reliefs, harm, port) < thresholds[harm])
		return;
	for (struct relief *it = reliefs->items; it < reliefs->items + MAX_RELIEFS; it++) {
		if (it->is_open && it->harm == harm && it->port == port)
			return;
		if (!it->is_open)
			free = it;
	}
	if (free)
		*free = (struct relief){ true, harm, port, .index = -1 };
}

static struct signature service_of(const struct relief *relief)
{
	struct signature service = {};

	service.clauses[PKT_PROTOCOL] = clause_only(IPPROTO_UDP);
	service.clauses[PKT_PORT] = clause_only(relief->port);
	return service;
}

/* No counter says what one socket's owner reads, so this is the lesser of two upper bounds. */
static double read_rate(const struct reliefs *reliefs, const struct relief *relief,
			double passed_per_s)
{
	return fmin(growth_per_s(reliefs, older(reliefs)->datagrams_read,
				 newest(reliefs)->datagrams_read),
		    SAMPLING_ERROR * passed_per_s - relief->level);
}

/* For a harm that has no limit. */
static void watch(const struct reliefs *reliefs, struct relief *relief,
		  const struct traffic *traffic)
{
	bool is_harmed = relief->level >= thresholds[relief->harm];

	if (relief->harm == HARM_SOCKET) {
		struct signature service = service_of(relief);
		double passed = shares_find(traffic, &service, 0).passed_per_s;

		is_harmed &= relief->level >= LEAST_DROPPED_PART * passed;
		relief->read_per_s = fmax(relief->read_per_s, read_rate(reliefs, relief, passed));
	}
	relief->steps = is_harmed ? relief->steps + 1 : 0;
	relief->is_open = is_harmed || relief->resting_ns > newest(reliefs)->at_ns;
}

/* The rate of @limit that meets the target, or 0 if that needs none, or it cannot help. */
static double rate_for(const struct relief *relief, const struct live_limit *limit,
		       const struct traffic *traffic)
{
	double flood = traffic_rate(traffic, &traffic->strays, &limit->signature);
	struct signature service = service_of(relief);
	struct shares shares;

	if (relief->harm != HARM_SOCKET)
		return relief->target_per_s < flood ? relief->target_per_s : 0;
	shares = shares_find(traffic, &service, relief->target_per_s);
	if (limit->per_sender)
		return shares.each_per_s;
	if (shares.offered_per_s <= relief->target_per_s)
		return 0;
	return fmax(relief->target_per_s - (shares.offered_per_s - flood), 0);
}

static void aim(const struct reliefs *reliefs, struct relief *relief, const struct traffic *traffic)
{
	struct signature service = service_of(relief);

	if (relief->harm != HARM_SOCKET) {
		relief->target_per_s *= relief->level >= thresholds[relief->harm] ? LOWER : RAISE;
		relief->target_per_s = fmax(relief->target_per_s, LEAST_FLOOD_PER_S);
	} else if (relief->level || newest(reliefs)->udp_is_behind[relief->port]) {
		relief->read_per_s =
			read_rate(reliefs, relief, shares_find(traffic, &service, 0).passed_per_s);
		/* A stall of one step says nothing of what the service can read in the next. */
		relief->target_per_s =
			DRAIN * fmax(relief->read_per_s, DRAIN * relief->target_per_s);
	} else {
		relief->target_per_s *= RAISE;
	}
}

/* Drops must fall by half, and the other harms below their thresholds. */
static bool is_helped(const struct relief *relief)
{
	if (relief->harm == HARM_SOCKET || relief->harm == HARM_CARD)
		return relief->level < relief->first_level / 2;
	return relief->level < thresholds[relief->harm];
}

/* For a harm that has a limit. Returns whether that stays. */
static bool steer(const struct reliefs *reliefs, struct relief *relief,
		  const struct generation *gen, const struct traffic *traffic)
{
	int patience = relief->harm == HARM_CONNTRACK ? STEPS_TO_HELP_CONNTRACK : STEPS_TO_HELP;
	struct live_limit limit;
	double per_s;

	if (!live_limit_read(gen, relief->index, &limit) || limit.since_ns != relief->since_ns)
		return false;
	relief->steps = is_helped(relief) ? 0 : relief->steps + 1;
	aim(reliefs, relief, traffic);
	per_s = rate_for(relief, &limit, traffic);
	if (relief->steps >= patience) {
		say("adaptive: withdrew a limit that did not help: %s", limit.text);
		relief->resting_ns = newest(reliefs)->at_ns + REST_NS;
		per_s = 0;
	}
	if (!per_s) {
		live_limit_withdraw(gen, relief->index, &limit);
		return false;
	}
	live_limit_set_rate(gen, relief->index, (__u32)ceil(per_s));
	live_limit_renew(gen, relief->index, &limit, LEASE_NS);
	return true;
}

static bool is_due(const struct reliefs *reliefs, const struct relief *relief)
{
	return relief->is_open && relief->index < 0 && relief->steps >= STEPS_TO_BEGIN &&
	       relief->resting_ns <= newest(reliefs)->at_ns;
}

bool reliefs_review(struct reliefs *reliefs, struct daemon *daemon, const struct traffic *traffic,
		    __u32 *busy)
{
	bool any_due = false;

	reliefs->newest = !reliefs->newest;
	gauges_read(daemon->inst.gen, &reliefs->readings[reliefs->newest]);
	if (!older(reliefs)->at_ns)
		return false;
	for (int port = 0; port < PORT_COUNT; port++)
		if (newest(reliefs)->udp_drops[port])
			open_if_harmed(reliefs, HARM_SOCKET, port);
	for (enum harm harm = HARM_CARD; harm < HARM_COUNT; harm++)
		open_if_harmed(reliefs, harm, 0);
	for (struct relief *it = reliefs->items; it < reliefs->items + MAX_RELIEFS; it++) {
		if (!it->is_open)
			continue;
		it->level = level_of(reliefs, it->harm, it->port);
		if (it->index < 0)
			watch(reliefs, it, traffic);
		else if (steer(reliefs, it, daemon->inst.gen, traffic))
			*busy |= 1U << it->index;
		else
			*it = (struct relief){ true, it->harm, it->port, .index = -1,
					       .resting_ns = it->resting_ns };
		any_due |= is_due(reliefs, it);
	}
	return any_due;
}

/*
 * Harm to the whole host is blamed only on what nobody can be reading whole. That leaves out a
 * socket here that keeps up, a connection, and the few senders of a tunnel or a stream.
 */
static bool may_blame(const struct relief *relief, const struct attack *attack)
{
	const struct clause *clauses = attack->limit.signature.clauses;
	const struct clause *protocol = &clauses[PKT_PROTOCOL];

	if (attack->limit.evidence)
		return false;
	if (relief->harm == HARM_SOCKET)
		return clause_is_only(protocol, IPPROTO_UDP) &&
		       clause_is_only(&clauses[PKT_PORT], relief->port) && !attack->has_few_senders;
	if (clause_is_only(protocol, IPPROTO_ICMP) || clause_is_only(protocol, IPPROTO_ICMPV6))
		return true;
	return !attack->has_few_senders && !clause_holds(protocol, IPPROTO_TCP) &&
	       !(attack->is_local && clause_holds(protocol, IPPROTO_UDP));
}

/* The heaviest senders first. If there are none, a flood's signature. Returns its rate, or 0. */
static double plan(struct relief *relief, const struct traffic *traffic,
		   const struct finding *finding, struct live_limit *limit)
{
	double per_s;

	if (relief->harm == HARM_SOCKET) {
		if (relief->read_per_s < LEAST_READ_PER_S)
			return 0;
		relief->target_per_s = relief->read_per_s;
		*limit = (struct live_limit){ .per_sender = true, .signature = service_of(relief) };
		limit->flood_per_s =
			(__u64)shares_find(traffic, &limit->signature, 0).offered_per_s;
		limit->verifies = signature_can_fit_verifiable(&limit->signature);
		signature_describe(&limit->signature, limit->text, sizeof(limit->text));
		per_s = rate_for(relief, limit, traffic);
		if (per_s)
			return per_s;
	}
	for (int i = 0; i < finding->count; i++) {
		if (!may_blame(relief, &finding->attacks[i]))
			continue;
		*limit = finding->attacks[i].limit;
		if (relief->harm != HARM_SOCKET)
			relief->target_per_s = LOWER * (double)limit->flood_per_s;
		return rate_for(relief, limit, traffic);
	}
	return 0;
}

void reliefs_begin(struct reliefs *reliefs, struct daemon *daemon, const struct traffic *traffic,
		   const struct finding *finding, __u32 *busy)
{
	for (struct relief *it = reliefs->items; it < reliefs->items + MAX_RELIEFS; it++) {
		struct error ignored; /* the next step tries again */
		struct live_limit limit = {};
		double per_s = is_due(reliefs, it) ? plan(it, traffic, finding, &limit) : 0;
		int index;

		if (!per_s)
			continue;
		limit.per_s = (__u32)ceil(per_s);
		limit.evidence = EVIDENCE_HARM;
		limit.harm = it->harm;
		index = adaptive_apply(daemon, &limit, LEASE_NS, busy, &ignored);
		if (index < 0 || !live_limit_read(daemon->inst.gen, index, &limit))
			continue;
		it->index = index;
		it->since_ns = limit.since_ns;
		it->first_level = it->level;
		it->steps = 0;
	}
}
