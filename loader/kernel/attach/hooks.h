/*
 * The hooks beside XDP: sockops, for what TCP knows; and tc and sk_lookup, to divert. Like the
 * pins, they follow the attached program, and any command puts them right.
 */
#pragma once

#include "kernel/attach/pins.h"

/*
 * Pins the generation's other programs, and puts them on their hooks. Do this before a swap. Sets
 * *recount if connections may have opened or closed unseen.
 */
int hooks_add(const struct pins *pins, const struct iface *iface, const struct generation *gen,
	      bool *recount, struct error *err);

/* Removes what @gen does not use, and the programs of all but it and @fallback, which may be NULL.
 */
void hooks_prune(const struct pins *pins, const struct iface *iface, const struct generation *gen,
		 const struct generation *fallback);
/* Those that do not go with the pins. @iface is NULL if it is gone, and @identity 0 if unknown. */
void hooks_remove(const struct iface *iface, __u64 identity);

/*
 * Puts that program of @gen on the root cgroup, in place of any other of its state. Returns whether
 * it is new.
 */
int cgroup_prog_add(const struct generation *gen, enum aux_prog which, struct error *err);
/* Removes those of the state @identity, and any whose XDP program is gone. */
void cgroup_prog_remove(__u64 identity, enum aux_prog which);

/* Fails if there is no cgroup to attach to, or if a listener lies outside it. Changes nothing. */
int sockops_check(struct error *err);
/* Whether the policy cannot do without that program. */
bool sockops_is_needed(const struct generation *gen);
