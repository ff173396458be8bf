/* The steps of loading: a plan, the constants, then the object. Only this folder needs them. */
#pragma once

#include "kernel/generation.h"

struct plan {
	struct manifest *manifest; /* complete but for the map IDs */
	size_t manifest_bytes;
	struct {
		int kept_table; /* the running one that it takes over, or -1 */
		__u32 entries;	/* of its table */
	} limits[LIMIT_COUNT];
};

/* Free plan->manifest afterwards. */
void plan_make(const struct load_opts *opts, struct plan *plan);

/* Refuses a plan that this machine cannot carry out. */
int plan_check(const struct load_opts *opts, const struct plan *plan, struct error *err);

/* Refuses a real-time kernel on which the program would not have a CPU to itself. */
int realtime_check(struct error *err);

/* The constants for the program. */
void config_compile(const struct load_opts *opts, const struct manifest *manifest,
		    struct config *config);

/* How many sets the map `flows` has for flows. */
__u32 flow_sets(const struct policy *policy);

bool limit_asks_for_known(const struct limit *limit);

/*
 * Sets *gen to the loaded program, with its maps and plan->manifest bound to it. The maps that it
 * did not take over are empty.
 */
int object_load(const struct load_opts *opts, const struct plan *plan, struct generation **gen,
		struct error *err);

void object_digest(__u8 digest[DIGEST_BYTES]);
