/* Bans and live group members. Whoever changes them holds the instance's lock. */
#pragma once

#include "kernel/generation.h"

/* Plain data: but for its expiry, it means the same to any program on any host. */
struct dynset_entry {
	struct prefix prefix;
	__u64 until_ns; /* on generation_now_ns(), or FOREVER */
	/* What a ban covers, as in a match: none means any. */
	__u64 protocols[4];
	struct ports ports;
	char group[NAME_SIZE]; /* empty for a ban */
	char limit[NAME_SIZE]; /* whose penalty it is; empty for the operator's */
};

/* Whether they differ at most in address and expiry. */
bool entry_same_kind(const struct dynset_entry *a, const struct dynset_entry *b);

struct dynset_entries {
	struct dynset_entry *items; /* free it */
	size_t count;
};

#define MAX_DYNSET_ENTRIES (MAX_EARNED_ENTRIES + MAX_MANUAL_ENTRIES)

/*
 * Adds all of the operator's entries or none, then as many of those with a limit as the earned
 * quota holds, and returns how many of these it skipped. An entry that is there already, the same
 * but for its expiry, takes the new one. Earned entries cost a few system calls each; the
 * operator's cost a reading of the whole map for each call.
 */
int dynset_add(const struct generation *gen, const struct dynset_entries *entries,
	       struct error *err);

typedef bool dynset_filter(const struct dynset_entry *entry, const void *context);

/* The live entries that @filter accepts, or all if it is NULL, in order of address. */
int dynset_list(const struct generation *gen, dynset_filter *filter, const void *context,
		struct dynset_entries *entries, struct error *err);

/* Lifts the same entries, earned ones too, and returns how many. */
int dynset_remove(const struct generation *gen, dynset_filter *filter, const void *context,
		  struct error *err);

/* Deletes the operator's expired entries, and lifts those of groups that the policy does not have.
 */
int dynset_tidy(const struct generation *gen, struct error *err);
