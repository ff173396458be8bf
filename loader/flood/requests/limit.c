/* A signature of requests as a limit at the gate, and in words. */
#include <ctype.h>
#include <math.h>

#include "base/util.h"
#include "flood/describe.h"
#include "flood/requests/internal.h"

#define GATE_STUB "gate: { listen: 127.0.0.1:8430 }"
/* So that the few usual requests that fit pass on a calm day, even if they come together. */
#define BURST_S 3
#define LEAST_BURST 3
#define DESCRIBED_PATTERNS 3

struct policy *flood_policy_new(void)
{
	struct policy *policy = NULL;

	/* It always parses. */
	policy_parse(GATE_STUB, strlen(GATE_STUB), "", NULL, &policy, &(struct error){});
	return must(policy);
}

/* As in Accept-Language. */
static void capitalise(struct pattern_list *headers)
{
	bool starts_word = true;

	for (char *c = headers->text; c < headers->text + sizeof(headers->text); c++) {
		if (starts_word)
			*c = (char)toupper((unsigned char)*c);
		starts_word = !*c || *c == '-';
	}
}

static void add_traits(struct pattern_list *list, const struct pattern_list *traits, __u64 bits)
{
	for_each_pattern(pattern, traits) {
		if (bits & 1)
			patterns_add(list, pattern);
		bits >>= 1;
	}
}

static void fill_match(struct policy *policy, const struct traits *traits,
		       const struct signature *signature, struct match *match)
{
	const struct clause *sources = &signature->clauses[REQ_SOURCE];

	for (int field = 0; field < REQ_TRAIT_FIELDS; field++) {
		struct request_match *place = &match->request;

		if (!signature->clauses[field].count)
			continue;
		if (field_excludes(field))
			place = policy_add_exclusion(policy, place);
		if (field == REQ_ODD_QUERY) {
			place->queries = traits->of[field];
			place->queries_are_usual = true;
			continue;
		}
		add_traits(field_patterns(place, field), &traits->of[field],
			   signature->clauses[field].mask);
	}
	capitalise(&match->request.headers);
	for (const struct span *it = sources->spans; it < sources->spans + sources->count; it++)
		match->sources.items[match->sources.count++] = field_prefix(it->first, it->last);
}

static void describe_list(FILE *out, const char *lead, const struct pattern_list *list)
{
	int count = 0;

	for_each_pattern(pattern, list)
		if (count++ < DESCRIBED_PATTERNS)
			fprintf(out, "%s%s\"%s\"", count == 1 ? ", " : " or ",
				count == 1 ? lead : "", pattern);
	if (count > DESCRIBED_PATTERNS)
		fprintf(out, " or %d more", count - DESCRIBED_PATTERNS);
}

static void describe(FILE *out, const struct match *match)
{
	const struct request_match *request = &match->request;

	fputs("requests", out);
	describe_list(out, "method ", &request->methods);
	describe_list(out, "host ", &request->hosts);
	describe_list(out, "path ", &request->paths);
	describe_list(out, request->queries_are_usual ? "a parameter other than " : "query ",
		      &request->queries);
	for_each_pattern(pattern, &request->headers)
		fprintf(out, ", %s %.*s", strchr(pattern, '*') ? "with" : "without",
			(int)strcspn(pattern, ":"), pattern);
	for (int i = 0; i < match->sources.count; i++)
		fprintf(out, "%s%s", i ? " or " : ", from ",
			prefix_format(&match->sources.items[i]).text);
	describe_list(out, "user agent ", &request->agents);
	for (const struct exclusion *it = request->exclusions; it; it = it->next) {
		describe_list(out, "no query ", &it->match.queries);
		describe_list(out, "not user agent ", &it->match.agents);
		describe_list(out, "not path ", &it->match.paths);
	}
}

void flood_limit_add(struct policy *policy, const struct traits *traits,
		     const struct signature *signature, double per_s, struct request_flood *flood)
{
	struct limit *limit = &policy->limits[policy->limit_count++];
	struct class_spec *cls = limit->classes;
	FILE *out = must(fmemopen(flood->description, sizeof(flood->description) - 1, "w"));

	limit_init(limit);
	snprintf(limit->name, sizeof(limit->name), "flood-%d", policy->limit_count);
	limit->at = AT_GATE;
	limit->count = COUNT_REQUESTS;
	limit->per = PER_ALL;
	if (per_s >= 1)
		cls->rate = (struct rate){ (__u64)per_s, 1000 };
	else
		cls->rate = (struct rate){ (__u64)ceil(60 * per_s), 60000 };
	cls->burst = (__u64)fmax(BURST_S * per_s, LEAST_BURST);
	cls->has_burst = true;
	fill_match(policy, traits, signature, &cls->match);
	describe(out, &cls->match);
	fclose(out);
}
