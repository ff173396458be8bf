#include "service/events/events.h"

#include <string.h>

#include "base/util.h"
#include "flood/describe.h"
#include "kernel/flood/live_limits.h"
#include "kernel/state/counters.h"
#include "kernel/state/static_lists.h"
#include "kernel/state/top_talkers.h"
#include "maps/counters.h"
#include "service/entry_json.h"
#include "service/log_writer.h"
#include "service/services.h"

#define POLL_MS 200

struct events {
	struct daemon *daemon;
	struct log_writer *log_writer;
	__u64 next_refusal;
	__u8 lists_digest[DIGEST_BYTES];
	__u64 live_since_ns[MAX_LIVE_LIMITS]; /* of the limits that have been told of, or 0 */
	__u64 dropped;			      /* and not yet reported */
};

static json_t *event_of_entry(const struct generation *gen, const struct dynset_entry *entry,
			      enum dynset_change change)
{
	static const struct {
		const char *ban, *member, *cause;
	} names[] = {
		[DYNSET_BEGAN] = { "ban_began", "member_began" },
		[DYNSET_CHANGED] = { "ban_changed", "member_changed" },
		[DYNSET_EXPIRED] = { "ban_ended", "member_ended", "expired" },
		[DYNSET_LIFTED] = { "ban_ended", "member_ended", "lifted" },
	};
	json_t *event = json_pack("{ss ss*}", "event",
				  entry->group[0] ? names[change].member : names[change].ban,
				  "cause", names[change].cause);

	json_object_update_new(event, entry_to_json(entry, moment_now(gen)));
	return event;
}

/* Each limit's text, by name. A struct limit would also differ when groups are only renumbered. */
static json_t *describe_limits(const struct policy *policy)
{
	json_t *texts = json_object();

	for (int i = 0; i < policy->limit_count; i++) {
		char *text = policy_limit_text(policy, i);

		json_object_set_new(texts, policy->limits[i].name, json_string(text));
		free(text);
	}
	return texts;
}

static json_t *event_of_policy(const struct generation *old, const struct generation *gen,
			       bool lists_changed)
{
	json_t *before = describe_limits(old->policy), *after = describe_limits(gen->policy);
	json_t *added = json_array(), *removed = json_array(), *changed = json_array(), *text;
	const char *name;

	json_object_foreach(before, name, text)
		if (!json_object_get(after, name))
			json_array_append_new(removed, json_string(name));
	json_object_foreach(after, name, text) {
		const json_t *was = json_object_get(before, name);

		if (!json_equal(was, text))
			json_array_append_new(was ? changed : added, json_string(name));
	}
	json_decref(before);
	json_decref(after);
	return json_pack("{ss so so so sb sb}", "event", "policy_changed", "limits_added", added,
			 "limits_removed", removed, "limits_changed", changed, "lists_changed",
			 lists_changed, "observe", gen->policy->observe);
}

static json_t *source_of(const struct pkt_event *refusal)
{
	bool ipv6 = refusal->flags & PKT_F_IPV6;
	struct prefix prefix = prefix_of(refusal->source, ipv6, ipv6 ? 128 : 32);

	return refusal->flags & PKT_F_IP ? json_string(prefix_format(&prefix).text) : NULL;
}

static json_t *port_of(const struct pkt_event *refusal, __u16 port)
{
	return refusal->flags & PKT_F_PORTS ? json_integer(port) : NULL;
}

/* It came from one of two programs, which may be the same. */
static json_t *event_of_refusal(const struct pkt_event *refusal, const struct generation *old,
				const struct generation *gen)
{
	const char *limit = limit_name(gen, refusal->limit);

	if (limit && strcmp(limit, limit_name(old, refusal->limit) ?: "") != 0)
		limit = NULL;
	return json_pack("{ss ss ss? so? so? so? so? si}", "event", "refused", "reason",
			 reason_name(refusal->reason), "limit", limit, "source", source_of(refusal),
			 "source_port", port_of(refusal, refusal->source_port), "port",
			 port_of(refusal, refusal->port), "protocol",
			 refusal->flags & PKT_F_IP ? record_protocol(refusal->protocol) : NULL,
			 "bytes", refusal->length);
}

json_t *event_stamp(const struct daemon *daemon, json_t *event)
{
	json_t *whole = json_pack("{ss ss}", "time", timestamp_format(time_ns(CLOCK_REALTIME)).text,
				  "interface", daemon->ifname);

	if (!json_object_update_new(whole, event))
		return whole;
	json_decref(whole);
	return NULL;
}

size_t event_format(const json_t *whole, char line[PIPE_BUF])
{
	size_t len = json_dumpb(whole, line, PIPE_BUF, JSON_COMPACT);

	if (!len || len >= PIPE_BUF)
		return 0;
	line[len] = '\n';
	return len + 1;
}

/* Takes the reference. */
static bool put(struct events *events, json_t *event)
{
	json_t *whole = event_stamp(events->daemon, event);
	char line[PIPE_BUF];
	size_t len = event_format(whole, line);

	json_decref(whole);
	return len && log_writer_put(events->log_writer, line, len);
}

static void report_drops(struct events *events)
{
	if (events->dropped && !log_writer_is_full(events->log_writer) &&
	    put(events, json_pack("{ss sI}", "event", "dropped", "count", events->dropped)))
		events->dropped = 0;
}

