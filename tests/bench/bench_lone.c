/* One token bucket per source: the shipped program against the textbook limiter. */
#include <stdio.h>

#include "base/util.h"
#include "tests/bench/race.h"

#define LONE_POLICY "limits: [{name: default, rate: 100/s, burst: 200}]"

static const struct {
	const char *name;
	__u32 sources;
	double target;
} floods[] = {
	{ "1", 1, 1.3 },
	{ "1,024", 1024, 1.3 },
	{ "512k", 512 * 1024, 2 },
	{ "all new", 0, 3.5 },
};

static void run_floods(const struct policy *policy, int threads)
{
	for (size_t i = 0; i < ARRAY_SIZE(floods); i++) {
		struct rivals_bpf *rivals = rivals_load();
		struct generation *gen = contender_load(policy);
		int programs[] = { bpf_program__fd(rivals->progs.textbook), gen->program };
		double ns[2];

		race(rivals, (struct course){ SHAPE_UDP, floods[i].sources, threads }, programs, 2,
		     ns);
		printf("%4d %8s", threads, floods[i].name);
		print_ratio(ns[0], ns[1], floods[i].target);
		generation_close(gen);
		rivals_bpf__destroy(rivals);
	}
}

int main(void)
{
	struct policy *policy = policy_of(LONE_POLICY);

	puts("\nA lone limit (--ports all --rate 100/s --burst 200), 64-byte UDP, ns a packet\n"
	     "CPUs  sources  textbook  xdplimit   ratio");
	for (int threads = 1; threads <= MAX_THREADS; threads++)
		run_floods(policy, threads);
	policy_free(policy);
	return 0;
}
