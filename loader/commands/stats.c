#include <stdio.h>

#include "base/util.h"
#include "commands/common/totals.h"
#include "kernel/attach/join.h"

static json_t *ifaces_json(const struct instance *inst, const struct totals *totals)
{
	json_t *ifaces = json_array();

	for (int place = 0; place < MAX_IFACES; place++) {
		const struct iface *iface = instance_iface(inst, place);
		const struct counter *counted = totals->ifaces[place];

		if (iface)
			json_array_append_new(ifaces, json_pack("{so sI sI sI sI}", "name",
								json_of_text(iface->name), "passed",
								counted[0].packets, "refused",
								counted[1].packets, "passed_bytes",
								counted[0].bytes, "refused_bytes",
								counted[1].bytes));
	}
	return ifaces;
}

static void print_live_counts(const struct generation *gen, const struct totals *totals)
{
	json_t *limits = live_counts_json(gen, totals), *limit;
	size_t i;

	if (json_array_size(limits))
		printf("\n%-24s %31s\n", "LIVE LIMIT", "OVER ITS RATE");
	json_array_foreach(limits, i, limit)
		printf("%-24s %31lld\n", json_string_value(json_object_get(limit, "name")),
		       json_integer_value(json_object_get(limit, "over")));
	json_decref(limits);
}

static void print(const struct args *args, const struct instance *inst, const struct totals *totals)
{
	if (args->json) {
		json_t *json = attached_totals_json(inst->gen, totals);

		if (!joined_are_none(inst))
			json_object_set_new(json, "interfaces", ifaces_json(inst, totals));
		print_json(json);
		return;
	}
	if (args->watch)
		printf("\n%s, per second:\n", inst->iface.name);
	totals_print(inst->gen->policy, totals);
	print_live_counts(inst->gen, totals);
	if (joined_are_none(inst))
		return;
	printf("\n%-24s %14s %16s\n", "INTERFACE", "PASSED", "REFUSED");
	for (int place = 0; place < MAX_IFACES; place++)
		if (instance_iface(inst, place))
			printf("%-24s %14llu %16llu\n", instance_iface(inst, place)->name,
			       totals->ifaces[place][0].packets, totals->ifaces[place][1].packets);
}

int stats_command(const struct args *args)
{
	struct sample before, now;
	struct totals rates;
	struct error err;
	int ret = sample_take(args, &now, &err);

	if (!ret && !args->watch)
		print(args, &now.inst, &now.totals);
	while (!ret && args->watch && !fflush(stdout)) {
		before = now;
		sleep(1);
		ret = sample_take(args, &now, &err);
		if (!ret) {
			rates = sample_rates(&before, &now);
			print(args, &now.inst, &rates);
		}
		instance_close(&before.inst);
	}
	instance_close(&now.inst);
	return ret ? fail(&err) : EXIT_SUCCESS;
}
