/* A limit's buckets: a fixed array of sets, one of which a keyed hash picks. */
#pragma once

#include "maps/layout.h"

#define SET_SLOTS 5
#define SLOTS_PER_SOURCE 2

/* One cache line. */
struct set {
	__u64 words[SET_SLOTS];
	__u32 tags[SET_SLOTS]; /* whose the word is: a fingerprint over a class ID, or 0 for
				  nobody's */
	__u32 lock;	       /* held while a slot changes hands */
};

ASSERT_SIZE(struct set, 64);

#define TAG_CLASS (MAX_CLASSES - 1)
#define TAG_TAKEN MAX_CLASSES
