/*
 * What userspace needs to know about a program. It is the only value of a map named "manifest",
 * which is bound to the program: so the attached program leads to all of an interface's state.
 */
#pragma once

#include "maps/hash.h"
#include "maps/static_lists.h"

#define PROGRAM_NAME "xdplimit"
#define MANIFEST_NAME "manifest"
#define DIGEST_BYTES 16

/* The maps that are not one limit's own. Add new ones at the end. */
enum map_id {
	MAP_COUNTERS,
	MAP_LIMIT_COUNTERS,
	MAP_LANES,
	MAP_BUDGETS,
	MAP_SETTINGS,
	MAP_SIEVE,
	MAP_LIST_BLOCKS,
	MAP_STRETCHES4,
	MAP_STRETCHES6,
	MAP_OVERLAY,
	MAP_MARKS,
	MAP_EARNED,
	MAP_STRIKES,
	MAP_REDIRECTS,
	MAP_SOCKETS,
	MAP_TICKETS,
	MAP_LOOKOUT,
	MAP_BOARD,
	MAP_SYNS,
	MAP_KNOWN,
	MAP_CONNECTIONS,
	MAP_ADOPTED,
	MAP_DIVERTERS,
	MAP_UNREPORTED,
	MAP_USAGES,
	MAP_COUNT,
};

#define MAX_MAPS 48

/* The programs beside the XDP one. A generation has those that its policy needs. */
enum helper {
	HELPER_SOCKETS,
	HELPER_DIVERT,
	HELPER_AUDIT,
	HELPER_INLET,
	HELPER_DEBIT,
	HELPER_COUNT,
};

#define MAX_HELPERS 8

struct manifest_limit {
	__u32 rows_id; /* the kernel's map IDs */
	__u32 table_id;
	__u32 sets;
	__u32 berth;
	__u8 lanes[MAX_ROWS]; /* of each row */
	__u32 redirect_ifindex;
	__u32 serial; /* random and not 0; it stays as long as the table does */
};

struct manifest_lists {
	__u8 digest[DIGEST_BYTES];
	struct list_index index[2]; /* IPv4, IPv6 */
	__u32 stretches[2];
	__u32 sieve_shift;
	__u32 pad;
	__u32 entries[MAX_GROUPS];
};

struct manifest {
	__u32 layout; /* first in every layout */
	__u32 generation;
	char version[16];
	__u8 object_digest[DIGEST_BYTES];
	struct secret secret;
	__u64 wall_offset_ns; /* from CLOCK_MONOTONIC, as its windows have it */
	/* Names can be reused; these two together cannot. */
	__u64 netns_cookie;
	__u32 ifindex;
	__u32 frame_bytes;
	__u32 map_ids[MAX_MAPS];       /* 0 for one that came in a later version */
	__u32 helper_ids[MAX_HELPERS]; /* 0 for one that it does not have */
	struct manifest_limit limits[LIMIT_COUNT];
	struct manifest_lists lists;
	char policy[]; /* as text, with a NUL */
};

ASSERT_SIZE(struct manifest, 1240);
