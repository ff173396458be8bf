#include <stdio.h>

#include "base/util.h"
#include "commands/common/totals.h"

static void print(const struct args *args, const struct instance *inst, const struct totals *totals)
{
	if (args->json) {
		print_json(totals_json(inst->gen->policy, totals));
		return;
	}
	if (args->watch)
		printf("\n%s, per second:\n", inst->iface.name);
	totals_print(inst->gen->policy, totals);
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
