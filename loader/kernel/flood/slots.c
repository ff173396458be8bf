#include "kernel/flood/slots.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/flood/signature_match.h"
#include "kernel/load/match.h"
#include "kernel/state/counters.h"

/* Long enough for any packet that found the old limit in force to be done with it. */
#define SETTLE_US 1000

static bool read_limit(const struct generation *gen, const struct slot_limit *stored,
		       struct slot_limit *limit)
{
	*limit = stored ? *stored : (struct slot_limit){};
	limit->text[sizeof(limit->text) - 1] = '\0';
	return limit->until_ns > generation_now_ns(gen);
}

bool slot_limit_read_any(const struct generation *gen, int index, struct slot_limit *limit)
{
	return read_limit(gen, gen->floods ? &gen->floods->slots.limits[index] : NULL, limit);
}

bool slot_limit_read(const struct generation *gen, int index, struct slot_limit *limit)
{
	return slot_limit_read_any(gen, index, limit) && !limit->dormant;
}

int slot_limits_check(const struct generation *gen, struct error *err)
{
	if (gen->floods)
		return 0;
	return error_set(err, -ENOTSUP,
			 "the running program, of version %s, has other slots; 'xdplimit attach' "
			 "upgrades it",
			 gen->version);
}

/* How much it would matter to lose what a slot holds. */
static __u64 worth(const struct slot_limit *slot, __u64 now_ns)
{
	if (slot->until_ns <= now_ns)
		return 0;
	return slot->dormant ? 1 : slot->until_ns;
}

static int choose(const struct generation *gen, const struct slot_limit *limit, __u32 kept)
{
	const struct slot_limit *slots = gen->floods->slots.limits;
	__u64 now_ns = generation_now_ns(gen);
	int chosen = -1;

	for (int i = 0; i < SLOT_COUNT; i++) {
		if (kept >> i & 1)
			continue;
		if (!strcmp(slots[i].text, limit->text) && slots[i].evidence == limit->evidence)
			return i;
		if (chosen < 0 || worth(&slots[i], now_ns) < worth(&slots[chosen], now_ns))
			chosen = i;
	}
	return chosen;
}

/* For a slot that no packet reads: its limit has lapsed, or its program is not yet attached. */
static void write_limit(const struct generation *gen, int index, const struct slot_limit *limit)
{
	struct live_match compiled = {};
	struct match match = {};

	signature_to_match(&limit->signature, &match);
	match_compile(&(struct match_store){ compiled.ranges, compiled.prefixes }, &match,
		      &compiled.match);
	gen->floods->slots.matches[index] = compiled;
	gen->floods->slots.limits[index] = *limit;
}

int slot_limit_apply(const struct generation *gen, const struct slot_limit *limit, __u64 for_ns,
		     __u32 *kept, struct error *err)
{
	int index = choose(gen, limit, *kept);
	struct slot_limit next = *limit, *slot;
	struct totals totals;
	int ret;

	if (index < 0)
		return error_set(err, -ENOSPC, "all %d slots are in use", SLOT_COUNT);
	ret = counters_read(gen, &totals, err);
	if (ret)
		return ret;
	slot = &gen->floods->slots.limits[index];
	if (__atomic_exchange_n(&slot->until_ns, 0, __ATOMIC_SEQ_CST) > generation_now_ns(gen))
		usleep(SETTLE_US);
	next.until_ns = 0;
	next.since_ns = generation_now_ns(gen);
	next.refused_before = totals.slots[index].packets;
	write_limit(gen, index, &next);
	/* A host that is being harmed has no room for a burst. */
	gen->floods->slots.tat_ns[index][LIVE_UNPROVEN] =
		limit->evidence == EVIDENCE_HARM ? next.since_ns + NS_PER_S : 0;
	__atomic_store_n(&slot->until_ns, next.since_ns + for_ns, __ATOMIC_RELEASE);
	*kept |= 1U << index;
	return index;
}

void slot_limit_renew(const struct generation *gen, int index, const struct slot_limit *limit,
		      __u64 for_ns)
{
	__sync_bool_compare_and_swap(&gen->floods->slots.limits[index].until_ns, limit->until_ns,
				     generation_now_ns(gen) + for_ns);
}

void slot_limit_set_rate(const struct generation *gen, int index, __u32 per_s)
{
	gen->floods->slots.limits[index].per_s = MAX(per_s, 1);
}

void slot_limit_set_dormant(const struct generation *gen, int index, bool dormant)
{
	struct slot_limit *slot = &gen->floods->slots.limits[index];

	if (!dormant)
		slot->since_ns = generation_now_ns(gen);
	slot->dormant = dormant;
}

void slot_limit_withdraw(const struct generation *gen, int index, const struct slot_limit *limit)
{
	__sync_bool_compare_and_swap(&gen->floods->slots.limits[index].until_ns, limit->until_ns,
				     0);
}

int slot_limits_withdraw(const struct generation *gen)
{
	int count = 0;

	for (struct slot_limit *it = gen->floods->slots.limits;
	     it < gen->floods->slots.limits + SLOT_COUNT; it++)
		if (__atomic_exchange_n(&it->until_ns, 0, __ATOMIC_RELAXED) >
		    generation_now_ns(gen))
			count += !it->dormant;
	return count;
}

/* The service's limits of that version stood on no evidence, so they are left behind. */
void slot_limits_inherit(const struct generation *gen, const struct generation *old)
{
	for (int i = 0; !old->floods && old->samples && i < LAYOUT2_SLOTS; i++) {
		struct slot_limit limit;

		if (!read_limit(old, &old->samples->layout2_slots[i], &limit) || !limit.manual)
			continue;
		/* These were the end of its text. */
		limit.per_sender = limit.dormant = limit.harm = 0;
		write_limit(gen, i, &limit);
	}
}

bool surge_read(const struct generation *gen, struct slot_limit *surge)
{
	return read_limit(gen, gen->floods ? &gen->floods->slots.surge : NULL, surge);
}

void surge_write(const struct generation *gen, const char *text, double per_s, __u64 for_ns)
{
	struct slot_limit *surge = &gen->floods->slots.surge;

	snprintf(surge->text, sizeof(surge->text), "%s", text);
	surge->flood_per_s = (__u64)per_s;
	surge->until_ns = generation_now_ns(gen) + for_ns;
}
