/* What the keys, the sampler and the sightings add to a request at the gate, and what a search
 * takes. */
#include <stdio.h>

#include "base/util.h"
#include "flood/requests/floods.h"
#include "service/resolver/sightings.h"
#include "service/triage/sampler.h"

#define ROUNDS 1000000
#define SENDS 8
#define POLICY(rest) "gate: {listen: /g}\nlimits: {name: a, at: gate, rate: 1/s, match: {" rest "}}"
#define TEXT(text)                     \
	{                              \
		text, sizeof(text) - 1 \
	}

static struct request_header headers[] = {
	{ TEXT("Host"), TEXT("wiki.example") },	    { TEXT("Accept"), TEXT("text/html") },
	{ TEXT("Accept-Encoding"), TEXT("gzip") },  { TEXT("Sec-Fetch-Mode"), TEXT("navigate") },
	{ TEXT("Accept-Language"), TEXT("en-GB") }, { TEXT("Cookie"), TEXT("a=b") },
};

static const struct request_text browser = {
	.path = TEXT("/doku.php"),
	.host = TEXT("wiki.example"),
	.method = TEXT("get"),
	.agent = TEXT("mozilla/5.0 (x11; linux x86_64) applewebkit/537.36 (khtml, like gecko) "
		      "chrome/140.0.0.0 safari/537.36"),
	.query = TEXT("id=wiki%3Asyntax&do=show&rev=1700000000"),
	.headers = { headers, ARRAY_SIZE(headers) },
};

static __u64 began_ns;

static void begin(void)
{
	began_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
}

static double spent_ns(void)
{
	return (double)(time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
}

static struct policy *parsed(const char *text)
{
	struct policy *policy = NULL;

	policy_parse(text, strlen(text), "", "/", &policy, &(struct error){});
	return must(policy);
}

static struct prefix client_number(__u32 number)
{
	return prefix_of((struct address){ (__u64)(number * 0x9e3779b9U | 1U << 31) << 32 }, false,
			 32);
}

static void time_match(const char *title, struct policy *policy)
{
	int fits = 0;

	begin();
	for (int i = 0; i < ROUNDS; i++)
		fits += limit_classes_that_fit(policy->limits, &browser);
	printf("%-36s %6.0f ns%s\n", title, spent_ns() / ROUNDS, fits ? ", and it fits" : "");
	policy_free(policy);
}

/* Names of 5 to 14 letters. */
static void time_names(int count)
{
	struct policy *policy = parsed(POLICY("user-agent: {files: unread}"));
	unsigned short seed[3] = { 1 };
	char name[16], title[64];

	for (int i = 0; i < count; i++) {
		size_t length = 5 + i % 10;

		for (size_t at = 0; at < length; at++)
			name[at] = (char)('a' + nrand48(seed) % 26);
		agent_list_add(policy->agent_lists[0], (struct slice){ name, length });
	}
	agent_list_index(policy->agent_lists[0]);
	snprintf(title, sizeof(title), "user-agent, %d names", count);
	time_match(title, policy);
}

/* As a worker at 500,000 requests a second would, which sends its samples four times in each. */
static void time_sampling(void)
{
	struct request_traffic traffic = request_traffic_new(BATCH_SAMPLES, 1);

	begin();
	for (int i = 0; i < ROUNDS; i++) {
		struct prefix client = client_number(i);

		request_traffic_offer(&traffic,
				      &(struct seen_request){ &client, &browser, .ms = 40 });
		if (i % (ROUNDS / SENDS) == 0)
			request_traffic_clear(&traffic);
	}
	printf("%-36s %6.0f ns\n", "sampling", spent_ns() / ROUNDS);
	free(traffic.items);
}

static void time_sightings(const char *title, int clients)
{
	struct policy *policy = parsed("groups: {g: {dns: a.example}}");
	struct event_base *loop = must(event_base_new());
	struct sightings *sightings = sightings_start(policy, loop);

	begin();
	for (int i = 0; i < ROUNDS; i++) {
		struct prefix client = client_number(i % clients);

		sightings_note(sightings, &client, browser.agent);
	}
	printf("%-36s %6.0f ns\n", title, spent_ns() / ROUNDS);
	event_base_free(loop);
	free(sightings);
	policy_free(policy);
}

static void fill(struct request_traffic *traffic, int count, const char *extra)
{
	struct request_text text = browser;
	char query[64];

	for (int i = 0; i < count; i++) {
		struct prefix client = client_number(count + i);

		snprintf(query, sizeof(query), "id=page%d%s", i % (1 + i % 300),
			 i % 10 ? extra : "");
		text.query = slice_of(query);
		request_traffic_offer(traffic,
				      &(struct seen_request){ &client, &text, i % 10, 40 });
	}
	traffic->duration_s = 10;
}

static void time_search(void)
{
	struct request_traffic now = request_traffic_new(SUSPECT_SAMPLES, 1);
	struct request_traffic usual = request_traffic_new(USUAL_SAMPLES, 2);
	static struct request_finding finding;

	fill(&usual, 10000, "");
	fill(&now, 100000, "&do=diff");
	begin();
	request_floods_find(&now, &usual, true, &finding);
	printf("%-36s %6.0f ms, and finds %s\n", "a search of full samples", spent_ns() / NS_PER_MS,
	       finding.count ? finding.floods->description : "nothing");
	free(now.items);
	free(usual.items);
}

int main(void)
{
	puts("CPU time for a browser's request");
	time_match("path", parsed(POLICY("path: /search")));
	time_match("query", parsed(POLICY("query: do=diff")));
	time_match("header", parsed(POLICY("header: {Accept-Language: ''}")));
	time_names(100);
	time_names(5000);
	time_names(100000);
	time_sampling();
	time_sightings("dns, 1,000 clients", 1000);
	time_sightings("dns, a new client each time", ROUNDS);
	time_search();
	return 0;
}
