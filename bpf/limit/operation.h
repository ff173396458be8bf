/*
 * What can be asked of a bucket. Each algorithm has a step, which is given the slot as it was read.
 * It says whether the operation fits, and if there is a word to commit, leaves that in op->next.
 */
#pragma once

#include "bpf/lib/table.h"

enum operation {
	TAKE,
	REFUND,
	GAUGE, /* exceeds if the bucket is nearly drained */
	/* For open connections: one that may not go over the limit, and one that may. */
	ESTABLISH,
	ADOPT,
};

/* Three quarters of the most that a bucket may hold. */
static __always_inline __u64 gauge_threshold(__u64 ceiling)
{
	return ceiling - (ceiling + 3) / 4;
}
