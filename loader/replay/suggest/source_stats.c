#include "replay/suggest/source_stats.h"

#include <errno.h>
#include <search.h>
#include <string.h>

#include "base/util.h"
#include "maps/counters.h"
#include "replay/suggest/server_ports.h"

struct visit {
	struct prefix source;
	__u64 at_ns;
	__u16 port;
	bool opens;
	bool asks; /* of a service, by the look of it */
};

/* The program itself says which packets would meet a limit: this one admits all that it meets. */
static int open_engine(struct engine *engine, const char *ports, struct error *err)
{
	struct policy_flags flags = { .rate = "1G/s", .burst = "4G", .per = "all", .ports = ports };
	struct policy *policy = NULL;
	int ret = policy_from_flags(&flags, &policy, err)
			  ?: engine_open(engine, policy, NULL, true, err);

	policy_free(policy);
	return ret;
}

int census_open(struct census *census, const char *ports, bool of_requests, struct error *err)
{
	*census = (struct census){ .of_requests = of_requests, .ports_known = ports };
	census->senders = must(calloc(CENSUS_MAX_SOURCES, sizeof(struct client *)));
	if (ports)
		return ports_parse(ports, &census->ports, err)
			       ?: open_engine(&census->engine, ports, err);
	census->waiting = must(calloc(CENSUS_LOOKAHEAD, sizeof(*census->waiting)));
	return open_engine(&census->engine, "1-65535", err);
}

static void free_sender(void *node)
{
	struct client *sender = node;

	for (int measure = 0; measure < MEASURES; measure++)
		demand_free(&sender->demands[measure]);
	free(sender);
}

void census_close(struct census *census)
{
	engine_close(&census->engine);
	tdestroy(census->tree, free_sender);
	free(census->senders);
	free(census->waiting);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct prefix *a = left, *b = right;

	return a->ipv6 - b->ipv6 ?: address_compare(a->address, b->address);
}

/* NULL if there is no room for another. */
static struct client *find_sender(struct census *census, const struct prefix *address)
{
	struct client **found = tfind(address, &census->tree, compare_addresses);
	struct client *sender;

	if (found)
		return *found;
	if (census->count == CENSUS_MAX_SOURCES)
		return NULL;
	sender = census->senders[census->count++] = must(calloc(1, sizeof(*sender)));
	sender->address = *address;
	must(tsearch(sender, &census->tree, compare_addresses));
	return sender;
}

static int count_visit(struct census *census, const struct visit *visit, struct error *err)
{
	struct client *sender;

	if (!ports_contain(&census->ports, visit->port))
		return 0;
	sender = find_sender(census, &visit->source);
	if (!sender)
		return error_set(err, -E2BIG,
				 "more than %d sources: give a shorter stretch of input",
				 CENSUS_MAX_SOURCES);
	if (!census->counted++)
		census->first_ns = visit->at_ns;
	census->last_ns = visit->at_ns;
	demand_add(&sender->demands[MEASURE_ARRIVALS], visit->at_ns);
	if (visit->opens && !census->of_requests)
		demand_add(&sender->demands[MEASURE_CONNECTIONS], visit->at_ns);
	return 0;
}

static int choose_ports(struct census *census, struct error *err)
{
	const struct visit *end = census->waiting + census->waiting_count;
	struct services *services = must(calloc(1, sizeof(*services)));
	int ret = 0;

	for (const struct visit *visit = census->waiting; visit < end; visit++)
		if (visit->asks)
			services_count(services, visit->port);
	census->ports = services_choose(services);
	free(services);
	if (!census->ports.count)
		return error_set(err, -ENOENT,
				 "the input shows no service port that is safe to limit: name some "
				 "with --ports");
	census->ports_known = true;
	for (const struct visit *visit = census->waiting; !ret && visit < end; visit++)
		ret = count_visit(census, visit, err);
	return ret;
}

static struct visit visit_of(const struct pkt_event *seen, __u64 at_ns)
{
	bool ipv6 = seen->flags & PKT_F_IPV6;

	return (struct visit){
		.source = prefix_of(seen->source, ipv6,
				    ipv6 ? DEFAULT_IPV6_PREFIX : DEFAULT_IPV4_PREFIX),
		.at_ns = at_ns,
		.port = seen->port,
		.opens = seen->flags & PKT_F_OPENS,
		.asks = services_is_asked(seen),
	};
}

int census_add(struct census *census, const struct arrival *arrival, struct error *err)
{
	struct visit visit;
	struct fate fate;
	int ret = engine_run(&census->engine, arrival, &fate, err);

	if (ret)
		return ret;
	census->packets++;
	census->unavoidable += reason_refuses(fate.seen.reason);
	if (fate.seen.reason != REASON_admitted)
		return 0;
	visit = visit_of(&fate.seen, census->engine.sim.world->now_ns);
	if (census->ports_known)
		return count_visit(census, &visit, err);
	census->waiting[census->waiting_count++] = visit;
	return census->waiting_count == CENSUS_LOOKAHEAD ? choose_ports(census, err) : 0;
}

int census_finish(struct census *census, struct error *err)
{
	int ret;

	if (!census->packets)
		return error_set(err, -ENODATA, "the input holds no traffic to suggest rates for");
	ret = census->ports_known ? 0 : choose_ports(census, err);
	if (ret || census->count)
		return ret;
	if (census->of_requests)
		return error_set(err, -ENODATA,
				 "--ports leaves out the log's port: say which it is with --port");
	return error_set(err, -ENODATA,
			 "none of the %llu packets would meet a limit on those ports",
			 census->packets);
}

enum count census_count(const struct census *census, enum measure measure)
{
	if (measure == MEASURE_CONNECTIONS)
		return COUNT_CONNECTIONS;
	return census->of_requests ? COUNT_REQUESTS : COUNT_PACKETS;
}
