/* Times programs against each other under BPF_PROG_TEST_RUN. */
#pragma once

#include <linux/if_ether.h>

#include "kernel/generation.h"
#include "tests/bench/traffic.h"

#include "tests/bench/rivals.skel.h"

struct course {
	__u8 frames[FRAME_KINDS][ETH_FRAME_LEN];
	__u8 random[ETH_FRAME_LEN]; /* the bits that are drawn for each packet */
	__u32 frame_bytes;
	__u32 sources; /* 0 for a new one on every packet */
	__u32 ifindex; /* where the frames seem to arrive, or 0 for the loopback */
	int threads;
};

/* Small datagrams to one port, on one CPU. */
struct course course_of_udp(bool ipv6, __u32 sources);

/* Each of these exits if it fails. */
struct rivals_bpf *rivals_load(void);
struct generation *contender_load(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * Runs the driver and @program on @packets frames in each thread. Returns the CPU time of one, in
 * nanoseconds. Time that a thread spends waiting for its CPU is left out.
 */
double lap(struct rivals_bpf *rivals, const struct course *course, int program, __u32 packets);

/*
 * The cost of each program in nanoseconds a packet: the median over interleaved rounds, less that
 * of an empty program in the same round.
 */
void race(struct rivals_bpf *rivals, const struct course *course, const int *programs, int count,
	  double *ns);

/* Sorts @values, and so leaves the least first and the greatest last. */
double median(double *values, int count);

/* Ends a line of results with the ratio, and whether it reaches @target (0 for none). */
void print_ratio(double rival_ns, double own_ns, double target);
