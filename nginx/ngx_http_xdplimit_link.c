/*
 * A worker's one connection to a gate. The questions of each turn of the event loop leave in one
 * write, and the gate answers them in order. Its answer may be that a request is held for the
 * origin; the verdict then comes later, out of order.
 *
 * A request waits for as long as the gate keeps answering, however long the queue. It passes
 * unchecked only if the gate is gone, which a refused connection shows, or has stalled.
 */
#include "ngx_http_xdplimit.h"

#define TICK_MS 100
#define IDLE_TICK_MS 1000
/*
 * The gate has stalled if questions wait for so many ticks with no answer to any. Ticks are counted
 * and not timed: each follows a look at the socket, so a pause of nginx itself counts only once.
 */
#define STALL_TICKS 15
/* The gate holds no request for this long. */
#define HELD_STALL_TICKS 150
/* A connection to a stalled gate is made again after so many, in case its other end is lost. */
#define REDIAL_TICKS 50
/* A gate that ends more connections in a row, with no verdict between, is as good as gone. */
#define MAX_LOSSES 3
/*
 * An exchange costs as much as ten questions. So a worker that asks BUSY_QUESTIONS in a tick holds
 * them until it has GATHERED_QUESTIONS, or for GATHER_MS. nginx's clock is coarse, so one wait may
 * end early. If two in a row run out, as when a few clients each wait for their answer, it holds
 * none for UNGATHERED_TICKS.
 */
#define BUSY_QUESTIONS 2000
#define GATHERED_QUESTIONS 32
#define GATHER_MS 2
#define UNGATHERED_TICKS 10
#define BUFFER_BYTES (SPOP_LENGTH_BYTES + SPOP_MAX_FRAME_BYTES)
/* No more is written ahead, so that the gate never hears of most clients that leave at once. */
#define BATCH_BYTES 65536
/* The fewest that nginx takes for a zone. */
#define ZONE_PAGES 8
/* Of the frame that opens each connection. Its ACK shows that a gate is there and at work. */
#define GREETING_ID 1

struct ngx_http_xdplimit_link_s {
	ngx_str_t name;
	ngx_addr_t *address;
	/* In shared memory, so that it outlives reloads: what passed and has not been reported. */
	ngx_atomic_t *unchecked;

	ngx_connection_t *connection;
	ngx_queue_t unsent, sent, held;
	uint64_t last_id;
	ngx_buf_t *in, *out;
	ngx_event_t flush, tick;
	ngx_log_t quiet; /* nginx would log each failed connection, which may be one a request */
	ngx_uint_t asked, gathered; /* since the last tick, and since the last flush */
	ngx_uint_t ungathered_ticks;
	ngx_uint_t silent_ticks, held_ticks;
	ngx_uint_t losses; /* of connections, since the last verdict or quiet tick */

	bool gathers, waited_in_vain;
	bool connected; /* the other end has taken bytes */
	bool greeted;	/* and has answered */
	bool stalled;	/* nothing waits for it until it answers a greeting */
	bool starved;	/* nginx has no descriptor or connection to spare */
	bool failing;	/* the error log has been told */
};

static ngx_str_t unchecked = ngx_string("unchecked");
static ngx_str_t unasked = ngx_string("unasked");

static ngx_http_xdplimit_question_t *question_at(ngx_queue_t *place)
{
	return ngx_queue_data(place, ngx_http_xdplimit_question_t, queue);
}

static ngx_http_xdplimit_question_t *first_of(ngx_queue_t *queue)
{
	return ngx_queue_empty(queue) ? NULL : question_at(ngx_queue_head(queue));
}

static bool has_questions(ngx_http_xdplimit_link_t *link)
{
	return !ngx_queue_empty(&link->unsent) || !ngx_queue_empty(&link->sent);
}

/* A worker that is shutting down stays for as long as it has a timer that cannot be cancelled. */
static bool is_idle(ngx_http_xdplimit_link_t *link)
{
	return !has_questions(link) && ngx_queue_empty(&link->held);
}

static void keep_ticking(ngx_http_xdplimit_link_t *link)
{
	ngx_event_t *tick = &link->tick;

	tick->cancelable = is_idle(link);
	if (!tick->timer_set || (ngx_msec_int_t)(tick->timer.key - ngx_current_msec) > TICK_MS)
		ngx_add_timer(tick, TICK_MS);
}

