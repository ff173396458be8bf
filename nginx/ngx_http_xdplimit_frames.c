/* Requests to frames, and frames to verdicts. */
#include "ngx_http_xdplimit.h"

#define MIN_REFUSAL_STATUS 400
#define MAX_REFUSAL_STATUS 599
#define USUAL_HEADERS 8

#define for_each_header(part, header, r)                                                          \
	for (ngx_list_part_t * (part) = &(r)->headers_in.headers.part; (part);                    \
	     (part) = (part)->next)                                                               \
		for (ngx_table_elt_t * (header) = (part)->elts;                                   \
		     (part)->nelts && (header) < (ngx_table_elt_t *)(part)->elts + (part)->nelts; \
		     (header)++)

static u_char *begin_message(u_char *start, uint64_t id, const char *name, u_char arguments)
{
	u_char *at = spop_begin_frame(start, SPOP_NOTIFY, 0, id);

	at = spop_put_text(at, name, strlen(name));
	*at++ = arguments;
	return at;
}

u_char *ngx_http_xdplimit_put_module(u_char *start, uint64_t id, uint64_t unchecked)
{
	u_char *at = begin_message(start, id, SPOP_MODULE, 1);

	return spop_end_frame(start, spop_put_integer(at, "unchecked", unchecked));
}

static size_t text_bytes(size_t length)
{
	u_char number[SPOP_MAX_NUMBER_BYTES];

	return spop_put_number(number, length) - number + length;
}

/* Each name and value as a text, and then two empty ones. */
static size_t header_block_bytes(ngx_http_request_t *r)
{
	size_t size = 2 * text_bytes(0);

	for_each_header(part, header, r)
		size += text_bytes(header->key.len) + text_bytes(header->value.len);
	return size;
}

/* An error page makes nginx forget the method, but not the request line. */
static ngx_str_t method_of(ngx_http_request_t *r)
{
	ngx_str_t method = { 0, r->request_line.data };

	while (method.len < r->request_line.len && method.data[method.len] != ' ')
		method.len++;
	return method;
}

/* nginx shows an error page even for a request that it could not read. */
static ngx_str_t uri_of(ngx_http_request_t *r)
{
	static const ngx_str_t root = ngx_string("/");

	return r->unparsed_uri.len ? r->unparsed_uri : root;
}

size_t ngx_http_xdplimit_request_room(ngx_http_request_t *r)
{
	return SPOP_OVERHEAD_BYTES + method_of(r).len + uri_of(r).len + r->headers_in.server.len +
	       header_block_bytes(r);
}

static u_char *put_client(u_char *at, const struct sockaddr *client)
{
	if (client->sa_family == AF_INET)
		return ngx_cpymem(spop_put_name(at, "client", SPOP_IPV4),
				  &((const struct sockaddr_in *)client)->sin_addr, 4);
	if (client->sa_family == AF_INET6)
		return ngx_cpymem(spop_put_name(at, "client", SPOP_IPV6),
				  &((const struct sockaddr_in6 *)client)->sin6_addr, 16);
	return spop_put_name(at, "client", SPOP_NULL);
}

u_char *ngx_http_xdplimit_put_request(u_char *start, ngx_http_xdplimit_question_t *question)
{
	ngx_http_request_t *r = question->request;
	ngx_str_t method = method_of(r), uri = uri_of(r);
	u_char *at = begin_message(start, question->id, SPOP_REQUEST, 5);

	at = put_client(at, r->connection->sockaddr);
	at = spop_put_string(at, "method", method.data, method.len);
	at = spop_put_string(at, "uri", uri.data, uri.len);
	at = spop_put_string(at, "host", r->headers_in.server.data, r->headers_in.server.len);
	at = spop_put_number(spop_put_name(at, "headers", SPOP_BINARY), header_block_bytes(r));
	for_each_header(part, header, r) {
		at = spop_put_text(at, header->key.data, header->key.len);
		at = spop_put_text(at, header->value.data, header->value.len);
	}
	return spop_end_frame(start, spop_put_text(spop_put_text(at, NULL, 0), NULL, 0));
}

/*
 * How long the upstreams took to begin their answers, or -1 if there were none. What comes after
 * the header is left out, since a download, a WebSocket or a slow client sets its pace.
 */
static ngx_msec_int_t upstream_ms(ngx_http_request_t *r)
{
	ngx_http_upstream_state_t *states;
	ngx_msec_int_t sum = 0;

	if (!r->upstream_states || !r->upstream_states->nelts)
		return -1;
	states = r->upstream_states->elts;
	for (ngx_uint_t i = 0; i < r->upstream_states->nelts; i++) {
		if (states[i].header_time != (ngx_msec_t)-1)
			sum += states[i].header_time;
		else if (states[i].response_time != (ngx_msec_t)-1)
			sum += states[i].response_time;
	}
	return sum;
}

