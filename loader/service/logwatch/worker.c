/* The worker's half: it reads the lines or the answers, and tells the daemon what they come to. */
#include <sodium.h>

#include "base/util.h"
#include "service/http/meter.h"
#include "service/logwatch/answers.h"
#include "service/logwatch/internal.h"
#include "service/resolver/sightings.h"
#include "service/triage/sampler.h"
#include "service/worker.h"

#define POLL_US 50000
/* Buffers read before the daemon is told, and heard. */
#define STEPS 8
/* A report comes this long after a catch, but no sooner than a pause after the last. */
#define REPORT_DELAY_S 1
#define REPORT_PAUSE_S 60

#define RECALLED_LINES 65536

/* A flood can send X-Forwarded-For too, but then the visitors still come without it. */
#define RELAYED_ONLY_NS (60 * NS_PER_S)

#define CROWD_LEAD 10
#define CROWD_AGENTS 5
/* A source that has stopped loses its lead within this many lines. */
#define MAX_LEAD 1000

/* The source that has most of the lines, if one has: Boyer and Moore's vote. */
struct majority {
	__u64 source;
	int lead;
	__u64 agents; /* a bit for each one's hash */
};

struct log_reader {
	struct event *polling, *reporting;
	struct tail *tail;
	const struct watch_section *watch;
	struct log_parser *parser;
	struct rule_engine *rule_engine;
	struct meter *meter;
	struct sightings *sightings;
	struct request_sampler *sampler; /* NULL if the gate has one */
	bool gated;
	struct logged_answers logged; /* for the gate */
	__u32 rules_stamp;
	struct watch_counts counts;
	struct majority majority;
	struct ranges allowed;
	__u64 relayed;	 /* the latest lines in a row that name a client who is not believed */
	__u64 direct_ns; /* when another kind of line last came */
	struct watch_message caught;
	time_t rested_s; /* when the next report may come */
	__u64 newest_s;	 /* of any line, or 0 */
	__u64 skipped_s; /* when it started at the end of a log that had lines, or 0 */
	__u64 *recalled; /* the hashes of recent lines */
};

static void tell(const struct watch_message *message)
{
	message_send(WORKER_CHANNEL, message, sizeof(*message), -1);
}

static time_t uptime_s(void)
{
	return (time_t)(time_ns(CLOCK_MONOTONIC) / NS_PER_S);
}

static void tell_offenders(struct log_reader *reading)
{
	if (reading->caught.count)
		tell(&reading->caught);
	reading->caught.count = 0;
}

static __u64 hash_of(struct slice text)
{
	__u64 hash;

	crypto_shorthash((__u8 *)&hash, (const __u8 *)text.text, text.length,
			 (__u8[crypto_shorthash_KEYBYTES]){});
	return hash;
}

static void vote(struct majority *majority, const struct access *access)
{
	if (!majority->lead)
		*majority = (struct majority){ access->client.address.high };
	if (majority->source != access->client.address.high) {
		majority->lead--;
		return;
	}
	majority->lead = MIN(majority->lead + 1, MAX_LEAD);
	if (__builtin_popcountll(majority->agents) < CROWD_AGENTS)
		majority->agents |= 1ULL << hash_of(access->text.agent) % 64;
}

static void on_offender(void *context, const struct offender *offender)
{
	struct log_reader *reading = context;
	const struct majority *majority = &reading->majority;
	struct offender *caught = &reading->caught.offenders[reading->caught.count++];

	*caught = *offender;
	caught->is_crowd = majority->source == offender->source && majority->lead >= CROWD_LEAD &&
			   __builtin_popcountll(majority->agents) >= CROWD_AGENTS;
	caught->is_relay = reading->relayed >= CROWD_LEAD &&
			   reading->direct_ns + RELAYED_ONLY_NS < time_ns(CLOCK_REALTIME);
	if (reading->caught.count == MAX_OFFENDERS)
		tell_offenders(reading);
}

