/* How many bans and live group members there are, without listing them. Needs no lock. */
#pragma once

#include "kernel/generation.h"

struct entry_counts {
	__u32 manual;
	__u32 earned;
};

struct dynset_count {
	struct entry_counts bans;
	struct entry_counts members[MAX_GROUPS]; /* as the policy numbers its groups */
};

/* A full map takes the kernel tens of milliseconds to read, so it is counted in steps. */
struct dynset_walk {
	bool under_way;
	__u32 cursor;
	__u32 live[MAX_DYNSET_CLASSES];
};

/* Begins or continues @walk, which starts as zeros. Sets @count only if that ends it. */
int dynset_count_step(const struct generation *gen, struct dynset_walk *walk,
		      struct dynset_count *count, struct error *err);