static void resume(ngx_http_xdplimit_question_t *question)
{
	ngx_http_request_t *r = question->request;

	ngx_http_xdplimit_withdraw(question);
	if (r->read_event_handler == ngx_http_test_reading)
		r->read_event_handler = ngx_http_block_reading;
	ngx_post_event(r->connection->write, &ngx_posted_events);
}

/* As limit_req does when it delays one, nginx looks out for the client's leaving. */
static void hold(ngx_http_xdplimit_question_t *question)
{
	ngx_http_request_t *r = question->request;

	ngx_queue_remove(&question->queue);
	ngx_queue_insert_tail(&question->link->held, &question->queue);
	r->read_event_handler = ngx_http_test_reading;
	if (r->connection->read->ready) {
		ngx_post_event(r->connection->read, &ngx_posted_events);
	}
}

static void ask_again(ngx_http_xdplimit_link_t *link, ngx_queue_t *questions)
{
	while (!ngx_queue_empty(questions)) {
		ngx_queue_t *last = ngx_queue_last(questions);

		ngx_queue_remove(last);
		ngx_queue_insert_head(&link->unsent, last);
	}
}

static void pass_unchecked(ngx_http_xdplimit_question_t *question)
{
	question->verdict = unchecked;
	ngx_atomic_fetch_add(question->link->unchecked, 1);
}

static void refuse_unasked(ngx_http_xdplimit_question_t *question, ngx_uint_t status)
{
	question->verdict = unasked;
	question->status = status;
}

/* The open questions will be asked again, on the next connection. */
static void hang_up(ngx_http_xdplimit_link_t *link)
{
	if (link->connection)
		ngx_close_connection(link->connection);
	link->connection = NULL;
	link->connected = link->greeted = false;
	link->in->pos = link->in->last = link->in->start;
	link->out->pos = link->out->last = link->out->start;
	link->held_ticks = 0;
	ask_again(link, &link->sent);
	ask_again(link, &link->held);
}

/* With @stalled, later requests do not try the gate either. */
static void give_up(ngx_http_xdplimit_link_t *link, bool stalled, const char *why)
{
	ngx_http_xdplimit_question_t *question;

	hang_up(link);
	link->stalled = stalled;
	link->silent_ticks = link->losses = 0;
	while ((question = first_of(&link->unsent))) {
		if (!link->failing)
			ngx_log_error(NGX_LOG_ERR, link->tick.log, 0,
				      "xdplimit: the gate at %V %s; requests pass unchecked",
				      &link->name, why);
		link->failing = true;
		pass_unchecked(question);
		resume(question);
	}
}

/* Each change of policy ends the connection, while the gate's socket stays and takes the next. */
static void on_lost(ngx_http_xdplimit_link_t *link)
{
	if (!link->connected) {
		give_up(link, false, "cannot be reached");
	} else if (++link->losses > MAX_LOSSES) {
		give_up(link, false, "hangs up, as on a peer that it does not trust");
	} else {
		hang_up(link);
		ngx_post_event(&link->flush, &ngx_posted_events);
	}
}

static void report_unchecked(ngx_http_xdplimit_link_t *link)
{
	ngx_atomic_uint_t count = *link->unchecked;

	if (link->greeted && count && link->out->last - link->out->start < BATCH_BYTES &&
	    ngx_atomic_cmp_set(link->unchecked, count, 0))
		link->out->last =
			ngx_http_xdplimit_put_module(link->out->last, SPOP_UNACKNOWLEDGED, count);
}

static void on_greeted(ngx_http_xdplimit_link_t *link)
{
	if (link->failing)
		ngx_log_error(NGX_LOG_NOTICE, link->tick.log, 0,
			      "xdplimit: the gate at %V answers again", &link->name);
	if (link->stalled)
		link->silent_ticks = 0;
	link->greeted = true;
	link->stalled = link->failing = false;
	report_unchecked(link);
	ngx_post_event(&link->flush, &ngx_posted_events);
}

static bool has_room(ngx_http_xdplimit_link_t *link)
{
	return link->out->end - link->out->last >=
	       SPOP_OVERHEAD_BYTES + NGX_HTTP_XDPLIMIT_MAX_TICKET_BYTES;
}

/* Its client has left. The gate must not go on counting it as in flight. */
static void give_back(ngx_http_xdplimit_link_t *link, struct spop_frame *frame)
{
	if (!has_room(link))
		return;
	link->out->last = ngx_http_xdplimit_put_unused(link->out->last, &frame->payload);
	ngx_post_event(&link->flush, &ngx_posted_events);
}

