/* The dynset index's classes and filter: what must be in place before a mark can be found. */
#pragma once

#include "kernel/generation.h"

/* What a ban of that shape means. @match gives its protocols and ports, and may be NULL. */
struct dynset_scope roster_of_ban(bool ipv6, __u8 length, const struct match *match);
struct dynset_scope roster_of_group(bool ipv6, __u8 length, const char *group);

/* Whether some program's penalty may add to it, at any moment and with no lock. */
static inline bool roster_is_claimed(const struct dynset_class *class_id)
{
	return class_id->meaning.limit[0] && !class_id->meaning.unclaimed;
}

/*
 * The index of the class with that meaning, which is made if there is none. It stays in use at
 * least until @until_ns. The caller holds the lock.
 */
int roster_enrol(const struct generation *gen, const struct dynset_scope *meaning, __u64 until_ns,
		 struct error *err);

/* Gives each of a new generation's penalties its classes. */
int rosters_enrol_penalties(const struct generation *gen, const struct load_opts *opts,
			    struct error *err);

/* Makes the program look for the mark until @until_ns. Call it before adding the mark. */
void roster_announce(const struct generation *gen, const struct dynset_key *key, __u64 until_ns);
