#include "service/cluster/ban_sync.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/static_lists.h"
#include "service/dynset_feed.h"

#define POLL_MS 25
#define ECHOES 65536
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct ban_sync {
	struct daemon *daemon;
	struct sync_entry *untold;
	size_t told, count, room;
	/* Digests of the changes that came from Redis, which the feed reports like any others. */
	__u64 echoes[ECHOES];
};

static __u64 digest(const struct dynset_entry *entry, __u64 until_ns)
{
	const struct prefix *it = &entry->prefix;
	__u64 parts[] = { it->address.high, it->address.low,	     it->length << 1 | it->ipv6,
			  until_ns,	    group_tag(entry->group), group_tag(entry->limit) },
	      sum;

	crypto_shorthash((__u8 *)&sum, (const __u8 *)parts, sizeof(parts),
			 (__u8[crypto_shorthash_KEYBYTES]){});
	return sum | 1ULL << 63;
}

/* What a forged packet could have earned stays on the node that saw the packet. */
static bool spreads(const struct policy *policy, const struct dynset_entry *entry)
{
	if (entry->group[0] && entry->until_ns == FOREVER)
		return false;
	return !entry->limit[0] || policy_vouches_for(policy, entry->limit);
}

static void queue(struct ban_sync *ban_sync, struct dynset_entry entry, bool restated)
{
	if (ban_sync->count == ban_sync->room && ban_sync->told) {
		ban_sync->count -= ban_sync->told;
		memmove(ban_sync->untold, ban_sync->untold + ban_sync->told,
			ban_sync->count * sizeof(*ban_sync->untold));
		ban_sync->told = 0;
	}
	if (ban_sync->count == MAX_DYNSET_ENTRIES)
		return;
	if (ban_sync->count == ban_sync->room) {
		ban_sync->room = MAX(2 * ban_sync->room, SYNC_ENTRIES);
		ban_sync->untold = must(
			reallocarray(ban_sync->untold, ban_sync->room, sizeof(*ban_sync->untold)));
	}
	ban_sync->untold[ban_sync->count++] = (struct sync_entry){ entry, restated };
}

static void on_change(const struct dynset_entry *entry, enum dynset_change change, void *context)
{
	struct ban_sync *ban_sync = context;
	const struct policy *policy = ban_sync->daemon->inst.gen->policy;
	struct dynset_entry told = *entry;
	struct error ignored;
	__u64 sum;

	if (change == DYNSET_EXPIRED || !spreads(policy, entry))
		return;
	/* One node's losing a group, as policies roll out, lifts nothing on the others. */
	if (entry->group[0] && policy_find_group(policy, entry->group, &ignored) < 0)
		return;
	told.until_ns = change == DYNSET_LIFTED ? 0 : entry->until_ns;
	sum = digest(entry, told.until_ns);
	if (ban_sync->echoes[sum % ECHOES] != sum)
		queue(ban_sync, told, false);
	/* A later change of the same kind is news. */
	ban_sync->echoes[sum % ECHOES] = 0;
	ban_sync->echoes[digest(entry, 0) % ECHOES] = 0;
}

int ban_sync_open(struct daemon *daemon, struct ban_sync **result, struct error *err)
{
	struct ban_sync *ban_sync = must(calloc(1, sizeof(*ban_sync)));
	int ret;

	ban_sync->daemon = daemon;
	ret = dynset_feed_join(daemon, POLL_MS, on_change, ban_sync, err);
	if (ret)
		free(ban_sync);
	else
		*result = ban_sync;
	return ret;
}

void ban_sync_close(struct ban_sync *ban_sync)
{
	if (!ban_sync)
		return;
	dynset_feed_leave(ban_sync->daemon, ban_sync);
	free(ban_sync->untold);
	free(ban_sync);
}

void ban_sync_restate(struct ban_sync *ban_sync)
{
	const struct dynset_changes *watch = dynset_feed_changes(ban_sync->daemon);

	dynset_feed_catch_up(ban_sync->daemon);
	for (size_t i = 0; i < dynset_changes_count(watch); i++) {
		struct dynset_entry entry = dynset_changes_at(watch, i);

		if (spreads(ban_sync->daemon->inst.gen->policy, &entry))
			queue(ban_sync, entry, true);
	}
}