/* Until a rewritten log has a line newer than any so far, it holds those that were charged. */
static bool is_repeat(struct log_reader *reading, struct slice line, __u64 time_s, bool *may_repeat)
{
	__u64 hash = hash_of(line), *recalled = &reading->recalled[hash % RECALLED_LINES];
	__u64 newest_s = reading->newest_s ?: reading->skipped_s;

	*may_repeat &= time_s <= newest_s;
	if (*may_repeat && (time_s < newest_s || *recalled == hash))
		return true;
	reading->newest_s = MAX(reading->newest_s, time_s);
	/* A new file may well have the same line twice. */
	if (!*may_repeat)
		*recalled = hash;
	return false;
}

static void judge(struct log_reader *reading, __u32 rules, const struct access *access,
		  bool is_refusal, __u64 now_ns)
{
	struct origin_log *origin = &reading->counts.origin;

	vote(&reading->majority, access);
	rule_engine_line(reading->rule_engine, rules, access, now_ns);
	/* Refusals are quick, and would hide an origin that is slow. */
	if (is_refusal)
		return;
	origin->requests++;
	origin->errors += access->status / 100 == 5;
	if (access->duration_ms >= 0)
		origin->latencies[latency_bin(access->duration_ms)]++;
}

static void on_answer(struct log_reader *reading, const struct answer *answer, __u64 now_ns)
{
	struct access access = {
		.client = answer->client,
		.time_ns = now_ns,
		.status = answer->status,
		.duration_ms = answer->duration_ms,
		.text.path = { answer->path, MIN(answer->path_length, sizeof(answer->path)) },
		.text.agent = { (const char *)&answer->agent, sizeof(answer->agent) },
	};
	bool is_current = answer->client.length && answer->rules_stamp == reading->rules_stamp;
	__u32 rules = 0;

	for (int i = 0; is_current && i < reading->watch->rule_count; i++)
		if (rule_takes_status(&reading->watch->rules[i], answer->status))
			rules |= answer->rules & 1U << i;
	reading->counts.lines++;
	reading->counts.logged = reading->counts.shown = ~0U;
	judge(reading, rules, &access, answer->is_refusal || answer->status == 429, now_ns);
}

static void on_answers(evutil_socket_t fd, short what, void *context)
{
	static struct answer answers[ANSWERS_AT_ONCE];
	ssize_t size = recv(fd, answers, sizeof(answers), 0);
	__u64 now_ns = time_ns(CLOCK_REALTIME);

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*answers); i++)
		on_answer(context, &answers[i], now_ns);
}

static bool is_allowed(void *context, const struct prefix *peer)
{
	struct range range = prefix_range(peer);

	return ranges_contain(&((struct log_reader *)context)->allowed, &range);
}

static void take_allowed(struct log_reader *reading, int file, size_t count)
{
	struct ranges *allowed = &reading->allowed;
	ssize_t size = (ssize_t)(count * sizeof(*allowed->items));

	allowed->items = must(realloc(allowed->items, size + 1));
	allowed->count = pread(file, allowed->items, size, 0) == size ? count : 0;
	close(file);
}

static void note_relay(struct log_reader *reading, const struct access *access, __u64 now_ns)
{
	if (!access->relays) {
		reading->relayed = 0;
		reading->direct_ns = now_ns;
		return;
	}
	reading->relayed++;
	reading->counts.relay = access->client.address;
	reading->counts.relay_bits = access->client.length;
}

static void on_earlier_line(void *context, const char *line, size_t length, bool *may_repeat)
{
	log_parse(((struct log_reader *)context)->parser, line, length, &(struct access){});
}

static void on_line(void *context, const char *line, size_t length, bool *may_repeat)
{
	struct log_reader *reading = context;
	struct watch_counts *counts = &reading->counts;
	__u64 now_ns = time_ns(CLOCK_REALTIME);
	struct access access;
	enum log_line read =
		line ? log_parse(reading->parser, line, length, &access) : LINE_UNREADABLE;

	counts->lines += read != LINE_SKIPPED;
	if (read == LINE_UNREADABLE && !counts->unreadable++)
		counts->diagnosis =
			line ? log_diagnose_latest(reading->parser) : log_diagnose("", 0);
	if (read != LINE_READ)
		return;
	counts->logged |= access.logged;
	for (int i = 0; i < reading->watch->rule_count; i++)
		if (!request_match_unknown_header(&reading->watch->rules[i].match.request,
						  &access.text.headers)
			     .length)
			counts->shown |= 1U << i;
	if (is_repeat(reading, (struct slice){ line, length },
		      MIN(access.time_ns, now_ns) / NS_PER_S, may_repeat))
		return;
	note_relay(reading, &access, now_ns);
	if (reading->gated && access.status != 429)
		logged_answers_add(&reading->logged, WORKER_FIRST_FD, &access);
	sightings_note(reading->sightings, &access.client, access.text.agent);
	if (reading->sampler)
		sampler_note(reading->sampler, seen_in_log(&access));
	if (access.client.length)
		meter_count(reading->meter, &access.client, access.text.path, access.status == 429);
	judge(reading, rules_that_fit(reading->watch, &access), &access,
	      access.status == 429 || (access.status == 403 && reading->gated), now_ns);
}

