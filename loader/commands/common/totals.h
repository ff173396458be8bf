/* The counters at one moment, the rates between two such, and how commands print them. */
#pragma once

#include "commands/common/command.h"
#include "kernel/state/counters.h"

struct sample {
	struct instance inst;
	struct totals totals;
	__u64 at_ns;
};

/* Of the interface that is the first operand. Close sample->inst whatever it returns. */
int sample_take(const struct args *args, struct sample *sample, struct error *err);

/* Every counter's growth per second, with the limits numbered as in @now. */
struct totals sample_rates(const struct sample *before, const struct sample *now);

/* 0 for a counter that has started over. */
__u64 growth_per_second(__u64 before, __u64 now, __u64 elapsed_ns);

json_t *totals_json(const struct policy *policy, const struct totals *totals);
/* The live limits that have ever had a packet beyond their rate. */
json_t *live_counts_json(const struct generation *gen, const struct totals *totals);
/* Both of those, as `stats` and `top` print them. */
json_t *attached_totals_json(const struct generation *gen, const struct totals *totals);
void totals_print(const struct policy *policy, const struct totals *totals);
