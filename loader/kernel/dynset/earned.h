/* Adding earned entries from userspace, by the same steps as bpf/entries.h and alongside it. */
#pragma once

#include "kernel/dynset/dynset.h"

/* The part of dynset_add() for entries that have a limit. Returns how many found no room. */
int dynset_add_earned(const struct generation *gen, const struct dynset_entries *entries,
		      struct error *err);
