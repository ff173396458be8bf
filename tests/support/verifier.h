/* How much of the verifier's limits a loaded policy uses. Whatever goes wrong fails the test. */
#pragma once

#include "kernel/generation.h"

/* Half of the verifier's million. */
#define MAX_VERIFIED_INSNS 500000
/* The kernel allows 8. */
#define MAX_CALL_FRAMES 7

/* What the XDP program may have, of the kernel's 64. 0 sets no limit. */
struct map_limits {
	__u32 bound;	  /* all that it holds */
	__u32 referenced; /* those in the instructions that the verifier kept */
};

/*
 * Loads @policy as `attach` does, on the real clock and with its auxiliary programs, but attaches
 * nothing. Frees @policy.
 */
struct generation *verifier_load(struct policy *policy);

/* Prints what each program of @gen uses, and returns how many limits are exceeded. */
int verifier_count_excesses(const struct generation *gen, struct map_limits maps);
