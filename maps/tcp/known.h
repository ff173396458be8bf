/* The table behind the group `known`. */
#pragma once

#include "maps/table.h"

/* A word is the millisecond in which it lapses, over a count of visits. */
#define KNOWN_SETS 131072
#define KNOWN_VISIT_BITS 2
#define KNOWN_VISITS 3
#define KNOWN_FOR_MS (3600 * 1000ULL)

static inline bool known_word_holds(__u64 word, __u64 now_ns)
{
	return (word & KNOWN_VISITS) == KNOWN_VISITS &&
	       word >> KNOWN_VISIT_BITS > now_ns / NS_PER_MS;
}
