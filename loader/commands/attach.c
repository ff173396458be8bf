#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <strings.h>

#include "base/util.h"
#include "commands/command.h"
#include "commands/session.h"
#include "kernel/plan.h"
#include "kernel/rows.h"

static int mode_parse(const char *text, enum mode *mode, struct error *err)
{
	for (*mode = MODE_AUTO; *mode <= MODE_GENERIC; (*mode)++)
		if (!text || !strcasecmp(text, mode_name(*mode)))
			return 0;
	return error_set(err, -EINVAL, "--mode: '%s' is not auto, native or generic", text);
}

static bool covers_session(const struct limit *limit, const struct session *session)
{
	const struct match *match = &limit->rows[0].match;
	__u64 protocols[4];

	if (limit->observe || (limit->count != COUNT_PACKETS && limit->count != COUNT_BYTES))
		return false;
	if (match_protocols(match, protocols) && !(protocols[0] >> IPPROTO_TCP & 1))
		return false;
	return !match->ports.count || ports_contain(&match->ports, session->port);
}

static void warn_about_session(const struct policy *policy)
{
	struct session session;

	if (policy->observe || !session_find(&session))
		return;
	for (int i = 0; i < policy->limit_count; i++)
		if (covers_session(&policy->limits[i], &session))
			notice("warning: limit %s also covers your SSH session (%s to port %u)",
			       policy->limits[i].name, prefix_format(&session.client).text,
			       session.port);
}

/* Says what the limits that stay have lost, and returns the names of those whose rates were reset.
 */
static json_t *report_losses(const struct generation *old, const struct generation *gen,
			     bool kept_rates)
{
	json_t *reset = json_array();

	for (int i = 0; old && i < gen->policy->limit_count; i++) {
		const char *name = gen->policy->limits[i].name;
		int ancestor = plan_ancestor(old, gen->policy, i);

		if (ancestor < 0)
			continue;
		if (!kept_rates && rows_edited(old, ancestor)) {
			notice("limit %s: its live rate and burst return to the policy's", name);
			json_array_append_new(reset, json_string(name));
		}
		if (old->manifest->limits[ancestor].table_id != gen->manifest->limits[i].table_id)
			notice("limit %s: its table changed shape, so its buckets start full",
			       name);
	}
	return reset;
}

static void report(const struct args *args, const struct instance *inst, const char *what,
		   bool changed, json_t *reset)
{
	const struct policy *policy = inst->gen->policy;
	const char *mode = mode_name(inst->link.mode);

	if (args->json)
		print_json(json_pack("{ss sb ss sO}", "interface", inst->link.name, "changed",
				     changed, "mode", mode, "rates_reset", reset));
	else
		printf("%s: %s (%s mode, %d limit%s%s)\n", inst->link.name, what, mode,
		       policy->limit_count, policy->limit_count == 1 ? "" : "s",
		       policy->observe ? ", observing only" : "");
	json_decref(reset);
}

static int apply(const struct args *args, struct instance *inst, const struct blueprint *blueprint,
		 enum mode mode, struct error *err)
{
	const char *what = inst->attached ? "updated" : "attached";
	struct generation *old = inst->gen, *gen;
	struct swap swap = { .mode = mode };
	int ret;

	if (inst->attached && (mode == MODE_AUTO || mode == inst->link.mode) &&
	    generation_is_current(blueprint)) {
		report(args, inst, "unchanged", false, json_array());
		return 0;
	}
	ret = generation_load(blueprint, &gen, err);
	if (ret)
		return ret;
	/* Before the swap, while the warning can still reach the terminal. */
	warn_about_session(gen->policy);
	ret = instance_swap(inst, gen, &swap, err);
	if (ret) {
		generation_close(gen);
		return ret;
	}
	ret = pins_publish(&inst->pins, gen, err);
	if (swap.fell_back.text[0])
		notice("%s: %s; using generic mode, which is slower", inst->link.name,
		       swap.fell_back.text);
	report(args, inst, what, true, report_losses(old, gen, blueprint->keep_rates));
	generation_close(old);
	return ret;
}

int attach_command(const struct args *args)
{
	struct blueprint blueprint = {};
	struct policy *policy;
	struct instance inst;
	struct error err;
	enum mode mode;
	int status = EXIT_SUCCESS;

	if (mode_parse(args->mode, &mode, &err) || policy_from_flags(&args->limit, &policy, &err))
		return misuse(&err);
	if (instance_prepare(args->pin_root, args->operands[0], &inst, &err)) {
		status = fail(&err);
		goto out;
	}
	blueprint.link = &inst.link;
	blueprint.running = inst.gen;
	blueprint.keep_rates = inst.gen && !policy->limit_count;
	if (blueprint.keep_rates)
		inst.gen->policy->observe |= policy->observe;
	blueprint.policy = blueprint.keep_rates ? inst.gen->policy : policy;

	if (policy_check_frame(blueprint.policy, inst.link.frame_bytes, &err))
		status = misuse(&err);
	else if (apply(args, &inst, &blueprint, mode, &err))
		status = fail(&err);
out:
	instance_close(&inst);
	policy_free(policy);
	return status;
}