/* The gate mostly lets go the oldest or the newest, so this looks from both ends. */
static ngx_http_xdplimit_question_t *find_held(ngx_http_xdplimit_link_t *link, uint64_t id)
{
	ngx_queue_t *older = ngx_queue_head(&link->held), *newer = ngx_queue_last(&link->held);

	for (; older != ngx_queue_sentinel(&link->held); older = older->next, newer = newer->prev) {
		ngx_http_xdplimit_question_t *a = question_at(older), *b = question_at(newer);

		if (a->id > id || b->id < id)
			break;
		if (a->id == id || b->id == id)
			return a->id == id ? a : b;
	}
	return NULL;
}

/* Returns false for nonsense. */
static bool on_frame(ngx_http_xdplimit_link_t *link, struct spop_frame *frame)
{
	ngx_http_xdplimit_question_t *question = first_of(&link->sent);
	ngx_int_t rc;

	if (!link->greeted && frame->type == SPOP_AGENT_HELLO)
		return true;
	if (frame->type != SPOP_ACK || frame->id > link->last_id ||
	    link->greeted != (frame->id > GREETING_ID))
		return false;
	if (!link->greeted) {
		on_greeted(link);
		return true;
	}
	link->silent_ticks = link->held_ticks = link->losses = 0;
	if (!question || frame->id < question->id)
		question = find_held(link, frame->id);
	if (!question) {
		give_back(link, frame);
		return true;
	}
	if (frame->id > question->id)
		return false;
	rc = ngx_http_xdplimit_read_verdict(&frame->payload, question);
	if (rc == NGX_DECLINED)
		return false;
	if (rc == NGX_ERROR)
		refuse_unasked(question, NGX_HTTP_INTERNAL_SERVER_ERROR);
	if (question->verdict.len)
		resume(question);
	else
		hold(question);
	return true;
}

/* Returns false for nonsense. Keeps the start of a frame that has not all come. */
static bool read_frames(ngx_http_xdplimit_link_t *link)
{
	struct spop_reader in = { link->in->start, link->in->last, false };
	struct spop_frame frame;

	while (spop_read_frame(&in, &frame))
		if (!on_frame(link, &frame))
			return false;
	link->in->last = ngx_movemem(link->in->start, in.at, in.end - in.at);
	return !in.failed;
}

static void on_readable(ngx_event_t *event)
{
	ngx_connection_t *c = event->data;
	ngx_http_xdplimit_link_t *link = c->data;
	ssize_t size = 0;

	while (event->ready && size != NGX_AGAIN) {
		size = c->recv(c, link->in->last, link->in->end - link->in->last);
		if (!size || size == NGX_ERROR) {
			on_lost(link);
			return;
		}
		link->in->last += ngx_max(size, 0);
		if (!read_frames(link)) {
			give_up(link, true, "does not answer as a gate does");
			return;
		}
	}
	link->tick.cancelable = is_idle(link);
	if (ngx_handle_read_event(event, 0) != NGX_OK)
		hang_up(link);
}

static void write_questions(ngx_http_xdplimit_link_t *link)
{
	ngx_http_xdplimit_question_t *question;
	ngx_buf_t *out = link->out;

	while ((question = first_of(&link->unsent)) && out->last - out->start < BATCH_BYTES) {
		question->id = ++link->last_id;
		if (ngx_http_xdplimit_request_room(question->request) > SPOP_MAX_FRAME_BYTES) {
			refuse_unasked(question, NGX_HTTP_BAD_REQUEST);
			resume(question);
			continue;
		}
		out->last = ngx_http_xdplimit_put_request(out->last, question);
		ngx_queue_remove(&question->queue);
		ngx_queue_insert_tail(&link->sent, &question->queue);
	}
}

static void on_writable(ngx_event_t *event)
{
	ngx_connection_t *c = event->data;
	ngx_http_xdplimit_link_t *link = c->data;
	ngx_buf_t *out = link->out;

	for (write_questions(link); out->pos < out->last; write_questions(link)) {
		ssize_t size = c->send(c, out->pos, out->last - out->pos);

		if (size == NGX_ERROR) {
			on_lost(link);
			return;
		}
		if (size <= 0)
			break;
		link->connected = true;
		out->pos += size;
		if (out->pos == out->last)
			out->pos = out->last = out->start;
	}
	if (ngx_handle_write_event(event, 0) != NGX_OK)
		hang_up(link);
}

