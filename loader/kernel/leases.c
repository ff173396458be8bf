#include "kernel/leases.h"

#include <math.h>

static struct lease *leases_of(const struct generation *gen, int limit)
{
	return gen->board->leases[gen->manifest->limits[limit].berth];
}

void lease_hold(const struct generation *gen, int limit, enum holder holder, double portion,
		__u64 for_ms)
{
	struct lease *lease = &leases_of(gen, limit)[holder];

	lease->portion = ceil(fmin(portion, 1) * WHOLE);
	__atomic_store_n(&lease->until_ns, generation_now_ns(gen) + for_ms * NS_PER_MS,
			 __ATOMIC_RELEASE);
}

void lease_release(const struct generation *gen, int limit, enum holder holder)
{
	leases_of(gen, limit)[holder].until_ns = 0;
}

double lease_read(const struct generation *gen, int limit, enum holder holder)
{
	const struct lease *lease = &leases_of(gen, limit)[holder];

	return lease->until_ns > generation_now_ns(gen) ? (double)lease->portion / WHOLE : 1;
}

__u32 leases_in_force(const struct generation *gen, int limit)
{
	return leases_portion(leases_of(gen, limit), generation_now_ns(gen));
}

const char *holder_name(enum holder holder)
{
	static const char *const names[] = { "breaker", "backpressure", "cluster" };

	return names[holder];
}
