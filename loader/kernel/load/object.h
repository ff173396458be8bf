/* The built-in BPF object: choosing its programs and maps for a policy, and loading it. */
#pragma once

#include "kernel/load/plan.h"

/*
 * Sets *gen to the loaded program, with its maps and plan->manifest bound to it. The maps that it
 * did not take over are empty.
 */
int object_load(const struct load_opts *opts, const struct plan *plan, struct generation **gen,
		struct error *err);

void object_digest(__u8 digest[DIGEST_BYTES]);
