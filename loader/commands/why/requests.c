#include "commands/why/requests.h"

#include "base/util.h"

char *why_requests_policy(const struct request_finding *finding, const char *packets,
			  const char *gate_listen)
{
	struct policy *policy = request_finding_policy(finding), *earlier = NULL;
	struct error ignored; /* the text is our own */
	char *text;

	if (!policy)
		return must(strdup(packets));
	policy_parse(packets, strlen(packets), "", "/", &earlier, &ignored);
	if (earlier) {
		int count = MIN(earlier->limit_count, MAX_LIMITS - policy->limit_count);

		memmove(policy->limits + count, policy->limits,
			policy->limit_count * sizeof(*policy->limits));
		memcpy(policy->limits, earlier->limits, count * sizeof(*policy->limits));
		for (int i = 0; i < policy->limit_count; i++)
			snprintf(policy->limits[count + i].name, NAME_SIZE, "flood-%d",
				 earlier->limit_count + i + 1);
		policy->limit_count += count;
	}
	if (*gate_listen)
		snprintf(policy->gate.listener.listen, ENDPOINT_SIZE, "%s", gate_listen);
	text = policy_format(policy);
	policy_free(earlier);
	policy_free(policy);
	return text;
}

static void print_flood(const struct request_finding *finding, const struct request_flood *it,
			int number)
{
	printf("#\n# flood-%d: %.0f a second of\n#   %s\n", number, it->per_s, it->description);
	if (finding->is_timed)
		printf("#   They ask for about %.0f%% of the origin's time.\n",
		       100 * it->time_share);
	if (finding->has_baseline)
		printf("#   Its limit fits %.1f%% of the excess, and %.2f%% of the usual "
		       "traffic.\n",
		       100 * it->flood_share, 100 * it->usual_share);
	if (it->is_applied)
		puts("#   While the origin is strained, `adaptive` serves these last.");
	else if (!it->is_safe)
		puts("#   Take care: its limit may refuse visitors. With \"action: challenge\", "
		     "browsers would pass.");
}

void why_requests_print(const struct request_finding *finding, int earlier)
{
	printf("# %.1f requests a second arrive; ", finding->per_s);
	if (finding->has_baseline)
		printf("%.1f are usual.\n", finding->usual_per_s);
	else
		puts("there is no calmer time to compare with.");
	if (finding->count && !finding->has_baseline)
		puts("# The origin is strained, and what follows is a guess.");
	if (finding->count && !finding->is_timed)
		puts("# No request has a time, so each page counts the same.");
	for (int i = 0; i < (int)finding->count; i++)
		print_flood(finding, &finding->floods[i], earlier + i + 1);
	if (finding->surge_per_s > 0)
		printf("# There is a surge of %.0f requests a second, which no limit could tell "
		       "from "
		       "visitors.\n",
		       finding->surge_per_s);
}

void why_requests_json(const struct request_finding *finding, json_t *json)
{
	json_t *attacks = json_object_get(json, "attacks");

	json_object_update_new(
		json, json_pack("{sf so?}", "requests_per_second", finding->per_s,
				"usual_requests_per_second",
				finding->has_baseline ? json_real(finding->usual_per_s) : NULL));
	if (finding->surge_per_s > 0)
		json_object_set_new(json, "surge", json_true());
	for (const struct request_flood *it = finding->floods;
	     it < finding->floods + finding->count; it++)
		json_array_append_new(
			attacks,
			json_pack("{so ss sf so? sf sf sb sb}", "limit",
				  json_sprintf("flood-%zu", json_array_size(attacks) + 1),
				  "description", it->description, "requests_per_second", it->per_s,
				  "time_share",
				  finding->is_timed ? json_real(it->time_share) : NULL,
				  "flood_share", it->flood_share, "rest_share", it->usual_share,
				  "may_refuse_clients", !it->is_safe, "applied", it->is_applied));
}
