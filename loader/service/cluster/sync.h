/* One round trip to Redis, as the daemon asks for it and the worker answers. */
#pragma once

#include "kernel/dynset/dynset.h"
#include "maps/cluster.h"
#include "service/worker.h"

#define SYNC_BUCKETS 800
#define SYNC_ENTRIES 64
#define PASSWORD_SIZE 513
#define EPOCH_SIZE 48
#define NODE_SIZE 17
/* An entry with this long left has no end. */
#define FOREVER_MS 900000000000000ULL

struct sync_class {
	double rate, period_ms;
	double most; /* debt that Redis keeps */
};

struct sync_bucket {
	struct usage usage;
	__u8 limit, cls; /* in the worker's policy */
};

struct sync_entry {
	struct dynset_entry entry; /* an expiry of 0 lifts it */
	bool restated; /* the node had it before it joined, so Redis knows better if it knows */
};

/* A connected Unix socket may ride on it, since the worker could not open one. */
struct sync_request {
	char node[NODE_SIZE];
	char epoch[EPOCH_SIZE];
	char password[PASSWORD_SIZE];
	__u64 sequence; /* the same in a retry, which counts nothing */
	__u64 cursor;	/* the last change to entries that the node has heard of, in that epoch */
	struct sync_class classes[MAX_LIMITS][MAX_CLASSES];
	__u32 bucket_count, entry_count;
	struct sync_bucket buckets[SYNC_BUCKETS];
	struct sync_entry entries[SYNC_ENTRIES];
};

struct sync_reply {
	struct error failure; /* empty on success. The worker has hung up on Redis */
	char epoch[EPOCH_SIZE];
	__u64 cursor;
	__u64 wall_ns;	      /* Redis's clock, when it worked the debts out */
	__u64 wall_offset_ns; /* from CLOCK_MONOTONIC to that clock */
	__u32 nodes;
	__u32 behind;		   /* there are more changes to hear of */
	__u64 debts[SYNC_BUCKETS]; /* of the request's buckets, with DEBT_FRACTION_BITS */
	__u32 entry_count;
	struct dynset_entry entries[SYNC_ENTRIES];
};

_Static_assert(sizeof(struct sync_request) <= MESSAGE_MAX_BYTES, "a request is one message");
_Static_assert(sizeof(struct sync_reply) <= MESSAGE_MAX_BYTES, "a reply is one message");

struct redisReply;

/* Believes nothing in @reply. Entries that it cannot read are left out. */
int sync_reply_parse(const struct redisReply *reply, __u32 bucket_count, __u64 now_ns,
		     struct sync_reply *answer, struct error *err);

int sync_work(const struct policy *policy, struct event_base *loop, struct error *err);
