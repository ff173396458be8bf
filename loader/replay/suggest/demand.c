#include <math.h>

#include "base/util.h"
#include "replay/suggest/suggest.h"

#define DECADE(per_s) NS_PER_S / (per_s), NS_PER_S / 2 / (per_s), NS_PER_S / 5 / (per_s)

/* The time that earns one token. Each is whole, so the sums below are exact. */
static const __u64 token_ns[] = {
	6 * NS_PER_S, 2 * NS_PER_S,  DECADE(1),	     DECADE(10),	 DECADE(100),
	DECADE(1000), DECADE(10000), DECADE(100000), NS_PER_S / 1000000,
};

_Static_assert(ARRAY_SIZE(token_ns) == RUNGS, "RUNGS is out of step");

/* Buckets that never refuse: the deepest that one goes is the burst that it would have needed. */
struct ladder {
	__u64 debt_ns[RUNGS];
	__u64 deepest_ns[RUNGS];
};

struct rate rung_rate(int rung)
{
	__u32 period_ms = token_ns[rung] > NS_PER_S ? 60000 : 1000;

	return (struct rate){ period_ms * NS_PER_MS / token_ns[rung], period_ms };
}

double rung_per_s(int rung)
{
	return (double)NS_PER_S / token_ns[rung];
}

static void ladder_charge(struct ladder *ladder, __u64 idle_ns)
{
	for (int rung = 0; rung < RUNGS; rung++) {
		__u64 *debt_ns = &ladder->debt_ns[rung];

		*debt_ns = *debt_ns - MIN(*debt_ns, idle_ns) + token_ns[rung];
		ladder->deepest_ns[rung] = MAX(ladder->deepest_ns[rung], *debt_ns);
	}
}

void demand_add(struct demand *demand, __u64 at_ns)
{
	if (demand->total == 1) {
		demand->ladder = must(calloc(1, sizeof(*demand->ladder)));
		ladder_charge(demand->ladder, 0);
	}
	if (demand->ladder)
		ladder_charge(demand->ladder, at_ns - demand->last_ns);
	if (at_ns / NS_PER_S != demand->last_ns / NS_PER_S)
		demand->this_second = 0;
	demand->this_second++;
	demand->busiest_second = MAX(demand->busiest_second, demand->this_second);
	demand->last_ns = at_ns;
	demand->total++;
}

__u64 demand_burst(const struct demand *demand, int rung)
{
	if (!demand->ladder)
		return demand->total;
	return howmany(demand->ladder->deepest_ns[rung], token_ns[rung]);
}

double demand_per_s(const struct demand *demand)
{
	double least = INFINITY;

	for (int rung = 0; rung < RUNGS && rung_per_s(rung) < least; rung++)
		least = fmax(rung_per_s(rung), (double)demand_burst(demand, rung) / BURST_SECONDS);
	return least;
}
