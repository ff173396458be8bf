/* Validates a policy and its lists, without touching the kernel. */
#include <stdio.h>
#include <stdlib.h>

#include "commands/common/command.h"
#include "policy/lists/lists.h"

static const char *role(const struct policy *policy, int group)
{
	if (policy->allow & 1ULL << group)
		return ", allowed";
	return policy->deny & 1ULL << group ? ", denied" : "";
}

static void print_limit(const struct policy *policy, const struct limit *limit)
{
	bool bytes = limit->count == COUNT_BYTES, open = limit->count == COUNT_OPEN_CONNECTIONS;

	if (open)
		printf("limit %s: %llu open connections", limit->name, limit->classes[0].burst);
	else
		printf("limit %s: %s at %s", limit->name, count_names[limit->count],
		       rate_format(limit->classes[0].rate, bytes).text);
	if (limit->per == PER_ALL)
		printf(" in all");
	else
		printf(" per %s", limit_per_name(limit));
	if (limit->at == AT_GATE)
		printf(" at the gate");
	if (limit->algorithm != ALGORITHM_TOKEN_BUCKET)
		printf(", %s", algorithm_names[limit->algorithm]);
	if (!limit_is_window(limit) && !open)
		printf(", burst %s",
		       amount_format(limit_burst(limit, 0, DEFAULT_FRAME_BYTES), bytes).text);
	if (limit->queue)
		printf(", queue %u", limit->queue);
	if (limit->clustered)
		printf(", over the cluster");
	puts(policy->observe || limit->observe ? ", only observed" : "");
}

static void print_summary(const struct policy *policy, const struct lists *lists)
{
	for (int i = 0; i < policy->limit_count; i++)
		print_limit(policy, &policy->limits[i]);
	for (int i = 0; i < policy->group_count; i++)
		printf("group %s: %zu %s%s\n", policy->groups[i].name, lists->entries[i],
		       lists->entries[i] == 1 ? "entry" : "entries", role(policy, i));
	for (int i = 0; i < policy->watch.rule_count; i++)
		printf("rule %s: log lines at %s per source\n", policy->watch.rules[i].name,
		       rate_format(policy->watch.rules[i].rate, false).text);
	for (size_t i = 0; i < policy->agent_list_count; i++)
		printf("user agents in %s%s: %zu\n", policy->agent_lists[i]->paths[0],
		       policy->agent_lists[i]->path_count > 1 ? " and others" : "",
		       policy->agent_lists[i]->name_count);
	puts("the policy is valid");
}

static json_t *limit_json(const struct policy *policy, const struct limit *limit)
{
	return json_pack("{ss ss ss ss sI sI sI sb}", "name", limit->name, "count",
			 count_names[limit->count], "per", limit_per_name(limit), "algorithm",
			 algorithm_names[limit->algorithm], "rate",
			 (json_int_t)limit->classes[0].rate.amount, "period_ms",
			 (json_int_t)limit->classes[0].rate.period_ms, "burst",
			 (json_int_t)limit_burst(limit, 0, DEFAULT_FRAME_BYTES), "observe",
			 policy->observe || limit->observe);
}

static json_t *summary_json(const struct policy *policy, const struct lists *lists)
{
	json_t *limits = json_array(), *groups = json_array(), *notes = json_array();

	for (int i = 0; i < policy->limit_count; i++)
		json_array_append_new(limits, limit_json(policy, &policy->limits[i]));
	for (int i = 0; i < policy->group_count; i++)
		json_array_append_new(groups,
				      json_pack("{ss sI sb sb}", "name", policy->groups[i].name,
						"entries", (json_int_t)lists->entries[i], "allow",
						(int)(policy->allow >> i & 1), "deny",
						(int)(policy->deny >> i & 1)));
	for (size_t i = 0; i < policy->warning_count; i++)
		json_array_append_new(notes, json_of_text(policy->warnings[i].text));
	for (size_t i = 0; i < lists->note_count; i++)
		json_array_append_new(notes, json_string(lists->notes[i]));
	return json_pack("{sb so so so}", "valid", true, "limits", limits, "groups", groups,
			 "notes", notes);
}

static int refuse(const struct args *args, const struct error *err)
{
	if (args->json)
		print_json(json_pack("{sb so}", "valid", false, "error", json_of_text(err->text)));
	return fail(err);
}

int check_command(const struct args *args)
{
	const char *path = args->operands[0];
	struct lists lists = {};
	struct policy *policy;
	struct error err;
	int ret = policy_read_file(path, args->base, &policy, &err);

	if (ret)
		return refuse(args, &err);
	ret = policy_check_frame(policy, DEFAULT_FRAME_BYTES, &err);
	if (ret)
		error_wrap(&err, ret, "%s", path);
	else
		ret = responder_check_pages(&policy->responder, &err)
			      ?: listener_check_pages(&policy->gate.listener, &err) ?: lists_load(policy, &lists, &err);
	if (!ret) {
		for (size_t i = 0; i < policy->warning_count; i++)
			notice("warning: %s", policy->warnings[i].text);
		for (size_t i = 0; i < lists.note_count; i++)
			notice("%s", lists.notes[i]);
		if (args->json)
			print_json(summary_json(policy, &lists));
		else
			print_summary(policy, &lists);
	}
	lists_free(&lists);
	policy_free(policy);
	return ret ? refuse(args, &err) : EXIT_SUCCESS;
}
