/* The live rates and bursts: the public maps limits/NAME. */
#pragma once

#include "kernel/generation.h"

int rate_class_read(const struct generation *gen, int limit, __u32 index, struct rate_class *cls,
		    struct error *err);
int rate_class_write(const struct generation *gen, int limit, __u32 index,
		     const struct rate_class *cls, struct error *err);

/* What the policy gave the class. */
struct rate_class rate_class_configured(const struct generation *gen, int limit, int index);

/* The values that the program acts on, which bpftool can exceed. */
int rate_class_read_effective(const struct generation *gen, int limit, __u32 index,
			      struct rate_class *cls, struct error *err);

/* Whether any of the limit's classes differs from the policy's. */
bool rate_classes_edited(const struct generation *gen, int limit);
