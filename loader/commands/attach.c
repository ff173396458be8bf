/* `attach`, `confirm` and `detach`. */
#include "commands/attach.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"
#include "commands/common/attach_warnings.h"
#include "commands/common/policy_diff.h"
#include "commands/common/with_instance.h"
#include "kernel/attach/change.h"
#include "kernel/attach/join.h"
#include "kernel/state/rates.h"
#include "service/supervisor/supervisor.h"

static int mode_parse(const char *text, enum mode *mode, struct error *err)
{
	for (*mode = MODE_AUTO; *mode <= MODE_GENERIC; (*mode)++)
		if (!text || !strcasecmp(text, mode_name(*mode)))
			return 0;
	return error_set(err, -EINVAL, "--mode: '%s' is not auto, native or generic", text);
}

/*
 * Says what the limits that stay have lost, and returns the names of those whose rates were
 * reset.
 */
static json_t *report_losses(const struct generation *old, const struct generation *gen,
			     bool kept_rates)
{
	json_t *reset = json_array();

	for (int i = 0; old && i < gen->policy->limit_count; i++) {
		const char *name = gen->policy->limits[i].name;
		int ancestor = generation_find_limit(old, gen->policy, i);

		if (ancestor < 0)
			continue;
		if (!kept_rates && rate_classes_edited(old, ancestor)) {
			notice("limit %s: its live rate and burst return to the policy's", name);
			json_array_append_new(reset, json_string(name));
		}
		if (!generation_keeps_table(old, gen, i))
			notice("limit %s: its table changed shape, so its buckets start full",
			       name);
	}
	return reset;
}

static void report_dry_run(const struct args *args, const struct instance *inst,
			   const struct change *change, const char *what)
{
	const struct generation *gen = change->tried ?: inst->gen;
	char *before = inst->attached ? policy_format(inst->gen->policy) : must(strdup(""));
	char *after = policy_format(gen->policy), *diff = policy_diff(before, after);
	json_t *reset = report_losses(change->tried ? inst->gen : NULL, gen, !change->policy);
	enum mode was = inst->iface.program_id ? inst->iface.mode : MODE_AUTO;
	enum mode mode = change->mode == MODE_AUTO ? was : change->mode;
	const char *name = inst->iface.name;

	if (change->fell_back.text[0])
		notice("%s: %s; it would use generic mode", name, change->fell_back.text);
	warn_after_swap(inst, change, gen->policy);
	if (args->json) {
		print_json(json_pack("{ss sb sb ss sb sO sb ss}", "interface", name, "dry_run",
				     true, "changed", change->changed, "mode", mode_name(mode),
				     "chained", gen->chained, "rates_reset", reset, "lists_changed",
				     change->new_lists, "diff", diff));
	} else {
		printf("%s: %s%s\n%s", name, change->changed ? "would be " : "",
		       change->changed ? what : "unchanged", diff);
		if (inst->attached && was != MODE_AUTO && mode != was)
			printf("The mode would change from %s to %s.\n", mode_name(was),
			       mode_name(mode));
		if (inst->attached && change->new_lists)
			puts("The lists would change.");
		if (inst->attached && change->new_program)
			puts("The program would be replaced.");
	}
	json_decref(reset);
	free(diff);
	free(before);
	free(after);
}

/* The service's standard output is for events. */
static void report(const struct args *args, const struct instance *inst,
		   const struct change *change, const char *what)
{
	const struct policy *policy = inst->gen->policy;
	const char *mode = mode_name(inst->iface.mode), *name = inst->iface.name;
	__u64 left_ms = change_time_left_ms(inst->gen);
	json_t *reset = report_losses(change->old, inst->gen, !change->policy);

	if (change->fell_back.text[0])
		notice("%s: %s; using generic mode, which is slower and turns off GRO and LRO",
		       name, change->fell_back.text);
	warn_after_swap(inst, change, policy);
	if (args->json)
		print_json(json_pack("{ss sb ss sb sO sI}", "interface", name, "changed",
				     change->changed, "mode", mode, "chained", inst->gen->chained,
				     "rates_reset", reset, "confirm_within_ms", left_ms));
	else
		fprintf(change->unattended ? stderr : stdout, "%s: %s (%s mode%s, %d limit%s%s)\n",
			name, change->changed ? what : "unchanged", mode,
			inst->gen->chained ? ", chained" : "", policy->limit_count,
			policy->limit_count == 1 ? "" : "s",
			policy->observe ? ", observing only" : "");
	if (left_ms && !args->json)
		printf("Run 'xdplimit confirm %s' within %s, or this undoes itself.\n", name,
		       duration_format(roundup(left_ms, 1000)).text);
	json_decref(reset);
}

/* An attached interface that the first operand, which is not attached, is to run beside; or "". */
static void find_partner(const struct args *args, const struct instance *inst,
			 char name[IF_NAMESIZE])
{
	const struct iface *attached = joined_any(inst, JOIN_ATTACHED);
	struct instance other;
	struct error ignored;

	snprintf(name, IF_NAMESIZE, "%s", attached ? attached->name : "");
	for (int i = 1; !*name && i < args->operand_count; i++) {
		if (!instance_open_as(args->pin_root, args->operands[i],
				      INSTANCE_UNTOUCHED | INSTANCE_TO_REPLACE, &other, &ignored))
			memcpy(name, other.iface.name, IF_NAMESIZE);
		instance_close(&other);
	}
}

