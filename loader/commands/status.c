#include <errno.h>
#include <stdint.h>
#include <stdio.h>

#include "base/util.h"
#include "commands/common/command.h"
#include "flood/describe.h"
#include "kernel/attach/change.h"
#include "kernel/flood/live_limits.h"
#include "kernel/state/cluster_sync.h"
#include "kernel/state/counters.h"
#include "kernel/state/rates.h"
#include "kernel/state/table_reader.h"
#include "kernel/state/throttle.h"
#include "service/health.h"
#include "service/services.h"

struct limit_status {
	struct rate_class cls;
	struct table_use table;
	bool edited;
};

struct status {
	struct instance inst;
	struct totals totals;
	struct limit_status limits[MAX_LIMITS];
	bool served; /* by `run` */
	struct faults faults;
	json_t *problems; /* those, and what is on purpose but should not last */
};

static int read_limit(struct status *status, int index, struct error *err)
{
	const struct generation *gen = status->inst.gen;
	const struct limit *limit = &gen->policy->limits[index];
	struct limit_status *out = &status->limits[index];
	int ret = rate_class_read_effective(gen, index, 0, &out->cls, err)
			  ?: table_measure(gen, index, time_ns(CLOCK_MONOTONIC), UINT32_MAX,
					   &out->table, err);

	out->edited = rate_classes_edited(gen, index);
	for (int owner = 0; owner < THROTTLE_OWNERS; owner++)
		if (throttle_read(gen, index, owner) < 1)
			json_array_append_new(
				status->problems,
				json_sprintf("limit %s: held to %.3g%% of its rate (%s): %.0f%s",
					     limit->name, 100 * throttle_read(gen, index, owner),
					     throttle_owner_name(owner),
					     throttle_read(gen, index, owner) *
						     limit_per_s(limit, out->cls),
					     limit->count == COUNT_OPEN_CONNECTIONS ? " open"
										    : "/s"));
	return ret;
}

static bool is_in_cluster(const struct status *status)
{
	return status->served && cluster_is_connected(status->inst.gen);
}

static int read_status(const char *root, const char *ifname, struct status *status,
		       struct error *err)
{
	int ret = instance_open(root, ifname, &status->inst, err);

	status->served = !ret && instance_has_service(&status->inst);
	if (!ret)
		health_check(&status->inst, services, status->served, &status->faults);
	for (__u64 i = 0; i < status->faults.count; i++)
		json_array_append_new(status->problems, json_of_text(status->faults.items[i].text));
	if (!ret && change_time_left_ms(status->inst.gen))
		json_array_append_new(
			status->problems,
			json_sprintf("the last change undoes itself in %llu s unless "
				     "it is confirmed",
				     howmany(change_time_left_ms(status->inst.gen), 1000)));
	ret = ret ?: counters_read(status->inst.gen, &status->totals, err);
	for (int i = 0; !ret && i < status->inst.gen->policy->limit_count; i++)
		ret = read_limit(status, i, err);
	return ret;
}

static struct quantity node_name(const struct generation *gen)
{
	struct quantity name;

	cluster_node_name(gen, name.text, NODE_SIZE);
	return name;
}

static json_t *cluster_json(const struct status *status)
{
	const struct generation *gen = status->inst.gen;

	if (!gen->policy->cluster.name[0])
		return NULL;
	return json_pack("{ss ss sb si}", "name", gen->policy->cluster.name, "node",
			 node_name(gen).text, "joined", is_in_cluster(status), "nodes",
			 cluster_state_read(gen).nodes);
}

static json_t *fault_json(const char *check, const char *text)
{
	return json_pack("{ss so}", "check", check, "message", json_of_text(text));
}

/* The floods whose limits wait for another pulse. */
static json_t *remembered_json(const struct generation *gen)
{
	json_t *list = json_array();
	struct live_limit limit;

	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		if (live_limit_read_any(gen, i, &limit) && limit.dormant)
			json_array_append_new(list, json_pack("{ss ss?}", "description", limit.text,
							      "reason", limit_reason(&limit)));
	return list;
}