static void dial(ngx_http_xdplimit_link_t *link)
{
	ngx_peer_connection_t peer = { .sockaddr = link->address->sockaddr,
				       .socklen = link->address->socklen,
				       .name = &link->name,
				       .get = ngx_event_get_peer,
				       .log = &link->quiet };
	ngx_int_t rc = ngx_event_connect_peer(&peer);
	ngx_connection_t *c = peer.connection;
	u_char *at;

	link->starved = rc == NGX_ERROR;
	if (rc == NGX_DECLINED)
		on_lost(link);
	if (rc != NGX_OK && rc != NGX_AGAIN)
		return;
	c->data = link;
	c->read->handler = on_readable;
	c->write->handler = on_writable;
	if (peer.sockaddr->sa_family != AF_UNIX)
		ngx_tcp_nodelay(c);
	link->connection = c;
	at = spop_put_hello(link->out->start, SPOP_HELLO, SPOP_MAX_FRAME_BYTES);
	link->out->last = ngx_http_xdplimit_put_module(at, GREETING_ID, 0);
}

static void on_flush(ngx_event_t *event)
{
	ngx_http_xdplimit_link_t *link = event->data;

	if (event->timedout && link->waited_in_vain) {
		link->gathers = false;
		link->ungathered_ticks = UNGATHERED_TICKS;
	}
	link->waited_in_vain = event->timedout;
	if (event->timer_set) {
		ngx_del_timer(event);
	}
	event->timedout = 0;
	link->gathered = 0;
	if (!link->connection)
		dial(link);
	if (link->connection)
		on_writable(link->connection->write);
}

/* A shortage in nginx is load, and load must not open the gate. */
static void refuse_starved(ngx_http_xdplimit_link_t *link)
{
	ngx_http_xdplimit_question_t *question;

	ngx_log_error(NGX_LOG_ERR, link->tick.log, 0,
		      "xdplimit: no connection or descriptor is left for the gate at %V; raise "
		      "worker_connections and worker_rlimit_nofile",
		      &link->name);
	link->silent_ticks = 0;
	while ((question = first_of(&link->unsent))) {
		refuse_unasked(question, NGX_HTTP_SERVICE_UNAVAILABLE);
		resume(question);
	}
}

static void on_tick(ngx_event_t *event)
{
	ngx_http_xdplimit_link_t *link = event->data;

	if (has_questions(link) || link->stalled)
		link->silent_ticks++;
	else
		link->silent_ticks = link->losses = 0;

	if (link->silent_ticks > (link->stalled ? REDIAL_TICKS : STALL_TICKS)) {
		if (link->starved)
			refuse_starved(link);
		else
			give_up(link, true, "does not answer");
	}
	if (!ngx_queue_empty(&link->held) && ++link->held_ticks > HELD_STALL_TICKS)
		give_up(link, true, "does not answer");
	if (link->ungathered_ticks)
		link->ungathered_ticks--;
	link->gathers = link->asked >= BUSY_QUESTIONS && !link->ungathered_ticks;
	link->asked = 0;
	report_unchecked(link);
	on_flush(&link->flush);
	event->cancelable = is_idle(link);
	ngx_add_timer(event, !is_idle(link) || link->stalled ? TICK_MS : IDLE_TICK_MS);
}

static void flush_soon(ngx_http_xdplimit_link_t *link)
{
	if (!link->gathers || link->gathered >= GATHERED_QUESTIONS) {
		ngx_post_event(&link->flush, &ngx_posted_events);
	} else if (!link->flush.timer_set) {
		ngx_add_timer(&link->flush, GATHER_MS);
	}
}

void ngx_http_xdplimit_ask(ngx_http_xdplimit_question_t *question)
{
	ngx_http_xdplimit_link_t *link = question->link;

	ngx_queue_init(&question->queue);
	if (link->stalled) {
		pass_unchecked(question);
		return;
	}
	ngx_queue_insert_tail(&link->unsent, &question->queue);
	if (++link->asked == BUSY_QUESTIONS)
		link->gathers = !link->ungathered_ticks;
	link->gathered++;
	flush_soon(link);
	keep_ticking(link);
}

void ngx_http_xdplimit_withdraw(ngx_http_xdplimit_question_t *question)
{
	ngx_queue_remove(&question->queue);
	ngx_queue_init(&question->queue);
}

