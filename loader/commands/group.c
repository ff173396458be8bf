#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/did_you_mean.h"
#include "base/util.h"
#include "commands/bans/bans.h"
#include "commands/common/attach_warnings.h"
#include "commands/common/ssh_session.h"
#include "commands/common/with_instance.h"
#include "kernel/dynset/members.h"
#include "kernel/state/group_tries.h"

enum operand {
	VERB,
	INTERFACE,
	GROUP,
	ADDRESSES
};

static const char *role_of(const struct policy *policy, int group)
{
	if (policy->allow >> group & 1)
		return "allow";
	return policy->deny >> group & 1 ? "deny" : NULL;
}

static bool is_in(const struct dynset_entry *entry, const void *group)
{
	return group ? !strcmp(entry->group, group) : entry->group[0];
}

static void print_groups(const struct args *args, const struct instance *inst,
			 const struct list_header *lists, const struct dynset_entries *members)
{
	const struct policy *policy = inst->gen->policy;
	json_t *groups = json_array();

	if (!args->json && !policy->group_count)
		printf("%s: no groups\n", inst->iface.name);
	else if (!args->json)
		printf("%-32s %9s %7s  %s\n", "GROUP", "LISTED", "LIVE", "ROLE");
	for (int i = 0; i < policy->group_count; i++) {
		const char *name = policy->groups[i].name, *role = role_of(policy, i);
		int listed = lists->entries[i], live = 0,
		    mapped = (int)group_trie_count(inst->gen, i);

		for (size_t member = 0; member < members->count; member++)
			live += is_in(&members->items[member], name);
		json_array_append_new(groups,
				      json_pack("{ss si si si ss?}", "name", name, "listed", listed,
						"live", live, "mapped", mapped, "role", role));
		if (!args->json)
			printf("%-32s %9d %7d  %s\n", name, listed + mapped, live, role ?: "-");
	}
	if (args->json)
		print_json(json_pack("{ss sO}", "interface", inst->iface.name, "groups", groups));
	json_decref(groups);
}

static int list(const struct args *args, struct instance *inst, struct error *err)
{
	const struct generation *gen = inst->gen;
	const char *name = args->operands[GROUP]; /* NULL for them all */
	int group = name ? policy_find_group(gen->policy, name, err) : 0;
	struct dynset_entries members;
	struct list_header lists;

	if (group < 0 || static_lists_header(gen, &lists, err) ||
	    dynset_list(gen, is_in, name, &members, err))
		return fail(err);
	if (!name) {
		print_groups(args, inst, &lists, &members);
	} else if (args->json) {
		print_json(json_pack("{ss ss si ss? so}", "interface", inst->iface.name, "name",
				     name, "listed", (int)lists.entries[group], "role",
				     role_of(gen->policy, group), "members",
				     listings_json(&members, generation_now_ns(gen))));
	} else {
		printf("%s: %s: %d listed by the policy, %zu live\n", inst->iface.name, name,
		       (int)lists.entries[group], members.count);
		if (gen->policy->groups[group].map)
			printf("Its map has %zu entries.\n", group_trie_count(gen, group));
		entries_print(&members, generation_now_ns(gen));
	}
	free(members.items);
	return 0;
}

static void warn(const struct instance *inst, const struct change *change,
		 const struct generation *gen)
{
	const struct policy *policy = gen->policy;
	struct session session;
	struct members members;
	struct error ignored;
	__u64 groups;

	warn_about_driver(inst, change);
	if (policy->observe || !session_find(&session))
		return;
	if (!members_read(gen, policy->allow | policy->deny, &members, &ignored) &&
	    !members_groups_of(&members, &session.wire, &groups, &ignored) && groups &&
	    !(groups & policy->allow))
		notice("warning: the denied group %s holds your SSH client, %s",
		       first_group(policy, groups), prefix_format(&session.client).text);
	members_free(&members);
}

static int reload(const struct args *args, struct instance *inst, struct error *err)
{
	struct lists lists;
	struct change change = { .lists = &lists, .preview = warn };
	int ret = lists_load(inst->gen->policy, &lists, err);

	if (!ret)
		ret = agent_files_read(inst->gen->policy, err);
	for (size_t i = 0; !ret && i < lists.note_count; i++)
		notice("%s", lists.notes[i]);
	ret = ret ?: change_apply(inst, &change, err);
	if (change.stops_service)
		warn_after_swap(inst, &change, inst->gen->policy);
	if (!ret && args->json)
		print_json(json_pack("{ss sb}", "interface", inst->iface.name, "changed",
				     change.changed));
	else if (!ret)
		printf("%s: lists %s\n", inst->iface.name,
		       change.changed ? "updated" : "unchanged");
	change_close(&change);
	lists_free(&lists);
	return ret;
}

static const struct verb {
	const char *name;
	const char *usage; /* which names the options that it takes */
	int min_operands, max_operands;
	targets_editor *edit;  /* if it takes addresses, */
	instance_command *run; /* or else this */
} verbs[] = {
	{ "add", "IF GROUP [ADDRESS]... [--from FILE [--field NAME]] [--for TIME]", 3, MAX_OPERANDS,
	  entries_add },
	{ "remove", "IF GROUP [ADDRESS]... [--from FILE [--field NAME]]", 3, MAX_OPERANDS,
	  entries_remove },
	{ "list", "IF [GROUP]", 2, 3, .run = list },
	{ "reload", "IF", 2, 2, .run = reload },
};

int group_command(const struct args *args)
{
	struct words words = WORDS_OF(verbs, ARRAY_SIZE(verbs));
	int found = words_find(words, args->operands[VERB]);
	const struct verb *verb = &verbs[MAX(found, 0)];

	if (found < 0)
		return misusef("group cannot \"%.64s\"; %s", args->operands[VERB],
			       nearest_hint(words, args->operands[VERB]).text);
	if (args->operand_count < verb->min_operands || args->operand_count > verb->max_operands ||
	    (args->duration && !strstr(verb->usage, "--for")) ||
	    ((args->from || args->field) && !strstr(verb->usage, "--from")))
		return misusef("usage: xdplimit group %s %s", verb->name, verb->usage);
	if (verb->edit)
		return targets_edit(args, args->operands[INTERFACE], args->operands[GROUP],
				    ADDRESSES, verb->edit);
	return with_instance(args, args->operands[INTERFACE], verb->run);
}
