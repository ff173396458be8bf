#include "kernel/state/throttle.h"

#include <math.h>

static struct throttle *throttles_of(const struct generation *gen, int limit)
{
	return gen->shared_state->throttles[gen->manifest->limits[limit].limit_id];
}

void throttle_set(const struct generation *gen, int limit, enum throttle_owner owner, double scale,
		  __u64 for_ms)
{
	struct throttle *throttle = &throttles_of(gen, limit)[owner];

	throttle->scale = ceil(fmin(scale, 1) * SCALE_ONE);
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

__u32 throttle_in_force(const struct generation *gen, int limit)
{
	return throttles_scale(throttles_of(gen, limit), generation_now_ns(gen));
}

const char *throttle_owner_name(enum throttle_owner owner)
{
	static const char *const names[] = { "breaker", "backpressure", "cluster" };

	return names[owner];
}