static json_t *surge_json(const struct generation *gen)
{
	struct live_limit surge;

	if (!surge_read(gen, &surge))
		return NULL;
	return json_pack("{ss sI}", "description", surge.text, "packets_per_second",
			 surge.flood_per_s);
}

static json_t *verify_json(const struct totals *totals)
{
	return json_pack("{sI sI sI sI sI}", "challenges",
			 totals->reasons[REASON_challenged].packets, "proofs",
			 totals->reasons[REASON_proof].packets, "resent", totals->resent.packets,
			 "cookies", totals->reasons[REASON_cookie].packets, "cookies_returned",
			 totals->cookies_returned.packets);
}

static json_t *status_json(const struct status *status)
{
	const struct generation *gen = status->inst.gen;
	json_t *limits = json_array(), *faults = json_array(), *joined = json_array();

	for_each_joined(place, &status->inst.joined)
		json_array_append_new(joined, json_of_text(status->inst.joined.ifaces[place].name));
	for (__u64 i = 0; i < status->faults.count; i++)
		json_array_append_new(faults, fault_json(status->faults.items[i].check,
							 status->faults.items[i].text));
	for (int i = 0; i < gen->policy->limit_count; i++) {
		const struct limit *limit = &gen->policy->limits[i];
		const struct limit_status *live = &status->limits[i];

		json_array_append_new(
			limits,
			json_pack("{ss ss sI sI sI sI sf sb sb s{sI sI sI}}", "name", limit->name,
				  "count", count_names[limit->count], "rate", live->cls.rate,
				  "period_ms", (json_int_t)limit->classes[0].rate.period_ms,
				  "burst", live->cls.burst, "open", live->table.open, "portion",
				  (double)throttle_in_force(gen, i, 0) / SCALE_ONE, "edited",
				  live->edited, "observe", limit->observe || gen->policy->observe,
				  "table", "slots", live->table.slots, "used", live->table.used,
				  "lost", status->totals.limits[i].lost));
	}
	return json_pack("{ss ss sb ss si ss sb sb sO so so* so so so so? so so}", "interface",
			 status->inst.iface.name, "mode", mode_name(status->inst.iface.mode),
			 "chained", gen->chained, "version", gen->version, "program_id", gen->id,
			 "pins", status->inst.pins.directory, "service", status->served, "healthy",
			 !json_array_size(status->problems), "problems", status->problems, "faults",
			 faults, "cluster", cluster_json(status), "limits", limits, "adaptive",
			 live_limits_json(gen, &status->totals), "remembered", remembered_json(gen),
			 "surge", surge_json(gen), "joined", joined, "verify",
			 verify_json(&status->totals));
}

static void print_floods(const struct status *status)
{
	const struct generation *gen = status->inst.gen;
	char line[LIVE_LINE_BYTES];
	struct live_limit limit;

	for (int i = 0; i < MAX_LIVE_LIMITS; i++) {
		if (live_limit_line(gen, &status->totals, i, line))
			printf("  %s\n", line);
		else if (live_limit_read_any(gen, i, &limit))
			printf("  remembered, in case it comes back: %s\n", limit.text);
	}
	if (surge_read(gen, &limit))
		printf("  surge, not limited for lack of evidence: %llu/s of %s\n",
		       limit.flood_per_s, limit.text);
}

static void print_verify(const struct totals *totals)
{
	const struct counter *reasons = totals->reasons;

	if (reasons[REASON_challenged].packets || totals->resent.packets)
		printf("  verify: %llu proofs for %llu challenges; %llu resent SYNs admitted; %llu "
		       "of "
		       "%llu SYN cookies returned\n",
		       reasons[REASON_proof].packets, reasons[REASON_challenged].packets,
		       totals->resent.packets, totals->cookies_returned.packets,
		       reasons[REASON_cookie].packets);
}