bool ban_sync_ask(struct ban_sync *ban_sync, struct sync_request *request)
{
	request->entry_count = MIN(ban_sync->count - ban_sync->told, SYNC_ENTRIES);
	for (__u32 i = 0; i < request->entry_count; i++)
		request->entries[i] = ban_sync->untold[ban_sync->told++];
	if (ban_sync->told < ban_sync->count)
		return true;
	free(ban_sync->untold);
	ban_sync->untold = NULL;
	ban_sync->told = ban_sync->count = ban_sync->room = 0;
	return false;
}

static bool is_name(const char name[NAME_SIZE])
{
	return !name[NAME_SIZE - 1] && !name[strspn(name, NAME_CHARACTERS)];
}

static bool is_well_formed(const struct dynset_entry *entry)
{
	const struct prefix *prefix = &entry->prefix;

	return *(const __u8 *)&prefix->ipv6 <= 1 && prefix->length <= (prefix->ipv6 ? 128 : 32) &&
	       !address_compare(prefix->address,
				prefix_of(prefix->address, prefix->ipv6, prefix->length).address) &&
	       is_name(entry->group) && is_name(entry->limit) && entry->ports.count >= 0 &&
	       entry->ports.count <= MAX_PORT_RANGES;
}

/* An allowed address would pass whatever its entries; this keeps them off the list too. */
static bool is_acceptable(const struct generation *gen, const struct dynset_entry *entry)
{
	struct coverage listed;
	struct error ignored;
	struct range range;

	if (!is_well_formed(entry) || !spreads(gen->policy, entry))
		return false;
	if (entry->group[0])
		return policy_find_group(gen->policy, entry->group, &ignored) >= 0;
	range = prefix_range(&entry->prefix);
	return !entry->until_ns || !gen->policy->allow ||
	       (!static_lists_coverage(gen, &range, &listed, &ignored) &&
		!(listed.all & gen->policy->allow));
}

static bool is_among(const struct dynset_entry *entry, const void *context)
{
	const struct dynset_entries *lifted = context;

	for (size_t i = 0; i < lifted->count; i++)
		if (!address_compare(entry->prefix.address, lifted->items[i].prefix.address) &&
		    entry_same_kind(entry, &lifted->items[i]))
			return true;
	return false;
}

/* Redis would ignore these while it remembers the lifting, but it may restart before it hears. */
static void withdraw_restated(struct ban_sync *ban_sync, const struct dynset_entries *lifted)
{
	size_t kept = ban_sync->told;

	for (size_t i = ban_sync->told; i < ban_sync->count; i++)
		if (!ban_sync->untold[i].restated || !is_among(&ban_sync->untold[i].entry, lifted))
			ban_sync->untold[kept++] = ban_sync->untold[i];
	ban_sync->count = kept;
}

int ban_sync_settle(struct ban_sync *ban_sync, const struct sync_reply *reply, struct error *err)
{
	struct dynset_entry adding[SYNC_ENTRIES], lifting[SYNC_ENTRIES];
	struct dynset_entries added = { adding }, lifted = { lifting };
	const struct generation *gen = ban_sync->daemon->inst.gen;
	int ret;

	for (__u32 i = 0; i < MIN(reply->entry_count, SYNC_ENTRIES); i++) {
		const struct dynset_entry *entry = &reply->entries[i];
		struct dynset_entries *list = entry->until_ns ? &added : &lifted;
		__u64 sum;

		if (!is_acceptable(gen, entry))
			continue;
		list->items[list->count++] = *entry;
		sum = digest(entry, entry->until_ns);
		ban_sync->echoes[sum % ECHOES] = sum;
	}
	if (!added.count && !lifted.count)
		return 0;
	if (lifted.count)
		withdraw_restated(ban_sync, &lifted);
	ret = daemon_lock(ban_sync->daemon, err);
	if (!ret && lifted.count)
		ret = dynset_remove(gen, is_among, &lifted, err);
	if (ret >= 0 && added.count)
		ret = dynset_add(gen, &added, err);
	daemon_unlock(ban_sync->daemon);
	return MIN(ret, 0);
}
