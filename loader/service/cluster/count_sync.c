#include "service/cluster/count_sync.h"

#include <sodium.h>
#include <string.h>
#include <sys/queue.h>

#include "base/util.h"
#include "kernel/load/plan.h"
#include "kernel/state/cluster_sync.h"
#include "kernel/state/rates.h"

/* Sources beyond these are limited by each node alone, until there is room. */
#define MAX_PENDING_BUCKETS 65536
/* Redis forgives more than this, so that no overshoot shuts a bucket for long. */
#define DEBT_SLACK_S 0.8
#define MOST_WINDOWS 4

struct pending {
	struct usage usage;
	LIST_ENTRY(pending) chain;
	STAILQ_ENTRY(pending) order;
};

struct counts {
	struct ledger *ledger;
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
	for (int i = 0; i < gen->policy->limit_count; i++)
		if (gen->policy->limits[i].per != PER_SOURCE)
			counts->caps |= 1ULL << gen->manifest->limits[i].limit_id;
	if (policy_features(gen->policy) & FEATURE_CLUSTER)
		ret = ledger_open(gen, add, counts, &counts->ledger, err);
	if (ret)
		free(counts);
	else
		*result = counts;
	return ret;
}

void counts_close(struct counts *counts)
{
	counts_collect(counts, false);
	ledger_close(counts->ledger);
	free(counts);
}

void counts_collect(struct counts *counts, bool keep)
{
	counts->keep = keep;
	if (counts->ledger)
		ledger_read(counts->ledger);
	while (!keep && counts->count)
		take(counts);
}

/* False for a report of a row that the policy no longer has. */
static bool locate(const struct generation *gen, struct exchange_bucket *bucket)
{
	for (bucket->limit = 0; bucket->limit < gen->policy->limit_count; bucket->limit++) {
		const struct manifest_limit *placed = &gen->manifest->limits[bucket->limit];
		const struct limit *limit = &gen->policy->limits[bucket->limit];

		if (!limit->clustered || placed->limit_id != bucket->usage.name.limit_id)
			continue;
		for (bucket->row = 0; bucket->row < limit->row_count; bucket->row++)
			if (placed->class_ids[bucket->row] == bucket->usage.name.class_id)
				return true;
	}
	return false;
}

static int describe(const struct generation *gen, const struct exchange_bucket *bucket,
		    struct exchange_row *out, struct error *err)
{
	const struct limit *limit = &gen->policy->limits[bucket->limit];
	struct rate_class row = {};
	int ret = row_read_effective(gen, bucket->limit, bucket->row, &row, err);

	out->rate = (double)row.rate;
	out->period_ms = limit->rows[bucket->row].rate.period_ms;
	out->most = limit_is_window(limit)
			    ? MOST_WINDOWS * out->rate
			    : 2.0 * (double)row.burst +
				      DEBT_SLACK_S * 1000 * out->rate / out->period_ms;
	return ret;
}

int counts_ask(struct counts *counts, const struct generation *gen, struct question *question,
	       struct error *err)
{
	int ret = 0;

	memset(question->rows, 0, sizeof(question->rows));
	question->bucket_count = 0;
	while (!ret && counts->count && question->bucket_count < EXCHANGE_BUCKETS) {
		struct exchange_bucket *bucket = &question->buckets[question->bucket_count];

		bucket->usage = take(counts);
		if (!locate(gen, bucket))
			continue;
		if (!question->rows[bucket->limit][bucket->row].period_ms)
			ret = describe(gen, bucket, &question->rows[bucket->limit][bucket->row],
				       err);
		question->bucket_count += !ret;
	}
	return ret;
}

/* An answer can speak only of the buckets that it was asked about. */
int counts_settle(const struct generation *gen, const struct question *question,
		  const struct answer *answer, struct error *err)
{
	struct remote_debt debts[EXCHANGE_BUCKETS];
	size_t count = 0;

	for (__u32 i = 0; i < question->bucket_count; i++)
		if (answer->debts[i])
			debts[count++] = (struct remote_debt){ question->buckets[i].usage.name,
							       answer->debts[i], answer->wall_ns };
	return ledger_debit(gen, debts, count, err);
}
