/* What a web server sends the gate, by HTTP or by SPOP, and the page that would answer it. */
#include "requests/tally.h"
#include "service/gate/worker.h"
#include "service/http/http_head.h"
#include "tests/fuzz/fuzz.h"

static const char policy_text[] =
	"gate: {listen: /g, challenge: {exempt: [/api/, '*.txt']}}\n"
	"limits:\n"
	"- {name: a, at: gate, rate: 1/s, action: challenge}\n"
	"- {name: b, at: gate, rate: 1/s, per: {header: Key},\n"
	"   match: {path: '/a*b', host: '*.x', method: get, user-agent: bot, missing-cookie: id}}\n"
	"- {name: d, at: gate, rate: 1/s, match: {query: [q, 'd*=a*b'], not: [{header: {Key: "
	"'a*'}},\n"
	"   {query: {other-than: q}, header: {Accept: ''}}]}}\n"
	"watch: {rules: [{name: c, match: {path: /c}, rate: 1/s, penalty: {ban: 1m}}]}";

static size_t count_of(struct slice text, char wanted)
{
	size_t count = 0;

	for (size_t i = 0; i < text.length; i++)
		count += text.text[i] == wanted;
	return count;
}

/* A page has the markup that it would have for a request with no text of its own. */
static void check_page(struct gate_worker *worker, struct gate_request *request)
{
	struct page page;
	size_t tags;

	request->judgement.answer = GATE_CHALLENGE;
	gate_make_page(worker, request, false, &page);
	tags = count_of(page.body, '<');
	request->navigation.host = slice_of("");
	gate_make_page(worker, request, false, &page);
	assert(tags == count_of(page.body, '<'));
}

static void check_request(struct gate_worker *worker)
{
	struct gate_request *request = worker->requests;
	struct tally tally = {};
	struct hits_text shown;

	check_prefix(&request->client);
	if (request->path_is_plain)
		assert(!memcmp(request->uri.text, request->path.text, request->path.length));
	assert(request->text.path.length <= request->path.length);
	check_page(worker, request);

	tally_count(&tally, request->path, false);
	shown = hits_text(&tally.rows->hits);
	for (const char *c = shown.text; *c; c++)
		assert(isgraph((unsigned char)*c) && !strchr("<>\"\\", *c));
}

static void try_http(struct gate_worker *worker, const uint8_t *data, size_t size)
{
	static struct http_head head;
	struct http_request asked = {};

	size = MIN(size, HTTP_MAX_PROXIED_HEAD_BYTES);
	head.size = 0;
	memcpy(head.text, data, size);
	if (!http_head_grow(&head, size) || http_head_parse(&head, &asked))
		return;
	forward_auth_read(worker->requests, &asked);
	gate_decide_requests(worker, 1);
	check_request(worker);
}

/* Whatever comes, only whole frames go back. */
static void try_spop(struct gate_worker *worker, const uint8_t *data, size_t size)
{
	static uint8_t out[SPOE_MAX_REPLY_BYTES];
	struct spop_reader in = { data, data + size };
	const uint8_t *before = NULL;
	struct spoe_session session;
	struct spop_frame frame;

	spoe_begin(&session, worker, NULL);
	while (!session.is_over && in.at != before) {
		struct spop_reader replies = { out };

		before = in.at;
		replies.end = spoe_reply(&session, &in, out);
		while (spop_read_frame(&replies, &frame))
			assert(frame.type >= SPOP_AGENT_HELLO && frame.type <= SPOP_ACK);
		assert(!replies.failed && !spop_has_more(&replies));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct gate_worker *worker;

	/* It has no program, and no channel to write to. */
	if (!worker)
		worker = gate_worker_new(valid_policy(policy_text), event_base_new());
	worker->report = (struct gate_report){};
	if (size && !data[0])
		try_spop(worker, data, size);
	else
		try_http(worker, data, size);
	return 0;
}
