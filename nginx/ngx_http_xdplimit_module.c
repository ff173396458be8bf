/* The directive, the variable, and a request's way through nginx's phases. */
#include "ngx_http_xdplimit.h"

typedef struct {
	ngx_array_t links; /* a pointer for each address that the configuration names */
} ngx_http_xdplimit_main_conf_t;

typedef struct {
	ngx_http_xdplimit_link_t *link; /* NULL for off */
} ngx_http_xdplimit_loc_conf_t;

/* How the realip module's settings for a location begin, which no header of nginx declares. */
typedef struct {
	ngx_array_t *from;
	ngx_uint_t type;
	ngx_uint_t hash;
} ngx_http_xdplimit_realip_t;

extern ngx_module_t ngx_http_xdplimit_module;

static ngx_module_t *realip_module;
/* Past the site's own filters, whose Content-Security-Policy would stop the challenge. */
static ngx_http_output_header_filter_pt send_header;
static ngx_http_output_body_filter_pt send_body;

static void on_request_end(void *question)
{
	ngx_http_xdplimit_withdraw(question);
}

/* An internal redirect wipes the request's contexts, but not the cleanups of its pool. */
static ngx_http_xdplimit_question_t *question_of(ngx_http_request_t *r)
{
	for (ngx_pool_cleanup_t *cleanup = r->pool->cleanup; cleanup; cleanup = cleanup->next)
		if (cleanup->handler == on_request_end)
			return cleanup->data;
	return NULL;
}

static ngx_http_xdplimit_question_t *ask(ngx_http_request_t *r, ngx_http_xdplimit_link_t *link)
{
	ngx_pool_cleanup_t *cleanup =
		ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_xdplimit_question_t));
	ngx_http_xdplimit_question_t *question;

	if (!cleanup)
		return NULL;
	question = cleanup->data;
	*question = (ngx_http_xdplimit_question_t){ .request = r, .link = link };
	cleanup->handler = on_request_end;
	ngx_http_xdplimit_ask(question);
	return question;
}

static ngx_int_t add_headers(ngx_http_request_t *r, ngx_array_t *headers)
{
	ngx_keyval_t *given = headers->elts;

	for (ngx_uint_t i = 0; i < headers->nelts; i++) {
		ngx_table_elt_t *header = ngx_list_push(&r->headers_out.headers);

		if (!header)
			return NGX_ERROR;
		*header = (ngx_table_elt_t){ .hash = 1,
					     .key = given[i].key,
					     .value = given[i].value };
	}
	return NGX_OK;
}

static ngx_int_t send_refusal(ngx_http_request_t *r, ngx_http_xdplimit_question_t *question)
{
	ngx_chain_t body = { ngx_calloc_buf(r->pool), NULL };
	ngx_int_t rc;

	/* A client that waits to be asked for its body is not asked, and cannot send another. */
	if (r->headers_in.expect) {
		r->expect_tested = 1;
		r->keepalive = 0;
	}
	rc = ngx_http_discard_request_body(r);
	if (rc != NGX_OK)
		return rc;
	/* This may be on the way to an error page, which has left its own status and headers. */
	ngx_http_clean_header(r);
	r->err_status = 0;
	r->headers_out.status = question->status;
	r->headers_out.content_length_n = (off_t)question->body.len;
	if (!body.buf || add_headers(r, &question->headers) != NGX_OK)
		return NGX_ERROR;
	rc = send_header(r);
	if (rc == NGX_ERROR || rc > NGX_OK || r->header_only)
		return rc;
	body.buf->pos = question->body.data;
	body.buf->last = question->body.len ? question->body.data + question->body.len : NULL;
	body.buf->memory = question->body.len > 0;
	body.buf->last_buf = 1;
	return send_body(r, &body);
}

