#include <math.h>
#include <stdio.h>

#include "base/util.h"
#include "commands/command.h"
#include "commands/totals.h"
#include "kernel/plan.h"

struct sample {
	struct instance inst;
	struct totals totals;
	__u64 at_ns;
};

static int sample_take(const struct args *args, struct sample *sample, struct error *err)
{
	int ret = instance_open(args->pin_root, args->operands[0], &sample->inst, err);

	/* A terminal that is not reading must not hold up other commands. */
	pins_unlock(&sample->inst.pins);
	sample->at_ns = time_ns(CLOCK_MONOTONIC);
	return ret ?: counters_read(sample->inst.gen, &sample->totals, err);
}

/* Turns a block of counters into their growth per second. */
static void to_rates(void *now, const void *before, size_t size, double seconds)
{
	const __u64 *old = before;
	__u64 *new = now;

	for (size_t i = 0; i < size / sizeof(__u64); i++)
		new[i] = new[i] < old[i] ? 0 : llround((new[i] - old[i]) / seconds);
}

static struct totals rates_between(const struct sample *before, const struct sample *now)
{
	const struct policy *policy = now->inst.gen->policy;
	struct totals old = before->totals, rates = now->totals;

	/* The policy may have changed in between. */
	for (int i = 0; i < policy->limit_count; i++) {
		int ancestor = plan_ancestor(before->inst.gen, policy, i);

		old.limits[i] =
			ancestor < 0 ? (struct limit_counters){} : before->totals.limits[ancestor];
	}
	to_rates(&rates, &old, sizeof(rates), (double)(now->at_ns - before->at_ns) / NS_PER_S);
	return rates;
}

static void print(const struct args *args, const struct instance *inst, const struct totals *totals)
{
	if (args->json) {
		print_json(totals_json(inst->gen->policy, totals));
		return;
	}
	if (args->watch)
		printf("\n%s, per second:\n", inst->link.name);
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
			rates = rates_between(&before, &now);
			print(args, &now.inst, &rates);
		}
		instance_close(&before.inst);
	}
	instance_close(&now.inst);
	return ret ? fail(&err) : EXIT_SUCCESS;
}
