/* Times programs against each other under BPF_PROG_TEST_RUN. */
#pragma once

#include "kernel/generation.h"
#include "tests/bench/traffic.h"

#include "tests/bench/rivals.skel.h"

enum shape {
	SHAPE_UDP,
	SHAPE_UDP6,
	SHAPE_SYN,   /* to port 443 */
	SHAPE_ACK,   /* the same, as in an established connection */
	SHAPE_QUERY, /* UDP to port 53 */
};

struct course {
	enum shape shape;
	__u32 sources; /* 0 for a new one on every packet */
	int threads;
};

/* Each of these exits if it fails. */
struct rivals_bpf *rivals_load(void);
struct generation *contender_load(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct generation *contender_load_file(const char *path);

/*
 * The cost of each program in nanoseconds a packet: the median over interleaved rounds, less that
 * of an empty program in the same round. Returns how many packets each program got.
 */
__u64 race(struct rivals_bpf *rivals, struct course course, const int *programs, int count,
	   double *ns);

/* Sorts @values, and so leaves the least first and the greatest last. */
double median(double *values, int count);

/* Ends a line of results with the ratio, and whether it reaches @target (0 for none). */
void print_ratio(double rival_ns, double own_ns, double target);
