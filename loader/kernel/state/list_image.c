/* Address lists in the form that the program searches: maps/static_lists.h has the layout. */
#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/static_lists.h"

/* With twice as many blocks as ranges, most addresses need no search. */
#define BLOCKS_PER_RANGE 2
#define MAX_BLOCKS (1 << 22)
#define PREFILTER_BITS_PER_RANGE 16
/* Few enough to stay in the fastest cache, and enough to tell a short list from the Internet. */
#define PREFILTER_MAX_SHIFT 17

/* The sorted ranges of one family. */
struct range_array {
	const void *items;
	__u32 count;
	bool ipv6;
};

static struct range6 range_at(const struct range_array *ranges, __u32 index)
{
	const struct range4 *ipv4 = ranges->items;

	if (ranges->ipv6)
		return ((const struct range6 *)ranges->items)[index];
	return (struct range6){ { (__u64)ipv4[index].first << 32 }, ipv4[index].groups };
}

static size_t ranges_bytes(const struct range_array *ranges)
{
	return ranges->count * (ranges->ipv6 ? sizeof(struct range6) : sizeof(struct range4));
}

static struct range_array ranges_of(const struct lists *lists, bool ipv6)
{
	return ipv6 ? (struct range_array){ lists->ipv6, lists->ipv6_count, true }
		    : (struct range_array){ lists->ipv4, lists->ipv4_count, false };
}

/* The blocks cover where nearly all ranges are: a few strays must not spread them thin. */
static struct list_family plan_family(const struct range_array *ranges)
{
	struct list_family family = { .shift = ranges->ipv6 ? 0 : 32, .nr_ranges = ranges->count };
	__u32 most = MIN(ranges->count * BLOCKS_PER_RANGE, MAX_BLOCKS);
	__u32 strays = MIN(1 + ranges->count / 256, ranges->count - 1);
	__u64 first = range_at(ranges, strays).first.high;
	__u64 last = range_at(ranges, ranges->count - MAX(strays, 1)).first.high;

	while ((last >> family.shift) - (first >> family.shift) >= most)
		family.shift++;
	/* Aligned, so that a prefix covers whole blocks. */
	family.base = first >> family.shift << family.shift;
	family.nr_blocks = ((last - family.base) >> family.shift) + 1;
	return family;
}

size_t list_image_plan(const struct lists *lists, struct list_header *header)
{
	crypto_generichash_state digest;
	size_t bytes = sizeof(*header);

	*header = (struct list_header){};
	crypto_generichash_init(&digest, NULL, 0, sizeof(header->digest));
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct list_family *family = &header->families[ipv6];
		struct range_array ranges = ranges_of(lists, ipv6);

		*family = plan_family(&ranges);
		family->index_offset = bytes;
		bytes += family->nr_blocks * sizeof(struct range_index);
		family->ranges_offset = roundup(bytes, sizeof(struct range6));
		bytes = family->ranges_offset + ranges_bytes(&ranges);
		crypto_generichash_update(&digest, ranges.items, ranges_bytes(&ranges));
	}
	crypto_generichash_final(&digest, header->digest, sizeof(header->digest));
	for (int i = 0; i < MAX_GROUPS; i++)
		header->entries[i] = lists->entries[i];
	return roundup(bytes, LIST_PAGE_BYTES);
}

static void write_index(const struct range_array *ranges, const struct list_family *family,
			struct range_index *blocks)
{
	__u32 first = 0, next = 1;

	for (__u64 i = 0; i < family->nr_blocks; i++) {
		struct address end = { family->base + ((i + 1) << family->shift) };
		bool last = i + 1 == family->nr_blocks;

		while (next < ranges->count &&
		       (last || range_at(ranges, next).first.high < end.high))
			next++;
		blocks[i].more = next - 1 - first;
		blocks[i].range = blocks[i].more ? first : range_at(ranges, first).groups;
		if (next < ranges->count && !address_compare(range_at(ranges, next).first, end))
			next++;
		first = next - 1;
	}
}

void list_image_write(const struct lists *lists, const struct list_header *header, void *image)
{
	memcpy(image, header, sizeof(*header));
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		const struct list_family *family = &header->families[ipv6];
		struct range_array ranges = ranges_of(lists, ipv6);

		memcpy((char *)image + family->ranges_offset, ranges.items, ranges_bytes(&ranges));
		write_index(&ranges, family, (void *)((char *)image + family->index_offset));
	}
}

struct range6 list_image_range(const struct list_header *image, bool ipv6, __u32 index)
{
	const char *items = (const char *)image + image->families[ipv6].ranges_offset;

	return range_at(&(struct range_array){ items, .ipv6 = ipv6 }, index);
}

/* A range's last block is the one in which the next range starts, or the one before. */
static void prefilter_write_ipv6(const struct list_header *image, struct list_prefilter *prefilter)
{
	const struct list_family *family = &image->families[1];
	const struct range6 *ranges = (const void *)((const char *)image + family->ranges_offset);
	const int shift = 64 - PREFILTER_IPV6_BITS;

	memset(prefilter->ipv6_words, 0, sizeof(prefilter->ipv6_words));
	for (const struct range6 *it = ranges; it < ranges + family->nr_ranges; it++) {
		__u64 end = it + 1 < ranges + family->nr_ranges ? it[1].first.high : ~0ULL;

		for (__u64 bit = it->first.high >> shift; it->groups && bit <= end >> shift; bit++)
			prefilter->ipv6_words[bit / 64] |= 1ULL << bit % 64;
	}
}

void list_prefilter_write(const struct list_header *image, struct list_prefilter *prefilter)
{
	const struct range4 *ranges =
		(const void *)((const char *)image + image->families[0].ranges_offset);
	__u64 count = image->families[0].nr_ranges, shift = PREFILTER_MAX_SHIFT;

	while (shift > PREFILTER_MIN_SHIFT &&
	       1ULL << (32 - shift) < count * PREFILTER_BITS_PER_RANGE)
		shift--;
	memset(prefilter->words, 0, (1ULL << (32 - shift)) / 8);
	for (const struct range4 *it = ranges; it < ranges + count; it++) {
		__u32 last = it + 1 < ranges + count ? it[1].first - 1 : ~0U;

		for (__u32 bit = it->first >> shift; it->groups && bit <= last >> shift; bit++)
			prefilter->words[bit / 64] |= 1ULL << bit % 64;
	}
	prefilter_write_ipv6(image, prefilter);
	__atomic_store_n(&prefilter->shift, shift, __ATOMIC_RELEASE);
}
