/*
 * The dynamic set: bans and live group members. Whoever changes them holds the instance's lock.
 * Reading takes none.
 */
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

/* For qsort(): by address, then by kind. It is 0 for the same entry, whatever the expiries. */
int entry_compare(const void *left, const void *right);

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

/* The same, as an edit that a cluster is to hear of. */
int dynset_impose(const struct generation *gen, const struct dynset_entries *entries,
		  struct error *err);

typedef bool dynset_filter(const struct dynset_entry *entry, const void *context);

/* The live entries that @filter accepts, or all if it is NULL, in order of address. */
int dynset_list(const struct generation *gen, dynset_filter *filter, const void *context,
		struct dynset_entries *entries, struct error *err);

/* Lifts the same entries, earned ones too, and returns how many. A cluster hears of it. */
int dynset_remove(const struct generation *gen, dynset_filter *filter, const void *context,
		  struct error *err);

/* The same, leaving the tidying to others. This alone is safe without the lock. */
int dynset_lift(const struct generation *gen, dynset_filter *filter, const void *context,
		struct error *err);
/* Deletes the operator's expired entries, and those of groups that the policy does not have. */
int dynset_tidy(const struct generation *gen, struct error *err);

/* Gives each of a new generation's penalties its classes. */
int dynset_classes_for_penalties(const struct generation *gen, const struct load_opts *opts,
				 struct error *err);
/* When the last entry ends that a limit's penalty has added. It makes no system call. */
__u64 dynset_penalty_until_ns(const struct generation *gen, int limit, bool ipv6);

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

enum dynset_change {
	DYNSET_BEGAN,
	DYNSET_CHANGED, /* its expiry */
	DYNSET_EXPIRED,
	DYNSET_LIFTED,
};

/* An entry that has ended comes with the expiry that it last had. */
typedef void dynset_listener(const struct dynset_entry *entry, enum dynset_change change,
			     void *context);

/* Compares scans of the map. An entry that begins and ends between two scans is not seen. */
struct dynset_changes;

/* It knows of no entry, so the first scan reports them all as begun. */
struct dynset_changes *dynset_changes_new(void);
void dynset_changes_free(struct dynset_changes *tracker);

/* Reads the map, and tells @listener, which may be NULL, of every end and then of the rest. */
int dynset_changes_scan(struct dynset_changes *tracker, const struct generation *gen,
			dynset_listener *listener, void *context, struct error *err);

/*
 * Scans only if something may have changed, and rests after each scan for long enough that scans,
 * with their listener, take at most a tenth of a CPU. Otherwise it makes no system call.
 */
int dynset_changes_poll(struct dynset_changes *tracker, const struct generation *gen,
			dynset_listener *listener, void *context, struct error *err);

/* The entries that were live at the last scan. Those that differ only in address are adjacent. */
size_t dynset_changes_count(const struct dynset_changes *tracker);
struct dynset_entry dynset_changes_at(const struct dynset_changes *tracker, size_t index);
