/*
 * From a request to the questions for the program, which holds every bucket.
 *
 * A pass excuses a request from the limits that challenge, and charges it to the pass's bucket
 * instead. Some requests can neither carry a pass nor be challenged. They are excused too, from
 * further buckets of the limit on passes, so that whatever a bot can fake stays bounded:
 *
 *   - what a pass holder's pages fetch without cookies, from a second bucket of that pass;
 *   - the rest of a page that was admitted with no pass, from one bucket for all such pages;
 *   - other requests from another site, such as a payment's return, from one more.
 */
#include <sodium.h>

#include "base/util.h"
#include "kernel/state/gate.h"
#include "policy/lists/lists.h"
#include "service/gate/recent.h"
#include "service/gate/worker.h"

/* A page is admitted only while there is room for so many requests, so that it comes whole. */
#define PAGE_REQUESTS 100
#define PAGE_LOADS_S 60
/* Each cookie costs two hashes to check. A browser has a few at most, from several domains. */
#define MAX_PASSES 8
/* One source's requests from other sites, and those of all sources, that a full bucket pays for. */
#define FOREIGN_BURST_OF_SOURCE 5
#define FOREIGN_BURST_OF_ALL 30
#define MIN_KEY_USE_S 60

/* These stand in for the serial of a pass, which is random. */
#define PASS_OF_PAGES 1
#define PASS_OF_FOREIGNERS 2

#define UNDECIDED GATE_ANSWERS

/* One question: charge the request to @limits, if those in @probed have @room for so many. */
struct charge {
	__u32 limits;
	__u64 pass;
	__u64 requests; /* 0 for 1 */
	__u32 probed;
	__u64 room;
};

/* What is known of a request while it is judged. */
struct gate_inquiry {
	struct gate_worker *worker;
	struct gate_request *request;
	struct gate_question question;
	/* The limits whose text it fits, each as a bit in one of the three. */
	__u32 dropping, challenging, per_pass;
	bool policy_challenges;
	__u64 pass_burst; /* the least of those in per_pass */
	__u64 source;	  /* see recent_name() */
	time_t now_s;
	struct charge first;
};

/* With no key, so that every node of a cluster names the bucket alike. */
static __u64 alias_of(struct slice value)
{
	__u64 digest[crypto_generichash_BYTES_MIN / sizeof(__u64)];

	crypto_generichash((__u8 *)digest, sizeof(digest), (const __u8 *)value.text, value.length,
			   NULL, 0);
	return gate_alias(digest[0]);
}

/*
 * Names the bucket of a limit that is per header. A source that has too many values in use gets its
 * own bucket for the rest. Returns false if the header is repeated: the server may heed either, so
 * a second could hide the first from its limit.
 */
static bool name_by_header(struct gate_inquiry *inquiry, int index)
{
	struct gate_worker *worker = inquiry->worker;
	const struct limit *limit = &worker->policy->limits[index];
	time_t use_s = MAX(limit->classes[0].rate.period_ms / 1000, MIN_KEY_USE_S);
	const struct request_header *found = NULL;
	__u64 alias;

	for_each_named(it, &inquiry->request->headers, limit->header) {
		if (found)
			return false;
		found = it;
	}
	if (!found || !found->value.length)
		return true;
	alias = alias_of(found->value);
	if (recent_take_key(worker->recent,
			    recent_name(worker->recent, &inquiry->request->client, index), alias,
			    inquiry->now_s, inquiry->now_s + use_s))
		inquiry->question.aliases[index] = alias;
	return true;
}

