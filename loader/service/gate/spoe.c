/* Questions and reports by SPOP, from HAProxy and from the nginx module. */
#include "base/util.h"
#include "service/gate/worker.h"

/* The protocol's own least, which has no room for a page. */
#define MIN_FRAME_BYTES 256
#define STATUS_NORMAL 0
#define STATUS_INVALID_FRAME 4
/* What HAProxy answers when it has no server to ask. */
#define FAILURE_STATUS 503
#define MAX_FAILURES 1000
/* How long each holds a request. The shipped recipe has HAProxy give up after 2 s. */
#define MODULE_WAIT_S 10.0
#define HAPROXY_WAIT_S 1.6
/* A question is copied while it waits, unless it is larger. */
#define MAX_HELD_BYTES 16384

/* A question whose request waits for the origin. */
struct held_question {
	TAILQ_ENTRY(held_question) link;
	struct spoe_session *session;
	uint64_t stream, id;
	enum gate_answer admitted; /* as the limits judged it */
	struct origin_decision decision;
	size_t size;
	uint8_t arguments[];
};

/* The web server gives this back with the answer. */
struct ticket {
	__u64 origin;
	struct answer answer; /* only if `watch` reads them, and then only answer_size() of it */
};

/* A frame that has a question. */
struct asking {
	struct spop_frame frame;
	struct spop_text arguments;
};

/* Those of every message. What is not given is empty, or 0. */
struct arguments {
	struct spop_value client, method, uri, host, headers, failures;
	struct spop_value ticket, status, ms;
	struct spop_value unchecked;
};

static struct slice slice_from(struct spop_text text)
{
	return (struct slice){ text.length ? (const char *)text.bytes : "", text.length };
}

