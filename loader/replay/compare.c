#include <errno.h>
#include <stdio.h>

#include "base/util.h"
#include "replay/report.h"

/* The queue holds what the limit would have passed at once, and none of it waits in vain. */
static void add_queue(struct limit *limit, __u64 at_once)
{
	struct rate rate = limit->classes[0].rate;
	__u64 cost = limit->count == COUNT_BYTES ? DEFAULT_FRAME_BYTES : 1, drain_ms;

	limit->queue = MAX(1, MIN(at_once / cost, MAX_QUEUE));
	drain_ms = howmany(limit->queue * cost * rate.period_ms, MAX(rate.amount, 1));
	limit->max_wait_ms = MAX(DEFAULT_MAX_WAIT_MS, MIN(drain_ms, MAX_MAX_WAIT_MS));
}

static int convert(struct limit *limit, enum algorithm algorithm, struct error *err)
{
	struct class_spec *cls = limit->classes;
	__u64 at_once = limit_burst(limit, 0, DEFAULT_FRAME_BYTES) ?: cls->rate.amount;

	limit->algorithm = algorithm;
	limit->slices = limit->queue = cls->burst = 0;
	limit->overflow = OVERFLOW_NEWEST;
	limit->max_wait_ms = DEFAULT_MAX_WAIT_MS;
	cls->has_burst = false;
	if (algorithm == ALGORITHM_LEAKY_BUCKET)
		add_queue(limit, at_once);
	if (limit_is_window(limit))
		limit->slices = algorithm == ALGORITHM_FIXED_WINDOW ? 1 : DEFAULT_SLICES;
	if (cls->rate.period_ms < limit->slices)
		return error_set(err, -ERANGE, "the rate's period must be at least %ums",
				 limit->slices);
	return limit_check_class(limit, cls->rate, 0, err);
}

int compare_variant(const struct policy *policy, enum algorithm algorithm, struct policy *variant,
		    struct error *err)
{
	struct limit *limit = variant->limits;
	int ret;

	if (!policy->limit_count)
		return error_set(err, -EINVAL, "the policy has no limit to compare");
	*variant = *policy;
	variant->limit_count = limit->nr_classes = 1;
	variant->watch.rule_count = 0;
	variant->observe = limit->observe = limit->has_shares = false;
	limit->penalty = (struct penalty){ .group = -1 };
	ret = limit->algorithm == algorithm ? 0 : convert(limit, algorithm, err);
	return ret ? error_wrap(err, ret, "limit %s as a %s", limit->name,
				algorithm_names[algorithm])
		   : 0;
}

struct quantity compare_setting(const struct limit *limit)
{
	__u64 burst = limit_burst(limit, 0, DEFAULT_FRAME_BYTES);
	struct quantity out = {};

	if (limit->queue)
		snprintf(out.text, sizeof(out.text), "queue %u", limit->queue);
	else if (limit->slices > 1)
		snprintf(out.text, sizeof(out.text), "%u slices", limit->slices);
	else if (limit->slices)
		snprintf(out.text, sizeof(out.text), "window %.32s",
			 duration_format(limit->classes[0].rate.period_ms).text);
	else
		snprintf(out.text, sizeof(out.text), "burst %.32s",
			 amount_format(burst, limit->count == COUNT_BYTES).text);
	return out;
}