/* Opens the interface whose program is to be replaced, and has the rest of the operands join it. */
static int open_joined(const struct args *args, unsigned int flags, struct instance *inst,
		       struct change *change, struct error *err)
{
	const char *name = args->operands[0], *partner = args->join;
	int ret = instance_open_as(args->pin_root, name, flags, inst, err);
	char found[IF_NAMESIZE];

	change->join_mode = change->mode;
	if (!ret && inst->attached && partner && joined_find(inst, partner) < 0)
		return error_set(err, -EEXIST,
				 "%s: it runs a policy of its own; 'xdplimit detach %s' first, "
				 "which forgets its bans",
				 name, name);
	if (!ret && !inst->attached && !partner) {
		find_partner(args, inst, found);
		partner = *found ? found : NULL;
	}
	if (!ret && !inst->attached && partner) {
		instance_close(inst);
		change->mode = MODE_AUTO;
		ret = instance_open_as(args->pin_root, partner, flags & ~INSTANCE_OPTIONAL, inst,
				       err);
	}
	for (int i = 0; !ret && i < args->operand_count; i++)
		ret = joined_add(inst, args->operands[i], err);
	return ret;
}

/* To report on, as if that one had been opened. It owns nothing. */
static struct instance seen_from(const struct instance *inst, int place)
{
	struct instance view = *inst;

	if (place >= 0) {
		view.iface = inst->joined.ifaces[place];
		view.joined.ifaces[place] = inst->iface;
	}
	return view;
}

/* A reload must not put back what has been taken off meanwhile. */
static int attach_once(const struct args *args, const struct given_policy *input, enum attacher by,
		       struct change change, struct error *err)
{
	unsigned int flags = INSTANCE_TO_REPLACE | (by == BY_RELOAD ? 0 : INSTANCE_OPTIONAL) |
			     (change.dry_run ? INSTANCE_UNTOUCHED : 0);
	struct instance inst, view;
	int ret = open_joined(args, flags, &inst, &change, err);
	int place = joined_find(&inst, args->operands[0]);
	const char *what = place >= 0 ? "joined" : inst.attached ? "updated" : "attached";

	if (input->given || !inst.gen) {
		change.policy = input->policy;
		change.lists = &input->lists;
	}
	ret = ret ?: change_apply(&inst, &change, err);
	view = seen_from(&inst, place);
	if (place >= 0)
		change.mode = change.join_mode;
	if (!ret && change.dry_run)
		report_dry_run(args, &view, &change, what);
	else if (!ret)
		report(args, &view, &change, what);
	if (!ret && place >= 0 && by == BY_OPERATOR && instance_has_service(&inst))
		notice("%s: to have it joined after a reboot, name it in the service's JOIN, or "
		       "after the first interface of 'xdplimit run'",
		       view.iface.name);
	change_close(&change);
	instance_close(&inst);
	return ret;
}

int attach_policy(const struct args *args, const struct given_policy *input, enum attacher by)
{
	struct change change = { .chain = args->chain,
				 .observe = args->limit.observe,
				 .dry_run = args->dry_run,
				 .unattended = by != BY_OPERATOR,
				 .preview = warn_before_swap };
	struct error err;
	int ret;

	if (mode_parse(args->mode, &change.mode, &err))
		return misuse(&err);
	if (args->confirm && duration_parse(args->confirm, &change.confirm_ms, &err))
		return misusef("--confirm: %s", err.text);
	do
		ret = attach_once(args, input, by, change, &err);
	while (ret == -ERESTART);
	if (!ret)
		return EXIT_SUCCESS;
	if (ret == -ERANGE && !args->config)
		return misuse(&err);
	fail(&err);
	return ret == -EALREADY && by == BY_START ? EXIT_STAND_IN : EXIT_FAILURE;
}

int attach_command(const struct args *args)
{
	struct given_policy input;
	int status;

	if (args->join && (args->config || policy_flags_given(&args->limit) || args->limit.observe))
		return misusef(
			"--join takes that interface's policy; change it afterwards, on either");
	if (args->join && !strcmp(args->join, args->operands[0]))
		return misusef("--join needs another interface than %s", args->join);
	status = given_policy_open(args, &input) ?: attach_policy(args, &input, BY_OPERATOR);
	given_policy_close(&input);
	return status;
}

static int confirm(const struct args *args, struct instance *inst, struct error *err)
{
	int ret = change_confirm(inst, err);

	if (!ret && args->json)
		print_json(json_pack("{ss sb}", "interface", args->operands[0], "confirmed", true));
	else if (!ret)
		printf("%s: confirmed\n", args->operands[0]);
	return ret;
}

int confirm_command(const struct args *args)
{
	return with_instance(args, args->operands[0], confirm);
}

int detach_command(const struct args *args)
{
	const char *ifname = args->operands[0];
	struct error err;
	int removed = instance_remove(args->pin_root, ifname, &err);

	if (removed < 0)
		return fail(&err);
	if (args->json)
		print_json(json_pack("{ss sb}", "interface", ifname, "changed", removed));
	else
		printf("%s: %s\n", ifname, removed ? "detached" : "nothing was attached");
	return EXIT_SUCCESS;
}
