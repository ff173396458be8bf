/* The daemon's half: it owns the socket and the key, and says when the gate is not doing its job.
 */
#include <glob.h>
#include <regex.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/control.h"
#include "kernel/state/gate.h"
#include "kernel/state/top_talkers.h"
#include "kernel/tcp/conn_resync.h"
#include "service/gate/internal.h"
#include "service/job.h"
#include "service/metrics/exposition.h"
#include "service/responder/pages.h"
#include "service/services.h"
#include "service/state/durable_file.h"
#include "service/worker.h"

#define SURVEY_NS (10 * NS_PER_S)
#define SIGN_NS (30 * NS_PER_S)
/* So many packets to the site, from senders that did more than knock, held some request. */
#define VISIT_PACKETS 10
#define UNASKED_PACKETS 200
#define LOOKED_AT_TALKERS 64
#define NGINX_FILES "/etc/nginx/{nginx.conf,conf.d/*.conf,sites-enabled/*,snippets/*}"

struct gate {
	struct daemon *daemon;
	struct worker *worker;
	int pages[PAGE_KINDS];
	__u8 key[TOKEN_KEY_BYTES]; /* that the worker has */
	bool key_is_stored;
	struct job *storing;
	__u64 answers[GATE_ANSWERS];
	__u64 started_ns;
	bool asked, bypassed;
	struct error sign; /* the last of a web server that is not set up as it should be */
	__u64 sign_until_ns;
	struct error opening; /* see nginx_check() */
	__u64 surveyed_ns;
};

static const struct gate_section *section_of(const struct gate *gate)
{
	return &gate->daemon->inst.gen->policy->gate;
}

static int count_lines(const char *path, const char *pattern)
{
	FILE *file = fopen(path, "re");
	char line[1024];
	regex_t regex;
	int count = 0;

	if (!file)
		return 0;
	regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
	while (fgets(line, sizeof(line), file))
		count += !regexec(&regex, line, 0, NULL, 0);
	regfree(&regex);
	fclose(file);
	return count;
}

/* Looks for the one mistake in nginx's files that would open what a password guards. */
static void nginx_check(struct error *mistake)
{
	glob_t found = {};

	mistake->text[0] = '\0';
	glob(NGINX_FILES, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; !mistake->text[0] && i < found.gl_pathc; i++)
		if (count_lines(found.gl_pathv[i], "^[^#]*satisfy\\s+any") >
		    count_lines(found.gl_pathv[i], "^[^#]*auth_request\\s+off"))
			error_write(mistake, NULL,
				    "%s has 'satisfy any', under which the gate's yes lets "
				    "everyone in; write 'auth_request off' beside it",
				    found.gl_pathv[i]);
	globfree(&found);
}

