#include "service/gate/admission.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"
#include "service/gate/worker.h"
#include "service/origin/machines.h"
#include "service/responder/client_address.h"

#define IPV4_NETWORK_BITS 24
#define IPV6_NETWORK_BITS 48

/* The tickets of requests whose answers will be in the log. A client's page may have many. */
#define LOGGED_TICKETS 16384
#define LOGGED_WAYS 32

enum claim_part {
	NAMES_ADDRESS,
	NAMES_NETWORK,
	NAMES_PASS,
	NAMES_CRAWLER,
	NAMES_LOGGED
};

struct logged_ticket {
	__u64 name, ticket;
	double admitted_s;
};

struct admission {
	turn_listener *on_turn;
	struct event *ticking;
	struct logged_ticket logged[LOGGED_TICKETS + LOGGED_WAYS];
};

static double now_s(void)
{
	return (double)time_ns(CLOCK_MONOTONIC) / NS_PER_S;
}

static void keep_ticking(struct gate_worker *worker)
{
	struct timeval tick = { .tv_usec = (suseconds_t)(ORIGIN_TICK_S * 1e6) };

	if (!evtimer_pending(worker->admission->ticking, NULL))
		evtimer_add(worker->admission->ticking, &tick);
}

void admission_release(struct gate_worker *worker)
{
	struct origin_decision decision;

	if (!worker->origin)
		return;
	worker->origin_is_pressed = origin_is_pressed(worker->origin);
	worker->origin_is_strained = origin_state(worker->origin) == ORIGIN_STRAINED;
	while (origin_has_waiting(worker->origin) &&
	       origin_next(worker->origin, &decision, now_s()))
		worker->admission->on_turn(decision.owner, decision);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct gate_worker *worker = context;

	if (origin_tick(worker->origin, now_s()))
		keep_ticking(worker);
	admission_release(worker);
}

void admission_answered(struct gate_worker *worker, __u64 ticket, struct origin_answer answer)
{
	if (!worker->origin || !ticket)
		return;
	origin_answered(worker->origin, ticket, answer, now_s());
	admission_release(worker);
}

static __u64 name_of(const struct gate_worker *worker, enum claim_part part, struct prefix prefix,
		     __u32 detail)
{
	return origin_name(worker->origin, prefix.address.high,
			   (__u64)detail << 32 | part << 1 | prefix.ipv6);
}

static __u64 logged_name(const struct gate_worker *worker, struct prefix client, __u32 path)
{
	return name_of(worker, NAMES_LOGGED, prefix_as_client(client), path);
}

/* The oldest of those near @name that have the name @wanted, or of all if that is 0. */
static struct logged_ticket *oldest_logged(struct admission *admission, __u64 name, __u64 wanted)
{
	struct logged_ticket *first = &admission->logged[name % LOGGED_TICKETS], *oldest = NULL;

	for (struct logged_ticket *it = first; it < first + LOGGED_WAYS; it++)
		if ((!wanted || it->name == wanted) &&
		    (!oldest || it->admitted_s < oldest->admitted_s))
			oldest = it;
	return oldest;
}

static void on_logged(evutil_socket_t fd, short what, void *context)
{
	static struct logged_answer answers[ANSWERS_AT_ONCE];
	ssize_t size = recv(fd, answers, sizeof(answers), 0);
	struct gate_worker *worker = context;

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*answers); i++) {
		__u64 name = logged_name(worker, answers[i].client, answers[i].path);
		struct logged_ticket *found = oldest_logged(worker->admission, name, name);

		if (!found)
			continue;
		admission_answered(
			worker, found->ticket,
			(struct origin_answer){ answers[i].status, answers[i].duration_ms });
		*found = (struct logged_ticket){};
	}
}

