#include "service/events/events.h"

#include <string.h>

#include "base/util.h"
#include "kernel/state/static_lists.h"
#include "kernel/state/top_talkers.h"
#include "maps/counters.h"
#include "service/dynset_feed.h"
#include "service/entry_json.h"
#include "service/events/event_kinds.h"
#include "service/events/log_writer.h"

#define POLL_MS 200

struct events {
	struct host *host;
	struct outlet *outlet;
	struct event *timer;
	__u64 identity;
	__u64 next_refusal;
	__u8 lists_digest[DIGEST_BYTES];
	__u64 dropped; /* and not yet reported */
	int failure;   /* of the last flush */
};

/* Takes the reference. */
static bool put(struct events *events, json_t *event)
{
	json_t *whole = json_pack("{ss ss}", "time", timestamp_format(time_ns(CLOCK_REALTIME)).text,
				  "interface", events->host->ifname);
	char line[PIPE_BUF];
	size_t len = 0;

	if (!json_object_update_new(whole, event))
		len = json_dumpb(whole, line, sizeof(line), JSON_COMPACT);
	json_decref(whole);
	if (!len || len >= sizeof(line))
		return false;
	line[len] = '\n';
	return outlet_put(events->outlet, line, len + 1);
}

static void report_drops(struct events *events)
{
	if (events->dropped && !outlet_is_full(events->outlet) &&
	    put(events, json_pack("{ss sI}", "event", "dropped", "count", events->dropped)))
		events->dropped = 0;
}

static void emit(struct events *events, json_t *event)
{
	report_drops(events);
	if (!put(events, event))
		events->dropped++;
}

void events_emit(struct host *host, json_t *event)
{
	struct events *events = host_state(host, &events_service);

	if (events)
		emit(events, event);
	else
		json_decref(event);
}

static void on_mark(const struct mark *mark, enum mark_change change, void *context)
{
	struct events *events = context;

	/* A storm is not worth formatting for a reader that is stuck. */
	if (outlet_is_full(events->outlet))
		events->dropped++;
	else
		emit(events, event_of_mark(events->host->inst.gen, mark, change));
}

static void emit_refusals(struct events *events, const struct generation *old)
{
	const struct generation *gen = events->host->inst.gen;
	struct pkt_event refusals[REFUSAL_RING];
	size_t count = refusals_read(gen, &events->next_refusal, refusals, &events->dropped);

	for (size_t i = 0; i < count; i++)
		if (reason_refuses(refusals[i].reason))
			emit(events, event_of_refusal(&refusals[i], old, gen));
}

/* A refusal gives its limit by number, so those of a program not yet followed must wait. */
static bool has_refusals(const struct events *events)
{
	const struct instance *inst = &events->host->inst;
	struct error ignored;
	struct link link;

	return inst->gen->manifest->secret.identity == events->identity &&
	       refusals_taken(inst->gen) != events->next_refusal &&
	       !link_find(events->host->ifname, &link, &ignored) &&
	       link.program_id == inst->link.program_id;
}

/* Whether they have since the last call. Lists are replaced with no change of program. */
static bool lists_changed(struct events *events)
{
	struct list_header header;
	struct error ignored;

	if (static_lists_header(events->host->inst.gen, &header, &ignored) ||
	    !memcmp(events->lists_digest, header.digest, DIGEST_BYTES))
		return false;
	memcpy(events->lists_digest, header.digest, DIGEST_BYTES);
	return true;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct events *events = context;
	const struct generation *gen = events->host->inst.gen;
	int ret;

	if (has_refusals(events))
		emit_refusals(events, gen);
	if (lists_changed(events))
		emit(events, event_of_policy(gen, gen, true));
	report_drops(events);
	ret = outlet_flush(events->outlet);
	if (ret && ret != events->failure)
		events->host->say("events: cannot write: %s; trying again", error_words(ret));
	events->failure = ret;
}

static bool wanted(const struct host *host, const struct policy *policy)
{
	return policy->events.file[0];
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	if (running && !strcmp(policy->events.file, running->events.file))
		return 0;
	return outlet_check(policy->events.file, err);
}

static int start(struct host *host, void **state, struct error *err)
{
	const struct generation *gen = host->inst.gen;
	struct events *events = must(malloc(sizeof(*events)));
	int ret;

	*events = (struct events){ .host = host,
				   .outlet = outlet_new(host->loop),
				   .identity = gen->manifest->secret.identity,
				   .next_refusal = refusals_taken(gen) };
	ret = outlet_open(events->outlet, gen->policy->events.file, err)
		      ?: mark_feed_join(host, POLL_MS, on_mark, events, err);
	if (ret) {
		outlet_free(events->outlet);
		free(events);
		return ret;
	}
	lists_changed(events);
	events->timer = loop_every(host->loop, POLL_MS, on_timer, events);
	emit(events, json_pack("{ss ss}", "event", "started", "version", VERSION));
	outlet_flush(events->outlet);
	*state = events;
	return 0;
}

static bool follow(void *state, const struct generation *old)
{
	struct events *events = state;
	const struct generation *gen = events->host->inst.gen;

	emit_refusals(events, old);
	emit(events, event_of_policy(old, gen, lists_changed(events)));
	return !strcmp(gen->policy->events.file, old->policy->events.file);
}

static void hangup(void *state)
{
	struct events *events = state;
	struct error err;

	if (outlet_open(events->outlet, events->host->inst.gen->policy->events.file, &err))
		events->host->say("events: %s; keeping the file that is open", err.text);
}

static void stop(void *state)
{
	struct events *events = state;

	mark_feed_catch_up(events->host);
	mark_feed_leave(events->host, events);
	on_timer(-1, 0, events);
	emit(events, json_pack("{ss}", "event", "stopped"));
	event_free(events->timer);
	outlet_free(events->outlet);
	free(events);
}

const struct service events_service = {
	.name = "events",
	.wanted = wanted,
	.check = check,
	.start = start,
	.follow = follow,
	.hangup = hangup,
	.stop = stop,
};
