/* The dynset index's classes and filter: what must be in place before an entry can be found. */
#pragma once

#include "kernel/generation.h"

/* What a ban of that shape means. @match gives its protocols and ports, and may be NULL. */
struct dynset_scope dynset_scope_of_ban(bool ipv6, __u8 length, const struct match *match);
struct dynset_scope dynset_scope_of_group(bool ipv6, __u8 length, const char *group);

/* Whether some program's penalty may add to it, at any moment and with no lock. */
static inline bool dynset_class_is_claimed(const struct dynset_class *class_id)
{
	return class_id->scope.limit[0] && !class_id->scope.unclaimed;
}

/*
 * The index of the class with that meaning, which is made if there is none. It stays in use at
 * least until @until_ns. The caller holds the lock.
 */
int dynset_class_get(const struct generation *gen, const struct dynset_scope *scope, __u64 until_ns,
		     struct error *err);

/* Gives each of a new generation's penalties its classes. */
int dynset_classes_for_penalties(const struct generation *gen, const struct load_opts *opts,
				 struct error *err);

/* Makes the program look for the entry until @until_ns. Call it before adding the entry. */
void dynset_announce(const struct generation *gen, const struct dynset_key *key, __u64 until_ns);
