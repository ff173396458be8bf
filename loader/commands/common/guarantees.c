#include "commands/common/guarantees.h"

bool guarantees_trim(const struct limit *limit, struct rate_class *rows)
{
	/*
	 * Periods may differ, so amounts are compared over 2^32 of the cap's, as the parser
	 * does.
	 */
	unsigned __int128 ms = (unsigned __int128)limit->rows[0].rate.period_ms << 32;
	unsigned __int128 room = (unsigned __int128)rows[0].rate << 32;
	bool trimmed = false;

	for (int i = 1; limit->shared && i < limit->row_count; i++) {
		__u32 period_ms = limit->rows[i].rate.period_ms;

		if (rows[i].rate * ms / period_ms > room) {
			rows[i].rate = room * period_ms / ms;
			trimmed = true;
		}
		room -= rows[i].rate * ms / period_ms;
	}
	return trimmed;
}
