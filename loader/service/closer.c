/* Closes the connections of those who earn a penalty with `close`, here or on another node. */
#include <string.h>

#include "base/util.h"
#include "kernel/tcp/close.h"
#include "service/job.h"
#include "service/services.h"

#define POLL_MS 100
#define ORIGINS (MAX_LIMITS + MAX_RULES)

struct closing_list {
	struct daemon *daemon;
	struct job *job;
	struct ranges waiting[ORIGINS];
	bool any;
};

/* The limits come first, and then the rules. NULL unless that one closes. */
static const char *origin_at(const struct policy *policy, int index, const struct ports **ports)
{
	const struct limit *limit = &policy->limits[MIN(index, MAX_LIMITS - 1)];
	const struct rule *rule = &policy->watch.rules[MAX(index - MAX_LIMITS, 0)];

	*ports = index < MAX_LIMITS ? limit_ports(policy, limit) : &rule->ports;
	if (policy->observe || !(index < MAX_LIMITS ? limit->penalty.close : rule->close))
		return NULL;
	return index < MAX_LIMITS ? limit->name : rule->name;
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	const struct ports *ports;

	for (int i = 0; i < ORIGINS; i++)
		if (origin_at(policy, i, &ports))
			return true;
	return false;
}

static void on_entry(const struct dynset_entry *entry, enum dynset_change change, void *context)
{
	struct closing_list *list = context;
	const struct ports *ports;

	for (int i = 0; change <= DYNSET_CHANGED && entry->limit[0] && i < ORIGINS; i++) {
		if (strcmp(origin_at(list->daemon->inst.gen->policy, i, &ports) ?: "",
			   entry->limit) != 0)
			continue;
		ranges_add(&list->waiting[i], (struct range[]){ prefix_range(&entry->prefix) });
		list->any = true;
	}
}

static int work(void *context)
{
	struct closing_list *list = context;
	struct generation *gen = NULL;
	const struct ports *ports;
	struct error err;
	int ret = generation_open_id(list->daemon->inst.gen->id, &gen, &err);

	for (int i = 0; ret >= 0 && i < ORIGINS; i++) {
		ranges_merge(&list->waiting[i]);
		if (list->waiting[i].count && origin_at(gen->policy, i, &ports))
			ret = connections_close(gen, &list->waiting[i], ports, &err);
	}
	generation_close(gen);
	return job_status(MIN(ret, 0), &err);
}

static void on_done(void *context, int status, const char *output)
{
	const struct closing_list *list = context;

	daemon_complain(
		list->daemon, &closer_service,
		status ? &(struct error){ "connections stay open; the service's log says why" }
		       : &(struct error){});
}

static void forget(struct closing_list *list)
{
	for (int i = 0; i < ORIGINS; i++)
		free(list->waiting[i].items);
	memset(list->waiting, 0, sizeof(list->waiting));
	list->any = false;
}

static void tick(void *context)
{
	struct closing_list *list = context;

	if (list->job || !list->any)
		return;
	job_start(&list->job, list->daemon->loop, work, on_done, list);
	forget(list);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	return daemon_watch_dynset(daemon, err);
}

static void stop(void *state)
{
	struct closing_list *list = state;

	job_cancel(&list->job);
	forget(list);
}

const struct service closer_service = {
	.name = "close",
	.wanted = wanted,
	.without = "closes the connections of those who are penalised",
	.size = sizeof(struct closing_list),
	.start = start,
	.tick = tick,
	.tick_ms = POLL_MS,
	.on_entry = on_entry,
	.stop = stop,
};
