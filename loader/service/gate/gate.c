/* The daemon's half: it owns the sockets and the key, and keeps the totals. */
#include "service/gate/gate.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/control.h"
#include "kernel/state/gate.h"
#include "kernel/tcp/conn_resync.h"
#include "requests/tally.h"
#include "service/attacks/recorder.h"
#include "service/events/events.h"
#include "service/gate/internal.h"
#include "service/gate/pass_key.h"
#include "service/logwatch/answers.h"
#include "service/metrics/exposition.h"
#include "service/origin/strain.h"
#include "service/resolver/resolver.h"
#include "service/responder/page_files.h"
#include "service/services.h"
#include "service/triage/triage.h"
#include "service/worker.h"

#define SURVEY_NS (10 * NS_PER_S)
#define TICK_MS 1000
/* The worker reports once a second, however busy it is. */
#define STUCK_TICKS 4

struct gate {
	struct daemon *daemon;
	struct worker *worker;
	struct page_files pages;
	__u8 key[TOKEN_KEY_BYTES]; /* that the worker has */
	struct pass_key_file key_file;
	__u64 answers[GATE_ANSWERS], unchecked;
	struct gate_signs signs;
	struct strain strain;
	__u64 surveyed_ns;
	int silent_ticks;
	__u64 verified_version, floods_version; /* that the worker has */
};

static const struct gate_section *section_of(const struct gate *gate)
{
	return &gate->daemon->inst.gen->policy->gate;
}

static void set_up(void *context, struct worker *worker)
{
	struct gate *gate = context;
	struct gate_setup setup = {};
	struct ranges inside = {};

	gate->surveyed_ns = time_ns(CLOCK_MONOTONIC);
	sources_elsewhere(gate->daemon->inst.gen, &inside);
	for (; setup.inside_count < MIN(inside.count, MAX_INSIDE_RANGES); setup.inside_count++)
		setup.inside[setup.inside_count] = inside.items[setup.inside_count];
	free(inside.items);
	page_files_send(&gate->pages, 0, worker);
	memcpy(setup.key, gate->key, sizeof(setup.key));
	worker_send(worker, &setup, sizeof(setup), gate_program(gate->daemon->inst.gen));
}

/* The cluster may have replaced it. */
static void tend_key(struct gate *gate)
{
	struct daemon *daemon = gate->daemon;

	if (memcmp(gate->key, daemon->pass_key, sizeof(gate->key)) != 0) {
		memcpy(gate->key, daemon->pass_key, sizeof(gate->key));
		set_up(gate, gate->worker);
	}
	pass_key_store(&gate->key_file);
}

static json_t *text_of(const struct hits *hits)
{
	return hits->length ? json_string(hits_text(hits).text) : NULL;
}

static void emit_reference(struct gate *gate, const struct gate_reference *reference)
{
	const struct policy *policy = gate->daemon->inst.gen->policy;
	struct prefix client = prefix_of(reference->client.address, reference->client.ipv6,
					 reference->client.ipv6 ? 128 : 32);
	char id[2 * REFERENCE_BYTES + 1];

	sodium_bin2hex(id, sizeof(id), reference->id, REFERENCE_BYTES);
	events_emit(
		gate->daemon,
		json_pack("{ss ss ss ss? ss? so? so?}", "event", "request_refused", "reference", id,
			  "answer", gate_answer_names[reference->answer % GATE_ANSWERS], "limit",
			  reference->limit < policy->limit_count
				  ? policy->limits[reference->limit].name
				  : NULL,
			  "source", reference->client.length ? prefix_format(&client).text : NULL,
			  "host", text_of(&reference->host), "path", text_of(&reference->path)));
}

