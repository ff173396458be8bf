/*
 * What userspace needs to know about a program. It is the only value of a map named "manifest",
 * which is bound to the program: so the attached program leads to all of an interface's state.
 */
#pragma once

#include "maps/hash.h"

#define PROGRAM_NAME "xdplimit"
#define MANIFEST_NAME "manifest"

/* The maps that are not one limit's own. Add new ones at the end. */
enum map_id {
	MAP_COUNTERS,
	MAP_LIMIT_COUNTERS,
	MAP_RATE_CLOCKS,
	MAP_LAYOUT1_BUDGETS,
	MAP_SETTINGS,
	MAP_LAYOUT1_PREFILTER,
	MAP_LAYOUT1_BLOCKS,
	MAP_LAYOUT1_RANGES4,
	MAP_LAYOUT1_RANGES6,
	MAP_DYNSET_INDEX,
	MAP_DYNSET,
	MAP_EARNED,
	MAP_STRIKES,
	MAP_REDIRECTS,
	MAP_XSKS,
	MAP_QUEUE_METAS,
	MAP_TOP_TALKERS,
	MAP_SHARED_STATE,
	MAP_SYN_CACHE,
	MAP_KNOWN,
	MAP_CONNECTIONS,
	MAP_PREEXISTING,
	MAP_DIVERTERS,
	MAP_UNREPORTED,
	MAP_USAGES,
	MAP_SYNC_STATE,
	MAP_DETAILS,
	MAP_LISTS,
	MAP_LIST_PREFILTER,
	MAP_LATER_RATES,
	MAP_CONTROL,
	MAP_DIVERSIONS,
	MAP_DIVERT_LISTENERS,
	MAP_REPLICA,
	MAP_JOURNAL,
	MAP_FLOWS,
	MAP_INGRESS_SYNS,
	MAP_SAMPLES,
	MAP_CAPTURES,
	MAP_BASELINE,
	MAP_COUNT,
};

#define MAX_MAPS 48

/* The programs beside the XDP one. A generation has those that its policy needs. */
enum aux_prog {
	AUX_SOCKOPS,
	AUX_DIVERT,
	AUX_CONN_RESYNC,
	AUX_REINJECT,
	AUX_REMOTE_DEBT,
	AUX_SK_LOOKUP,
	AUX_EGRESS,
	AUX_GATE,
	AUX_PROG_COUNT,
};

#define MAX_AUX_PROGS 8

struct manifest_limit {
	__u32 rates_id; /* the kernel's map IDs */
	__u32 table_id;
	__u32 sets;
	__u32 limit_id;
	__u8 class_ids[MAX_CLASSES]; /* of each class */
	__u32 redirect_ifindex;
	__u32 serial; /* random and not 0; it stays as long as the table does */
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
	__u32 map_ids[MAX_MAPS];	   /* 0 for one that it does not have */
	__u32 aux_prog_ids[MAX_AUX_PROGS]; /* 0 for one that it does not have */
	struct manifest_limit limits[LIMIT_COUNT];
	/* Layout 1 described its lists here. */
	struct {
		__u64 unread[8];
		__u32 nr_ranges[2];
		__u64 unread_too;
		__u32 entries[MAX_GROUPS];
	} layout1_lists;
	char policy[]; /* as text, with a NUL */
};

ASSERT_SIZE(struct manifest_limit, 40);
ASSERT_SIZE(struct manifest, 1240);
