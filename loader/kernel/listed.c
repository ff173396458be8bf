#include "kernel/listed.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/objects.h"

/* With twice as many blocks as ranges, most addresses need no search. */
#define BLOCKS_PER_STRETCH 2
#define MAX_BLOCKS (1 << 22)

/* The sorted ranges of one family, wherever they are. */
struct family {
	const void *ranges;
	__u32 count;
	bool ipv6;
};

static struct range6 range_at(const struct family *family, __u32 i)
{
	const struct range4 *ipv4 = family->ranges;

	if (family->ipv6)
		return ((const struct range6 *)family->ranges)[i];
	return (struct range6){ { (__u64)ipv4[i].first << 32 }, ipv4[i].groups };
}

static size_t family_bytes(const struct family *family)
{
	return family->count * (family->ipv6 ? sizeof(struct range6) : sizeof(struct range4));
}

static struct family family_of(const struct lists *lists, bool ipv6)
{
	return ipv6 ? (struct family){ lists->ipv6, lists->ipv6_count, true }
		    : (struct family){ lists->ipv4, lists->ipv4_count, false };
}

/* The blocks cover where nearly all ranges are: a few strays must not spread them thin. */
static struct list_index plan_index(const struct family *family)
{
	__u32 strays = 1 + family->count / 256,
	      most = MIN(family->count * BLOCKS_PER_STRETCH, MAX_BLOCKS);
	struct list_index index = { .shift = family->ipv6 ? 0 : 32 };
	__u64 last;

	if (family->count == 1)
		return (struct list_index){ .blocks = !!range_at(family, 0).groups };
	index.base = range_at(family, strays).first.high;
	last = range_at(family, family->count - strays).first.high;
	while ((last >> index.shift) - (index.base >> index.shift) >= most)
		index.shift++;
	/* Aligned, so that a prefix covers whole blocks. */
	index.base = index.base >> index.shift << index.shift;
	index.blocks = ((last - index.base) >> index.shift) + 1;
	return index;
}

void listed_plan(const struct lists *lists, struct manifest_lists *plan)
{
	crypto_generichash_state digest;

	*plan = (struct manifest_lists){ .sieve_shift = 32 - 6 };
	if (!lists)
		return;
	while (plan->sieve_shift > SIEVE_MIN_SHIFT &&
	       sieve_words(plan->sieve_shift) * 64ULL < lists->ipv4_count * SIEVE_BITS_PER_STRETCH)
		plan->sieve_shift--;
	crypto_generichash_init(&digest, NULL, 0, sizeof(plan->digest));
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct family family = family_of(lists, ipv6);

		plan->index[ipv6] = plan_index(&family);
		plan->ranges[ipv6] = family.count;
		crypto_generichash_update(&digest, family.ranges, family_bytes(&family));
	}
	crypto_generichash_final(&digest, plan->digest, sizeof(plan->digest));
	plan->index[1].first_block = plan->index[0].blocks;
	for (int i = 0; i < MAX_GROUPS; i++)
		plan->entries[i] = lists->entries[i];
}

static void fill_blocks(const struct family *family, const struct list_index *index,
			struct block *blocks)
{
	__u32 first = 0, next = 1;

	for (__u64 i = 0; i < index->blocks; i++) {
		struct address end = { index->base + ((i + 1) << index->shift) };
		bool last = i + 1 == index->blocks;

		while (next < family->count &&
		       (last || range_at(family, next).first.high < end.high))
			next++;
		blocks[i].more = next - 1 - first;
		blocks[i].stretch = blocks[i].more ? first : range_at(family, first).groups;
		if (next < family->count && !address_compare(range_at(family, next).first, end))
			next++;
		first = next - 1;
	}
}

static int fill_sieve(const struct generation *gen, const struct lists *lists, struct error *err)
{
	__u32 shift = gen->manifest->lists.sieve_shift;
	__u64 *words = array_map(gen->maps[MAP_SIEVE], sieve_words(shift) * sizeof(*words));

	if (!words)
		return error_system(err, -errno, "cannot write the lists");
	for (size_t i = 0; i < lists->ipv4_count; i++) {
		const struct range4 *it = &lists->ipv4[i];
		__u32 last = i + 1 < lists->ipv4_count ? it[1].first - 1 : ~0U;

		for (__u32 bit = it->first >> shift; it->groups && bit <= last >> shift; bit++)
			words[bit / 64] |= 1ULL << bit % 64;
	}
	array_unmap(words, sieve_words(shift) * sizeof(*words));
	return 0;
}

int listed_fill(const struct generation *gen, const struct lists *lists, struct error *err)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		const struct list_index *index = &gen->manifest->lists.index[ipv6];
		struct family family = family_of(lists, ipv6);
		size_t bytes = MAX(index->first_block + index->blocks, 1) * sizeof(struct block);
		void *copy = array_map(gen->maps[MAP_RANGES4 + ipv6], family_bytes(&family));
		struct block *blocks = array_map(gen->maps[MAP_LIST_BLOCKS], bytes);
		int ret = copy && blocks ? 0 : -errno;

		if (copy && blocks) {
			memcpy(copy, family.ranges, family_bytes(&family));
			fill_blocks(&family, index, blocks + index->first_block);
		}
		array_unmap(copy, family_bytes(&family));
		array_unmap(blocks, bytes);
		if (ret)
			return error_system(err, ret, "cannot write the lists");
	}
	return fill_sieve(gen, lists, err);
}

int listed_coverage(const struct generation *gen, const struct range *range,
		    struct coverage *coverage, struct error *err)
{
	struct family family = { NULL, gen->manifest->lists.ranges[range->ipv6], range->ipv6 };
	__u32 at = 0, end = family.count;
	void *memory;

	*coverage = (struct coverage){};
	if (!family.count)
		return 0;
	memory = array_map(gen->maps[MAP_RANGES4 + range->ipv6], family_bytes(&family));
	if (!memory)
		return error_system(err, -errno, "cannot read the lists");
	family.ranges = memory;
	while (end - at > 1) {
		__u32 middle = at + (end - at) / 2;

		if (address_compare(range_at(&family, middle).first, range->first) <= 0)
			at = middle;
		else
			end = middle;
	}
	coverage->all = ~0;
	for (; at < family.count && address_compare(range_at(&family, at).first, range->last) <= 0;
	     at++) {
		coverage->all &= range_at(&family, at).groups;
		coverage->any |= range_at(&family, at).groups;
	}
	array_unmap(memory, family_bytes(&family));
	return 0;
}
