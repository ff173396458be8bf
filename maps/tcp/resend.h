/*
 * A mark for each SYN that had no proof, so that it is known if it comes again. Each set keeps its
 * newest, and all of them together a second's worth of a million SYNs a second.
 */
#pragma once

#include "maps/layout.h"

#define RESEND_SETS (1 << 18)
#define RESEND_WAYS 4
#define RESEND_TIME_SHIFT 24
#define RESEND_TIME_MASK 0x3ff

union resend_mark {
	__u32 word;
	struct {
		__u32 tuple : 14; /* these two are hashes */
		__u32 seq : 8;
		__u32 time : 10;
	};
};

struct resend_set {
	union resend_mark marks[RESEND_WAYS];
};

ASSERT_SIZE(struct resend_set, 16);