static void tell_recorder(struct gate *gate, const struct gate_report *report)
{
	const struct origin_report *origin = &gate->strain.latest;
	struct request_second second = {
		.forbidden = report->answers[GATE_FORBIDDEN],
		.refused_senders = report->refused_senders,
		.signature = request_floods_description(gate->daemon),
		.is_strained = origin->state == ORIGIN_STRAINED,
		.shed = origin->shed,
		.errors = origin->errors,
		.latency_ms = (__u64)origin->latency_ms,
		.unloaded_ms = (__u64)origin->unloaded_ms,
	};

	for (int i = 0; i < GATE_ANSWERS; i++)
		*(gate_refuses(i) ? &second.refused : &second.admitted) += report->answers[i];
	attacks_note_requests(gate->daemon, &second);
}

static void on_message(void *context, const void *bytes, size_t size)
{
	const struct gate_report *report = bytes;
	struct gate *gate = context;

	if (size == sizeof(struct top_requests))
		control_publish_requests(gate->daemon->inst.gen, bytes);
	resolver_hear(gate->daemon, bytes, size);
	triage_hear(gate->daemon, bytes, size);
	if (size != sizeof(*report))
		return;
	gate->silent_ticks = 0;
	for (int i = 0; i < GATE_ANSWERS; i++)
		gate->answers[i] += report->answers[i];
	gate->unchecked += report->unchecked;
	if (report->unchecked) {
		say("gate: nginx let %llu requests pass unchecked", report->unchecked);
		events_emit(gate->daemon, json_pack("{ss sI}", "event", "gate_unchecked",
						    "requests", (json_int_t)report->unchecked));
	}
	for (__u32 i = 0; i < MIN(report->reference_count, MAX_REFERENCES); i++)
		emit_reference(gate, &report->references[i]);
	strain_read(&gate->strain, gate->daemon, &report->origin);
	tell_recorder(gate, report);
	gate_signs_read(&gate->signs, gate->daemon->inst.gen, report);
}

static void bring_up_to_date(struct gate *gate, struct worker *worker)
{
	triage_tell(gate->daemon, worker, &gate->floods_version);
	resolver_tell(gate->daemon, worker, &gate->verified_version);
}

static void tick(void *state)
{
	struct gate *gate = state;

	if (++gate->silent_ticks > STUCK_TICKS) {
		gate_sign_raise(&gate->signs, SIGN_WORKER_STUCK, NULL);
		worker_restart(gate->worker);
	}
	tend_key(gate);
	bring_up_to_date(gate, gate->worker);
	if (gate->surveyed_ns + SURVEY_NS < time_ns(CLOCK_MONOTONIC))
		set_up(gate, gate->worker);
}

static void on_worker(void *state, struct worker *worker)
{
	struct gate *gate = state;

	gate->silent_ticks = 0;
	gate->verified_version = gate->floods_version = 0;
	set_up(gate, worker);
	bring_up_to_date(gate, worker);
}

/* Our own sockets will be closed before new ones are made. */
static int check_address(const char *address, const struct policy *running, struct error *err)
{
	int fd;

	if (!*address || (running && (endpoints_collide(address, running->gate.listener.listen) ||
				      endpoints_collide(address, running->gate.spoe))))
		return 0;
	fd = endpoint_listen(address, err);
	return fd < 0 ? fd : close(fd);
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	int ret = check_address(policy->gate.listener.listen, running, err);

	if (!ret)
		ret = check_address(policy->gate.spoe, running, err);
	if (!ret)
		ret = listener_check_pages(&policy->gate.listener, err);
	return ret;
}

static void stop(void *state)
{
	struct gate *gate = state;

	if (gate->worker)
		worker_stop(gate->worker);
	job_cancel(&gate->key_file.job);
	page_files_close(&gate->pages);
}

