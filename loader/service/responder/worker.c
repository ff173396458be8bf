/* The worker's half: it answers the requests, and judges the proofs. */
#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sys/resource.h>

#include "base/util.h"
#include "service/responder/challenge.h"
#include "service/responder/client_address.h"
#include "service/responder/pages.h"
#include "service/responder/responder.h"
#include "service/worker.h"

/* Two seconds of the most that the program diverts. */
#define MAX_CONNECTIONS 2048
#define SPARE_FDS 32
#define DEADLINE_MS 5000
#define TALLY_DELAY_US 100000
#define HTML "text/html; charset=utf-8"

struct door {
	struct porter *porter;
	const struct listener *listener;
	__u32 index;
	struct http_server *server;
	struct challenger *challenger; /* or NULL */
	struct busy_page page;
};

struct porter {
	struct event_base *loop;
	struct door doors[MAX_LISTENERS];
	int max_connections; /* at each door */
	struct tally_message tally;
	struct event *reporting;
};

static void report_soon(struct porter *porter)
{
	if (!evtimer_pending(porter->reporting, NULL))
		evtimer_add(porter->reporting, &(struct timeval){ .tv_usec = TALLY_DELAY_US });
}

static void report(evutil_socket_t fd, short what, void *context)
{
	struct porter *porter = context;

	if (message_send(WORKER_CHANNEL, &porter->tally, sizeof(porter->tally), -1))
		report_soon(porter);
	else
		porter->tally = (struct tally_message){};
}

static void count(const struct door *door, enum outcome outcome)
{
	door->porter->tally.counts[door->index][outcome]++;
	report_soon(door->porter);
}

static void respond(const struct door *door, struct http_request *request,
		    struct http_response response)
{
	__u32 wait_s = door->listener->retry_after_ms / 1000;
	char headers[128] = "Cache-Control: no-store\r\n" RESPONDER_HEADER ": 1\r\n";
	size_t length = strlen(headers);

	/* Jittered, so that those turned away together do not come back together. */
	if (response.status == 429 || response.status == 503)
		snprintf(headers + length, sizeof(headers) - length, "Retry-After: %u\r\n",
			 wait_s + randombytes_uniform(wait_s + 1));
	response.headers = headers;
	http_respond(request, &response);
}

static void serve_page(const struct door *door, struct http_request *request, const char *page,
		       size_t size)
{
	respond(door, request,
		(struct http_response){ .status = door->listener->status,
					.type = HTML,
					.body = page,
					.size = size });
}

static void serve_challenge(const struct door *door, struct http_request *request,
			    const struct prefix *source)
{
	struct token token = challenge_issue(door->challenger, source, time_ns(CLOCK_MONOTONIC));
	char page[CHALLENGE_PAGE_BYTES];

	count(door, OUTCOME_CHALLENGE_PAGE);
	serve_page(door, request, page, challenge_page(page, &token, door->challenger->difficulty));
}

/* @request is NULL if its client has gone. */
static void conclude(const struct door *door, struct http_request *request, bool joined)
{
	count(door, joined ? OUTCOME_PASSED : OUTCOME_NOT_JOINED);
	if (request)
		respond(door, request, (struct http_response){ .status = joined ? 200 : 503 });
}

/* A good proof is answered only once the daemon has added its source to the group. */
static void rule_engine(const struct door *door, struct http_request *request,
			const struct prefix *source)
{
	static const enum outcome failures[] = {
		[PROOF_INVALID] = OUTCOME_INVALID,
		[PROOF_EXPIRED] = OUTCOME_EXPIRED,
		[PROOF_WEAK] = OUTCOME_WEAK,
		[PROOF_REPLAYED] = OUTCOME_REPLAYED,
	};
	struct join_message join = { request->id, source->address, door->index, source->ipv6 };
	enum proof proof = PROOF_INVALID;
	struct submission submission;

	if (submission_parse(request->target, &submission))
		proof = challenge_redeem(door->challenger, &submission, source,
					 time_ns(CLOCK_MONOTONIC));
	if (proof != PROOF_GOOD) {
		count(door, failures[proof]);
		respond(door, request, (struct http_response){ .status = 403 });
	} else if (message_send(WORKER_CHANNEL, &join, sizeof(join), -1)) {
		conclude(door, request, false);
	}
}

