/* The kernel's form of an entry: a key and an expiry, in a class. Only this folder needs it. */
#pragma once

#include "kernel/bpf_util.h"
#include "kernel/dynset/replica.h"

/* The entry on each class, but for its address and expiry. */
struct class_entries {
	struct dynset_entry entries[MAX_DYNSET_CLASSES];
	bool orphaned[MAX_DYNSET_CLASSES]; /* the policy no longer has its group */
};

/* Free the result. */
struct class_entries *class_entries_read(const struct generation *gen);
struct dynset_entry entry_of(const struct class_entries *classes, const struct dynset_key *key,
			     __u64 until_ns);

/* Entries of the map, as its batch calls have them. */
struct batch {
	struct dynset_key *keys;
	__u64 *until_ns;
	__u32 count;
	struct class_entries *classes; /* only from batch_choose() */
};

struct batch batch_new(size_t room);
void batch_free(struct batch *batch);

/* The whole map, expired entries too. Free @batch whatever it returns. */
int batch_read(const struct generation *gen, struct batch *batch, struct error *err);
/* The same for the live entries that @filter accepts. */
int batch_choose(const struct generation *gen, dynset_filter *filter, const void *context,
		 struct batch *batch, struct error *err);
/* Lifts its entries without a word to the cluster, and returns how many. */
int batch_lift(const struct generation *gen, const struct batch *batch, struct error *err);

/* Whether some program's penalty may add to it, at any moment and with no lock. */
static inline bool dynset_class_is_claimed(const struct dynset_class *cls)
{
	return cls->scope.limit[0] && !cls->scope.unclaimed;
}

/* The index of the class for @entry, which is made if there is none and lasts as long as it. */
int dynset_class_for(const struct generation *gen, const struct dynset_entry *entry,
		     struct error *err);
/* Makes the program look for the entry until @until_ns. Call it before adding the entry. */
void dynset_announce(const struct generation *gen, const struct dynset_key *key, __u64 until_ns);

/* The part of dynset_add() for entries that have a limit. Returns how many found no room. */
int dynset_add_earned(const struct generation *gen, const struct dynset_entries *entries,
		      struct error *err);

/* Notes that @entry now lasts until @until_ns, or was lifted, if a cluster should hear of that. */
int journal_note(const struct generation *gen, const struct dynset_entry *entry, __u64 until_ns);

struct edits {
	struct entry_id *ids;
	struct journal_edit *items;
	__u32 count;
};

/* Reads the map, and if @clear empties it. Free @edits whatever it returns. */
int journal_read(int journal, bool clear, struct edits *edits, struct error *err);
void edits_free(struct edits *edits);