static struct spop_value *argument_named(struct arguments *all, struct spop_text name)
{
#define ARGUMENT(member)                 \
	if (spop_text_is(name, #member)) \
	return &all->member
	ARGUMENT(client);
	ARGUMENT(method);
	ARGUMENT(uri);
	ARGUMENT(host);
	ARGUMENT(headers);
	ARGUMENT(failures);
	ARGUMENT(ticket);
	ARGUMENT(status);
	ARGUMENT(ms);
	ARGUMENT(unchecked);
#undef ARGUMENT
	return NULL;
}

static void read_arguments(struct spop_reader *in, struct arguments *all)
{
	for (int count = spop_read_byte(in); count && !in->failed; count--) {
		struct spop_value *argument = argument_named(all, spop_read_text(in));
		struct spop_value value = spop_read_value(in);

		if (argument)
			*argument = value;
	}
}

/* Each name and value as a text, up to an empty name. */
static void read_headers(struct spop_text block, struct headers *headers)
{
	struct slice all = slice_from(block);
	struct spop_reader in = { (const uint8_t *)all.text,
				  (const uint8_t *)all.text + all.length };
	struct spop_text name;

	headers->count = 0;
	while ((name = spop_read_text(&in)).length)
		headers_add(headers, slice_from(name), slice_from(spop_read_text(&in)));
}

static void read_question(const struct arguments *given, struct gate_request *request)
{
	const struct spop_value *client = &given->client;

	request->client = (struct prefix){};
	if (client->text.length && (client->type == SPOP_IPV4 || client->type == SPOP_IPV6))
		request->client = prefix_unmapped(
			prefix_from_bytes(client->text.bytes, client->type == SPOP_IPV6));
	request->is_reported = true;
	request->method = slice_from(given->method.text);
	/* HAProxy has none for CONNECT or "OPTIONS *". */
	request->uri = given->uri.text.length ? slice_from(given->uri.text) : slice_of("/");
	request->host = slice_from(given->host.text);
	read_headers(given->headers.text, &request->headers);
	request->authority = headers_value(&request->headers, "Host");
	/* HTTP/3 has no such header. */
	if (!request->authority.length)
		request->authority = request->host;
}

static uint8_t *begin_variable(uint8_t *at)
{
	*at++ = SPOP_SET_VAR;
	*at++ = SPOP_SET_VAR_ARGUMENTS;
	*at++ = SPOP_SCOPE_TRANSACTION;
	return at;
}

/* HAProxy allows no hyphen in the name of a variable. */
static uint8_t *put_header(uint8_t *at, const struct page_header *header)
{
	uint8_t *name = begin_variable(at);

	at = spop_put_string(name, header->name, header->value, strlen(header->value));
	for (size_t i = 0; i < strlen(header->name); i++)
		if (header->name[i] == '-')
			name[1 + i] = '_';
	return at;
}

static uint8_t *put_refusal(struct spoe_session *session, const struct gate_request *request,
			    uint8_t *at)
{
	struct gate_worker *worker = session->worker;
	/* HAProxy also keeps a part of its buffer for the headers of its own answer. */
	size_t reserve = 4 * SPOP_OVERHEAD_BYTES;
	struct page page;

	gate_make_page(worker, request, false, &page);
	if (page.body.length + reserve > session->frame_bytes) {
		gate_note(worker, SIGN_PAGE_TOO_LARGE);
		gate_make_page(worker, request, true, &page);
	}
	if (page.body.length + reserve > session->frame_bytes)
		page_make_plain(&worker->pages, page.status, &page);
	at = spop_put_integer(begin_variable(at), "status", page.status);
	for (int i = 0; i < page.header_count; i++)
		at = put_header(at, &page.headers[i]);
	return spop_put_string(begin_variable(at), "body", page.body.text, page.body.length);
}

static uint8_t *put_verdict(struct spoe_session *session, const struct gate_request *request,
			    uint8_t *at)
{
	const char *verdict = gate_answer_names[request->judgement.answer];
	struct gate_worker *worker = session->worker;
	struct ticket ticket;
	size_t size = offsetof(struct ticket, answer);

	at = spop_put_string(begin_variable(at), "verdict", verdict, strlen(verdict));
	if (gate_refuses(request->judgement.answer))
		return put_refusal(session, request, at);
	ticket.origin = request->origin.ticket;
	if (!worker->answers && !ticket.origin)
		return at;
	if (worker->answers) {
		answer_begin(worker->answers, &request->client, request->path, request->text,
			     &ticket.answer);
		size += answer_size(&ticket.answer);
	}
	if (session->is_module && ticket.origin && !request->origin.is_cheap)
		at = spop_put_integer(begin_variable(at), "urgent", 1);
	at = spop_put_name(begin_variable(at), "ticket", SPOP_BINARY);
	return spop_put_text(at, &ticket, size);
}

static void take_answer(struct gate_worker *worker, const struct arguments *given)
{
	struct spop_text text = given->ticket.text;
	struct ticket ticket = {};
	struct answer *answer = &ticket.answer;

	if (!text.length || text.length > sizeof(ticket))
		return;
	memcpy(&ticket, text.bytes, text.length);
	answer->status = MIN(given->status.number, MAX_STATUS);
	answer->duration_ms = -1;
	if (given->ms.type != SPOP_NULL && given->ms.number <= INT_MAX)
		answer->duration_ms = (int)given->ms.number;
	admission_answered(worker, ticket.origin,
			   (struct origin_answer){ answer->status, answer->duration_ms });
	/* With no status, the client had left before its verdict came. */
	if (worker->answers && text.length > offsetof(struct ticket, answer) && answer->status)
		answers_add(worker->answers, answer);
}

/* HAProxy cannot report the errors that it answers itself, so its next question counts them. */
static void take_failures(struct gate_worker *worker, __u64 count)
{
	const struct answer failure = { .status = FAILURE_STATUS, .duration_ms = -1 };

	for (count = MIN(count, MAX_FAILURES); worker->answers && count; count--)
		answers_add(worker->answers, &failure);
}

static void take_module(struct spoe_session *session, __u64 unchecked)
{
	struct gate_worker *worker = session->worker;

	worker->report.modules += !session->is_module;
	session->is_module = true;
	worker->report.unchecked += unchecked;
	if (unchecked)
		gate_note(worker, SIGN_UNCHECKED);
}

static uint8_t *disconnect(struct spoe_session *session, int status, const char *why, uint8_t *out)
{
	uint8_t *at = spop_begin_frame(out, SPOP_AGENT_DISCONNECT, 0, 0);

	session->is_over = true;
	at = spop_put_integer(at, "status-code", status);
	return spop_end_frame(out, spop_put_string(at, "message", why, strlen(why)));
}

/* Returns whether the frame has a question, which is then in @request. */
static bool read_messages(struct spoe_session *session, struct asking *asking,
			  struct gate_request *request)
{
	struct spop_reader *in = &asking->frame.payload;
	bool has_question = false;

	while (spop_has_more(in)) {
		struct spop_text message = spop_read_text(in);
		const uint8_t *start = in->at;
		struct arguments given = {};

		read_arguments(in, &given);
		if (in->failed)
			return false;
		take_failures(session->worker, given.failures.number);
		if (spop_text_is(message, SPOP_REQUEST)) {
			read_question(&given, request);
			asking->arguments = (struct spop_text){ start, in->at - start };
			request->max_wait_s = session->is_module ? MODULE_WAIT_S : HAPROXY_WAIT_S;
			if (asking->arguments.length > MAX_HELD_BYTES)
				request->max_wait_s = 0;
			has_question = true;
		} else if (spop_text_is(message, SPOP_ANSWER)) {
			take_answer(session->worker, &given);
		} else if (spop_text_is(message, SPOP_MODULE)) {
			take_module(session, given.unchecked.number);
		}
	}
	return has_question;
}

/* The module takes silence for a stall, so it is told. HAProxy gets its one ACK later. */
static uint8_t *hold(struct spoe_session *session, const struct asking *asking,
		     const struct gate_request *request, uint8_t *out)
{
	struct held_question *held = must(malloc(sizeof(*held) + asking->arguments.length));
	uint8_t *at;

	*held = (struct held_question){ .session = session,
					.stream = asking->frame.stream,
					.id = asking->frame.id,
					.admitted = request->judgement.answer,
					.decision = request->origin,
					.size = asking->arguments.length };
	memcpy(held->arguments, asking->arguments.bytes, held->size);
	TAILQ_INSERT_TAIL(&session->waiting, held, link);
	origin_own(session->worker->origin, held->decision.ticket, held);
	if (!session->is_module)
		return out;
	at = spop_begin_frame(out, SPOP_ACK, held->stream, held->id);
	return spop_end_frame(out, spop_put_integer(begin_variable(at), SPOP_HELD, 1));
}

void spoe_on_turn(void *owner, struct origin_decision decision)
{
	struct held_question *held = owner;
	struct spoe_session *session = held->session;

	held->decision = decision;
	TAILQ_REMOVE(&session->waiting, held, link);
	TAILQ_INSERT_TAIL(&session->decided, held, link);
	event_active(session->wake, EV_WRITE, 0);
}

static uint8_t *answer_held(struct spoe_session *session, struct held_question *held, uint8_t *out)
{
	struct spop_reader in = { held->arguments, held->arguments + held->size };
	uint8_t *at = spop_begin_frame(out, SPOP_ACK, held->stream, held->id);
	struct gate_request *request = session->worker->requests;
	struct arguments given = {};

	read_arguments(&in, &given);
	read_question(&given, request);
	gate_conclude_request(session->worker, request, held->admitted, held->decision);
	out = spop_end_frame(out, put_verdict(session, request, at));
	TAILQ_REMOVE(&session->decided, held, link);
	free(held);
	return out;
}

static uint8_t *answer_questions(struct spoe_session *session, const struct asking *askings,
				 int count, uint8_t *out)
{
	gate_decide_requests(session->worker, count);
	for (int i = 0; i < count; i++) {
		const struct gate_request *request = &session->worker->requests[i];
		const struct spop_frame *frame = &askings[i].frame;
		uint8_t *at;

		if (request->origin.verdict == ORIGIN_WAIT) {
			out = hold(session, &askings[i], request, out);
			continue;
		}
		at = spop_begin_frame(out, SPOP_ACK, frame->stream, frame->id);
		out = spop_end_frame(out, put_verdict(session, request, at));
	}
	admission_release(session->worker);
	return out;
}

static uint8_t *reply_to_hello(struct spoe_session *session, struct spop_reader *in, uint8_t *out)
{
	while (spop_has_more(in)) {
		struct spop_text name = spop_read_text(in);
		struct spop_value value = spop_read_value(in);

		if (spop_text_is(name, "max-frame-size"))
			session->frame_bytes = MIN(value.number, SPOP_MAX_FRAME_BYTES);
		if (spop_text_is(name, "healthcheck") && value.number) {
			session->worker->report.health_checks++;
			session->is_over = true;
		}
	}
	if (in->failed || session->frame_bytes < MIN_FRAME_BYTES)
		return disconnect(session, STATUS_INVALID_FRAME, "invalid hello", out);
	return spop_put_hello(out, SPOP_AGENT_HELLO, session->frame_bytes);
}

/* For a frame with no question. A NOTIFY has been read already. */
static uint8_t *reply_to_other(struct spoe_session *session, struct spop_frame *frame, uint8_t *out)
{
	if (frame->type == SPOP_HELLO && !session->frame_bytes)
		return reply_to_hello(session, &frame->payload, out);
	if (frame->type == SPOP_NOTIFY && session->frame_bytes && !frame->payload.failed)
		return spop_end_frame(out,
				      spop_begin_frame(out, SPOP_ACK, frame->stream, frame->id));
	if (frame->type == SPOP_DISCONNECT)
		return disconnect(session, STATUS_NORMAL, "normal", out);
	return disconnect(session, STATUS_INVALID_FRAME, "invalid frame", out);
}

uint8_t *spoe_reply(struct spoe_session *session, struct spop_reader *in, uint8_t *out)
{
	struct asking askings[QUESTIONS_AT_ONCE];
	int count = 0;

	if (!TAILQ_EMPTY(&session->decided))
		return answer_held(session, TAILQ_FIRST(&session->decided), out);
	while (count < QUESTIONS_AT_ONCE && spop_read_frame(in, &askings[count].frame)) {
		struct spop_frame *frame = &askings[count].frame;
		bool notifies = frame->type == SPOP_NOTIFY && session->frame_bytes;

		if (notifies &&
		    read_messages(session, &askings[count], &session->worker->requests[count]))
			count++;
		else if (!notifies || frame->payload.failed || frame->id != SPOP_UNACKNOWLEDGED)
			return reply_to_other(session, frame,
					      answer_questions(session, askings, count, out));
	}
	return answer_questions(session, askings, count, out);
}

void spoe_begin(struct spoe_session *session, struct gate_worker *worker, struct event *wake)
{
	*session = (struct spoe_session){ worker, wake };
	TAILQ_INIT(&session->waiting);
	TAILQ_INIT(&session->decided);
}

void spoe_end(struct spoe_session *session)
{
	struct gate_worker *worker = session->worker;
	struct held_question *held, *next;

	worker->report.modules -= session->is_module;
	for (held = TAILQ_FIRST(&session->waiting); held; held = next) {
		next = TAILQ_NEXT(held, link);
		origin_withdraw(worker->origin, held->decision.ticket);
		free(held);
	}
	for (held = TAILQ_FIRST(&session->decided); held; held = next) {
		next = TAILQ_NEXT(held, link);
		admission_answered(worker, held->decision.ticket, (struct origin_answer){ 0, -1 });
		free(held);
	}
}
