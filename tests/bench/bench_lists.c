/* A policy that only denies a list, against one lookup in an LPM trie. */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "tests/bench/race.h"

#define LIST_POLICY "groups: {bad: {files: /dev/fd/%d}}\ndeny: bad\n"

/* IPv4 has /22 to /32, and half are /24. IPv6 has /40 to /64, and half are /48. */
static struct prefix listed_prefix(__u32 n, bool ipv6)
{
	__u32 dice = scatter(~n);

	if (ipv6)
		return prefix_of((struct address){ ipv6_network(n) }, true,
				 dice & 1 ? 48 : 40 + dice / 2 % 25);
	return prefix_of((struct address){ (__u64)scatter(dice) << 32 }, false,
			 dice & 1 ? 24 : 22 + dice / 2 % 11);
}

/* Writes the same prefixes to a list file and to the trie. */
static FILE *list_make(struct rivals_bpf *rivals, __u32 count, bool ipv6)
{
	int trie = bpf_map__fd(ipv6 ? rivals->maps.prefixes6 : rivals->maps.prefixes4);
	FILE *file = must(tmpfile());

	for (__u32 n = 0; n < count; n++) {
		struct prefix prefix = listed_prefix(n, ipv6);
		struct trie_key key = { prefix.length };

		prefix_to_bytes(&prefix, key.bytes);
		fprintf(file, "%s\n", prefix_format(&prefix).text);
		if (bpf_map_update_elem(trie, &key, &n, BPF_ANY))
			err(EXIT_FAILURE, "cannot fill the trie");
	}
	fflush(file);
	return file;
}

static void run(__u32 count, bool ipv6, double target)
{
	struct course course = course_of_udp(ipv6, ipv6 ? count : 0);
	struct rivals_bpf *rivals = rivals_load();
	FILE *list = list_make(rivals, count, ipv6);
	__u64 start_ns = time_ns(CLOCK_MONOTONIC);
	struct generation *gen = contender_load(LIST_POLICY, fileno(list));
	double load_s = (double)(time_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_S, ns[2];
	int programs[] = { bpf_program__fd(rivals->progs.trie), gen->program };

	race(rivals, &course, programs, 2, ns);
	printf("%-6s %9u %7.2f", ipv6 ? "IPv6" : "IPv4", count, load_s);
	print_ratio(ns[0], ns[1], target);
	generation_close(gen);
	rivals_bpf__destroy(rivals);
	fclose(list);
}

int main(void)
{
	puts("\nA denied list against an LPM trie: random IPv4 sources, listed IPv6 ones\n"
	     "        prefixes  load s      trie  xdplimit   ratio");
	for (__u32 count = 100000; count <= 1000000; count *= 10) {
		run(count, false, 8);
		run(count, true, 2);
	}
	return 0;
}
