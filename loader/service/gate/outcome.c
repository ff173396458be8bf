/* What follows a request's judgement, by either protocol: its counts, reference and page. */
#include <sodium.h>

#include "base/util.h"
#include "service/gate/recent.h"
#include "service/gate/worker.h"
#include "service/http/meter.h"

/* A client that is refused again and again gets the same reference, and so one event. */
#define REFERENCE_S 60

const char *const gate_answer_names[GATE_ANSWERS] = {
	[GATE_ADMITTED] = "admitted",	[GATE_PASS] = "pass",
	[GATE_BUSY] = "busy",		[GATE_CHALLENGE] = "challenge",
	[GATE_FORBIDDEN] = "forbidden", [GATE_MALFORMED] = "malformed",
};

static int status_of(const struct gate_worker *worker, enum gate_answer answer)
{
	if (answer == GATE_FORBIDDEN)
		return 403;
	return answer == GATE_MALFORMED ? 400 : (int)worker->pages.listener->status;
}

/* A web server that asks by HTTP reports no times. */
static void sample_request(struct gate_worker *worker, const struct gate_request *request)
{
	struct seen_request seen = { &request->client, &request->text, .ms = request->origin_ms };

	worker->has_origin_times |= request->origin_ms > 0;
	if (!worker->has_origin_times)
		seen.ms = UNKNOWN_MS;
	sampler_note(worker->sampler, seen);
	sampler_note_origin(worker->sampler, worker->origin_is_pressed, worker->origin_is_strained);
}

static void count_request(struct gate_worker *worker, const struct gate_request *request)
{
	enum gate_answer answer = request->judgement.answer;
	struct answer refusal;

	worker->report.answers[answer]++;
	if (gate_refuses(answer))
		senders_add(&worker->report.refused_senders,
			    prefix_as_client(request->client).address.high, 1);
	if (!request->is_named)
		gate_note(worker, SIGN_NAMELESS);
	sample_request(worker, request);
	meter_count(worker->meter, &request->client, request->path, gate_refuses(answer));
	if (!gate_refuses(answer) || !worker->answers)
		return;
	answer_begin(worker->answers, &request->client, request->path, request->text, &refusal);
	refusal.status = status_of(worker, answer);
	refusal.is_refusal = true;
	answers_add(worker->answers, &refusal);
}

static void prepare_request(struct gate_worker *worker, struct gate_request *request)
{
	gate_request_complete(request);
	request->is_exempt =
		request->path_is_plain && paths_hold(&worker->policy->gate.exempt, request->path);
	request->verified_groups =
		sightings_note(worker->sightings, &request->client, request->text.agent);
	request->fits_flood = applied_floods_fit(&worker->floods, &request->client, &request->text);
}

void gate_decide_requests(struct gate_worker *worker, int count)
{
	for (int i = 0; i < count; i++)
		prepare_request(worker, &worker->requests[i]);
	gate_judge(worker, count);
	for (struct gate_request *it = worker->requests; it < worker->requests + count; it++) {
		admission_apply(it, (struct origin_decision){ ORIGIN_ADMIT });
		if (worker->origin && !gate_refuses(it->judgement.answer))
			admission_decide(worker, it);
		if (it->origin.verdict != ORIGIN_WAIT)
			count_request(worker, it);
	}
}

void gate_conclude_request(struct gate_worker *worker, struct gate_request *request,
			   enum gate_answer admitted, struct origin_decision decision)
{
	prepare_request(worker, request);
	request->judgement = (struct judgement){ admitted, MAX_LIMITS };
	admission_apply(request, decision);
	count_request(worker, request);
}

static void copy_text(struct hits *hits, struct slice text)
{
	hits->length = MIN(text.length, HITS_TEXT_BYTES);
	memcpy(hits->text, text.text, hits->length);
}

static struct gate_reference *add_reference(struct gate_report *report, struct judgement judgement)
{
	struct gate_reference *added = &report->references[report->reference_count++];

	*added = (struct gate_reference){ .answer = judgement.answer, .limit = judgement.limit };
	randombytes_buf(added->id, sizeof(added->id));
	return added;
}

/* In a flood there cannot be an event for each client, so the rest of a second's share one. */
static const struct gate_reference *shared_reference(struct gate_report *report,
						     struct judgement judgement)
{
	for (__u32 i = CLIENT_REFERENCES; i < report->reference_count; i++)
		if (report->references[i].limit == judgement.limit)
			return &report->references[i];
	return add_reference(report, judgement);
}

static void find_reference(struct gate_worker *worker, const struct gate_request *request, void *id)
{
	struct judgement judgement = request->judgement;
	__u64 known = 0, name = recent_name(worker->recent, &request->client,
					    judgement.limit * GATE_ANSWERS + judgement.answer);
	struct gate_reference *added;

	if (recent_read(worker->recent, MEMO_REFERENCE, name, time(NULL), &known)) {
		memcpy(id, &known, REFERENCE_BYTES);
		return;
	}
	if (worker->report.reference_count >= CLIENT_REFERENCES) {
		memcpy(id, shared_reference(&worker->report, judgement)->id, REFERENCE_BYTES);
		return;
	}
	added = add_reference(&worker->report, judgement);
	if (request->is_named)
		added->client = request->client;
	copy_text(&added->host, request->text.host);
	copy_text(&added->path, request->path);
	memcpy(id, added->id, REFERENCE_BYTES);
	memcpy(&known, added->id, REFERENCE_BYTES);
	recent_write(worker->recent, MEMO_REFERENCE, name, known, time(NULL) + REFERENCE_S);
}

void gate_make_page(struct gate_worker *worker, const struct gate_request *request, bool built_in,
		    struct page *page)
{
	enum gate_answer answer = request->judgement.answer;
	const struct challenge *challenge = &worker->pages.listener->challenge;
	char reference[2 * REFERENCE_BYTES + 1];
	struct page_reader reader = { &request->navigation, reference, built_in };
	__u8 id[REFERENCE_BYTES];
	struct token token;

	if (answer == GATE_MALFORMED || !reader.navigation->accepts_html) {
		page_make_plain(&worker->pages, status_of(worker, answer), page);
		return;
	}
	find_reference(worker, request, id);
	sodium_bin2hex(reference, sizeof(reference), id, sizeof(id));
	if (answer == GATE_FORBIDDEN) {
		page_make_forbidden(&worker->pages, &reader, page);
	} else if (answer == GATE_BUSY) {
		page_make_busy(&worker->pages, &reader, page);
	} else {
		token = pass_issue(worker->setup.key,
				   time_ns(CLOCK_REALTIME) + challenge->for_ms * NS_PER_MS);
		page_make_challenge(&worker->pages, &reader, &token, page);
	}
}
