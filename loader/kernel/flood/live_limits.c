#include "kernel/flood/live_limits.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/flood/signature_match.h"
#include "kernel/load/match.h"
#include "kernel/state/counters.h"

/* Long enough for any packet that found the old limit in force to be done with it. */
#define SETTLE_US 1000

static bool read_limit(const struct generation *gen, const struct live_limit *stored,
		       struct live_limit *limit)
{
	*limit = stored ? *stored : (struct live_limit){};
	limit->text[sizeof(limit->text) - 1] = '\0';
	return limit->until_ns > generation_now_ns(gen);
}

bool live_limit_read_any(const struct generation *gen, int index, struct live_limit *limit)
{
	return read_limit(gen, gen->floods ? &gen->floods->live.limits[index] : NULL, limit);
}

bool live_limit_read(const struct generation *gen, int index, struct live_limit *limit)
{
	return live_limit_read_any(gen, index, limit) && !limit->dormant;
}

int live_limits_check(const struct generation *gen, struct error *err)
{
	if (gen->floods)
		return 0;
	return error_set(err, -ENOTSUP,
			 "the running program, of version %s, keeps its live limits in another "
			 "form; 'xdplimit attach' "
			 "upgrades it",
			 gen->version);
}

/* How much it would matter to lose a limit. */
static __u64 worth(const struct live_limit *stored, __u64 now_ns)
{
	if (stored->until_ns <= now_ns)
		return 0;
	return stored->dormant ? 1 : stored->until_ns;
}

static int choose(const struct generation *gen, const struct live_limit *limit, __u32 kept)
{
	const struct live_limit *stored = gen->floods->live.limits;
	__u64 now_ns = generation_now_ns(gen);
	int chosen = -1;

	for (int i = 0; i < MAX_LIVE_LIMITS; i++) {
		if (kept >> i & 1)
			continue;
		if (!strcmp(stored[i].text, limit->text) && stored[i].evidence == limit->evidence)
			return i;
		if (chosen < 0 || worth(&stored[i], now_ns) < worth(&stored[chosen], now_ns))
			chosen = i;
	}
	return chosen;
}

/* For an index that no packet reads: its limit has lapsed, or its program is not yet attached. */
static void write_limit(const struct generation *gen, int index, const struct live_limit *limit)
{
	struct live_match compiled = {};
	struct match match = {};

	signature_to_match(&limit->signature, &match);
	match_compile(&(struct match_store){ compiled.ranges, compiled.prefixes }, &match,
		      &compiled.match);
	gen->floods->live.matches[index] = compiled;
	gen->floods->live.limits[index] = *limit;
}

int live_limit_apply(const struct generation *gen, const struct live_limit *limit, __u64 for_ns,
		     __u32 *kept, struct error *err)
{
	int index = choose(gen, limit, *kept);
	struct live_limit next = *limit, *stored;
	struct totals totals;
	int ret;

	if (index < 0)
		return error_set(err, -ENOSPC, "all %d live limits are in use", MAX_LIVE_LIMITS);
	ret = counters_read(gen, &totals, err);
	if (ret)
		return ret;
	stored = &gen->floods->live.limits[index];
	if (__atomic_exchange_n(&stored->until_ns, 0, __ATOMIC_SEQ_CST) > generation_now_ns(gen))
		usleep(SETTLE_US);
	next.until_ns = 0;
	next.since_ns = generation_now_ns(gen);
	next.refused_before = totals.live_limits[index].packets;
	write_limit(gen, index, &next);
	/* A host that is being harmed has no room for a burst. */
	gen->floods->live.tat_ns[index][LIVE_UNPROVEN] =
		limit->evidence == EVIDENCE_HARM ? next.since_ns + NS_PER_S : 0;
	__atomic_store_n(&stored->until_ns, next.since_ns + for_ns, __ATOMIC_RELEASE);
	*kept |= 1U << index;
	return index;
}

void live_limit_renew(const struct generation *gen, int index, const struct live_limit *limit,
		      __u64 for_ns)
{
	__sync_bool_compare_and_swap(&gen->floods->live.limits[index].until_ns, limit->until_ns,
				     generation_now_ns(gen) + for_ns);
}

void live_limit_set_rate(const struct generation *gen, int index, __u32 per_s)
{
	gen->floods->live.limits[index].per_s = MAX(per_s, 1);
}

void live_limit_set_dormant(const struct generation *gen, int index, bool dormant)
{
	struct live_limit *stored = &gen->floods->live.limits[index];

	if (!dormant)
		stored->since_ns = generation_now_ns(gen);
	stored->dormant = dormant;
}

void live_limit_withdraw(const struct generation *gen, int index, const struct live_limit *limit)
{
	__sync_bool_compare_and_swap(&gen->floods->live.limits[index].until_ns, limit->until_ns, 0);
}

int live_limits_withdraw(const struct generation *gen)
{
	int count = 0;

	for (struct live_limit *it = gen->floods->live.limits;
	     it < gen->floods->live.limits + MAX_LIVE_LIMITS; it++)
		if (__atomic_exchange_n(&it->until_ns, 0, __ATOMIC_RELAXED) >
		    generation_now_ns(gen))
			count += !it->dormant;
	return count;
}

/* The service's limits of that version stood on no evidence, so they are left behind. */
void live_limits_inherit(const struct generation *gen, const struct generation *old)
{
	for (int i = 0; !old->floods && old->samples && i < LAYOUT2_LIVE_LIMITS; i++) {
		struct live_limit limit;

		if (!read_limit(old, &old->samples->layout2_limits[i], &limit) || !limit.manual)
			continue;
		/* These were the end of its text. */
		limit.per_sender = limit.dormant = limit.harm = 0;
		write_limit(gen, i, &limit);
	}
}

bool surge_read(const struct generation *gen, struct live_limit *surge)
{
	return read_limit(gen, gen->floods ? &gen->floods->live.surge : NULL, surge);
}

void surge_write(const struct generation *gen, const char *text, double per_s, __u64 for_ns)
{
	struct live_limit *surge = &gen->floods->live.surge;

	snprintf(surge->text, sizeof(surge->text), "%s", text);
	surge->flood_per_s = (__u64)per_s;
	surge->until_ns = generation_now_ns(gen) + for_ns;
}