/* nginx calls this again at each write event of a request that waits. */
static ngx_int_t check(ngx_http_request_t *r)
{
	ngx_http_xdplimit_loc_conf_t *conf =
		ngx_http_get_module_loc_conf(r, ngx_http_xdplimit_module);
	ngx_http_xdplimit_question_t *question;

	if (!conf->link || r != r->main)
		return NGX_DECLINED;
	question = question_of(r);
	if (!question)
		question = ask(r, conf->link);
	if (!question)
		return NGX_HTTP_INTERNAL_SERVER_ERROR;
	if (!question->verdict.len)
		return NGX_DONE;
	if (r->connection->error)
		return NGX_HTTP_CLIENT_CLOSED_REQUEST;
	if (!question->status || r->header_sent)
		return NGX_DECLINED;
	ngx_http_finalize_request(r, send_refusal(r, question));
	return NGX_DONE;
}

/* realip acts on a server's settings as the request arrives, but on a location's only later. */
static bool has_own_realip(ngx_http_request_t *r)
{
	ngx_http_core_srv_conf_t *server = ngx_http_get_module_srv_conf(r, ngx_http_core_module);

	return realip_module && ngx_memcmp(r->loc_conf[realip_module->ctx_index],
					   server->ctx->loc_conf[realip_module->ctx_index],
					   sizeof(ngx_http_xdplimit_realip_t)) != 0;
}

/* As soon as the location is known: before its `return`, its `if` and all its access checks. */
static ngx_int_t check_early(ngx_http_request_t *r)
{
	return has_own_realip(r) ? NGX_DECLINED : check(r);
}

/* Once: with the header, or else when the request ends. */
static ngx_int_t report(ngx_http_request_t *r)
{
	ngx_http_xdplimit_question_t *question = r == r->main ? question_of(r) : NULL;

	if (question && question->ticket.len) {
		ngx_http_xdplimit_report(question);
		question->ticket.len = 0;
	}
	return NGX_OK;
}

/* What follows the header goes at the client's pace, as a download or a WebSocket does. */
static ngx_int_t filter_header(ngx_http_request_t *r)
{
	report(r);
	return send_header(r);
}

static ngx_int_t get_verdict(ngx_http_request_t *r, ngx_http_variable_value_t *value,
			     uintptr_t data)
{
	ngx_http_xdplimit_question_t *question = question_of(r);

	*value = (ngx_http_variable_value_t){ .no_cacheable = 1, .not_found = 1 };
	if (question && question->verdict.len) {
		value->not_found = 0;
		value->valid = 1;
		value->data = question->verdict.data;
		value->len = question->verdict.len;
	}
	return NGX_OK;
}

static char *set_gate(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
	ngx_http_xdplimit_main_conf_t *all =
		ngx_http_conf_get_module_main_conf(cf, ngx_http_xdplimit_module);
	ngx_str_t *address = (ngx_str_t *)cf->args->elts + 1;
	ngx_http_xdplimit_loc_conf_t *conf = data;

	if (conf->link != NGX_CONF_UNSET_PTR)
		return "is duplicate";
	conf->link = NULL;
	if (!ngx_strcasecmp(address->data, (u_char *)"off"))
		return NGX_CONF_OK;
	conf->link = ngx_http_xdplimit_link_find(cf, &all->links, address);
	return conf->link ? NGX_CONF_OK : NGX_CONF_ERROR;
}

static ngx_int_t add_variable(ngx_conf_t *cf)
{
	static ngx_str_t name = ngx_string("xdplimit_verdict");
	ngx_http_variable_t *variable = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOCACHEABLE);

	if (!variable)
		return NGX_ERROR;
	variable->get_handler = get_verdict;
	return NGX_OK;
}

/* A phase runs the handler that was added last before the others. */
static ngx_int_t add_handler(ngx_conf_t *cf, ngx_http_phases phase, ngx_http_handler_pt handler,
			     bool runs_last)
{
	ngx_http_core_main_conf_t *core =
		ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
	ngx_array_t *handlers = &core->phases[phase].handlers;
	ngx_http_handler_pt *place = ngx_array_push(handlers);

	if (!place)
		return NGX_ERROR;
	for (; runs_last && place != handlers->elts; place--)
		place[0] = place[-1];
	*place = handler;
	return NGX_OK;
}

