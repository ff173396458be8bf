/* What the program tells the service of limits with `scope: cluster`, and what it is told back. */
#pragma once

#include "maps/layout.h"

/* A bucket, named as every node would name it. */
struct bucket_name {
	struct address key; /* a source under the limit's prefix; a group's tag; or 0 */
	__u8 limit_id;
	__u8 class_id;
	__u8 ipv6;
	__u8 pad[5];
};

/* So much has been admitted, in the limit's unit. */
struct usage {
	struct bucket_name name;
	__u64 amount;
};

#define DEBT_FRACTION_BITS 8

/* The whole cluster has used so much of a bucket, or of a window. */
struct remote_debt {
	struct bucket_name name;
	__u64 debt;    /* with DEBT_FRACTION_BITS */
	__u64 wall_ns; /* as of this time, on Redis's clock */
};

struct cluster_state {
	__u64 connected_until_ns;
	__u64 wall_offset_ns; /* from CLOCK_MONOTONIC to Redis's clock, or 0 if it never answered */
	__u32 nodes;
	__u32 pad;
};

ASSERT_SIZE(struct cluster_state, 24);
ASSERT_SIZE(struct usage, 32);
ASSERT_SIZE(struct remote_debt, 40);

/* As many as a test run takes in one buffer. */
#define DEBTS_AT_ONCE 80

#define USAGE_SETS 65536
#define USAGE_RING_BYTES (1 << 22)
