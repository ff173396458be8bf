/* What the parts of the gate's worker share. */
#pragma once

#include <sys/queue.h>

#include "maps/gate.h"
#include "service/gate/admission.h"
#include "service/gate/request.h"
#include "service/logwatch/answers.h"
#include "service/resolver/sightings.h"
#include "service/responder/pages.h"
#include "service/triage/applied.h"
#include "service/triage/sampler.h"

struct gate_worker {
	const struct policy *policy;
	struct event_base *loop;
	bool is_serving;
	bool origin_is_pressed; /* requests wait for it, or are shed */
	bool origin_is_strained;
	int program;
	struct gate_setup setup;
	struct gate_report report;
	struct pages pages;
	struct meter *meter;
	struct answers *answers; /* NULL unless `watch` reads them */
	struct recent *recent;
	struct sightings *sightings;
	struct origin *origin; /* these two are NULL unless it is protected */
	struct admission *admission;
	struct request_sampler *sampler;
	bool has_origin_times; /* some request has had one */
	struct applied_floods floods;
	struct gate_request requests[QUESTIONS_AT_ONCE]; /* those in hand */
};

/* worker.c */

/* It has no program, pages or key until the daemon sends them. */
struct gate_worker *gate_worker_new(const struct policy *policy, struct event_base *loop);

/* outcome.c */

/* Completes, judges and counts the first @count of the requests in hand. */
void gate_decide_requests(struct gate_worker *worker, int count);
/* For one that was left waiting, and so not counted. It has been read again. */
void gate_conclude_request(struct gate_worker *worker, struct gate_request *request,
			   enum gate_answer admitted, struct origin_decision decision);
/* For one that was refused. With @built_in, the operator's pages are not used. */
void gate_make_page(struct gate_worker *worker, const struct gate_request *request, bool built_in,
		    struct page *page);

static inline void gate_note(struct gate_worker *worker, enum gate_sign sign)
{
	worker->report.signs |= 1U << sign;
}

/* judge.c */

void gate_judge(struct gate_worker *worker, int count);
/* Whether it carries a good pass, whose serial names it. */
bool gate_find_pass(const struct gate_worker *worker, const struct gate_request *request,
		    __u64 *serial);

/* forward_auth.c: questions that come by HTTP. @context is the worker, here and below. */

void forward_auth_read(struct gate_request *request, const struct http_request *asked);
void forward_auth_answer(void *context, struct http_request *asked);

/* agent.c: takes over a connection that speaks SPOP. */

void agent_start(void *context, int fd);

/* spoe.c */

#define SPOE_MAX_REPLY_BYTES ((QUESTIONS_AT_ONCE + 1) * (MAX_BODY_BYTES + 2 * SPOP_OVERHEAD_BYTES))

TAILQ_HEAD(held_list, held_question);

/* Of one connection. */
struct spoe_session {
	struct gate_worker *worker;
	struct event *wake; /* made active when there is more to send than was asked for */
	__u32 frame_bytes;  /* the most that the peer takes, once it has said */
	bool is_module;
	bool is_over; /* close it after the reply */
	/* Questions that wait for the origin, and those whose verdict has yet to be sent. */
	struct held_list waiting, decided;
};

void spoe_begin(struct spoe_session *session, struct gate_worker *worker, struct event *wake);
/* Takes a few whole frames from @in, writes the replies at @out, and returns their end. */
uint8_t *spoe_reply(struct spoe_session *session, struct spop_reader *in, uint8_t *out);
void spoe_end(struct spoe_session *session);
turn_listener spoe_on_turn;
