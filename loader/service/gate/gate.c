/* The daemon's half: it owns the sockets and the key, and keeps the totals. */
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
#include "service/logwatch/answers.h"
#include "service/metrics/exposition.h"
#include "service/responder/pages.h"
#include "service/services.h"
#include "service/state/durable_file.h"
#include "service/worker.h"

#define SURVEY_NS (10 * NS_PER_S)
#define TICK_MS 1000
/* The worker reports once a second, however busy it is. */
#define STUCK_TICKS 4

struct gate {
	struct daemon *daemon;
	struct worker *worker;
	int pages[PAGE_KINDS];
	__u8 key[TOKEN_KEY_BYTES]; /* that the worker has */
	bool key_is_stored;
	struct error key_failure; /* of the last attempt to store it, or no text */
	__u64 answers[GATE_ANSWERS], unchecked;
	struct gate_signs signs;
	__u64 surveyed_ns;
	int silent_ticks;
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
	for (; setup.part < PAGE_KINDS; setup.part++)
		worker_send(worker, &setup, sizeof(setup), gate->pages[setup.part]);
	memcpy(setup.key, gate->key, sizeof(setup.key));
	worker_send(worker, &setup, sizeof(setup), gate_program(gate->daemon->inst.gen));
}

static const char *key_path(const struct daemon *daemon, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s.pass-key", daemon->state_directory, daemon->ifname);
	return path;
}

/* From the state directory, or else from the interface's state. Returns whether it was stored. */
static bool pass_key_load(struct daemon *daemon)
{
	char path[PATH_MAX];
	FILE *file = daemon->state_directory ? fopen(key_path(daemon, path), "re") : NULL;
	bool stored = file && fread(daemon->pass_key, sizeof(daemon->pass_key), 1, file);

	if (file)
		fclose(file);
	if (!stored)
		gate_derive_key(daemon->inst.gen, daemon->pass_key, sizeof(daemon->pass_key));
	return stored;
}

static void write_key(FILE *file, const void *key)
{
	fwrite(key, TOKEN_KEY_BYTES, 1, file);
}

static void pass_key_store(struct gate *gate)
{
	struct error err = {};
	char path[PATH_MAX];

	gate->key_is_stored =
		!durable_file_write(key_path(gate->daemon, path), write_key, gate->key, &err);
	if (!gate->key_is_stored && strcmp(err.text, gate->key_failure.text) != 0)
		say("gate: %s; a reboot would void the passes", err.text);
	gate->key_failure = err;
}

/* The cluster may have replaced it. */
static void tend_key(struct gate *gate)
{
	struct daemon *daemon = gate->daemon;

	if (memcmp(gate->key, daemon->pass_key, sizeof(gate->key)) != 0) {
		memcpy(gate->key, daemon->pass_key, sizeof(gate->key));
		gate->key_is_stored = false;
		set_up(gate, gate->worker);
	}
	if (!gate->key_is_stored && daemon->state_directory)
		pass_key_store(gate);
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
	struct request_second second = { .forbidden = report->answers[GATE_FORBIDDEN],
					 .refused_senders = report->refused_senders };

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
	if (size != sizeof(*report))
		return;
	gate->silent_ticks = 0;
	for (int i = 0; i < GATE_ANSWERS; i++)
		gate->answers[i] += report->answers[i];
	tell_recorder(gate, report);
	gate->unchecked += report->unchecked;
	if (report->unchecked) {
		say("gate: nginx let %llu requests pass unchecked", report->unchecked);
		events_emit(gate->daemon, json_pack("{ss sI}", "event", "gate_unchecked",
						    "requests", (json_int_t)report->unchecked));
	}
	for (__u32 i = 0; i < MIN(report->reference_count, MAX_REFERENCES); i++)
		emit_reference(gate, &report->references[i]);
	gate_signs_read(&gate->signs, gate->daemon->inst.gen, report);
}

static void tick(void *state)
{
	struct gate *gate = state;

	if (++gate->silent_ticks > STUCK_TICKS) {
		gate_sign_raise(&gate->signs, SIGN_WORKER_STUCK, NULL);
		worker_restart(gate->worker);
	}
	tend_key(gate);
	if (gate->surveyed_ns + SURVEY_NS < time_ns(CLOCK_MONOTONIC))
		set_up(gate, gate->worker);
}

static void on_worker(void *state, struct worker *worker)
{
	struct gate *gate = state;

	gate->silent_ticks = 0;
	set_up(gate, worker);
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
	return ret ?: listener_check_pages(&policy->gate.listener, err);
}

static void stop(void *state)
{
	struct gate *gate = state;

	if (gate->worker)
		worker_stop(gate->worker);
	for (int kind = 0; kind < PAGE_KINDS; kind++)
		close_fd(&gate->pages[kind]);
}

/* Returns how many. */
static int open_sockets(const struct gate_section *section, int fds[GATE_FDS], struct error *err)
{
	int count = section->spoe[0] ? GATE_FDS : GATE_FD_SPOE;

	for (int i = 0; i < count; i++) {
		if (i == GATE_FD_ANSWERS)
			fds[i] = answers_channel(ANSWERS_SENDER, err);
		else
			fds[i] = endpoint_listen(
				i == GATE_FD_SPOE ? section->spoe : section->listener.listen, err);
		if (fds[i] >= 0)
			continue;
		for (int opened = 0; opened < i; opened++)
			close(fds[opened]);
		return fds[i];
	}
	return count;
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct gate *gate = *state;
	int ret, fds[GATE_FDS];

	memset(gate->pages, -1, sizeof(gate->pages));
	gate->signs.quiet_since_ns = time_ns(CLOCK_MONOTONIC);
	ret = pages_copy(&section_of(gate)->listener, gate->pages, err);
	if (!ret)
		ret = open_sockets(section_of(gate), fds, err);
	if (ret < 0) {
		stop(gate);
		return ret;
	}
	gate->key_is_stored = pass_key_load(daemon);
	memcpy(gate->key, daemon->pass_key, sizeof(gate->key));
	gate->worker = worker_start(daemon, &gate_service, gate, fds, ret);
	tend_key(gate);
	return 0;
}

static void reread(void *state)
{
	struct gate *gate = state;
	struct error err;

	if (pages_copy(&section_of(gate)->listener, gate->pages, &err))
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
	if (pages_copy(&section_of(gate)->listener, gate->pages, &err))
		daemon_complain(gate->daemon, &gate_service, &err);
	gate_signs_follow(&gate->signs);
	worker_restart(gate->worker);
	return true;
}

static void diagnose(void *state, struct faults *faults)
{
	const struct gate *gate = state;

	gate_signs_diagnose(&gate->signs, section_of(gate), faults);
	if (gate->key_failure.text[0])
		faults_add(faults, "state", "%s; a reboot would void the passes",
			   gate->key_failure.text);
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