static void on_request(void *context, struct http_request *request)
{
	const struct door *door = context;
	struct prefix source;

	if (!door->challenger || !client_address_find(request, door->listener->proxy, &source)) {
		count(door, OUTCOME_BUSY_PAGE);
		serve_page(door, request, door->page.bytes, door->page.size);
	} else if (!http_path_is(request, SUBMISSION_PATH)) {
		serve_challenge(door, request, &source);
	} else if (!strcmp(request->method, "POST")) {
		rule_engine(door, request, &source);
	} else {
		/* The script is asking whether its connections still end here. */
		serve_page(door, request, door->page.bytes, door->page.size);
	}
}

static void take_page(struct door *door, int file)
{
	struct busy_page *page = &door->page;
	ssize_t size = file < 0 ? -1 : pread(file, page->bytes, sizeof(page->bytes), 0);

	page->size = size < 0 ? stpcpy(page->bytes, built_in_busy_page) - page->bytes : size;
	if (!door->server)
		door->server = http_start(
			door->porter->loop,
			&(struct http_plan){ .listener = WORKER_FIRST_FD + door->index,
					     .max_connections = door->porter->max_connections,
					     .deadline_ms = DEADLINE_MS,
					     .on_request = on_request,
					     .context = door });
}

static void on_message(evutil_socket_t channel, short what, void *context)
{
	struct porter *porter = context;
	union {
		struct page_message page;
		struct join_message join;
	} message;
	int file;
	ssize_t size = message_receive(channel, &message, sizeof(message), &file);

	if (size == sizeof(message.page)) {
		take_page(&porter->doors[message.page.listener], file);
	} else if (size == sizeof(message.join)) {
		const struct door *door = &porter->doors[message.join.listener];

		conclude(door, http_waiting(door->server, message.join.request),
			 message.join.joined);
	} else if (size != -EINTR && size != -EAGAIN) {
		event_base_loopbreak(porter->loop);
	}
	close_fd(&file);
}

/* A crowd at one door must leave descriptors for the others. */
static int connections_for_each(int doors)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, (rlim_t)doors * MAX_CONNECTIONS + SPARE_FDS);
	setrlimit(RLIMIT_NOFILE, &limit);
	return MAX(((int)limit.rlim_cur - SPARE_FDS) / doors, 1);
}

int responder_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	const struct responder_section *section = &policy->responder;
	struct porter *porter = must(calloc(1, sizeof(*porter)));
	struct event *messages =
		must(event_new(loop, WORKER_CHANNEL, EV_READ | EV_PERSIST, on_message, porter));

	porter->loop = loop;
	porter->max_connections = connections_for_each(section->count);
	porter->reporting = must(evtimer_new(loop, report, porter));
	for (int i = 0; i < section->count; i++) {
		struct door *door = &porter->doors[i];

		door->porter = porter;
		door->listener = &section->listeners[i];
		door->index = i;
		if (door->listener->challenge.join[0])
			door->challenger = challenger_new(door->listener->challenge.difficulty);
	}
	/* Pages go on being served while the daemon waits for its lock. */
	evutil_make_socket_nonblocking(WORKER_CHANNEL);
	event_add(messages, NULL);
	event_base_dispatch(loop);

	for (int i = 0; i < section->count; i++) {
		if (porter->doors[i].server)
			http_stop(porter->doors[i].server);
		free(porter->doors[i].challenger);
	}
	event_free(messages);
	event_free(porter->reporting);
	free(porter);
	return 0;
}
