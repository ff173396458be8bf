/* A generation's address lists, as the program searches them. */
#pragma once

#include "kernel/generation.h"

/* Chooses the shape of the index. @lists may be NULL, for none. */
void listed_plan(const struct lists *lists, struct manifest_lists *plan);
int listed_fill(const struct generation *gen, const struct lists *lists, struct error *err);

/* The groups whose lists hold all of a range, and those that hold any of it. */
struct coverage {
	__u32 all;
	__u32 any;
};

int listed_coverage(const struct generation *gen, const struct range *range,
		    struct coverage *coverage, struct error *err);
