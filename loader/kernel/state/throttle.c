#include "kernel/state/throttle.h"

#include <math.h>

#include "kernel/state/rates.h"

static struct throttle *throttles_of(const struct generation *gen, int limit)
{
	return gen->shared_state->throttles[gen->manifest->limits[limit].limit_id];
}

/* Finds the share at which the guarantees outgrow the throttled cap. */
static void keep_guarantees(const struct generation *gen, int index, struct throttle *throttle)
{
	const struct limit *limit = &gen->policy->limits[index];
	struct rate_class cls;
	struct error ignored;
	double room = 0;

	for (int i = 0; i < limit->nr_classes; i++) {
		double per_ms;

		if (rate_class_read_effective(gen, index, i, &cls, &ignored))
			return;
		per_ms = (double)cls.rate / limit->classes[i].rate.period_ms;
		if (i && per_ms > room) {
			throttle->last_share = i;
			throttle->last_scale = room / per_ms * SCALE_ONE;
			return;
		}
		room = i ? room - per_ms : per_ms * throttle->scale / SCALE_ONE;
	}
	throttle->last_share = limit->nr_classes;
}

void throttle_set(const struct generation *gen, int limit, enum throttle_owner owner, double scale,
		  __u64 for_ms)
{
	struct throttle *throttle = &throttles_of(gen, limit)[owner];
	struct throttle next = { throttle->until_ns, ceil(fmin(scale, 1) * SCALE_ONE) };

	if (owner == THROTTLE_BACKPRESSURE && limit_at(gen->policy, limit)->has_shares)
		keep_guarantees(gen, limit, &next);
	*throttle = next;
	__atomic_store_n(&throttle->until_ns, generation_now_ns(gen) + for_ms * NS_PER_MS,
			 __ATOMIC_RELEASE);
}

void throttle_clear(const struct generation *gen, int limit, enum throttle_owner owner)
{
	throttles_of(gen, limit)[owner].until_ns = 0;
}

double throttle_read(const struct generation *gen, int limit, enum throttle_owner owner)
{
	const struct throttle *throttle = &throttles_of(gen, limit)[owner];

	return throttle->until_ns > generation_now_ns(gen) ? (double)throttle->scale / SCALE_ONE
							   : 1;
}

__u32 throttle_in_force(const struct generation *gen, int limit, int class_index)
{
	return throttles_scale(throttles_of(gen, limit), class_index, generation_now_ns(gen));
}

const char *throttle_owner_name(enum throttle_owner owner)
{
	static const char *const names[] = { "breaker", "backpressure", "cluster" };

	return names[owner];
}
