/* One round trip to Redis, as the host asks for it and the worker answers. */
#pragma once

#include "kernel/dynset/dynset.h"
#include "maps/cluster.h"
#include "service/worker.h"

#define EXCHANGE_BUCKETS 800
#define EXCHANGE_MARKS 64
#define PASSWORD_SIZE 513
#define EPOCH_SIZE 48
#define NODE_SIZE 17
/* A mark with this long left has no end. */
#define FOREVER_MS 900000000000000ULL

struct exchange_row {
	double rate, period_ms;
	double most; /* debt that Redis keeps */
};

struct exchange_bucket {
	struct usage usage;
	__u8 limit, row; /* in the worker's policy */
};

struct exchange_mark {
	struct mark mark; /* an expiry of 0 lifts it */
	bool restated;	  /* the node had it before it joined, so Redis knows better if it knows */
};

/* A connected Unix socket may ride on it, since the worker could not open one. */
struct question {
	char node[NODE_SIZE];
	char epoch[EPOCH_SIZE];
	char password[PASSWORD_SIZE];
	__u64 sequence; /* the same in a retry, which counts nothing */
	__u64 cursor;	/* the last change to marks that the node has heard of, in that epoch */
	struct exchange_row rows[MAX_LIMITS][MAX_CLASSES];
	__u32 bucket_count, mark_count;
	struct exchange_bucket buckets[EXCHANGE_BUCKETS];
	struct exchange_mark marks[EXCHANGE_MARKS];
};

struct answer {
	struct error failure; /* empty on success. The worker has hung up on Redis */
	char epoch[EPOCH_SIZE];
	__u64 cursor;
	__u64 wall_ns;	      /* Redis's clock, when it worked the debts out */
	__u64 wall_offset_ns; /* from CLOCK_MONOTONIC to that clock */
	__u32 nodes;
	__u32 behind;		       /* there are more changes to hear of */
	__u64 debts[EXCHANGE_BUCKETS]; /* of the question's buckets, with DEBT_FRACTION_BITS */
	__u32 mark_count;
	struct mark marks[EXCHANGE_MARKS];
};

_Static_assert(sizeof(struct question) <= MESSAGE_MAX_BYTES, "a question is one message");
_Static_assert(sizeof(struct answer) <= MESSAGE_MAX_BYTES, "an answer is one message");

struct redisReply;

/* Believes nothing in @reply. Marks that it cannot read are left out. */
int answer_parse(const struct redisReply *reply, __u32 bucket_count, __u64 now_ns,
		 struct answer *answer, struct error *err);

int exchange_work(const struct policy *policy, struct event_base *loop, struct error *err);
