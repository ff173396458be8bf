/*
 * The hooks beside XDP: sockops, on the root cgroup, for what TCP knows; and tc, to divert. Like
 * the pins, they follow the attached program, and any command puts them right.
 */
#pragma once

#include "kernel/attach/pins.h"

/* Pins the generation's other programs, and puts them on their hooks. Do this before a swap. */
int hooks_add(const struct pins *pins, const struct iface *iface, const struct generation *gen,
	      struct error *err);

/* Removes what @gen does not use, and the programs of all but it and @fallback. Any may be NULL. */
void hooks_prune(const struct pins *pins, const struct iface *iface, const struct generation *gen,
		 const struct generation *fallback);
