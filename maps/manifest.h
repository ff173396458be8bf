/*
 * What userspace needs to know about a program. It is the only value of a map named "manifest",
 * which is bound to the program: so the attached program leads to all of an interface's state.
 */
#pragma once

#include "maps/table.h"

#define PROGRAM_NAME "xdplimit"
#define MANIFEST_NAME "manifest"

#define ALWAYS 0

/*
 * The maps that are not one limit's own: the ID, the name in the object, the features of which any
 * needs it, and whether the next generation takes it over. IDs are stored: add new ones at the end.
 */
#define EACH_MAP(X)                                                                    \
	X(MAP_COUNTERS, "counters", ALWAYS, true)                                      \
	X(MAP_LIMIT_COUNTERS, "limit_counters", ALWAYS, true)                          \
	X(MAP_RATE_CLOCKS, "rate_clocks", ALWAYS, true)                                \
	X(MAP_LAYOUT1_BUDGETS, NULL, 0, false)                                         \
	X(MAP_SETTINGS, ".bss", ALWAYS, false)                                         \
	X(MAP_LAYOUT1_PREFILTER, NULL, 0, false)                                       \
	X(MAP_LAYOUT1_BLOCKS, NULL, 0, false)                                          \
	X(MAP_LAYOUT1_RANGES4, NULL, 0, false)                                         \
	X(MAP_LAYOUT1_RANGES6, NULL, 0, false)                                         \
	X(MAP_DYNSET_INDEX, "dynset_index", ALWAYS, true)                              \
	X(MAP_DYNSET, "dynset", ALWAYS, true)                                          \
	X(MAP_EARNED, "earned", ALWAYS, true)                                          \
	X(MAP_STRIKES, "strikes", FEATURE_PENALTIES, true)                             \
	X(MAP_REDIRECTS, "redirects", FEATURE_REDIRECT, false)                         \
	X(MAP_XSKS, "xsks", ALWAYS, true)                                              \
	X(MAP_QUEUE_METAS, "queue_metas", FEATURE_QUEUES, true)                        \
	X(MAP_TOP_TALKERS, "top_talkers", ALWAYS, true)                                \
	X(MAP_SHARED_STATE, "shared_state", ALWAYS, true)                              \
	X(MAP_LAYOUT2_SYN_CACHE, NULL, 0, false)                                       \
	X(MAP_KNOWN, "known", FEATURE_KNOWN, true)                                     \
	X(MAP_CONNECTIONS, "connections", FEATURE_OPEN | FEATURE_TRUST_SEGMENTS, true) \
	X(MAP_PREEXISTING, "preexisting", FEATURE_OPEN, true)                          \
	X(MAP_DIVERTERS, "diverters", ALWAYS, true)                                    \
	X(MAP_UNREPORTED, "unreported", FEATURE_CLUSTER, true)                         \
	X(MAP_USAGES, "usages", FEATURE_CLUSTER, true)                                 \
	X(MAP_SYNC_STATE, "sync_state", ALWAYS, true)                                  \
	X(MAP_DETAILS, "details", ALWAYS, true)                                        \
	X(MAP_LISTS, "lists", FEATURE_GROUPS, false)                                   \
	X(MAP_LIST_PREFILTER, "list_prefilter", FEATURE_GROUPS, false)                 \
	X(MAP_LATER_RATES, "later_rates", FEATURE_LATER_LIMITS, false)                 \
	X(MAP_CONTROL, "control", ALWAYS, true)                                        \
	X(MAP_DIVERSIONS, "diversions", FEATURE_DIVERT, true)                          \
	X(MAP_DIVERT_LISTENERS, "divert_listeners", FEATURE_DIVERT, true)              \
	X(MAP_REPLICA, "replica", FEATURE_REPLICA, true)                               \
	X(MAP_JOURNAL, "journal", FEATURE_REPLICA, true)                               \
	X(MAP_FLOWS, "flows", FEATURE_FLOWS, true)                                     \
	X(MAP_SYN_NOTES, "syn_notes", FEATURES_WITH_SYN_NOTES, true)                   \
	X(MAP_LAYOUT2_SAMPLES, NULL, 0, false)                                         \
	X(MAP_CAPTURES, "captures", ALWAYS, true)                                      \
	X(MAP_BASELINE, "baseline", FEATURE_ADAPTIVE, true)                            \
	X(MAP_REFUSED_SOURCES, "refused_sources", ALWAYS, true)                        \
	X(MAP_LIMIT_NAMES, "limit_names", ALWAYS, false)                               \
	X(MAP_GROUP_TRIES, "group_tries", FEATURE_TRIES, false)                        \
	X(MAP_FLOODS, "floods", ALWAYS, true)                                          \
	X(MAP_RESENDS, "resends", FEATURE_VERIFY_TCP, true)

#define MAP_ID(id, ...) id,
enum map_id {
	EACH_MAP(MAP_ID) MAP_COUNT,
};

#define MAX_MAPS 46
_Static_assert(MAP_COUNT <= MAX_MAPS, "the manifest has no room for another map");

/* The programs beside the XDP one. A generation has those that its policy needs. */
enum aux_prog {
	/* Before layout 3, the manifest had two unused IDs of maps in the place of these. */
	AUX_BIND_IPV4,
	AUX_BIND_IPV6,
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

#define MAX_AUX_PROGS 10

/* The entries of the map `scratches`. */
enum scratch_owner {
	SCRATCH_XDP,
	SCRATCH_HANDSHAKE, /* the XDP program's second */
	SCRATCH_SOCKOPS,
	SCRATCH_CONN_RESYNC,
	SCRATCH_GATE,
	SCRATCH_REMOTE_DEBT,
	SCRATCH_COUNT,
};

struct manifest_limit {
	__u32 rates_id; /* the kernel's map IDs */
	__u32 table_id;
	__u32 sets;
	__u32 limit_id;
	__u8 class_ids[MAX_CLASSES]; /* of each class */
	__u32 redirect_ifindex;
	__u32 serial; /* random and not 0; it stays as long as the table does */
};

/* An interface keeps its place among these for as long as it is joined. */
struct manifest_iface {
	char name[16]; /* empty for a free place */
	__u32 ifindex; /* 0 if there was no such interface */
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
	union {
		struct manifest_iface ifaces[MAX_IFACES];
		struct {
			__u64 unread[8];
			__u32 nr_ranges[2];
			__u64 unread_too;
			__u32 entries[MAX_GROUPS];
		} layout1_lists;
	};
	char policy[]; /* as text, with a NUL */
};

ASSERT_SIZE(struct manifest_limit, 40);
ASSERT_SIZE(struct manifest, 1240);
