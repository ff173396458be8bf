/* What the driver program makes, and how userspace tells it. */
#pragma once

#include <linux/types.h>

#define MAX_THREADS 2
/* A flood may take turns with this many kinds of frame. */
#define FRAME_KINDS 4
/* How much of a frame is written afresh after its Ethernet header: all that an answer changes. */
#define FRAME_WORDS 12
/* A bounded set of IPv4 sources lies in 32.0.0.0/3, so that a lab can make connections from it. */
#define ROUTABLE_BASE 0x20000000U
#define ROUTABLE_MASK 0x1fffffffU

/*
 * Its words start at the IP header. No field then spans two of the driver's stores, which would
 * stall the subject's load of it.
 */
struct frame_head {
	__u16 pad;
	__u16 eth[7];
	__u64 words[FRAME_WORDS];
};

struct workload {
	struct frame_head kinds[FRAME_KINDS];
	struct frame_head random; /* the bits that are drawn for each packet */
	__u32 frame_bytes;
	__u32 sources; /* 0 for a new one on every packet */
};

/* A thread's packets so far, over all laps, on cache lines of its own. */
struct __attribute__((aligned(128))) progress {
	__u64 packets;
};

/* A bijection: distinct numbers give distinct addresses, in no order that a cache could learn. */
static inline __u32 scatter(__u32 n)
{
	n = (n ^ n >> 16) * 0x7feb352dU;
	n = (n ^ n >> 15) * 0x846ca68bU;
	return n ^ n >> 16;
}

/* Into 1.0.0.0 to 223.255.255.255, since no other source is answered. */
static inline __u32 unicast(__u32 word)
{
	return (1 << 24) + ((__u64)word * 223 >> 8);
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
