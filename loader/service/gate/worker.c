/* The worker's half: it reads each request, asks the program, and answers. */
#include <string.h>

#include "accesslog/access_text.h"
#include "base/util.h"
#include "kernel/state/gate.h"
#include "policy/lists/lists.h"
#include "service/gate/internal.h"
#include "service/http/meter.h"
#include "service/responder/client_address.h"
#include "service/responder/pages.h"
#include "service/worker.h"

/* One for each request in progress. The one that is dropped for another goes unchecked. */
#define MAX_CONNECTIONS 65536
#define DEADLINE_MS 5000
#define REFUSAL_HEADER "Xdplimit-Refusal"

static const char *const refusals[GATE_ANSWERS] = {
	[GATE_BUSY] = "busy",
	[GATE_CHALLENGE] = "challenge",
	[GATE_FORBIDDEN] = "forbidden",
	[GATE_MALFORMED] = "malformed",
};

struct gate_worker {
	const struct policy *policy;
	struct event_base *loop;
	struct http_server *server;
	struct meter *meter;
	int program;
	struct gate_setup setup;
	struct gate_report report;
	struct pages pages;
	struct gate_request request;
};

static bool holds_pass(const struct gate_worker *worker, __u64 *serial)
{
	struct slice cookie = cookie_find(worker->request.text.cookies, PASS_COOKIE);
	struct submission pass;

	if (!pass_parse(cookie.text, cookie.length, &pass))
		return false;
	*serial = pass.token.serial;
	return pass_is_good(worker->setup.key, &pass, worker->pages.listener->challenge.difficulty,
			    time_ns(CLOCK_REALTIME));
}

static bool is_inside(struct gate_worker *worker)
{
	return ranges_contain(&(struct ranges){ worker->setup.inside, worker->setup.inside_count },
			      (struct range[]){ prefix_range(&worker->request.client) });
}

static void note_relay(struct gate_worker *worker, bool allowed)
{
	const struct gate_request *request = &worker->request;

	if (request->is_relayed && (allowed || prefix_is_local(&request->client))) {
		worker->report.relayed++;
		worker->report.relay = request->client;
	}
}

/* GATE_ANSWERS if the pass has been used too much. */
static enum gate_answer ask(struct gate_worker *worker, const __u64 *pass)
{
	struct gate_question question;
	struct gate_verdict verdict;
	int ret, excused = gate_question_make(worker->policy, &worker->request, pass, &question);
	const struct limit *refuser;

	if (excused < 0)
		return GATE_MALFORMED;
	question.spared |= is_inside(worker);
	ret = gate_ask(worker->program, &question, &verdict);
	if (ret)
		worker->report.error = -ret;
	note_relay(worker, verdict.reason == REASON_allowed);
	if (ret || !reason_refuses(verdict.reason))
		return excused ? GATE_PASS : GATE_ADMITTED;
	if (!reason_has_limit(verdict.reason))
		return GATE_FORBIDDEN;
	refuser = &worker->policy->limits[verdict.limit];
	if (refuser->per_pass && pass)
		return GATE_ANSWERS;
	return refuser->action == ACTION_CHALLENGE ? GATE_CHALLENGE : GATE_BUSY;
}

static enum gate_answer judge(struct gate_worker *worker, const struct http_request *asked)
{
	struct gate_request *request = &worker->request;
	enum gate_answer answer = GATE_ANSWERS;
	__u64 pass;

	gate_request_read(asked, request);
	if (holds_pass(worker, &pass))
		answer = ask(worker, &pass);
	if (answer == GATE_ANSWERS)
		answer = ask(worker, NULL);
	worker->report.answers[answer]++;
	worker->report.nameless += !request->is_named;
	meter_count(worker->meter, &request->client, request->text.path, refusals[answer]);
	return answer;
}

static void refuse(const struct gate_worker *worker, struct http_request *asked,
		   enum gate_answer answer)
{
	const struct listener *listener = worker->pages.listener;
	const char *method = http_header(asked, "X-Forwarded-Method") ?: "GET";
	struct token token;

	if (answer == GATE_FORBIDDEN || answer == GATE_MALFORMED) {
		pages_answer(&worker->pages, asked, answer == GATE_FORBIDDEN ? 403 : 400);
	} else if (!strcasestr(http_header(asked, "Accept") ?: "", "text/html")) {
		pages_answer(&worker->pages, asked, (int)listener->status);
	} else if (answer == GATE_BUSY) {
		/* A refresh would drop a form's fields. */
		pages_serve_busy(&worker->pages, asked, !strcmp(method, "GET"));
	} else {
		token = pass_issue(worker->setup.key,
				   time_ns(CLOCK_REALTIME) +
					   listener->challenge.for_ms * NS_PER_MS);
		pages_serve_challenge(&worker->pages, asked, &token);
	}
}

static enum gate_answer refusal_named(const char *name)
{
	for (int answer = GATE_BUSY; name && answer < GATE_ANSWERS; answer++)
		if (!strcmp(name, refusals[answer]))
			return answer;
	return GATE_BUSY;
}

/* nginx asks /auth, which has no body, and fetches a refusal's from /page. The rest ask /check. */
static void on_request(void *context, struct http_request *asked)
{
	bool bare = http_path_is(asked, "/auth");
	struct gate_worker *worker = context;
	enum gate_answer answer = GATE_ADMITTED;
	char header[64];

	if (bare || http_path_is(asked, "/check")) {
		answer = judge(worker, asked);
	} else if (http_path_is(asked, "/page")) {
		answer = refusal_named(http_header(asked, REFUSAL_HEADER));
	} else if (!http_path_is(asked, "/health")) {
		pages_answer(&worker->pages, asked, 404);
		return;
	}
	if (!refusals[answer]) {
		http_respond(asked, &(struct http_response){ .status = 204, .body = "" });
	} else if (bare) {
		snprintf(header, sizeof(header), REFUSAL_HEADER ": %s\r\n", refusals[answer]);
		http_respond(asked, &(struct http_response){ 403, .headers = header, .body = "" });
	} else {
		refuse(worker, asked, answer);
	}
}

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
	if (prefix_is_local(&host))
		worker->report.stranger = host;
	return false;
}

static void report(evutil_socket_t fd, short what, void *context)
{
	struct gate_worker *worker = context;

	if (!message_send(WORKER_CHANNEL, &worker->report, sizeof(worker->report), -1))
		worker->report = (struct gate_report){};
}

static void on_message(void *context, const void *bytes, size_t size, int file)
{
	const struct gate_setup *setup = bytes;
	struct gate_worker *worker = context;

	if (setup->part < PAGE_KINDS) {
		pages_take(&worker->pages, setup->part, file);
		return;
	}
	close_fd(&worker->program);
	worker->program = file;
	worker->setup = *setup;
	if (!worker->server)
		worker->server = http_start(
			worker->loop,
			&(struct http_plan){ WORKER_FIRST_FD, http_reserve(MAX_CONNECTIONS),
					     DEADLINE_MS, on_request, worker, is_trusted });
}

int gate_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	struct gate_worker *worker = must(calloc(1, sizeof(*worker)));

	worker->policy = policy;
	worker->loop = loop;
	worker->program = -1;
	worker->pages.listener = &policy->gate.listener;
	/* Requests go on being judged while the daemon is behind. */
	evutil_make_socket_nonblocking(WORKER_CHANNEL);
	loop_every(loop, 1000, report, worker);
	worker->meter = meter_start(loop);
	worker_serve(loop, on_message, worker);
}
