/* What the script in Redis returned. */
#include <endian.h>
#include <errno.h>
#include <hiredis/hiredis.h>
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "service/cluster/sync.h"
#include "service/entry_json.h"

#define MAX_ENTRY_TEXT 4096
#define MAX_LEFT_MS (10 * 366 * 86400000ULL)

enum {
	EPOCH,
	CURSOR,
	CHANGES,
	NODES,
	TIME_US,
	DEBTS,
	ENTRIES,
	PART_COUNT
};

static bool has_shape(const redisReply *reply, __u32 bucket_count)
{
	redisReply *const *parts = reply->element;

	if (reply->type != REDIS_REPLY_ARRAY || reply->elements != PART_COUNT)
		return false;
	for (int i = CURSOR; i <= TIME_US; i++)
		if (parts[i]->type != REDIS_REPLY_INTEGER || parts[i]->integer < 0)
			return false;
	return parts[EPOCH]->type == REDIS_REPLY_STRING && parts[EPOCH]->len < EPOCH_SIZE &&
	       parts[DEBTS]->type == REDIS_REPLY_STRING &&
	       parts[DEBTS]->len == bucket_count * sizeof(double) &&
	       parts[ENTRIES]->type == REDIS_REPLY_ARRAY &&
	       parts[ENTRIES]->elements <= 2UL * SYNC_ENTRIES;
}

static __u64 debt_at(const char *packed)
{
	double debt;
	__u64 bits;

	memcpy(&bits, packed, sizeof(bits));
	bits = le64toh(bits);
	memcpy(&debt, &bits, sizeof(debt));
	return debt > 0 ? (__u64)fmin(ldexp(debt, DEBT_FRACTION_BITS), 0x1p62) : 0;
}

static bool read_entry(const redisReply *name, const redisReply *left, __u64 now_ns,
		       struct dynset_entry *entry)
{
	struct error ignored;
	json_t *record;
	bool whole;

	if (name->type != REDIS_REPLY_STRING || name->len > MAX_ENTRY_TEXT ||
	    left->type != REDIS_REPLY_INTEGER || left->integer < 0)
		return false;
	record = json_loadb(name->str, name->len, 0, NULL);
	whole = record && !entry_from_json(record, (struct moment){}, entry, &ignored);
	json_decref(record);
	if ((__u64)left->integer >= FOREVER_MS)
		entry->until_ns = FOREVER;
	else
		entry->until_ns = left->integer
					  ? now_ns + at_most(left->integer, MAX_LEFT_MS) * NS_PER_MS
					  : 0;
	return whole;
}

int sync_reply_parse(const redisReply *reply, __u32 bucket_count, __u64 now_ns,
		     struct sync_reply *answer, struct error *err)
{
	redisReply *const *parts = reply->element;

	if (reply->type == REDIS_REPLY_ERROR)
		return error_set(err, -EPROTO, "it says: %.200s", reply->str);
	if (!has_shape(reply, bucket_count))
		return error_set(err, -EPROTO, "its answer makes no sense");
	memcpy(answer->epoch, parts[EPOCH]->str, parts[EPOCH]->len);
	answer->cursor = parts[CURSOR]->integer;
	answer->behind = parts[CHANGES]->integer >= SYNC_ENTRIES;
	answer->nodes = at_most(parts[NODES]->integer, MAX_NODES);
	answer->wall_ns = (__u64)parts[TIME_US]->integer * 1000;
	answer->wall_offset_ns = answer->wall_ns - now_ns;
	for (__u32 i = 0; i < bucket_count; i++)
		answer->debts[i] = debt_at(parts[DEBTS]->str + i * sizeof(double));
	for (size_t i = 0; i + 1 < parts[ENTRIES]->elements; i += 2)
		answer->entry_count +=
			read_entry(parts[ENTRIES]->element[i], parts[ENTRIES]->element[i + 1],
				   now_ns, &answer->entries[answer->entry_count]);
	return 0;
}