static void set_up(void *context, struct worker *worker)
{
	struct gate *gate = context;
	struct gate_setup setup = {};
	struct ranges inside = {};

	gate->surveyed_ns = time_ns(CLOCK_MONOTONIC);
	nginx_check(&gate->opening);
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

static int pass_key_store(void *daemon)
{
	char path[PATH_MAX];
	struct error err;

	if (!durable_file_write(key_path(daemon, path), write_key,
				((struct daemon *)daemon)->pass_key, &err))
		return 0;
	fprintf(stderr, "xdplimit: %s; a reboot will void the passes\n", err.text);
	return 1;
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
	if (!gate->key_is_stored && !gate->storing && daemon->state_directory) {
		gate->key_is_stored = true;
		job_start(&gate->storing, daemon->loop, pass_key_store, NULL, daemon);
	}
}

static bool site_has_visitors(const struct gate *gate)
{
	struct top_talker talkers[LOOKED_AT_TALKERS];
	size_t count = top_talkers_read(gate->daemon->inst.gen, talkers, LOOKED_AT_TALKERS);
	__u64 packets = 0;

	for (const struct top_talker *it = talkers; it < talkers + count; it++)
		if (it->since_ns > gate->started_ns && it->passed >= VISIT_PACKETS &&
		    !it->refused && ports_contain(&section_of(gate)->ports, it->ports[0].port))
			packets += it->passed;
	return packets >= UNASKED_PACKETS;
}

static void read_signs(struct gate *gate, const struct gate_report *report, __u64 requests)
{
	struct error sign = {};

	if (report->error)
		error_system(&sign, -report->error,
			     "every request passes, since the program cannot be asked");
	else if (report->stranger.length)
		error_write(&sign, NULL,
			    "it turned away %s; if that is the web server, add it to \"trusted\"",
			    prefix_format(&report->stranger).text);
	else if (report->nameless)
		error_write(
			&sign, NULL,
			"requests come without the client's address in X-Forwarded-For, or without "
			"X-Forwarded-Uri, and count as one client's; use the shipped snippet");
	else if (2 * report->relayed > requests)
		error_write(&sign, NULL,
			    "most requests are relayed by %s, whose clients it cannot tell apart; "
			    "have the "
			    "web server use their own addresses, as nginx's realip does",
			    prefix_format(&report->relay).text);
	if (sign.text[0]) {
		gate->sign = sign;
		gate->sign_until_ns = time_ns(CLOCK_MONOTONIC) + SIGN_NS;
	}
}

static void on_message(void *context, const void *bytes, size_t size)
{
	const struct gate_report *report = bytes;
	struct gate *gate = context;
	__u64 requests = 0;

	if (size == sizeof(struct top_requests))
		control_publish_requests(gate->daemon->inst.gen, bytes);
	if (size != sizeof(*report))
		return;
	for (int i = 0; i < GATE_ANSWERS; i++) {
		gate->answers[i] += report->answers[i];
		requests += report->answers[i];
	}
	read_signs(gate, report, requests);
	gate->asked |= requests > 0;
	gate->bypassed = !gate->asked && (gate->bypassed || site_has_visitors(gate));
	tend_key(gate);
	if (gate->surveyed_ns + SURVEY_NS < time_ns(CLOCK_MONOTONIC))
		set_up(gate, gate->worker);
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	const char *address = policy->gate.listener.listen;
	const char *ours = running ? running->gate.listener.listen : "";
	int fd = -1;

	/* Our own socket will be closed before the new one is made. */
	if (strcmp(address, ours) != 0 && !endpoints_collide(address, ours) &&
	    (fd = endpoint_listen(address, err)) < 0)
		return fd;
	close_fd(&fd);
	return listener_check_pages(&policy->gate.listener, err);
}

static void stop(void *state)
{
	struct gate *gate = state;

	if (gate->worker)
		worker_stop(gate->worker);
	job_cancel(&gate->storing);
	for (int kind = 0; kind < PAGE_KINDS; kind++)
		close_fd(&gate->pages[kind]);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct gate *gate = *state;
	const struct listener *listener = &daemon->inst.gen->policy->gate.listener;
	int ret;

	memset(gate->pages, -1, sizeof(gate->pages));
	gate->started_ns = time_ns(CLOCK_MONOTONIC);
	ret = pages_copy(listener, gate->pages, err) ?: endpoint_listen(listener->listen, err);
	if (ret < 0) {
		stop(gate);
		return ret;
	}
	gate->key_is_stored = pass_key_load(daemon);
	memcpy(gate->key, daemon->pass_key, sizeof(gate->key));
	gate->worker = worker_start(daemon, &gate_service, gate, &ret, 1);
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

	if (pages_copy(&section_of(gate)->listener, gate->pages, &err))
		daemon_complain(gate->daemon, &gate_service, &err);
	gate->sign_until_ns = 0;
	worker_restart(gate->worker);
	return true;
}

static void diagnose(void *state, struct faults *faults)
{
	const struct gate *gate = state;

	if (gate->opening.text[0])
		faults_add(faults, "gate", "gate: %s", gate->opening.text);
	if (gate->sign_until_ns > time_ns(CLOCK_MONOTONIC))
		faults_add(faults, "gate", "gate: %s", gate->sign.text);
	else if (gate->bypassed)
		faults_add(
			faults, "gate",
			"gate: the site has visitors, and its web server has never asked %s about "
			"one; include the shipped snippet",
			section_of(gate)->listener.listen);
}

static void measure(void *state, struct exposition *out)
{
	static const char *const names[GATE_ANSWERS] = { "admitted",  "pass",	   "busy",
							 "challenge", "forbidden", "malformed" };
	const struct gate *gate = state;

	expose_family(out, "gate_answers_total", "Requests that the gate was asked about.");
	for (int i = 0; i < GATE_ANSWERS; i++)
		expose_count(out, LABELS("answer", names[i]), gate->answers[i]);
}

const struct service gate_service = {
	.name = "gate",
	.section = "gate/listen",
	.without = "hosts the gate, so every request passes unchecked",
	.check = check,
	.size = sizeof(struct gate),
	.start = start,
	.follow = follow,
	.reread = reread,
	.diagnose = diagnose,
	.measure = measure,
	.stop = stop,
	.work = gate_work,
	.on_message = on_message,
	.on_worker = set_up,
	.asks = true,
};
