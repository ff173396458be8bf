/* What the driver program makes, and how userspace tells it. */
#pragma once

#include <linux/types.h>

/* One for each thread of a run. */
struct traffic {
	__u64 sequence; /* packets so far, over all runs */
	__u32 sources;	/* 0 for a new one on every packet */
	__u32 left;	/* packets in this run */
	__u64 start_ns;
	__u64 end_ns;
	__u64 pad[12]; /* keeps the threads off each other's cache lines */
};

#define MAX_THREADS 2

/* A bijection: distinct numbers give distinct addresses, in no order that a cache could learn. */
static inline __u32 scatter(__u32 n)
{
	n = (n ^ n >> 16) * 0x7feb352dU;
	n = (n ^ n >> 15) * 0x846ca68bU;
	return n ^ n >> 16;
}