/* Returns false for a request that cannot be judged. */
static bool find_limits(struct gate_inquiry *inquiry)
{
	const struct gate_request *request = inquiry->request;
	const struct policy *policy = inquiry->worker->policy;

	for (int i = 0; i < policy->limit_count; i++) {
		const struct limit *limit = &policy->limits[i];

		inquiry->policy_challenges |= limit->action == ACTION_CHALLENGE;
		inquiry->question.classes[i] = limit_classes_that_fit(limit, &request->text);
		if (!inquiry->question.classes[i])
			continue;
		if (limit->header[0] && !name_by_header(inquiry, i))
			return false;
		if (limit->per_pass) {
			inquiry->per_pass |= 1U << i;
			inquiry->pass_burst = MIN(inquiry->pass_burst, limit_burst(limit, 0, 1));
		} else if (limit->action != ACTION_CHALLENGE) {
			inquiry->dropping |= 1U << i;
		} else if (!request->is_exempt) {
			inquiry->challenging |= 1U << i;
		}
	}
	return true;
}

static struct gate_question question_for(const struct gate_inquiry *inquiry, struct charge charge)
{
	struct gate_question question = inquiry->question;

	question.requests = MIN(MAX(charge.requests, 1), UINT8_MAX);
	question.waived = ~charge.limits;
	question.probed = charge.probed;
	question.room = charge.room;
	for (__u32 left = inquiry->per_pass; left; left &= left - 1)
		question.aliases[__builtin_ctz(left)] = gate_alias(charge.pass);
	return question;
}

static void ask(struct gate_worker *worker, const struct gate_question *questions, int count,
		struct gate_verdict *verdicts)
{
	int ret = gate_ask(worker->program, questions, count, verdicts);

	if (ret) {
		worker->report.error = -ret;
		gate_note(worker, SIGN_PROGRAM_FAILS);
	}
}

static struct gate_verdict ask_one(const struct gate_inquiry *inquiry, struct charge charge)
{
	struct gate_question question = question_for(inquiry, charge);
	struct gate_verdict verdict;

	ask(inquiry->worker, &question, 1, &verdict);
	return verdict;
}

static struct judgement judgement_of(const struct gate_inquiry *inquiry, struct charge charge,
				     struct gate_verdict verdict)
{
	bool excused = inquiry->challenging & ~charge.limits;

	if (verdict.lacks_room)
		return (struct judgement){ UNDECIDED, MAX_LIMITS };
	if (!reason_refuses(verdict.reason))
		return (struct judgement){ excused ? GATE_PASS : GATE_ADMITTED, MAX_LIMITS };
	if (!reason_has_limit(verdict.reason))
		return (struct judgement){ GATE_FORBIDDEN, MAX_LIMITS };
	if (inquiry->challenging >> verdict.limit & 1)
		return (struct judgement){ GATE_CHALLENGE, verdict.limit };
	return (struct judgement){ GATE_BUSY, verdict.limit };
}

static struct judgement settle(const struct gate_inquiry *inquiry, struct charge charge)
{
	return judgement_of(inquiry, charge, ask_one(inquiry, charge));
}

/* A browser may send several, as from a host and its domain, and a stale one may come first. */
static bool find_named_pass(const struct gate_worker *worker, struct slice cookies,
			    const char *name, struct token *token)
{
	struct slice cookie;
	const char *end = cookies.text + cookies.length;
	struct submission pass;

	for (int i = 0; i < MAX_PASSES && (cookie = cookie_find(cookies, name)).length; i++) {
		if (pass_parse(cookie.text, cookie.length, &pass) &&
		    pass_is_good(worker->setup.key, &pass,
				 worker->pages.listener->challenge.difficulty,
				 time_ns(CLOCK_REALTIME))) {
			*token = pass.token;
			return true;
		}
		cookies.text = cookie.text + cookie.length;
		cookies.length = end - cookies.text;
	}
	return false;
}

static bool find_pass(const struct gate_worker *worker, const struct gate_request *request,
		      struct token *token)
{
	return find_named_pass(worker, request->text.cookies, PASS_COOKIE, token) ||
	       find_named_pass(worker, request->text.cookies, PLAIN_PASS_COOKIE, token);
}

