#include "service/resolver/messages.h"

#include "base/util.h"

static struct candidate_host *lowest(struct candidates *candidates)
{
	struct candidate_host *found = candidates->items;

	for (__u32 i = 1; i < candidates->count; i++)
		if (candidates->items[i].rank < found->rank)
			found = &candidates->items[i];
	return found;
}

void candidates_add(struct candidates *candidates, struct candidate_host candidate)
{
	if (candidates->count < MAX_CANDIDATES)
		candidates->items[candidates->count++] = candidate;
	else if (candidate.rank > candidates->least_rank)
		*lowest(candidates) = candidate;
	else
		return;
	if (candidates->count == MAX_CANDIDATES)
		candidates->least_rank = lowest(candidates)->rank;
}

struct prefix candidates_take(struct candidates *candidates)
{
	struct candidate_host *best = candidates->items;
	struct prefix host;

	for (__u32 i = 1; i < candidates->count; i++)
		if (candidates->items[i].rank > best->rank)
			best = &candidates->items[i];
	host = best->host;
	*best = candidates->items[--candidates->count];
	return host;
}

const struct verified_host *verified_seek(const struct verified_hosts *all,
					  const struct prefix *host)
{
	size_t low = 0, high = all->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (host_compare(&all->items[middle].host, host) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return &all->items[low];
}

__u64 verified_groups(const struct verified_hosts *all, const struct prefix *host)
{
	const struct verified_host *it = verified_seek(all, host);
	__u64 groups = 0;

	/* It is there once for each group. */
	for (; it < all->items + all->count && !host_compare(&it->host, host); it++)
		groups |= it->groups;
	return groups;
}
