/*
 * The policy's address lists, fixed for a generation. Each family's address space is cut into
 * sorted ranges, within which every address is in the same groups. An index on the leading bits
 * names the few ranges that a block of addresses touches, or answers outright if there is one.
 */
#pragma once

#include "maps/layout.h"

/* Each runs up to the next. The first starts at address 0. */
struct range4 {
	__u32 first;
	__u32 groups;
};

struct range6 {
	struct address first;
	__u32 groups;
	__u32 pad;
};

struct block {
	union {
		__u32 stretch; /* the one that holds the block's first address */
		__u32 groups;  /* if there are no more */
	};
	__u32 more; /* ranges that start inside the block */
};

ASSERT_SIZE(struct range4, 8);
ASSERT_SIZE(struct range6, 24);
ASSERT_SIZE(struct block, 8);

/* One family's part of the index. Its first and last blocks also take all that lies beyond them. */
struct list_index {
	__u64 base; /* the top 64 bits of the address at which the blocks begin */
	__u32 first_block;
	__u32 blocks; /* 0 if nothing is listed */
	__u32 shift;
	__u32 pad;
};

/*
 * Most of a forged flood is in no list, and the index is too large to stay in cache. So for IPv4
 * the map `sieve` has a bit for each 2^shift addresses, set if any of them is listed.
 */
#define SIEVE_BITS_PER_STRETCH 16
#define SIEVE_MIN_SHIFT 8

static inline __u32 sieve_words(__u32 shift)
{
	return (1ULL << (32 - shift)) / 64;
}