static void emit(struct events *events, json_t *event)
{
	report_drops(events);
	if (!put(events, event))
		events->dropped++;
}

void events_emit(struct daemon *daemon, json_t *event)
{
	struct events *events = daemon_state(daemon, &events_service);

	if (events)
		emit(events, event);
	else
		json_decref(event);
}

static void on_entry(const struct dynset_entry *entry, enum dynset_change change, void *context)
{
	struct events *events = context;

	/* A storm is not worth formatting for a reader that is stuck. */
	if (log_writer_is_full(events->log_writer))
		events->dropped++;
	else
		emit(events, event_of_entry(events->daemon->inst.gen, entry, change));
}

static void emit_refusals(struct events *events, const struct generation *old)
{
	const struct generation *gen = events->daemon->inst.gen;
	struct pkt_event refusals[REFUSAL_RING];
	size_t count = refusals_read(gen, &events->next_refusal, refusals, &events->dropped);

	for (size_t i = 0; i < count; i++)
		if (reason_refuses(refusals[i].reason))
			emit(events, event_of_refusal(&refusals[i], old, gen));
}

/* A refusal gives its limit by number, so those of a program not yet followed must wait. */
static bool has_refusals(const struct events *events)
{
	const struct generation *gen = events->daemon->inst.gen;

	return gen->identity == events->daemon->feed.identity &&
	       refusals_taken(gen) != events->next_refusal &&
	       instance_is_current(&events->daemon->inst);
}

/* Whether they have since the last call. Lists are replaced with no change of program. */
static bool lists_changed(struct events *events)
{
	struct list_header header;
	struct error ignored;

	if (static_lists_header(events->daemon->inst.gen, &header, &ignored) ||
	    !memcmp(events->lists_digest, header.digest, DIGEST_BYTES))
		return false;
	memcpy(events->lists_digest, header.digest, DIGEST_BYTES);
	return true;
}

static void emit_live_limit(struct events *events, int index)
{
	const struct generation *gen = events->daemon->inst.gen;
	__u64 *told_ns = &events->live_since_ns[index];
	struct live_limit limit;
	__u64 since_ns = live_limit_read(gen, index, &limit) ? limit.since_ns : 0;

	if (*told_ns && since_ns != *told_ns)
		emit(events, json_pack("{ss ss}", "event", "adaptive_ended", "name",
				       limit_name(gen, FIRST_LIVE_LIMIT + index)));
	if (since_ns && since_ns != *told_ns) {
		json_t *event = json_pack("{ss}", "event", "adaptive_began");

		json_object_update_new(event, live_limit_json(gen, &(struct totals){}, index));
		emit(events, event);
	}
	*told_ns = since_ns;
}

static void tick(void *context)
{
	struct events *events = context;
	const struct generation *gen = events->daemon->inst.gen;
	struct error err = {};
	int ret;

	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		emit_live_limit(events, i);
	if (has_refusals(events))
		emit_refusals(events, gen);
	if (lists_changed(events))
		emit(events, event_of_policy(gen, gen, true));
	report_drops(events);
	ret = log_writer_flush(events->log_writer);
	if (ret)
		error_set(&err, ret, "cannot write: %s; trying again", error_words(ret));
	daemon_complain(events->daemon, &events_service, &err);
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	if (running && !strcmp(policy->events.file, running->events.file))
		return 0;
	return log_writer_check(policy->events.file, err);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	const struct generation *gen = daemon->inst.gen;
	struct events *events = *state;
	int ret;

	events->log_writer = log_writer_new(daemon->loop);
	events->next_refusal = refusals_taken(gen);
	ret = log_writer_open(events->log_writer, gen->policy->events.file, err)
		      ?: daemon_watch_dynset(daemon, err);
	if (ret) {
		log_writer_free(events->log_writer);
		return ret;
	}
	lists_changed(events);
	emit(events, json_pack("{ss ss}", "event", "started", "version", VERSION));
	log_writer_flush(events->log_writer);
	return 0;
}

static bool follow(void *state, const struct generation *old)
{
	struct events *events = state;
	const struct generation *gen = events->daemon->inst.gen;

	emit_refusals(events, old);
	emit(events, event_of_policy(old, gen, lists_changed(events)));
	return true;
}

static int reopen(void *state, struct error *err)
{
	struct events *events = state;
	int ret = log_writer_open(events->log_writer, events->daemon->inst.gen->policy->events.file,
				  err);

	return ret ? error_set(err, ret, "events: %s; keeping the file that is open", err->text)
		   : 0;
}

static void diagnose(void *state, struct faults *faults)
{
	const struct events *events = state;

	if (log_writer_is_full(events->log_writer))
		faults_add(faults, "events",
			   "events are being dropped, because the log takes none; see to its "
			   "reader or its disk");
}

static void stop(void *state)
{
	struct events *events = state;

	daemon_catch_up(events->daemon);
	tick(events);
	emit(events, json_pack("{ss}", "event", "stopped"));
	log_writer_free(events->log_writer);
}

const struct service events_service = {
	.name = "events",
	.section = "events",
	.without = "writes the event log",
	.check = check,
	.size = sizeof(struct events),
	.start = start,
	.tick = tick,
	.tick_ms = POLL_MS,
	.on_entry = on_entry,
	.follow = follow,
	.reopen = reopen,
	.diagnose = diagnose,
	.stop = stop,
};