int admission_start(struct gate_worker *worker, int memory, int logged, turn_listener *on_turn,
		    struct error *err)
{
	void *mapped =
		mmap(NULL, origin_memory_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	const struct policy *policy = worker->policy;

	if (mapped == MAP_FAILED)
		return error_system(err, -errno, "cannot map the origin's figures");
	worker->origin = origin_new(mapped, policy->observe || policy->adaptive.observe);
	worker->admission = must(calloc(1, sizeof(*worker->admission)));
	worker->admission->on_turn = on_turn;
	worker->admission->ticking = must(evtimer_new(worker->loop, on_tick, worker));
	if (policy->watch.log[0])
		event_add(must(event_new(worker->loop, logged, EV_READ | EV_PERSIST, on_logged,
					 worker)),
			  NULL);
	on_tick(-1, 0, worker);
	return 0;
}

static enum machine_use use_of(const struct gate_request *request)
{
	enum machine_use use = machine_use_of(&request->text);

	if (use)
		return use;
	if (request->is_exempt)
		return MACHINE_EXEMPT;
	return request->navigation.cannot_carry_pass ? MACHINE_FOREIGN : MACHINE_NONE;
}

/* The rest of it, which a static file does not need. */
static void complete_claim(const struct gate_worker *worker, const struct gate_request *request,
			   struct claim *claim)
{
	const struct prefix *client = &request->client;
	__u8 bits = client->ipv6 ? IPV6_NETWORK_BITS : IPV4_NETWORK_BITS;
	__u64 serial;

	claim->network =
		name_of(worker, NAMES_NETWORK, prefix_of(client->address, client->ipv6, bits), 0);
	if (gate_find_pass(worker, request, &serial))
		claim->pass = origin_name(worker->origin, serial, NAMES_PASS << 1);
	/* A proxy that hides its clients is no one client, and only a pass tells them apart. */
	if (claim->pass && (prefix_is_local(client) || !request->is_named))
		claim->address = claim->network = ~claim->pass;
	if (request->verified_groups)
		claim->crawler =
			origin_name(worker->origin, request->verified_groups, NAMES_CRAWLER << 1);
	claim->machine = use_of(request);
	claim->has_share = request->has_share;
	claim->fits_flood = request->fits_flood;
}

void admission_apply(struct gate_request *request, struct origin_decision decision)
{
	request->origin = decision;
	request->origin_ms = (float)(1000 * decision.cost_s);
	if (decision.verdict == ORIGIN_CHALLENGE && !request->is_exempt)
		request->judgement = (struct judgement){ GATE_CHALLENGE, MAX_LIMITS };
	else if (decision.verdict == ORIGIN_CHALLENGE || decision.verdict == ORIGIN_REFUSE)
		request->judgement = (struct judgement){ GATE_BUSY, MAX_LIMITS };
}

static void expect_in_log(struct gate_worker *worker, const struct gate_request *request)
{
	__u64 name = logged_name(worker, request->client, logged_path(request->path));

	*oldest_logged(worker->admission, name, 0) =
		(struct logged_ticket){ name, request->origin.ticket, now_s() };
}

void admission_decide(struct gate_worker *worker, struct gate_request *request)
{
	const struct navigation *navigation = &request->navigation;
	struct origin_question question = {
		.line = { request->text.method, request->text.host, request->uri },
		.claim.opens_page = navigation->opens_page ||
				    (navigation->accepts_html && !navigation->follows_page),
		.claim.follows_page = navigation->follows_page,
		.has_body = !navigation->is_get && !slice_is(request->method, "HEAD"),
		.is_logged = !request->is_reported,
		.max_wait_s = request->max_wait_s,
	};
	double asked_s = now_s();

	if (question.is_logged && !worker->policy->watch.log[0])
		return;
	question.claim.address =
		name_of(worker, NAMES_ADDRESS, prefix_as_client(request->client), 0);
	if (origin_admits_static(worker->origin, &question, asked_s))
		return;
	complete_claim(worker, request, &question.claim);
	admission_apply(request, origin_ask(worker->origin, &question, asked_s));
	if (question.is_logged && request->origin.ticket)
		expect_in_log(worker, request);
	keep_ticking(worker);
}
