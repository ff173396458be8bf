/* The worker's half: it answers the requests, and judges the proofs. */
#include <string.h>

#include "base/util.h"
#include "service/responder/challenge.h"
#include "service/responder/client_address.h"
#include "service/responder/pages.h"
#include "service/responder/responder.h"
#include "service/worker.h"

/* Two seconds of the most that the program diverts. */
#define MAX_CONNECTIONS 2048
#define DEADLINE_MS 5000
#define TALLY_DELAY_US 100000

struct port {
	struct responder_worker *worker;
	__u32 index;
	struct http_server *server;
	struct challenger *challenger; /* or NULL */
	struct pages pages;
};

struct responder_worker {
	struct event_base *loop;
	struct port ports[MAX_LISTENERS];
	int max_connections; /* at each port */
	struct tally_message tally;
	struct event *reporting;
	struct headers headers; /* of the request in hand */
};

static void report_soon(struct responder_worker *worker)
{
	if (!evtimer_pending(worker->reporting, NULL))
		evtimer_add(worker->reporting, &(struct timeval){ .tv_usec = TALLY_DELAY_US });
}

static void report(evutil_socket_t fd, short what, void *context)
{
	struct responder_worker *worker = context;

	if (message_send(WORKER_CHANNEL, &worker->tally, sizeof(worker->tally), -1))
		report_soon(worker);
	else
		worker->tally = (struct tally_message){};
}

static void count(const struct port *port, enum responder_answer outcome)
{
	port->worker->tally.counts[port->index][outcome]++;
	report_soon(port->worker);
}

static void answer(const struct port *port, struct http_request *request, int status)
{
	struct page page;

	page_make_plain(&port->pages, status, &page);
	page_send(&page, request);
}

static struct navigation navigation_of(const struct port *port, const struct http_request *request)
{
	struct headers *headers = &port->worker->headers;
	struct slice host;

	headers_read_http(headers, request);
	host = headers_value(headers, "Host");
	/* A proxy has put our address in place of the site's name. */
	if (slice_is(host, port->pages.listener->listen))
		host = slice_of("");
	return navigation_read(headers, host, slice_of(request->method));
}

static void serve_busy(const struct port *port, struct http_request *request)
{
	struct navigation navigation = navigation_of(port, request);
	struct page page;

	page_make_busy(&port->pages, &(struct page_reader){ &navigation }, &page);
	page_send(&page, request);
}

static void serve_challenge(const struct port *port, struct http_request *request,
			    const struct prefix *source)
{
	struct token token = challenge_issue(port->challenger, source, time_ns(CLOCK_MONOTONIC));
	struct navigation navigation = navigation_of(port, request);
	struct page page;

	count(port, SERVED_CHALLENGE);
	page_make_challenge(&port->pages, &(struct page_reader){ &navigation }, &token, &page);
	page_send(&page, request);
}

/* @request is NULL if its client has gone. */
static void conclude(const struct port *port, struct http_request *request, bool added)
{
	count(port, added ? PROOF_GOOD : PROOF_NOT_ADDED);
	if (request)
		answer(port, request, added ? 200 : 503);
}

/* A good proof is answered only once the daemon has added its source to the group. */
static void check_proof(const struct port *port, struct http_request *request,
			const struct prefix *source)
{
	struct member_message member = { request->id, source->address, port->index, source->ipv6 };
	enum responder_answer proof = PROOF_INVALID;
	struct submission submission;

	if (submission_parse(request->target, &submission))
		proof = challenge_redeem(port->challenger, &submission, source,
					 time_ns(CLOCK_MONOTONIC));
	if (proof != PROOF_GOOD) {
		count(port, proof);
		answer(port, request, 403);
	} else if (message_send(WORKER_CHANNEL, &member, sizeof(member), -1)) {
		conclude(port, request, false);
	}
}

static void on_request(void *context, struct http_request *request)
{
	const struct port *port = context;
	struct prefix source;

	if (!port->challenger ||
	    !client_address_find(request, port->pages.listener->proxy, &source)) {
		count(port, SERVED_BUSY_PAGE);
		serve_busy(port, request);
	} else if (!http_path_is(request, SUBMISSION_PATH)) {
		serve_challenge(port, request, &source);
	} else if (!strcmp(request->method, "POST")) {
		check_proof(port, request, &source);
	} else {
		/* The script is asking whether its connections still end here. */
		serve_busy(port, request);
	}
}

static void take_page(struct port *port, enum page_kind kind, int file)
{
	pages_take(&port->pages, kind, file);
	if (!port->server && kind == PAGE_KINDS - 1)
		port->server = http_start(
			port->worker->loop,
			&(struct http_plan){ .listener = WORKER_FIRST_FD + port->index,
					     .max_connections = port->worker->max_connections,
					     .deadline_ms = DEADLINE_MS,
					     .on_request = on_request,
					     .context = port });
}

static void on_message(void *context, const void *bytes, size_t size, int file)
{
	struct responder_worker *worker = context;
	const struct page_message *page = bytes;
	const struct member_message *member = bytes;

	if (size == sizeof(*page)) {
		take_page(&worker->ports[page->listener], page->kind, file);
	} else {
		const struct port *port = &worker->ports[member->listener];

		conclude(port, http_waiting(port->server, member->request), member->added);
	}
}

int responder_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	const struct responder_section *section = &policy->responder;
	struct responder_worker *worker = must(calloc(1, sizeof(*worker)));

	worker->loop = loop;
	/* A crowd at one port must leave descriptors for the others. */
	worker->max_connections =
		MAX(http_reserve(section->count * MAX_CONNECTIONS) / section->count, 1);
	worker->reporting = must(evtimer_new(loop, report, worker));
	for (int i = 0; i < section->count; i++) {
		struct port *port = &worker->ports[i];

		port->worker = worker;
		port->pages.listener = &section->listeners[i];
		port->index = i;
		if (section->listeners[i].challenge.group[0])
			port->challenger =
				challenger_new(section->listeners[i].challenge.difficulty);
	}
	/* Pages go on being served while the daemon is behind. */
	evutil_make_socket_nonblocking(WORKER_CHANNEL);
	worker_serve(loop, on_message, worker);
}