static ngx_int_t install(ngx_conf_t *cf)
{
	ngx_http_xdplimit_main_conf_t *all =
		ngx_http_conf_get_module_main_conf(cf, ngx_http_xdplimit_module);

	if (!all->links.nelts)
		return NGX_OK;
	send_header = ngx_http_top_header_filter;
	send_body = ngx_http_top_body_filter;
	ngx_http_top_header_filter = filter_header;
	realip_module = NULL;
	for (ngx_module_t **module = cf->cycle->modules; *module; module++)
		if (!ngx_strcmp((*module)->name, "ngx_http_realip_module"))
			realip_module = *module;
	if (add_handler(cf, NGX_HTTP_REWRITE_PHASE, check_early, false) != NGX_OK ||
	    add_handler(cf, NGX_HTTP_PREACCESS_PHASE, check, true) != NGX_OK)
		return NGX_ERROR;
	return add_handler(cf, NGX_HTTP_LOG_PHASE, report, false);
}

static void *create_main_conf(ngx_conf_t *cf)
{
	ngx_http_xdplimit_main_conf_t *all = ngx_pcalloc(cf->pool, sizeof(*all));

	if (!all || ngx_array_init(&all->links, cf->pool, 1, sizeof(void *)) != NGX_OK)
		return NULL;
	return all;
}

static void *create_loc_conf(ngx_conf_t *cf)
{
	ngx_http_xdplimit_loc_conf_t *conf = ngx_palloc(cf->pool, sizeof(*conf));

	if (conf)
		conf->link = NGX_CONF_UNSET_PTR;
	return conf;
}

static char *merge_loc_conf(ngx_conf_t *cf, void *parent, void *child)
{
	ngx_http_xdplimit_loc_conf_t *outer = parent, *conf = child;

	ngx_conf_merge_ptr_value(conf->link, outer->link, NULL);
	return NGX_CONF_OK;
}

/* None for the processes that only tend the cache. */
static ngx_array_t links_of(ngx_cycle_t *cycle)
{
	ngx_http_xdplimit_main_conf_t *all =
		ngx_http_cycle_get_module_main_conf(cycle, ngx_http_xdplimit_module);

	if (!all || ngx_process == NGX_PROCESS_HELPER)
		return (ngx_array_t){ 0 };
	return all->links;
}

static ngx_int_t start_links(ngx_cycle_t *cycle)
{
	ngx_array_t links = links_of(cycle);

	for (ngx_uint_t i = 0; i < links.nelts; i++)
		ngx_http_xdplimit_link_start(((ngx_http_xdplimit_link_t **)links.elts)[i], cycle);
	return NGX_OK;
}

static void stop_links(ngx_cycle_t *cycle)
{
	ngx_array_t links = links_of(cycle);

	for (ngx_uint_t i = 0; i < links.nelts; i++)
		ngx_http_xdplimit_link_stop(((ngx_http_xdplimit_link_t **)links.elts)[i]);
}

static ngx_command_t commands[] = {
	{ ngx_string("xdplimit"),
	  NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF | NGX_CONF_TAKE1, set_gate,
	  NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },
	ngx_null_command,
};

static ngx_http_module_t context = {
	.preconfiguration = add_variable,
	.postconfiguration = install,
	.create_main_conf = create_main_conf,
	.create_loc_conf = create_loc_conf,
	.merge_loc_conf = merge_loc_conf,
};

ngx_module_t ngx_http_xdplimit_module = {
	NGX_MODULE_V1,
	.ctx = &context,
	.commands = commands,
	.type = NGX_HTTP_MODULE,
	.init_process = start_links,
	.exit_process = stop_links,
};
