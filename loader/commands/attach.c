#include "commands/attach.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <strings.h>

#include "base/util.h"
#include "commands/bans/members.h"
#include "commands/common/ssh_session.h"
#include "kernel/attach/change.h"
#include "kernel/state/rates.h"

static int mode_parse(const char *text, enum mode *mode, struct error *err)
{
	for (*mode = MODE_AUTO; *mode <= MODE_GENERIC; (*mode)++)
		if (!text || !strcasecmp(text, mode_name(*mode)))
			return 0;
	return error_set(err, -EINVAL, "--mode: '%s' is not auto, native or generic", text);
}

static bool covers_session(const struct limit *limit, const struct session *session, __u32 groups)
{
	const struct match *match = &limit->classes[0].match;

	if (limit->observe || (limit->count != COUNT_PACKETS && limit->count != COUNT_BYTES))
		return false;
	if (!match_has_protocol(match, IPPROTO_TCP))
		return false;
	return match_admits_groups(match, groups) &&
	       (!match->ports.count || ports_contain(&match->ports, session->port)) &&
	       (!match->source_ports.count ||
		ports_contain(&match->source_ports, session->client_port));
}

/* Before the swap, while a warning can still reach the terminal. */
static void warn_about_session(const struct generation *gen)
{
	const struct members lists = { .gen = gen, .groups = ~0ULL };
	const struct policy *policy = gen->policy;
	struct session session;
	struct error ignored;
	__u64 listed;

	if (policy->observe || !session_find(&session))
		return;
	if (members_groups_of(&lists, &session.wire, &listed, &ignored) || listed & policy->allow)
		return;
	if (listed & policy->deny)
		notice("warning: group %s is denied, and holds your SSH session (%s)",
		       policy->groups[__builtin_ctzll(listed & policy->deny)].name,
		       prefix_format(&session.client).text);
	for (int i = 0; i < policy->limit_count; i++)
		if (covers_session(&policy->limits[i], &session, listed))
			notice("warning: limit %s also covers your SSH session (%s to port %u)",
			       policy->limits[i].name, prefix_format(&session.client).text,
			       session.port);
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

void warn_about_service(const struct change *change, const char *ifname)
{
	if (change->stops_service)
		notice("warning: the running service is of an older version, and now stops; "
		       "restart it, "
		       "as with 'systemctl restart xdplimit@%s'",
		       ifname);
}

static void report(const struct args *args, const struct instance *inst,
		   const struct change *change, const char *what)
{
	const struct policy *policy = inst->gen->policy;
	const char *mode = mode_name(inst->iface.mode), *name = inst->iface.name;
	__u64 left_ms = change_time_left_ms(inst->gen);
	json_t *reset = report_losses(change->old, inst->gen, !change->policy);

	warn_about_service(change, name);
	if (change->fell_back.text[0])
		notice("%s: %s; using generic mode, which is slower", name, change->fell_back.text);
	if (args->json)
		print_json(json_pack("{ss sb ss sb sO sI}", "interface", name, "changed",
				     change->changed, "mode", mode, "chained", inst->gen->chained,
				     "rates_reset", reset, "confirm_within_ms", left_ms));
	else
		fprintf(args->report_to_stderr ? stderr : stdout,
			"%s: %s (%s mode%s, %d limit%s%s)\n", name,
			change->changed ? what : "unchanged", mode,
			inst->gen->chained ? ", chained" : "", policy->limit_count,
			policy->limit_count == 1 ? "" : "s",
			policy->observe ? ", observing only" : "");
	if (left_ms && !args->json)
		printf("Run 'xdplimit confirm %s' within %s, or this undoes itself.\n", name,
		       duration_format(roundup(left_ms, 1000)).text);
	json_decref(reset);
}

static int attach(const struct args *args, const struct given_policy *input, struct change *change)
{
	struct instance inst;
	struct error err;
	int ret = instance_prepare(args->pin_root, args->operands[0], &inst, &err);
	const char *what = inst.attached ? "updated" : "attached";

	if (input->given || !inst.gen) {
		change->policy = input->policy;
		change->lists = &input->lists;
	}
	ret = ret ?: change_apply(&inst, change, &err);
	if (!ret)
		report(args, &inst, change, what);
	generation_close(change->old);
	instance_close(&inst);
	if (!ret)
		return EXIT_SUCCESS;
	return ret == -ERANGE && !args->config ? misuse(&err) : fail(&err);
}

int attach_policy(const struct args *args, const struct given_policy *input)
{
	struct change change = { .chain = args->chain,
				 .observe = args->limit.observe,
				 .before_swap = warn_about_session };
	struct error err;

	if (mode_parse(args->mode, &change.mode, &err))
		return misuse(&err);
	if (args->confirm && duration_parse(args->confirm, &change.confirm_ms, &err)) {
		error_wrap(&err, -EINVAL, "--confirm");
		return misuse(&err);
	}
	return attach(args, input, &change);
}

int attach_command(const struct args *args)
{
	struct given_policy input;
	int status = given_policy_open(args, &input) ?: attach_policy(args, &input);

	given_policy_close(&input);
	return status;
}