bool gate_find_pass(const struct gate_worker *worker, const struct gate_request *request,
		    __u64 *serial)
{
	struct token token;

	if (!find_pass(worker, request, &token))
		return false;
	*serial = token.serial;
	return true;
}

/* Names the bucket that the request may spend from as a pass holder's, if there is one. */
static bool pass_of(const struct gate_inquiry *inquiry, __u64 *pass)
{
	const struct navigation *navigation = &inquiry->request->navigation;
	struct recent *recent = inquiry->worker->recent;
	struct token token;

	if (find_pass(inquiry->worker, inquiry->request, &token)) {
		*pass = token.serial;
		/* A bucket apart, so that a neighbour behind one NAT cannot empty the holder's. */
		recent_write(recent, MEMO_PASS, inquiry->source, ~token.serial,
			     (time_t)(token.until_ns / NS_PER_S));
		return true;
	}
	return inquiry->per_pass && (navigation->follows_page || navigation->cannot_carry_pass) &&
	       recent_read(recent, MEMO_PASS, inquiry->source, inquiry->now_s, pass);
}

static bool finishes_page(const struct gate_inquiry *inquiry)
{
	__u64 unused;

	return inquiry->request->navigation.follows_page &&
	       recent_read(inquiry->worker->recent, MEMO_PAGE, inquiry->source, inquiry->now_s,
			   &unused);
}

static bool may_borrow(const struct gate_inquiry *inquiry)
{
	return inquiry->request->navigation.cannot_carry_pass || finishes_page(inquiry);
}

/* If its probe finds no room, borrow() or judge_page() goes on from there. */
static struct charge stranger_charge(const struct gate_inquiry *inquiry)
{
	struct charge charge = { inquiry->dropping | inquiry->challenging, PASS_OF_PAGES };

	if (may_borrow(inquiry)) {
		charge.probed = inquiry->challenging;
		charge.room = 1;
	} else if (inquiry->request->navigation.opens_page) {
		charge.probed = inquiry->per_pass ? inquiry->per_pass : inquiry->challenging;
		charge.room = MIN(PAGE_REQUESTS, inquiry->pass_burst);
	}
	return charge;
}

/* False also if no limit on passes applies, since nothing would then bound the excuse. */
static bool spend(const struct gate_inquiry *inquiry, __u64 pass, __u64 requests)
{
	return ask_one(inquiry, (struct charge){ inquiry->per_pass, pass, requests }).reason ==
	       REASON_admitted;
}

static bool spend_as_foreigner(const struct gate_inquiry *inquiry)
{
	return spend(inquiry, inquiry->source, inquiry->pass_burst / FOREIGN_BURST_OF_SOURCE) &&
	       spend(inquiry, PASS_OF_FOREIGNERS, inquiry->pass_burst / FOREIGN_BURST_OF_ALL);
}

/* For a request that would be challenged, and could not answer. */
static struct judgement borrow(const struct gate_inquiry *inquiry)
{
	if ((finishes_page(inquiry) && spend(inquiry, PASS_OF_PAGES, 1)) ||
	    (inquiry->request->navigation.cannot_carry_pass && spend_as_foreigner(inquiry)))
		return settle(inquiry, (struct charge){ inquiry->dropping });
	return settle(inquiry, (struct charge){ inquiry->dropping | inquiry->challenging });
}

/* The bucket for pages cannot pay for what this one will fetch, so the limits themselves must. */
static struct judgement judge_page(const struct gate_inquiry *inquiry)
{
	__u32 all = inquiry->dropping | inquiry->challenging;
	struct judgement judgement = settle(
		inquiry, (struct charge){ all, .probed = inquiry->challenging, PAGE_REQUESTS });

	if (judgement.answer != UNDECIDED)
		return judgement;
	/* To be refused and counted, unless the room has come this very moment. */
	judgement = settle(inquiry, (struct charge){ inquiry->challenging, 0, PAGE_REQUESTS });
	return gate_refuses(judgement.answer) ? judgement : settle(inquiry, (struct charge){ all });
}

