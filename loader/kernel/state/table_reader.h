/* How full a limit's table is. */
#pragma once

#include "kernel/generation.h"

struct table_use {
	__u64 slots;
	__u64 used; /* by buckets that are not full, or windows that are not empty */
	__u64 open; /* connections, if that is what the limit counts */
};

/* With more than @max_sets sets, estimates from that many: the hash spreads sources evenly. */
int table_measure(const struct generation *gen, int limit, __u64 now_ns, __u32 max_sets,
		  struct table_use *use, struct error *err);
