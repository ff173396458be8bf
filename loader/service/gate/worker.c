/* The worker's half: its sockets, and its channel to the daemon. */
#include "service/gate/worker.h"

#include "base/util.h"
#include "policy/lists/lists.h"
#include "service/gate/recent.h"
#include "service/http/meter.h"
#include "service/origin/strain.h"
#include "service/responder/client_address.h"
#include "service/responder/page_files.h"
#include "service/worker.h"

/* One for each request in progress by HTTP. The web server asks again if its own is dropped. */
#define MAX_CONNECTIONS 65536
#define DEADLINE_MS 5000
#define REPORT_MS 1000

static bool is_trusted(void *context, const struct endpoint *peer)
{
	struct gate_worker *worker = context;
	const struct prefixes *trusted = &worker->policy->gate.trusted;
	struct prefix host = endpoint_host(peer);

	if (peer->address.ss_family == AF_UNIX || host_is_loopback(&host))
		return true;
	for (int i = 0; i < trusted->count; i++)
		if (prefix_contains(&trusted->items[i], &host))
			return true;
	if (prefix_is_local(&host)) {
		worker->report.stranger = host;
		gate_note(worker, SIGN_STRANGER);
	}
	return false;
}

static void report(evutil_socket_t fd, short what, void *context)
{
	struct gate_worker *worker = context;

	if (worker->origin)
		origin_report(worker->origin, &worker->report.origin);
	if (!message_send(WORKER_CHANNEL, &worker->report, sizeof(worker->report), -1))
		worker->report = (struct gate_report){ .modules = worker->report.modules };
}

/* Each socket takes either protocol. */
static void serve(struct gate_worker *worker)
{
	struct http_plan plan = { WORKER_FIRST_FD + GATE_FD_LISTEN,
				  http_reserve(MAX_CONNECTIONS),
				  DEADLINE_MS,
				  forward_auth_answer,
				  worker,
				  is_trusted,
				  agent_start };

	http_start(worker->loop, &plan);
	plan.listener = WORKER_FIRST_FD + GATE_FD_SPOE;
	if (worker->policy->gate.spoe[0])
		http_start(worker->loop, &plan);
	worker->is_serving = true;
}

static void on_message(void *context, const void *bytes, size_t size, int file)
{
	const struct page_message *page = bytes;
	const struct gate_setup *setup = bytes;
	struct gate_worker *worker = context;

	if (sightings_hear(worker->sightings, bytes, size) ||
	    applied_floods_hear(&worker->floods, bytes, size))
		return;
	if (size == sizeof(*page)) {
		pages_take(&worker->pages, page->kind, file);
		return;
	}
	close_fd(&worker->program);
	worker->program = file;
	worker->setup = *setup;
	if (!worker->is_serving)
		serve(worker);
}

struct gate_worker *gate_worker_new(const struct policy *policy, struct event_base *loop)
{
	struct gate_worker *worker = must(calloc(1, sizeof(*worker)));

	worker->policy = policy;
	worker->loop = loop;
	worker->program = -1;
	worker->pages.listener = &policy->gate.listener;
	worker->recent = recent_new();
	worker->sightings = sightings_start(policy, loop);
	worker->sampler = sampler_start(loop);
	worker->meter = meter_start(loop);
	if (watch_reads_answers(&policy->watch))
		worker->answers = answers_start(policy, loop, WORKER_FIRST_FD + GATE_FD_ANSWERS);
	return worker;
}

int gate_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	struct gate_worker *worker;

	/* Requests go on being judged while the daemon is behind. */
	evutil_make_socket_nonblocking(WORKER_CHANNEL);
	worker = gate_worker_new(policy, loop);
	if (origin_is_protected(policy)) {
		int ret = admission_start(worker, WORKER_FIRST_FD + GATE_FD_ORIGIN,
					  WORKER_FIRST_FD + GATE_FD_ANSWERS, spoe_on_turn, err);

		if (ret)
			return ret;
	}
	loop_every(loop, REPORT_MS, report, worker);
	worker_serve(loop, on_message, worker);
}
