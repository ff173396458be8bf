#include "commands/common/counter_sample.h"

#include <math.h>

#include "base/util.h"

int sample_take(const struct args *args, struct sample *sample, struct error *err)
{
	int ret = instance_open(args->pin_root, args->operands[0], &sample->inst, err);

	sample->at_ns = time_ns(CLOCK_MONOTONIC);
	return ret ?: counters_read(sample->inst.gen, &sample->totals, err);
}

__u64 growth_per_second(__u64 before, __u64 now, __u64 elapsed_ns)
{
	return now < before ? 0 : llround((double)(now - before) * NS_PER_S / elapsed_ns);
}

static void to_rates(void *now, const void *before, size_t size, __u64 elapsed_ns)
{
	const __u64 *old = before;
	__u64 *new = now;

	for (size_t i = 0; i < size / sizeof(__u64); i++)
		new[i] = growth_per_second(old[i], new[i], elapsed_ns);
}

struct totals sample_rates(const struct sample *before, const struct sample *now)
{
	const struct policy *policy = now->inst.gen->policy;
	struct totals old = before->totals, rates = now->totals;

	/* The policy may have changed in between. */
	for (int i = 0; i < policy->limit_count; i++) {
		int ancestor = generation_find_limit(before->inst.gen, policy, i);

		old.limits[i] =
			ancestor < 0 ? (struct limit_counters){} : before->totals.limits[ancestor];
		old.queues[i] =
			ancestor < 0 ? (struct queue_counters){} : before->totals.queues[ancestor];
	}
	to_rates(&rates, &old, offsetof(struct totals, waiting), now->at_ns - before->at_ns);
	return rates;
}
