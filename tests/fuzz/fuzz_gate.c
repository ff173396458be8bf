/* What a web server sends the gate: the head, the request that it describes, and the pass. */
#include "accesslog/access_text.h"
#include "requests/tally.h"
#include "service/gate/internal.h"
#include "service/http/http_head.h"
#include "service/responder/challenge.h"
#include "tests/fuzz/fuzz.h"

static const char policy_text[] =
	"gate: {listen: /g, challenge: {exempt: [/api/, '*.txt']}}\n"
	"limits:\n"
	"- {name: a, at: gate, rate: 1/s, action: challenge}\n"
	"- {name: b, at: gate, rate: 1/s, per: {header: Key},\n"
	"   match: {path: '/a*b', host: '*.x', method: get, user-agent: bot, missing-cookie: id}}";

static void check_request(const struct policy *policy, const struct http_request *asked)
{
	static struct gate_request request;
	struct gate_question question;
	struct submission pass;
	struct tally tally = {};
	struct hits_text shown;
	struct slice cookie;

	gate_request_read(asked, &request);
	check_prefix(&request.client);
	cookie = cookie_find(request.text.cookies, PASS_COOKIE);
	if (gate_question_make(policy, &request, NULL, &question) >= 0 && !question.classes[0])
		assert(!strncmp(http_header(asked, "X-Forwarded-Uri"), request.text.path.text,
				request.text.path.length));
	assert(!question.aliases[0] && !question.aliases[2]);
	if (pass_parse(cookie.text, cookie.length, &pass))
		assert(cookie.length > 2 * sizeof(pass.token) + 1);

	tally_count(&tally, request.text.path, false);
	shown = hits_text(&tally.rows->hits);
	for (const char *c = shown.text; *c; c++)
		assert(isgraph((unsigned char)*c) && !strchr("<>\"\\", *c));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct policy *policy;
	static struct http_head head;
	struct http_request request = {};
	struct error err;

	if (!policy && policy_parse(policy_text, strlen(policy_text), "p", "/", &policy, &err))
		abort();
	size = MIN(size, HTTP_MAX_PROXIED_HEAD_BYTES);
	head.size = 0;
	memcpy(head.text, data, size);
	if (http_head_grow(&head, size) && !http_head_parse(&head, &request))
		check_request(policy, &request);
	return 0;
}