/* Unless it is urgent, it leaves with the next questions or tick. It is lost if the gate is behind.
 */
void ngx_http_xdplimit_report(ngx_http_xdplimit_question_t *question)
{
	ngx_http_xdplimit_link_t *link = question->link;

	if (!link->greeted || !has_room(link))
		return;
	link->out->last = ngx_http_xdplimit_put_answer(link->out->last, question);
	if (question->is_urgent)
		flush_soon(link);
	keep_ticking(link);
}

static ngx_int_t init_zone(ngx_shm_zone_t *zone, void *old)
{
	ngx_http_xdplimit_link_t *link = zone->data;
	ngx_slab_pool_t *pool = (ngx_slab_pool_t *)zone->shm.addr;

	if (!pool->data)
		pool->data = ngx_slab_calloc(pool, sizeof(*link->unchecked));
	link->unchecked = pool->data;
	return link->unchecked ? NGX_OK : NGX_ERROR;
}

static ngx_int_t add_zone(ngx_conf_t *cf, ngx_http_xdplimit_link_t *link)
{
	extern ngx_module_t ngx_http_xdplimit_module;
	ngx_shm_zone_t *zone = ngx_shared_memory_add(cf, &link->name, ZONE_PAGES * ngx_pagesize,
						     &ngx_http_xdplimit_module);

	if (!zone)
		return NGX_ERROR;
	zone->init = init_zone;
	zone->data = link;
	return NGX_OK;
}

/* The policy writes a Unix socket as its path, and nginx with "unix:" before it. */
static ngx_addr_t *parse_address(ngx_conf_t *cf, ngx_str_t *address)
{
	ngx_url_t url = { .url = *address };

	if (address->data[0] == '/') {
		url.url.data = ngx_pnalloc(cf->pool, address->len + sizeof("unix:"));
		if (!url.url.data)
			return NULL;
		url.url.len = ngx_sprintf(url.url.data, "unix:%V", address) - url.url.data;
	}
	if (ngx_parse_url(cf->pool, &url) == NGX_OK && (url.family == AF_UNIX || !url.no_port))
		return &url.addrs[0];
	ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
			   "xdplimit takes \"off\" or the policy's gate.listen, such as "
			   "127.0.0.1:8430 or a socket's path, and not \"%V\" (%s)",
			   address, url.err ? url.err : "no port");
	return NULL;
}

ngx_http_xdplimit_link_t *ngx_http_xdplimit_link_find(ngx_conf_t *cf, ngx_array_t *links,
						      ngx_str_t *address)
{
	ngx_http_xdplimit_link_t **known = links->elts, *link;

	for (ngx_uint_t i = 0; i < links->nelts; i++)
		if (!ngx_strcmp(known[i]->name.data, address->data))
			return known[i];
	known = ngx_array_push(links);
	link = ngx_pcalloc(cf->pool, sizeof(*link));
	if (!known || !link)
		return NULL;
	*known = link;
	link->name = *address;
	link->address = parse_address(cf, address);
	link->in = ngx_create_temp_buf(cf->pool, BUFFER_BYTES);
	link->out = ngx_create_temp_buf(cf->pool, BATCH_BYTES + BUFFER_BYTES);
	if (!link->address || !link->in || !link->out || add_zone(cf, link) != NGX_OK)
		return NULL;
	return link;
}

/* It connects at once, so that a flood cannot take the connection that it needs. */
void ngx_http_xdplimit_link_start(ngx_http_xdplimit_link_t *link, ngx_cycle_t *cycle)
{
	ngx_queue_init(&link->unsent);
	ngx_queue_init(&link->sent);
	ngx_queue_init(&link->held);
	link->last_id = GREETING_ID;
	link->quiet = *cycle->log;
	link->quiet.log_level = NGX_LOG_EMERG;
	link->flush = (ngx_event_t){ .handler = on_flush, .data = link, .log = cycle->log };
	link->tick = (ngx_event_t){ .handler = on_tick, .data = link, .log = cycle->log };
	on_tick(&link->tick);
}

void ngx_http_xdplimit_link_stop(ngx_http_xdplimit_link_t *link)
{
	ngx_connection_t *c = link->connection;

	if (link->greeted && link->out->pos < link->out->last)
		c->send(c, link->out->pos, link->out->last - link->out->pos);
	hang_up(link);
}