static void status_print(const struct status *status)
{
	const struct generation *gen = status->inst.gen;
	const json_t *problem;
	size_t n;

	printf("%s: %s, %s mode%s, version %s, program %u%s\n", status->inst.iface.name,
	       json_array_size(status->problems) ? "needs attention" : "healthy",
	       mode_name(status->inst.iface.mode), gen->chained ? ", chained" : "", gen->version,
	       gen->id, status->served ? ", service running" : "");
	json_array_foreach(status->problems, n, problem)
		printf("  problem: %s\n", json_string_value(problem));
	for_each_joined(place, &status->inst.joined)
		printf("  joined to %s\n", status->inst.joined.ifaces[place].name);
	if (is_in_cluster(status))
		printf("  cluster %s: %u nodes; this is %s\n", gen->policy->cluster.name,
		       cluster_state_read(gen).nodes, node_name(gen).text);
	for (int i = 0; i < gen->policy->limit_count; i++) {
		const struct limit *limit = &gen->policy->limits[i];
		const struct limit_status *live = &status->limits[i];
		struct rate rate = { live->cls.rate, limit->classes[0].rate.period_ms };

		printf("  %s: %s per %s%s, ", limit->name, count_names[limit->count],
		       limit_per_name(limit), limit->at == AT_GATE ? " at the gate" : "");
		if (limit->count == COUNT_OPEN_CONNECTIONS)
			printf("%llu open, max %llu", live->table.open, live->cls.burst);
		else
			printf("%s", rate_format(rate, limit->count == COUNT_BYTES).text);
		if (limit->count != COUNT_OPEN_CONNECTIONS && !limit_is_window(limit))
			printf(", burst %llu", live->cls.burst);
		printf("%s%s; %llu of %llu slots in use, %llu lost\n",
		       live->edited ? " (edited live)" : "",
		       limit->observe || gen->policy->observe ? ", observing" : "",
		       live->table.used, live->table.slots, status->totals.limits[i].lost);
	}
	print_verify(&status->totals);
	print_floods(status);
}

/* Prints the status, or sets *json. Returns how many faults there are, or a negative errno. */
static int report(const struct args *args, const char *ifname, json_t **json, struct error *err)
{
	struct status status = { .problems = json_array() };
	int ret = read_status(args->pin_root, ifname, &status, err);

	if (!ret && args->json)
		*json = status_json(&status);
	else if (!ret)
		status_print(&status);
	json_decref(status.problems);
	instance_close(&status.inst);
	return ret ?: (int)status.faults.count;
}

static json_t *failure_json(const char *ifname, const struct error *err)
{
	return json_pack("{so sb s[o] s[o]}", "interface", json_of_text(ifname), "healthy", false,
			 "problems", json_of_text(err->text), "faults",
			 fault_json("attached", err->text));
}

/* Returns whether there are any, and none has a fault. */
static bool report_all(const struct args *args)
{
	json_t *all = json_array(), *json = NULL;
	char(*names)[IF_NAMESIZE];
	int count = pins_list(args->pin_root, &names);
	bool sound = count;
	struct error err;

	for (int i = 0; i < count; i++) {
		int ret = report(args, names[i], &json, &err);

		if (ret == -ENODEV)
			error_set(&err, ret,
				  "%s: no such interface; 'xdplimit detach %s' removes its pins",
				  names[i], names[i]);
		if (ret < 0 && args->json)
			json = failure_json(names[i], &err);
		else if (ret < 0)
			puts(err.text);
		json_array_append_new(all, json);
		sound &= !ret;
	}
	free(names);
	if (args->json)
		print_json(json_pack("{sO}", "interfaces", all));
	else if (!count)
		puts("xdplimit is attached to no interface");
	json_decref(all);
	return sound;
}

int status_command(const struct args *args)
{
	json_t *json = NULL;
	struct error err;
	int ret;

	if (require_root(&err))
		return fail(&err);
	ret = args->operand_count ? report(args, args->operands[0], &json, &err)
				  : !report_all(args);
	if (ret < 0 && args->check && args->json)
		json = failure_json(args->operands[0], &err);
	if (json)
		print_json(json);
	if (ret < 0)
		return fail(&err);
	return ret && args->check ? EXIT_FAILURE : EXIT_SUCCESS;
}
