#include "policy/lists/ranges.h"

#include "base/util.h"

void ranges_add(struct ranges *ranges, const struct range *range)
{
	ranges->items = array_grow(ranges->items, ranges->count, sizeof(*range));
	ranges->items[ranges->count++] = *range;
}

static int compare(const void *left, const void *right)
{
	const struct range *a = left, *b = right;
	int order = a->ipv6 - b->ipv6;

	if (!order)
		order = address_compare(a->first, b->first);
	if (!order)
		order = address_compare(a->last, b->last);
	return order;
}

static bool runs_into(const struct range *earlier, const struct range *later)
{
	u128 last = address_number(earlier->last), first = address_number(later->first);

	return earlier->ipv6 == later->ipv6 && (first <= last || first - 1 == last);
}

static void squeeze(struct ranges *ranges, bool merge)
{
	struct range *kept = ranges->items;

	if (!ranges->count)
		return;
	qsort(ranges->items, ranges->count, sizeof(*kept), compare);
	for (const struct range *next = kept + 1; next < ranges->items + ranges->count; next++) {
		if (merge ? !runs_into(kept, next) : compare(kept, next))
			*++kept = *next;
		else if (address_compare(next->last, kept->last) > 0)
			kept->last = next->last;
	}
	ranges->count = kept + 1 - ranges->items;
}

void ranges_sort(struct ranges *ranges)
{
	squeeze(ranges, false);
}

void ranges_merge(struct ranges *ranges)
{
	squeeze(ranges, true);
}

static int compare_overlapping(const void *a, const void *b)
{
	return range_overlaps(a, b) ? 0 : compare(a, b);
}

static const struct range *find_overlap(const struct ranges *ranges, const struct range *range)
{
	if (!ranges->count)
		return NULL;
	return bsearch(range, ranges->items, ranges->count, sizeof(*range), compare_overlapping);
}

bool range_covers(const struct range *outer, const struct range *inner)
{
	return outer->ipv6 == inner->ipv6 && address_compare(outer->first, inner->first) <= 0 &&
	       address_compare(inner->last, outer->last) <= 0;
}

bool ranges_contain(const struct ranges *ranges, const struct range *range)
{
	const struct range *found = find_overlap(ranges, range);

	return found && range_covers(found, range);
}

bool ranges_overlap(const struct ranges *ranges, const struct range *range)
{
	return find_overlap(ranges, range);
}

bool range_take_prefix(struct range *range, struct prefix *prefix)
{
	u128 first = address_number(range->first), last = address_number(range->last),
	     host = ~(u128)0;
	__u8 length = 0;

	for (; first & host || (first | host) > last; host >>= 1)
		length++;
	*prefix = prefix_of(range->first, range->ipv6, length);
	first += host + 1;
	range->first = number_address(first);
	return first - 1 != last;
}