/* Returns how many. */
static int open_sockets(const struct gate_section *section, int fds[GATE_FDS], struct error *err)
{
	int ret = fds[GATE_FD_ANSWERS] = answers_channel(ANSWERS_SENDER, err);

	if (ret < 0)
		return ret;
	ret = fds[GATE_FD_ORIGIN] = strain_open_memory(err);
	if (ret < 0)
		goto close_answers;
	ret = fds[GATE_FD_LISTEN] = endpoint_listen(section->listener.listen, err);
	if (ret < 0)
		goto close_origin;
	if (!section->spoe[0])
		return GATE_FDS - 1;
	ret = fds[GATE_FD_SPOE] = endpoint_listen(section->spoe, err);
	if (ret >= 0)
		return GATE_FDS;

	close(fds[GATE_FD_LISTEN]);
close_origin:
	close(fds[GATE_FD_ORIGIN]);
close_answers:
	close(fds[GATE_FD_ANSWERS]);
	return ret;
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct gate *gate = *state;
	int ret, fds[GATE_FDS];

	gate->pages = PAGE_FILES_NONE;
	gate->signs.quiet_since_ns = time_ns(CLOCK_MONOTONIC);
	ret = page_files_read(&gate->pages, &section_of(gate)->listener, err);
	if (!ret)
		ret = open_sockets(section_of(gate), fds, err);
	if (ret < 0) {
		stop(gate);
		return ret;
	}
	pass_key_load(&gate->key_file, daemon);
	memcpy(gate->key, daemon->pass_key, sizeof(gate->key));
	gate->worker = worker_start(daemon, &gate_service, gate, fds, ret);
	tend_key(gate);
	return 0;
}

static void reread(void *state)
{
	struct gate *gate = state;
	struct error err;

	if (page_files_read(&gate->pages, &section_of(gate)->listener, &err))
		say("gate: %s; keeping the old page", err.text);
	set_up(gate, gate->worker);
}

/* The worker numbers limits as its own policy does. The socket stays, so no request is missed. */
static bool follow(void *state, const struct generation *old)
{
	struct gate *gate = state;
	struct error err;

	if (strcmp(old->policy->gate.spoe, section_of(gate)->spoe) != 0)
		return false;
	if (page_files_read(&gate->pages, &section_of(gate)->listener, &err))
		daemon_complain(gate->daemon, &gate_service, &err);
	gate_signs_follow(&gate->signs);
	worker_restart(gate->worker);
	return true;
}

static void diagnose(void *state, struct faults *faults)
{
	const struct gate *gate = state;

	gate_signs_diagnose(&gate->signs, section_of(gate), faults);
	strain_diagnose(&gate->strain, gate->daemon->inst.gen->policy, faults);
	if (gate->key_file.failure.text[0])
		faults_add(faults, "state", "%s", gate->key_file.failure.text);
}

static void measure(void *state, struct exposition *out)
{
	const struct gate *gate = state;

	expose_family(out, "gate_answers_total", "Requests that the gate was asked about.");
	for (int i = 0; i < GATE_ANSWERS; i++)
		expose_count(out, LABELS("answer", gate_answer_names[i]), gate->answers[i]);
	expose_family(out, "gate_unchecked_total",
		      "Requests that nginx let pass while the gate did not answer.");
	expose_count(out, NULL, gate->unchecked);
	if (origin_is_protected(gate->daemon->inst.gen->policy))
		strain_measure(&gate->strain, out);
}

bool gate_protects_origin(const struct daemon *daemon)
{
	const struct gate *gate = daemon_state(daemon, &gate_service);

	return gate && strain_is_controlled(&gate->strain, daemon->inst.gen->policy);
}

const struct service gate_service = {
	.name = "gate",
	.section = "gate/listen",
	.without = "hosts the gate, so every request passes unchecked",
	.check = check,
	.size = sizeof(struct gate),
	.start = start,
	.tick = tick,
	.tick_ms = TICK_MS,
	.follow = follow,
	.reread = reread,
	.diagnose = diagnose,
	.measure = measure,
	.stop = stop,
	.work = gate_work,
	.on_message = on_message,
	.on_worker = on_worker,
	.asks = true,
};
