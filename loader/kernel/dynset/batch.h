/* Between a struct dynset_entry and the kernel's form of it: a key and an expiry, on a class. */
#pragma once

#include "kernel/dynset/dynset.h"

/* Entries of the `entries` map, as its batch calls have them. */
struct batch {
	struct dynset_key *keys;
	__u64 *until_ns;
	__u32 count;
};

struct batch batch_new(size_t room);
void batch_free(struct batch *batch);

/* The whole map, expired entries too. Free @batch whatever it returns. */
int batch_read(const struct generation *gen, struct batch *batch, struct error *err);

/* The entry on each class, but for its address and expiry. */
struct patterns {
	struct dynset_entry entries[MAX_DYNSET_CLASSES];
	bool orphaned[MAX_DYNSET_CLASSES]; /* the policy no longer has its group */
};

/* Free the result. */
struct patterns *patterns_read(const struct generation *gen);

/* The index of the class for @entry, as dynset_class_get() gives it. */
int dynset_class_for(const struct generation *gen, const struct dynset_entry *entry,
		     struct error *err);