static void on_poll(evutil_socket_t fd, short what, void *context)
{
	struct log_reader *reading = context;
	bool more = true;

	for (int step = 0; more && step < STEPS; step++)
		more = tail_step(reading->tail, uptime_s());
	tell_offenders(reading);
	logged_answers_send(&reading->logged, WORKER_FIRST_FD);
	if (reading->counts.lines)
		tell(&(struct watch_message){ WATCH_COUNTS, .counts = reading->counts });
	reading->counts = (struct watch_counts){};
	evtimer_add(reading->polling, &(struct timeval){ .tv_usec = more ? 0 : POLL_US });
}

static void report(evutil_socket_t fd, short what, void *context)
{
	struct watch_message message = { WATCH_PATHS };
	struct log_reader *reading = context;

	message.count = rule_engine_report(reading->rule_engine, message.paths);
	tell(&message);
	reading->rested_s = uptime_s() + REPORT_PAUSE_S;
}

static void confirm(struct log_reader *reading, const struct watch_message *message)
{
	time_t wait_s = reading->rested_s - uptime_s();

	for (__u32 i = 0; i < message->count; i++)
		rule_engine_confirm(reading->rule_engine, &message->offenders[i]);
	if (!evtimer_pending(reading->reporting, NULL))
		evtimer_add(reading->reporting, &(struct timeval){ MAX(wait_s, REPORT_DELAY_S) });
}

static void take_log(struct log_reader *reading, int file, off_t offset)
{
	const char *mark = log_header_mark(reading->parser);

	if (offset)
		reading->skipped_s = time(NULL);
	if (mark)
		tail_recall(reading->tail, file, offset, mark, on_earlier_line);
	tail_add(reading->tail, file, offset, uptime_s());
}

static void on_message(void *context, const void *bytes, size_t size, int file)
{
	const struct watch_message *message = bytes;
	struct log_reader *reading = context;

	if (message->kind == WATCH_FILE)
		take_log(reading, file, (off_t)message->offset);
	else if (message->kind == WATCH_ALLOWED)
		take_allowed(reading, file, message->count);
	else if (message->kind == WATCH_OFFENDERS)
		confirm(reading, message);
}

int watch_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	struct log_reader reading = { .watch = &policy->watch, .caught.kind = WATCH_OFFENDERS };
	int ret = log_parser_new(policy->watch.format, &reading.parser, err);

	if (ret)
		return ret;
	log_parser_believe(reading.parser, is_allowed, &reading);
	reading.recalled = must(calloc(RECALLED_LINES, sizeof(*reading.recalled)));
	reading.tail = tail_new(on_line, &reading);
	reading.gated = policy->gate.listener.listen[0];
	reading.sightings = sightings_start(policy, loop);
	if (!reading.gated)
		reading.sampler = sampler_start(loop);
	reading.meter = meter_start(loop);
	reading.polling = must(evtimer_new(loop, on_poll, &reading));
	reading.reporting = must(evtimer_new(loop, report, &reading));
	reading.rule_engine = rule_engine_new(&policy->watch, on_offender, &reading);
	reading.rules_stamp = answers_stamp(policy);
	if (watch_reads_answers(&policy->watch))
		event_add(must(event_new(loop, WORKER_FIRST_FD, EV_READ | EV_PERSIST, on_answers,
					 &reading)),
			  NULL);
	event_active(reading.polling, EV_TIMEOUT, 0);
	worker_serve(loop, on_message, &reading);
}
