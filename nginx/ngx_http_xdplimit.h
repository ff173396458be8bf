/*
 * nginx asks xdplimit's gate about each request, and sends the refusals that it is given. Limits,
 * passes and pages are all the service's.
 *
 *   module.c  the directive, the variable, and a request's way through nginx's phases
 *   link.c    a worker's connection to the gate, and what happens when there is none
 *   frames.c  requests to frames, and frames to verdicts
 */
#pragma once

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include "spop.h"

typedef struct ngx_http_xdplimit_link_s ngx_http_xdplimit_link_t;

/* A request has one at most, however often it is redirected inside nginx. */
typedef struct {
	ngx_http_request_t *request;
	ngx_http_xdplimit_link_t *link;
	ngx_queue_t queue; /* its place in one of the link's, while it has no verdict */
	uint64_t id;

	ngx_str_t verdict;   /* empty while it waits */
	ngx_uint_t status;   /* of a refusal, or 0 */
	ngx_array_t headers; /* of a refusal: ngx_keyval_t */
	ngx_str_t body;
	ngx_str_t ticket; /* if the gate wants to hear of the answer, what to tell it with */
	bool is_urgent;	  /* other requests may be waiting for it to hear */
	bool is_held;	  /* the gate has it wait for the origin */
} ngx_http_xdplimit_question_t;

/* link.c */

/* The one for @address in this configuration, from @links or added to them. NULL after an error. */
ngx_http_xdplimit_link_t *ngx_http_xdplimit_link_find(ngx_conf_t *cf, ngx_array_t *links,
						      ngx_str_t *address);
void ngx_http_xdplimit_link_start(ngx_http_xdplimit_link_t *link, ngx_cycle_t *cycle);
void ngx_http_xdplimit_link_stop(ngx_http_xdplimit_link_t *link);

/* Gives it a verdict at once, or later, and then posts its request's write event. */
void ngx_http_xdplimit_ask(ngx_http_xdplimit_question_t *question);
/* For one whose request is ending. */
void ngx_http_xdplimit_withdraw(ngx_http_xdplimit_question_t *question);
void ngx_http_xdplimit_report(ngx_http_xdplimit_question_t *question);

/* frames.c. Those that write need the room that is named, and return the end. */

/* SPOP_OVERHEAD_BYTES. With @id, the gate acknowledges it. */
u_char *ngx_http_xdplimit_put_module(u_char *start, uint64_t id, uint64_t unchecked);

size_t ngx_http_xdplimit_request_room(ngx_http_request_t *r);
u_char *ngx_http_xdplimit_put_request(u_char *start, ngx_http_xdplimit_question_t *question);

/* SPOP_OVERHEAD_BYTES and the ticket. */
u_char *ngx_http_xdplimit_put_answer(u_char *start, ngx_http_xdplimit_question_t *question);

/* For a request that has gone: gives back the ticket among @variables, with no status. */
u_char *ngx_http_xdplimit_put_unused(u_char *start, struct spop_reader *variables);
#define NGX_HTTP_XDPLIMIT_MAX_TICKET_BYTES 1024

/* Fills in the verdict and the rest, or is_held. NGX_DECLINED for nonsense, NGX_ERROR for no
 * memory. */
ngx_int_t ngx_http_xdplimit_read_verdict(struct spop_reader *in,
					 ngx_http_xdplimit_question_t *question);
