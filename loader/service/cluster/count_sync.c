/* What this node has admitted and Redis has not yet heard of, and the debts that come back. */
#include <sodium.h>
#include <string.h>
#include <sys/queue.h>

#include "base/util.h"
#include "kernel/state/cluster_sync.h"
#include "kernel/state/rates.h"
#include "service/cluster/internal.h"

/* Sources beyond these are limited by each node alone, until there is room. */
#define MAX_PENDING_BUCKETS 65536

struct pending {
	struct usage usage;
	LIST_ENTRY(pending) chain;
	STAILQ_ENTRY(pending) order;
};

struct counts {
	struct cluster_sync *cluster_sync;
	bool keep;
	size_t count;
	__u8 key[crypto_shorthash_KEYBYTES];
	__u64 caps; /* a bit for each limit ID whose limit is not per source */
	STAILQ_HEAD(, pending) order;
	LIST_HEAD(, pending) chains[MAX_PENDING_BUCKETS];
};

static void add(void *context, const struct usage *usage)
{
	struct counts *counts = context;
	bool cap = counts->caps >> usage->name.limit_id & 1;
	struct pending *it;
	__u64 hash;

	if (!counts->keep)
		return;
	crypto_shorthash((__u8 *)&hash, (const __u8 *)&usage->name, sizeof(usage->name),
			 counts->key);
	hash %= MAX_PENDING_BUCKETS;
	LIST_FOREACH(it, &counts->chains[hash], chain)
	{
		if (!memcmp(&it->usage.name, &usage->name, sizeof(usage->name))) {
			it->usage.amount += usage->amount;
			return;
		}
	}
	if (counts->count >= MAX_PENDING_BUCKETS && !cap)
		return;
	it = must(malloc(sizeof(*it)));
	it->usage = *usage;
	LIST_INSERT_HEAD(&counts->chains[hash], it, chain);
	if (cap)
		STAILQ_INSERT_HEAD(&counts->order, it, order);
	else
		STAILQ_INSERT_TAIL(&counts->order, it, order);
	counts->count++;
}

static struct usage take(struct counts *counts)
{
	struct pending *it = STAILQ_FIRST(&counts->order);
	struct usage usage = it->usage;

	STAILQ_REMOVE_HEAD(&counts->order, order);
	LIST_REMOVE(it, chain);
	free(it);
	counts->count--;
	return usage;
}

int counts_open(const struct generation *gen, struct counts **result, struct error *err)
{
	struct counts *counts = must(calloc(1, sizeof(*counts)));
	int ret = 0;

	STAILQ_INIT(&counts->order);
	crypto_shorthash_keygen(counts->key);
	counts->caps = cluster_cap_ids(gen);
	if (policy_features(gen->policy) & FEATURE_CLUSTER)
		ret = cluster_sync_open(gen, add, counts, &counts->cluster_sync, err);
	if (ret)
		free(counts);
	else
		*result = counts;
	return ret;
}

void counts_close(struct counts *counts)
{
	counts_collect(counts, false);
	cluster_sync_close(counts->cluster_sync);
	free(counts);
}

void counts_collect(struct counts *counts, bool keep)
{
	counts->keep = keep;
	if (counts->cluster_sync)
		cluster_sync_read(counts->cluster_sync);
	while (!keep && counts->count)
		take(counts);
}

int counts_ask(struct counts *counts, const struct generation *gen, struct sync_request *request,
	       struct error *err)
{
	int ret = 0;

	memset(request->rates, 0, sizeof(request->rates));
	request->bucket_count = 0;
	while (!ret && counts->count && request->bucket_count < SYNC_BUCKETS) {
		struct sync_bucket *bucket = &request->buckets[request->bucket_count];
		struct rate_class *live;

		bucket->usage = take(counts);
		if (!cluster_locate(gen, &bucket->usage.name, &bucket->limit, &bucket->cls))
			continue;
		live = &request->rates[bucket->limit][bucket->cls];
		if (!live->rate)
			ret = rate_class_read_effective(gen, bucket->limit, bucket->cls, live, err);
		request->bucket_count += !ret;
	}
	return ret;
}

/* An answer can speak only of the buckets that it was asked about. */
int counts_settle(const struct generation *gen, const struct sync_request *request,
		  const struct sync_reply *reply, struct error *err)
{
	struct remote_debt debts[SYNC_BUCKETS];
	size_t count = 0;

	for (__u32 i = 0; i < request->bucket_count; i++)
		if (reply->debts[i])
			debts[count++] = (struct remote_debt){ request->buckets[i].usage.name,
							       reply->debts[i], reply->wall_ns };
	return cluster_sync_apply(gen, debts, count, err);
}
