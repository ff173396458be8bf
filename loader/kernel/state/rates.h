/* The live rates and bursts: the public maps limits/NAME. */
#pragma once

#include "kernel/generation.h"

int row_read(const struct generation *gen, int limit, __u32 index, struct rate_class *row,
	     struct error *err);
int row_write(const struct generation *gen, int limit, __u32 index, const struct rate_class *row,
	      struct error *err);

/* What the policy gave the row. */
struct rate_class row_configured(const struct generation *gen, int limit, int index);

/* The values that the program acts on, which bpftool can exceed. */
int row_read_effective(const struct generation *gen, int limit, __u32 index, struct rate_class *row,
		       struct error *err);

/* Whether any of the limit's rows differs from the policy's. */
bool rows_edited(const struct generation *gen, int limit);
