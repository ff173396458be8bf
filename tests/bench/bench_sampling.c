/* What sampling costs: one policy, with it and without. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "tests/bench/race.h"

#define RUNS 9
#define TARGET_PERCENT 5

/* Loads both afresh, since where their memory lands changes their speed. */
static double cost_percent(const char *yaml, __u32 sources, double *ns)
{
	struct course course = course_of_udp(false, sources);
	struct rivals_bpf *rivals = rivals_load();
	struct generation *gens[2];
	struct policy *policy;
	struct error error;
	double both[2];

	if (policy_parse(yaml, strlen(yaml), "policy", "/", &policy, &error) ||
	    generation_load(&(struct load_opts){ policy, .sampling = SAMPLE_NONE }, &gens[0],
			    &error) ||
	    generation_load(&(struct load_opts){ policy }, &gens[1], &error))
		errx(EXIT_FAILURE, "%s", error.text);
	race(rivals, &course, (int[]){ gens[0]->program, gens[1]->program }, 2, both);
	generation_close(gens[0]);
	generation_close(gens[1]);
	policy_free(policy);
	rivals_bpf__destroy(rivals);
	*ns = both[0];
	return 100 * (both[1] / both[0] - 1);
}

int main(void)
{
	static const char yaml[] = "limits: [{name: default, rate: 100/s, burst: 200}]";
	static const __u32 sources[] = { 1, 1024, 512 * 1024 };
	double costs[RUNS], ns[RUNS];

	puts("\nOne limit, with samples for `top` and `why` against none\nsources        ns    "
	     "cost");
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		double cost;

		for (int run = 0; run < RUNS; run++)
			costs[run] = cost_percent(yaml, sources[i], &ns[run]);
		cost = median(costs, RUNS);
		printf("%7u %9.1f %6.1f%% (%.1f to %.1f)  target %d%%%s\n", sources[i],
		       median(ns, RUNS), cost, costs[0], costs[RUNS - 1], TARGET_PERCENT,
		       cost > TARGET_PERCENT ? ", MISSED" : "");
	}
	return 0;
}
