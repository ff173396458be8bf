/* Questions by HTTP, as Caddy and Traefik ask them. */
#include "service/gate/worker.h"
#include "service/responder/client_address.h"

#define REFUSAL_HEADER "Xdplimit-Refusal"
/* nginx sends the name of its upstream, and the snippet of version 0.2.0 chose this one. */
#define OLD_SNIPPET_HOST "xdplimit_gate"

void forward_auth_read(struct gate_request *request, const struct http_request *asked)
{
	headers_read_http(&request->headers, asked);
	if (!forwarded_parse(forwarded_value(asked), &request->client))
		request->client = (struct prefix){};
	request->uri = headers_value(&request->headers, "X-Forwarded-Uri");
	request->method = headers_value(&request->headers, "X-Forwarded-Method");
	request->authority = headers_value(&request->headers, "X-Forwarded-Host");
	request->host = slice_of("");
	request->is_reported = false;
	request->max_wait_s = 0;
}

/* A client's headers come with the question, so only the server's own target vouches for one. */
static void note_signs(struct gate_worker *worker, const struct http_request *asked)
{
	const struct headers *headers = &worker->requests->headers;
	struct slice user = headers_value(headers, "Xdplimit-Signed-In");

	if (!strcmp(asked->target, "/auth") &&
	    slice_is(headers_value(headers, "Host"), OLD_SNIPPET_HOST))
		gate_note(worker, SIGN_OLD_SNIPPET);
	/* Caddy leaves a placeholder that has no value as it is written. */
	if (!strcmp(asked->target, "/check?from=caddy") && user.length && user.text[0] != '{')
		gate_note(worker, SIGN_PASSWORD_FIRST);
	if (worker->answers)
		gate_note(worker, SIGN_NO_ANSWERS);
}

static void send_empty(struct http_request *asked, int status, const char *headers)
{
	http_respond(asked, &(struct http_response){ status, .headers = headers, .body = "" });
}

static void send_page(struct gate_worker *worker, struct http_request *asked)
{
	struct page page;

	gate_make_page(worker, worker->requests, false, &page);
	page_send(&page, asked);
}

/* With @bare, a refusal is an empty 403 that names its page. */
static void answer_question(struct gate_worker *worker, struct http_request *asked, bool bare)
{
	struct gate_request *request = worker->requests;
	char header[64];

	forward_auth_read(request, asked);
	note_signs(worker, asked);
	gate_decide_requests(worker, 1);
	if (!gate_refuses(request->judgement.answer)) {
		send_empty(asked, 204, NULL);
	} else if (bare) {
		snprintf(header, sizeof(header), REFUSAL_HEADER ": %s\r\n",
			 gate_answer_names[request->judgement.answer]);
		send_empty(asked, 403, header);
	} else {
		send_page(worker, asked);
	}
}

static void answer_with_page(struct gate_worker *worker, struct http_request *asked)
{
	struct gate_request *request = worker->requests;

	forward_auth_read(request, asked);
	if (!request->method.length)
		request->method = slice_of("GET");
	gate_request_complete(request);
	request->judgement = (struct judgement){ GATE_BUSY, MAX_LIMITS };
	for (int answer = GATE_BUSY; answer < GATE_ANSWERS; answer++)
		if (slice_is(headers_value(&request->headers, REFUSAL_HEADER),
			     gate_answer_names[answer]))
			request->judgement.answer = answer;
	send_page(worker, asked);
}

void forward_auth_answer(void *context, struct http_request *asked)
{
	struct gate_worker *worker = context;
	struct page page;

	if (http_path_is(asked, "/check")) {
		answer_question(worker, asked, false);
	} else if (http_path_is(asked, "/auth")) {
		answer_question(worker, asked, true);
	} else if (http_path_is(asked, "/page")) {
		answer_with_page(worker, asked);
	} else if (http_path_is(asked, "/health")) {
		worker->report.health_checks++;
		send_empty(asked, 204, NULL);
	} else {
		page_make_plain(&worker->pages, 404, &page);
		page_send(&page, asked);
	}
}
