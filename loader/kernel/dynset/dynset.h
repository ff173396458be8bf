/* Bans and live group members. Whoever changes them holds the instance's lock. */
#pragma once

#include "kernel/generation.h"

/* Plain data: but for its expiry, it means the same to any program on any host. */
struct mark {
	struct prefix prefix;
	__u64 until_ns; /* on generation_now_ns(), or FOREVER */
	/* What a ban covers, as in a match: none means any. */
	__u64 protocols[4];
	struct ports ports;
	char group[NAME_SIZE]; /* empty for a ban */
	char limit[NAME_SIZE]; /* whose penalty it is; empty for the operator's */
};

/* Whether they differ at most in address and expiry. */
bool mark_same_kind(const struct mark *a, const struct mark *b);

struct marks {
	struct mark *items; /* free it */
	size_t count;
};

#define MAX_MARKS (MAX_EARNED_ENTRIES + MAX_MANUAL_ENTRIES)

/*
 * Adds all of the operator's marks or none, then as many of those with a limit as the earned quota
 * holds, and returns how many of these it skipped. A mark that is there already, the same but for
 * its expiry, takes the new one. Earned marks cost a few system calls each; the operator's cost a
 * reading of the whole map for each call.
 */
int marks_add(const struct generation *gen, const struct marks *marks, struct error *err);

typedef bool mark_filter(const struct mark *mark, const void *context);

/* The live marks that @filter accepts, or all if it is NULL, in order of address. */
int marks_list(const struct generation *gen, mark_filter *filter, const void *context,
	       struct marks *marks, struct error *err);

/* Lifts the same marks, earned ones too, and returns how many. */
int marks_remove(const struct generation *gen, mark_filter *filter, const void *context,
		 struct error *err);

/* Deletes the operator's expired marks, and lifts those of groups that the policy does not have. */
int marks_tidy(const struct generation *gen, struct error *err);