u_char *ngx_http_xdplimit_put_answer(u_char *start, ngx_http_xdplimit_question_t *question)
{
	ngx_http_request_t *r = question->request;
	ngx_msec_int_t ms = upstream_ms(r);
	u_char *at = begin_message(start, SPOP_UNACKNOWLEDGED, SPOP_ANSWER, 3);

	at = spop_put_name(at, "ticket", SPOP_BINARY);
	at = spop_put_text(at, question->ticket.data, question->ticket.len);
	at = spop_put_integer(at, "status", r->err_status ? r->err_status : r->headers_out.status);
	at = ms < 0 ? spop_put_name(at, "ms", SPOP_NULL) : spop_put_integer(at, "ms", ms);
	return spop_end_frame(start, at);
}

static ngx_int_t keep(ngx_http_request_t *r, struct spop_text text, ngx_str_t *copy)
{
	copy->data = ngx_pnalloc(r->pool, text.length);
	if (!copy->data)
		return NGX_ERROR;
	copy->len = text.length;
	ngx_memcpy(copy->data, text.bytes, text.length);
	return NGX_OK;
}

/* Whether it is printable ASCII, from @least up. */
static bool is_printable(struct spop_text text, u_char least)
{
	for (size_t i = 0; i < text.length; i++)
		if (text.bytes[i] < least || text.bytes[i] > '~')
			return false;
	return true;
}

/* HAProxy allows no hyphen in the name of a variable, so the gate writes Retry_After. */
static ngx_int_t keep_header(ngx_http_xdplimit_question_t *question, struct spop_text name,
			     struct spop_text value)
{
	ngx_http_request_t *r = question->request;
	ngx_keyval_t *header;

	if (!is_printable(name, 'A') || !is_printable(value, ' '))
		return NGX_DECLINED;
	if (!question->headers.elts &&
	    ngx_array_init(&question->headers, r->pool, USUAL_HEADERS, sizeof(*header)) != NGX_OK)
		return NGX_ERROR;
	header = ngx_array_push(&question->headers);
	if (!header || keep(r, name, &header->key) != NGX_OK)
		return NGX_ERROR;
	for (size_t i = 0; i < name.length; i++)
		if (header->key.data[i] == '_')
			header->key.data[i] = '-';
	return keep(r, value, &header->value);
}

/* Returns false for nonsense. */
static bool next_variable(struct spop_reader *in, struct spop_text *name, struct spop_value *value)
{
	if (spop_read_byte(in) != SPOP_SET_VAR || spop_read_byte(in) != SPOP_SET_VAR_ARGUMENTS ||
	    spop_read_byte(in) != SPOP_SCOPE_TRANSACTION)
		return false;
	*name = spop_read_text(in);
	*value = spop_read_value(in);
	return !in->failed && name->length;
}

u_char *ngx_http_xdplimit_put_unused(u_char *start, struct spop_reader *variables)
{
	struct spop_value value;
	struct spop_text name;
	u_char *at;

	while (next_variable(variables, &name, &value)) {
		if (!spop_text_is(name, "ticket") ||
		    value.text.length > NGX_HTTP_XDPLIMIT_MAX_TICKET_BYTES)
			continue;
		at = begin_message(start, SPOP_UNACKNOWLEDGED, SPOP_ANSWER, 1);
		at = spop_put_name(at, "ticket", SPOP_BINARY);
		return spop_end_frame(start,
				      spop_put_text(at, value.text.bytes, value.text.length));
	}
	return start;
}

static ngx_int_t read_variable(struct spop_reader *in, ngx_http_xdplimit_question_t *question)
{
	struct spop_value value;
	struct spop_text name;

	if (!next_variable(in, &name, &value))
		return NGX_DECLINED;
	question->is_held |= spop_text_is(name, SPOP_HELD);
	question->is_urgent |= spop_text_is(name, "urgent");
	if (spop_text_is(name, "verdict"))
		return keep(question->request, value.text, &question->verdict);
	if (spop_text_is(name, "body"))
		return keep(question->request, value.text, &question->body);
	if (spop_text_is(name, "ticket") && value.text.length <= NGX_HTTP_XDPLIMIT_MAX_TICKET_BYTES)
		return keep(question->request, value.text, &question->ticket);
	if (spop_text_is(name, "status")) {
		question->status = value.number;
		if (value.number < MIN_REFUSAL_STATUS || value.number > MAX_REFUSAL_STATUS)
			return NGX_DECLINED;
	}
	if (name.bytes[0] >= 'A' && name.bytes[0] <= 'Z')
		return keep_header(question, name, value.text);
	return NGX_OK;
}

ngx_int_t ngx_http_xdplimit_read_verdict(struct spop_reader *in,
					 ngx_http_xdplimit_question_t *question)
{
	ngx_http_xdplimit_question_t before = *question;
	ngx_int_t rc = NGX_OK;

	question->is_held = false;
	while (rc == NGX_OK && spop_has_more(in))
		rc = read_variable(in, question);
	if (rc == NGX_OK && question->is_held == (question->verdict.len > 0))
		rc = NGX_DECLINED;
	if (rc != NGX_OK)
		*question = before;
	return rc;
}
