/* What the driver program makes, and how userspace tells it. */
#pragma once

#include <linux/types.h>

/* One for each thread of a run. */
struct workload {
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

/* The top half of an IPv6 address, in one of the five blocks that the registries hand out from. */
static inline __u64 ipv6_network(__u32 n)
{
	__u64 block = 0x240 + n % 5 * 0x20;

	return block << 52 | (__u64)scatter(n) << 20 | scatter(~n) >> 12;
}

struct trie_key {
	__u32 length;
	__u8 bytes[16];
};
