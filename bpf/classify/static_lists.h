/* The groups that the policy's lists put a source in. maps/static_lists.h has the layout. */
#pragma once

#include "bpf/lib/ranges.h"
#include "bpf/parse/packet.h"

/* Enough for two ranges to every list entry. */
#define MAX_HALVINGS 24

struct list_cursor {
	void *image;
	const struct list_page *page;
	__u32 number;
};

/* @size is a power of two that divides @offset. */
static __always_inline const void *list_at(struct list_cursor *cursor, __u32 offset, __u32 size)
{
	if (offset / LIST_PAGE_BYTES != cursor->number) {
		cursor->number = offset / LIST_PAGE_BYTES;
		cursor->page = array_lookup(cursor->image, cursor->number);
		if (!cursor->page)
			return NULL;
	}
	return &cursor->page->bytes[masked(offset, LIST_PAGE_BYTES - size)];
}

/* Whether the range starts by @source: 1 or 0. A flood of random sources would miss a branch. */
static __always_inline __u32 range_starts_by(const void *range, struct address source, bool ipv6)
{
	const struct range6 *range6 = range;
	const struct range4 *range4 = range;

	if (!ipv6)
		return (range4->first - (source.high >> 32) - 1) >> 63;
	return range6->first.high < source.high ||
	       (range6->first.high == source.high && range6->first.low <= source.low);
}

static __always_inline __u32 lists_search(struct address source, bool ipv6)
{
	const __u32 size = ipv6 ? sizeof(struct range6) : sizeof(struct range4);
	struct list_cursor cursor = { array_lookup(&lists, 0), .number = ~0 };
	const struct list_header *header =
		cursor.image ? list_at(&cursor, 0, sizeof(*header)) : NULL;
	const struct list_family *family;
	const struct range_index *index;
	const void *range;
	__u32 offset, more;
	__u64 block;

	if (!header)
		return 0;
	family = &header->families[ipv6];
	block = source.high < family->base ? 0 : (source.high - family->base) >> family->shift;
	block = at_most(block, family->nr_blocks - 1);
	index = list_at(&cursor, family->index_offset + block * sizeof(*index), sizeof(*index));
	if (!index || !index->more)
		return index ? index->groups : 0;

	offset = family->ranges_offset + index->range * size;
	more = index->more;
	for (int i = 0; more && i < MAX_HALVINGS; i++) {
		__u32 half = more - more / 2;

		range = list_at(&cursor, offset + half * size, size);
		if (!range)
			return 0;
		offset += half * size * range_starts_by(range, source, ipv6);
		more -= half;
	}
	range = list_at(&cursor, offset, size);
	if (!range)
		return 0;
	return ipv6 ? ((const struct range6 *)range)->groups
		    : ((const struct range4 *)range)->groups;
}

__noinline __u32 lists_search4(__u64 high)
{
	return lists_search((struct address){ high }, false);
}

__noinline __u32 lists_search6(__u64 high, __u64 low)
{
	return lists_search((struct address){ high, low }, true);
}

static __always_inline bool may_be_listed(__u32 address)
{
	const struct list_prefilter *prefilter = map_value(list_prefilter);
	__u64 shift = READ_ONCE(prefilter->shift), bit = address >> shift;

	return !shift || prefilter->words[wrapped(bit / 64, PREFILTER_WORDS)] >> bit % 64 & 1;
}

static __always_inline bool ipv6_may_be_listed(__u64 high)
{
	const struct list_prefilter *prefilter = map_value(list_prefilter);
	__u64 bit = high >> (64 - PREFILTER_IPV6_BITS);

	return !READ_ONCE(prefilter->shift) || bitmap_holds(prefilter->ipv6_words, bit);
}

static __always_inline __u32 listed_groups(const struct packet *packet)
{
	const struct address *source = &packet->source;

	if (unlikely(packet_is(packet, PKT_F_IPV6)))
		return ipv6_may_be_listed(source->high) ? lists_search6(source->high, source->low)
							: 0;
	return unlikely(may_be_listed(source->high >> 32)) ? lists_search4(source->high) : 0;
}
