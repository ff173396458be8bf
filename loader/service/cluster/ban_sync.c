#include "service/cluster/ban_sync.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/static_lists.h"
#include "service/dynset_feed.h"

#define POLL_MS 25
#define ECHOES 65536
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct gossip {
	struct host *host;
	struct exchange_mark *untold;
	size_t told, count, room;
	/* Digests of the changes that came from Redis, which the feed reports like any others. */
	__u64 echoes[ECHOES];
};

static __u64 digest(const struct mark *mark, __u64 until_ns)
{
	const struct prefix *it = &mark->prefix;
	__u64 parts[] = { it->address.high, it->address.low,	    it->length << 1 | it->ipv6,
			  until_ns,	    group_tag(mark->group), group_tag(mark->limit) },
	      sum;

	crypto_shorthash((__u8 *)&sum, (const __u8 *)parts, sizeof(parts),
			 (__u8[crypto_shorthash_KEYBYTES]){});
	return sum | 1ULL << 63;
}

/* What a forged packet could have earned stays on the node that saw the packet. */
static bool spreads(const struct policy *policy, const struct mark *mark)
{
	if (mark->group[0] && mark->until_ns == FOREVER)
		return false;
	return !mark->limit[0] || policy_vouches_for(policy, mark->limit);
}

static void queue(struct gossip *gossip, struct mark mark, bool restated)
{
	if (gossip->count == gossip->room && gossip->told) {
		gossip->count -= gossip->told;
		memmove(gossip->untold, gossip->untold + gossip->told,
			gossip->count * sizeof(*gossip->untold));
		gossip->told = 0;
	}
	if (gossip->count == MAX_MARKS)
		return;
	if (gossip->count == gossip->room) {
		gossip->room = MAX(2 * gossip->room, EXCHANGE_MARKS);
		gossip->untold =
			must(reallocarray(gossip->untold, gossip->room, sizeof(*gossip->untold)));
	}
	gossip->untold[gossip->count++] = (struct exchange_mark){ mark, restated };
}

static void on_change(const struct mark *mark, enum mark_change change, void *context)
{
	struct gossip *gossip = context;
	const struct policy *policy = gossip->host->inst.gen->policy;
	struct mark told = *mark;
	struct error ignored;
	__u64 sum;

	if (change == MARK_EXPIRED || !spreads(policy, mark))
		return;
	/* One node's losing a group, as policies roll out, lifts nothing on the others. */
	if (mark->group[0] && policy_find_group(policy, mark->group, &ignored) < 0)
		return;
	told.until_ns = change == MARK_LIFTED ? 0 : mark->until_ns;
	sum = digest(mark, told.until_ns);
	if (gossip->echoes[sum % ECHOES] != sum)
		queue(gossip, told, false);
	/* A later change of the same kind is news. */
	gossip->echoes[sum % ECHOES] = 0;
	gossip->echoes[digest(mark, 0) % ECHOES] = 0;
}

int gossip_open(struct host *host, struct gossip **result, struct error *err)
{
	struct gossip *gossip = must(calloc(1, sizeof(*gossip)));
	int ret;

	gossip->host = host;
	ret = mark_feed_join(host, POLL_MS, on_change, gossip, err);
	if (ret)
		free(gossip);
	else
		*result = gossip;
	return ret;
}

void gossip_close(struct gossip *gossip)
{
	if (!gossip)
		return;
	mark_feed_leave(gossip->host, gossip);
	free(gossip->untold);
	free(gossip);
}

void gossip_restate(struct gossip *gossip)
{
	const struct marks_watch *watch = mark_feed_watch(gossip->host);

	mark_feed_catch_up(gossip->host);
	for (size_t i = 0; i < marks_watch_count(watch); i++) {
		struct mark mark = marks_watch_at(watch, i);

		if (spreads(gossip->host->inst.gen->policy, &mark))
			queue(gossip, mark, true);
	}
}

bool gossip_ask(struct gossip *gossip, struct question *question)
{
	question->mark_count = MIN(gossip->count - gossip->told, EXCHANGE_MARKS);
	for (__u32 i = 0; i < question->mark_count; i++)
		question->marks[i] = gossip->untold[gossip->told++];
	if (gossip->told < gossip->count)
		return true;
	free(gossip->untold);
	gossip->untold = NULL;
	gossip->told = gossip->count = gossip->room = 0;
	return false;
}

static bool is_name(const char name[NAME_SIZE])
{
	return !name[NAME_SIZE - 1] && !name[strspn(name, NAME_CHARACTERS)];
}

static bool is_well_formed(const struct mark *mark)
{
	const struct prefix *prefix = &mark->prefix;

	return *(const __u8 *)&prefix->ipv6 <= 1 && prefix->length <= (prefix->ipv6 ? 128 : 32) &&
	       !address_compare(prefix->address,
				prefix_of(prefix->address, prefix->ipv6, prefix->length).address) &&
	       is_name(mark->group) && is_name(mark->limit) && mark->ports.count >= 0 &&
	       mark->ports.count <= MAX_PORT_RANGES;
}

/* An allowed address would pass whatever its marks; this keeps them off the list too. */
static bool is_acceptable(const struct generation *gen, const struct mark *mark)
{
	struct coverage listed;
	struct error ignored;
	struct range range;

	if (!is_well_formed(mark) || !spreads(gen->policy, mark))
		return false;
	if (mark->group[0])
		return policy_find_group(gen->policy, mark->group, &ignored) >= 0;
	range = prefix_range(&mark->prefix);
	return !mark->until_ns || !gen->policy->allow ||
	       (!static_lists_coverage(gen, &range, &listed, &ignored) &&
		!(listed.all & gen->policy->allow));
}

static bool is_among(const struct mark *mark, const void *context)
{
	const struct marks *lifted = context;

	for (size_t i = 0; i < lifted->count; i++)
		if (!address_compare(mark->prefix.address, lifted->items[i].prefix.address) &&
		    mark_same_kind(mark, &lifted->items[i]))
			return true;
	return false;
}

/* Redis would ignore these while it remembers the lifting, but it may restart before it hears. */
static void withdraw_restated(struct gossip *gossip, const struct marks *lifted)
{
	size_t kept = gossip->told;

	for (size_t i = gossip->told; i < gossip->count; i++)
		if (!gossip->untold[i].restated || !is_among(&gossip->untold[i].mark, lifted))
			gossip->untold[kept++] = gossip->untold[i];
	gossip->count = kept;
}

int gossip_settle(struct gossip *gossip, const struct answer *answer, struct error *err)
{
	struct mark adding[EXCHANGE_MARKS], lifting[EXCHANGE_MARKS];
	struct marks added = { adding }, lifted = { lifting };
	const struct generation *gen = gossip->host->inst.gen;
	int ret;

	for (__u32 i = 0; i < MIN(answer->mark_count, EXCHANGE_MARKS); i++) {
		const struct mark *mark = &answer->marks[i];
		struct marks *list = mark->until_ns ? &added : &lifted;
		__u64 sum;

		if (!is_acceptable(gen, mark))
			continue;
		list->items[list->count++] = *mark;
		sum = digest(mark, mark->until_ns);
		gossip->echoes[sum % ECHOES] = sum;
	}
	if (!added.count && !lifted.count)
		return 0;
	if (lifted.count)
		withdraw_restated(gossip, &lifted);
	ret = host_lock(gossip->host, err);
	if (!ret && lifted.count)
		ret = marks_remove(gen, is_among, &lifted, err);
	if (ret >= 0 && added.count)
		ret = marks_add(gen, &added, err);
	host_unlock(gossip->host);
	return MIN(ret, 0);
}
