/* A limit's buckets: a fixed array of sets. A keyed hash picks a bucket's set and its tag. */
#pragma once

#include "maps/layout.h"

#define SET_SLOTS 5
#define SLOTS_PER_SOURCE 2

/* One cache line. */
struct set {
	__u64 words[SET_SLOTS];
	__u32 tags[SET_SLOTS]; /* whose the word is: a fingerprint over a class ID, or 0 for
				  nobody's */
	__u32 lock;	       /* held while a slot changes hands */
};

ASSERT_SIZE(struct set, 64);

#define TAG_CLASS (MAX_CLASSES - 1)
#define TAG_TAKEN MAX_CLASSES

/* Multipliers of a multilinear hash: without them, nobody can choose keys that collide. */
struct secret {
	__u64 address[4];
	__u64 ipv6;
	__u64 port;
	__u64 class_id;
	__u64 identity; /* tells this state from that of an earlier attach */
};

struct slot_hash {
	__u32 set;
	__u32 tag;
};

ASSERT_SIZE(struct secret, 64);
ASSERT_SIZE(struct slot_hash, 8);

static inline __attribute__((always_inline)) __u64
hash_address(const volatile struct secret *secret, const struct address *address,
	     const volatile struct address *masks, bool ipv6)
{
	__u64 high, low;

	if (!ipv6)
		return ((address->high & masks[0].high) >> 32) * secret->address[0];
	high = address->high & masks[1].high;
	low = address->low & masks[1].low;
	return (high >> 32) * secret->address[0] + (__u32)high * secret->address[1] +
	       (low >> 32) * secret->address[2] + (__u32)low * secret->address[3] + secret->ipv6;
}

static inline __u64 hash_port(const volatile struct secret *secret, __u16 port)
{
	return port * secret->port;
}

static inline __u64 hash_group(const volatile struct secret *secret, __u64 tag)
{
	return (tag >> 32) * secret->address[0] + (__u32)tag * secret->address[1];
}

/* @sum is that of the key's parts: an address, an address and a port, a group, or nothing. */
static inline struct slot_hash slot_hash(const volatile struct secret *secret, __u64 sum,
					 __u32 class_id, __u32 sets)
{
	/* A sum keeps the pattern of neighbouring addresses; this spreads them like any others. */
	sum += class_id * secret->class_id;
	sum = (sum ^ sum >> 32) * 0xd6e8feb86659fd93ULL;
	sum = (sum ^ sum >> 32) * 0xd6e8feb86659fd93ULL;
	return (struct slot_hash){ .set = (sum >> 32) * sets >> 32,
				   .tag = ((__u32)(sum ^ sum >> 32) & ~TAG_CLASS) | TAG_TAKEN |
					  class_id };
}

/* Of an IPv4 address or an IPv6 /64. */
static inline __attribute__((always_inline)) struct slot_hash
source_hash(const volatile struct secret *secret, __u64 high, bool ipv6, __u32 sets)
{
	return slot_hash(secret, hash_group(secret, high), ipv6, sets);
}
