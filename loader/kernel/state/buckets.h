/* One source's buckets and windows. */
#pragma once

#include "kernel/generation.h"

/* In the limit's unit. */
struct level {
	__u64 left;
	__u64 size; /* the burst, or a window's count */
};

/*
 * What @source has in a class of a limit. @groups has a bit for each group that holds it. Returns
 * -ENOENT, with only the size set, if the limit's buckets are named by more than the source.
 */
int bucket_read(const struct generation *gen, int index, int class_index,
		const struct prefix *source, __u64 groups, struct level *level, struct error *err);

/* False if the policy makes no use of the group `known`. */
bool source_is_known(const struct generation *gen, const struct prefix *source);
