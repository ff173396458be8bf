/* Lists against a trie, and a whole edge's policy against the textbook limiter alone. */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "tests/bench/race.h"

#define LIST_POLICY "groups: {bad: {files: /dev/fd/%d}}\ndeny: bad\n"
#define EDGE_POLICY                                                                            \
	"groups: {bad: {files: /dev/fd/%d}, office: {addresses: 198.51.100.0/24},\n"           \
	"  vip: {addresses: 203.0.113.0/24}}\n"                                                \
	"allow: office\ndeny: bad\nlimits:\n"                                                  \
	"- {name: client, match: {ports: [80, 443]}, count: connections, rate: 100/s,\n"       \
	"   burst: 200, tiers: {vip: {rate: 1000/s, burst: 2000}},\n"                          \
	"   penalty: {after: 50, within: 10s, ban: 10m, trust: any}}\n"                        \
	"- {name: network, match: {ports: [80, 443]}, count: connections,\n"                   \
	"   prefix: {ipv4: 24, ipv6: 48}, rate: 2000/s}\n"                                     \
	"- {name: origin, match: {ports: [80, 443]}, count: connections, per: all,\n"          \
	"   rate: 15000/s, shares: [{name: paying, match: {group: vip}, guarantee: 9000/s},\n" \
	"   {name: rest, guarantee: 1000/s}]}\n"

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

static void run(const char *name, __u32 count, struct course course, double target)
{
	struct rivals_bpf *rivals = rivals_load();
	FILE *list = list_make(rivals, count, course.shape == SHAPE_UDP6);
	bool edge = course.shape == SHAPE_SYN;
	__u64 start_ns = time_ns(CLOCK_MONOTONIC);
	struct generation *gen = contender_load(edge ? EDGE_POLICY : LIST_POLICY, fileno(list));
	double load_s = (double)(time_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_S, ns[2];
	int programs[] = { bpf_program__fd(edge ? rivals->progs.textbook : rivals->progs.trie),
			   gen->program };

	race(rivals, course, programs, 2, ns);
	printf("%-6s %9u %7.2f", name, count, load_s);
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
		run("IPv4", count, (struct course){ SHAPE_UDP, 0, 1 }, 8);
		run("IPv6", count, (struct course){ SHAPE_UDP6, count, 1 }, 2);
	}
	puts("\nThree limits and a denied list, under SYNs from new sources\n"
	     "        prefixes  load s  textbook  xdplimit   ratio");
	run("", 100000, (struct course){ SHAPE_SYN, 0, 1 }, 1);
	return 0;
}
