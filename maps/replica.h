/*
 * A node's copy of its cluster's bans and timed members. No program reads it. It is in the kernel
 * so that it lasts exactly as long as the entries that it describes, whatever kills the service.
 */
#pragma once

#include "maps/layout.h"

/* A digest of all that makes an entry, but for its expiry. */
struct entry_id {
	__u64 words[2];
};

/* A value of `journal`: the last edit of an entry, which the service has not yet read. */
struct journal_edit {
	__u64 at_ns;
	__u64 until_ns; /* 0 if it was lifted */
	__u64 earned;
};

/* What an edit left of an entry. The greater stamp wins, then the later end. On Redis's clock. */
struct version {
	struct entry_id id;
	__u64 stamp_us;
	__u64 ends_ms; /* 0 if it was lifted */
	__u64 forget_ms;
};

#define FOREVER_MS 1000000000000000ULL

struct replica_record {
	struct version version; /* a stamp of 0 marks a free place */
	__u64 held_ns;		/* the expiry in the dynset, when they were last compared */
	__u32 seen_in;		/* the last pass that found it there */
	__u8 unsent;		/* Redis is not known to have this version */
	__u8 unapplied;		/* nor the dynset */
	__u8 pad[2];
};

#define REPLICA_SETS 32768
#define REPLICA_WAYS 8

enum replica_phase {
	REPLICA_IMPORTING, /* reading the records that version 0.1.0 left */
	REPLICA_PULLING,
	REPLICA_CAUGHT_UP,
};

#define EPOCH_SIZE 48

/* How far the node has got with Redis. */
struct replica_position {
	char cluster[NAME_SIZE]; /* empty in a new replica */
	__u8 gap[7];
	char epoch[EPOCH_SIZE]; /* names one life of Redis's records */
	__u64 acked;		/* the last request that Redis answered */
	__u64 cursor;		/* the last of its changes that the records reflect */
	__u64 synced_ms;	/* when the node last agreed with it, or 0 */
	__u64 stale_before_us;	/* older versions count only if Redis has them */
	__u32 phase;
	__u32 refused; /* some entry did not suit the policy */
	__u32 passes;
	__u32 pad;
};

/* The last entry of the map holds the position. */
union replica_set {
	struct replica_record records[REPLICA_WAYS];
	struct replica_position position;
};

ASSERT_SIZE(struct journal_edit, 24);
ASSERT_SIZE(struct version, 40);
ASSERT_SIZE(struct replica_position, 136);
ASSERT_SIZE(union replica_set, 448);
