#include "commands/common/guarantees.h"

bool guarantees_trim(const struct limit *limit, struct rate_class *classes)
{
	/*
	 * Periods may differ, so amounts are compared over 2^32 of the cap's, as the parser
	 * does.
	 */
	unsigned __int128 ms = (unsigned __int128)limit->classes[0].rate.period_ms << 32;
	unsigned __int128 room = (unsigned __int128)classes[0].rate << 32;
	bool trimmed = false;

	for (int i = 1; limit->has_shares && i < limit->nr_classes; i++) {
		__u32 period_ms = limit->classes[i].rate.period_ms;

		if (classes[i].rate * ms / period_ms > room) {
			classes[i].rate = room * period_ms / ms;
			trimmed = true;
		}
		room -= classes[i].rate * ms / period_ms;
	}
	return trimmed;
}