static bool speaks_for_many(struct gate_worker *worker, const struct prefix *client)
{
	return !client->address.high || host_is_loopback(client) ||
	       ranges_contain(&(struct ranges){ worker->setup.inside, worker->setup.inside_count },
			      (struct range[]){ prefix_range(client) });
}

/* Works out the first question, which for most requests is the only one. False if there is none. */
static bool inquiry_begin(struct gate_inquiry *inquiry, struct gate_worker *worker,
			  struct gate_request *request)
{
	bool has_pass = false;
	__u64 pass;

	*inquiry = (struct gate_inquiry){
		worker,
		request,
		{ request->client.address, .ipv6 = request->client.ipv6,
		  .spared = speaks_for_many(worker, &request->client) },
		.pass_burst = UINT64_MAX,
		.now_s = time(NULL),
	};
	if (!find_limits(inquiry))
		return false;
	if (inquiry->policy_challenges) {
		inquiry->source = recent_name(worker->recent, &request->client, 0);
		has_pass = pass_of(inquiry, &pass);
	}
	if (!inquiry->challenging)
		inquiry->first = (struct charge){ inquiry->dropping };
	else if (has_pass)
		inquiry->first = (struct charge){ inquiry->dropping | inquiry->per_pass, pass };
	else
		inquiry->first = stranger_charge(inquiry);
	return true;
}

/* A share that takes all the rest is the flood's too. */
static bool has_share(const struct policy *policy, struct gate_verdict verdict)
{
	if (verdict.reason == REASON_allowed || verdict.reason == REASON_unconfirmed)
		return true;
	return verdict.share &&
	       !match_is_empty(&policy->limits[verdict.limit].classes[verdict.share].match);
}

static void inquiry_end(const struct gate_inquiry *inquiry, struct gate_verdict verdict)
{
	struct judgement judgement = judgement_of(inquiry, inquiry->first, verdict);
	struct gate_request *request = inquiry->request;
	struct gate_worker *worker = inquiry->worker;

	/* Beyond the rate of its pass, the holder is a stranger again. */
	if (inquiry->per_pass >> judgement.limit & 1)
		judgement = settle(inquiry, stranger_charge(inquiry));
	if (judgement.answer == UNDECIDED)
		judgement = may_borrow(inquiry) ? borrow(inquiry) : judge_page(inquiry);
	request->judgement = judgement;
	request->has_share = has_share(worker->policy, verdict);

	if (inquiry->policy_challenges && judgement.answer == GATE_ADMITTED &&
	    request->navigation.opens_page)
		recent_write(worker->recent, MEMO_PAGE, inquiry->source, 0,
			     inquiry->now_s + PAGE_LOADS_S);
	if (gate_request_is_relayed(request) &&
	    (verdict.reason == REASON_allowed || prefix_is_local(&request->client))) {
		worker->report.relayed++;
		worker->report.relay = request->client;
	}
}

void gate_judge(struct gate_worker *worker, int count)
{
	struct gate_question questions[QUESTIONS_AT_ONCE];
	struct gate_verdict verdicts[QUESTIONS_AT_ONCE];
	struct gate_inquiry inquiries[QUESTIONS_AT_ONCE];
	int asked = 0;

	for (struct gate_request *it = worker->requests; it < worker->requests + count; it++) {
		it->judgement = (struct judgement){ GATE_MALFORMED, MAX_LIMITS };
		if (!inquiry_begin(&inquiries[asked], worker, it))
			continue;
		questions[asked] = question_for(&inquiries[asked], inquiries[asked].first);
		asked++;
	}
	if (asked)
		ask(worker, questions, asked, verdicts);
	for (int i = 0; i < asked; i++)
		inquiry_end(&inquiries[i], verdicts[i]);
}
