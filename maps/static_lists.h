/*
 * The policy's address lists. Each family's address space is cut into sorted ranges, within which
 * every address is in the same groups. An index on the leading bits names the few ranges that a
 * block of addresses touches, or answers outright if there is one.
 *
 * All of that is one image, which never changes. It is the only inner map of `lists`, so a reload
 * swaps it in one step. A lookup in an inner map is a call, which is why its entries are large.
 */
#pragma once

#include "maps/layout.h"

#define LIST_PAGE_BYTES 65536

struct list_page {
	__u8 bytes[LIST_PAGE_BYTES];
};

/* Each runs up to the next. The first starts at address 0. */
struct range4 {
	__u32 first;
	__u32 groups;
};

struct range6 {
	struct address first;
	__u32 groups;
	__u32 pad[3]; /* so that none straddles a page or a cache line */
};

struct range_index {
	union {
		__u32 range;  /* the one that holds the block's first address */
		__u32 groups; /* if there are no more */
	};
	__u32 more; /* ranges that start inside the block */
};

/* The first and last blocks also take all that lies beyond them. */
struct list_family {
	__u64 base; /* the top 64 bits of the address at which the blocks begin */
	__u32 shift;
	__u32 nr_blocks;
	__u32 nr_ranges;
	__u32 index_offset; /* in the image */
	__u32 ranges_offset;
	__u32 pad;
};

/* The image begins with this. */
struct list_header {
	struct list_family families[2]; /* IPv4, IPv6 */
	__u8 digest[DIGEST_BYTES];	/* of the ranges */
	__u32 entries[MAX_GROUPS];	/* as read, before merging */
	__u32 pad[12];
};

#define PREFILTER_MIN_SHIFT 8
#define PREFILTER_WORDS ((1 << (32 - PREFILTER_MIN_SHIFT)) / 64)

#define PREFILTER_IPV6_BITS 18

/*
 * Most of a forged flood is in no list, and the index is too large to stay in cache. So IPv4 has a
 * bit for each 2^shift addresses, set if any of them is listed, and IPv6 one for each /18. A reload
 * turns it off meanwhile.
 */
struct list_prefilter {
	__u64 shift; /* 0 while it is off */
	__u64 words[PREFILTER_WORDS];
	__u64 ipv6_words[(1 << PREFILTER_IPV6_BITS) / 64];
};

ASSERT_SIZE(struct range4, 8);
ASSERT_SIZE(struct range6, 32);
ASSERT_SIZE(struct range_index, 8);
ASSERT_SIZE(struct list_header, 256);
ASSERT_SIZE(struct list_prefilter, 2129928);
