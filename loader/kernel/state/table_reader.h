/* Reading a limit's table as the program would. */
#pragma once

#include "kernel/generation.h"

/* What gives the words of a limit's table their meaning at one moment. */
struct table_reader {
	/* Buckets, by class ID: token time now, and how far ahead of it a word is still in debt. */
	__u64 now[MAX_CLASSES];
	__u64 max_debt[MAX_CLASSES];
	__u64 burst_tt[MAX_CLASSES];
	bool counts_open; /* of open connections */
	/* Windows, and handshakes. */
	__u64 slice;
	__u32 slices; /* 0 for buckets */
	__u32 skew;
};

int table_reader_open(const struct generation *gen, int index, __u64 now_ns,
		      struct table_reader *reader, struct error *err);

/* A bucket's debt in token time, or a window's total as of its own slice. 0 for an idle slot. */
__u64 table_reader_weigh(const struct table_reader *reader, __u32 tag, __u64 word);

struct table_use {
	__u64 slots;
	__u64 used; /* by buckets that are not full, or windows that are not empty */
	__u64 open; /* connections, if that is what the limit counts */
};

/* With more than @max_sets sets, estimates from that many: the hash spreads sources evenly. */
int table_measure(const struct generation *gen, int limit, __u64 now_ns, __u32 max_sets,
		  struct table_use *use, struct error *err);
