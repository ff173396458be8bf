/*
 * Space-Saving, within each set of a table: a newcomer takes the place of the least refused and
 * inherits its weight, so a heavy source that starts late cannot be kept out by light ones.
 */
#include "base/util.h"
#include "replay/report.h"

static struct ranked *find(struct ranking *ranking, __u64 high, bool ipv6)
{
	__u64 hash = (high ^ high >> 32) * 0x9e3779b97f4a7c15ULL;
	struct ranked *set = &ranking->entries[(hash >> (64 - RANKING_SET_BITS)) * RANKING_WAYS],
		      *least = set;

	for (struct ranked *it = set; it < set + RANKING_WAYS; it++) {
		if (!it->taken) {
			least = it;
			break;
		}
		if (it->high == high && it->ipv6 == ipv6)
			return it;
		if (it->weight < least->weight ||
		    (it->weight == least->weight && it->passed < least->passed))
			least = it;
	}
	ranking->forgot |= least->taken;
	*least = (struct ranked){ .high = high, .weight = least->weight, .ipv6 = ipv6, .taken = 1 };
	return least;
}

void ranking_count(struct ranking *ranking, const struct prefix *source, bool refused)
{
	struct ranked *entry = find(ranking, source->address.high, source->ipv6);

	entry->passed += !refused;
	entry->refused += refused;
	entry->weight += refused;
}

static int worst_first(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->refused != b->refused)
		return a->refused > b->refused ? -1 : 1;
	return (int)a->ipv6 - (int)b->ipv6 ?: (a->high > b->high) - (a->high < b->high);
}

size_t ranking_finish(struct ranking *ranking, size_t most, struct source_result *results)
{
	struct ranked *entries = ranking->entries;
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(ranking->entries); i++)
		if (entries[i].refused)
			entries[count++] = entries[i];
	qsort(entries, count, sizeof(*entries), worst_first);
	count = MIN(count, most);
	for (size_t i = 0; i < count; i++)
		results[i] = (struct source_result){ prefix_of((struct address){ entries[i].high },
							       entries[i].ipv6,
							       entries[i].ipv6 ? 64 : 32),
						     entries[i].passed, entries[i].refused };
	return count;
}
