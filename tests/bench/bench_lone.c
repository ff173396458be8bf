/* One token bucket per source: the shipped program against the textbook limiter. */
#include <err.h>
#include <stdio.h>

#include "base/util.h"
#include "kernel/marks.h"
#include "tests/bench/race.h"

#define LONE_POLICY "limits: [{name: default, rate: 100/s, burst: 200}]"

static const struct {
	const char *name;
	__u32 sources;
	double target;
} floods[] = {
	{ "1", 1, 2 },
	{ "1,024", 1024, 2 },
	{ "512k", 512 * 1024, 2.5 },
	{ "all new", 0, 5 },
};

static void ban_strangers(const struct generation *gen, size_t count)
{
	struct marks bans = { must(calloc(count + 1, sizeof(*bans.items))), count };
	struct error error;

	for (size_t i = 0; i < count; i++) {
		struct address address = { (__u64)scatter(~i) << 32 };

		bans.items[i].prefix = prefix_of(address, false, 32);
		bans.items[i].until_ns = FOREVER;
	}
	if (marks_add(gen, &bans, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	free(bans.items);
}

static void run_floods(int threads, int bans)
{
	for (size_t i = 0; i < ARRAY_SIZE(floods); i++) {
		struct rivals_bpf *rivals = rivals_load();
		struct generation *gen = contender_load(LONE_POLICY);
		int programs[] = { bpf_program__fd(rivals->progs.textbook), gen->program };
		double ns[2];

		ban_strangers(gen, bans);
		race(rivals, (struct course){ SHAPE_UDP, floods[i].sources, threads }, programs, 2,
		     ns);
		printf("%4d %6d %8s", threads, bans, floods[i].name);
		print_ratio(ns[0], ns[1], floods[i].target);
		generation_close(gen);
		rivals_bpf__destroy(rivals);
	}
}

int main(void)
{
	puts("\nA lone limit (--ports all --rate 100/s --burst 200), 64-byte UDP, ns a packet\n"
	     "CPUs   bans  sources  textbook  xdplimit   ratio");
	for (int threads = 1; threads <= MAX_THREADS; threads++)
		run_floods(threads, 0);
	run_floods(1, 10000);
	return 0;
}
