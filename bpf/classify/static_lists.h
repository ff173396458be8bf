/* The groups that the policy's lists put a source in. */
#pragma once

#include "bpf/lib/scratch.h"

/* Enough halvings for two ranges to every list entry. */
#define MAX_HALVINGS 24

/* Each of these finds the last of the ranges @first to @first + @more that starts by the
 * address. */
__noinline __u32 stretches4_search(__u32 address, __u32 first, __u32 more)
{
	const struct range4 *stretch;

	for (int i = 0; more && i < MAX_HALVINGS; i++) {
		__u32 half = more - more / 2;

		stretch = array_lookup(&ranges4, first + half);
		if (!stretch)
			return 0;
		/* Without a branch, which a flood of random sources would miss half the time. */
		first += half & (__u32)(((__u64)stretch->first - address - 1) >> 32);
		more -= half;
	}
	stretch = array_lookup(&ranges4, first);
	return stretch ? stretch->groups : 0;
}

__noinline __u32 stretches6_search(__u64 high, __u64 low, __u32 first, __u32 more)
{
	const struct range6 *stretch;

	for (int i = 0; more && i < MAX_HALVINGS; i++) {
		__u32 half = more - more / 2;

		stretch = array_lookup(&ranges6, first + half);
		if (!stretch)
			return 0;
		if (stretch->first.high < high ||
		    (stretch->first.high == high && stretch->first.low <= low))
			first += half;
		more -= half;
	}
	stretch = array_lookup(&ranges6, first);
	return stretch ? stretch->groups : 0;
}

static __always_inline const struct block *block_of(const volatile struct list_index *index,
						    __u64 high)
{
	__u64 blocks = index->blocks, base, block;

	if (!blocks)
		return NULL;
	base = index->base;
	block = high < base ? 0 : (high - base) >> index->shift;
	return array_lookup(&list_blocks, index->first_block + at_most(block, blocks - 1));
}

static __always_inline bool sieve_holds(__u32 address)
{
	__u32 bit = address >> config.sieve_shift;
	const __u64 *word = array_lookup(&sieve, bit / 64);

	return word && *word >> bit % 64 & 1;
}

static __always_inline __u32 listed_groups(const struct packet *packet)
{
	const struct address *source = &packet->source;
	const struct block *block;

	if (packet_is(packet, PKT_F_IPV6)) {
		block = block_of(&config.lists[1], source->high);
		if (block && block->more)
			return stretches6_search(source->high, source->low, block->stretch,
						 block->more);
	} else {
		if (!sieve_holds(source->high >> 32))
			return 0;
		block = block_of(&config.lists[0], source->high);
		if (block && block->more)
			return stretches4_search(source->high >> 32, block->stretch, block->more);
	}
	return block ? block->groups : 0;
}
