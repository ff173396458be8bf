/* How many bans and live group members there are, without listing them. Needs no lock. */
#pragma once

#include "kernel/generation.h"

struct heads {
	__u32 manual;
	__u32 earned;
};

struct headcount {
	struct heads bans;
	struct heads members[MAX_GROUPS]; /* as the policy numbers its groups */
};

/* A full map takes the kernel tens of milliseconds to read, so it is counted in steps. */
struct head_walk {
	bool under_way;
	__u32 cursor;
	__u32 live[MAX_DYNSET_CLASSES];
};

/* Begins or continues @walk, which starts as zeros. Sets @count only if that ends it. */
int headcount_step(const struct generation *gen, struct head_walk *walk, struct headcount *count,
		   struct error *err);
