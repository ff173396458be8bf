/* Counting a source's refusals, and penalising it when it has had enough. */
#pragma once

#include "bpf/classify/earned.h"
#include "bpf/classify/known.h"
#include "bpf/limit/trust.h"

/* A word of the table `strikes` is the millisecond in which its count lapses, over the count. */
#define STRIKE_BITS 20
#define STRIKE_COUNT ((1 << STRIKE_BITS) - 1)
#define STRIKE_TRIES 4

struct strike {
	struct slot_hash hash;
	__u64 now_ms;
	__u64 within_ms;
};

static __always_inline __u64 strikes_weigh(const void *now_ms, __u32 tag, __u64 word)
{
	return word >> STRIKE_BITS > *(const __u64 *)now_ms ? word & STRIKE_COUNT : 0;
}

/* Adds a strike and returns the count, or 0 if raced. With @clear, forgets them all instead. */
__noinline int strike_try(const struct strike *strike, __u32 clear)
{
	struct set *set = strike ? array_lookup(&strikes, strike->hash.set) : NULL;
	__u64 count, next;
	struct slot slot;

	if (!set || !slot_read(set, strike->hash.tag, &slot))
		return 0;
	count = strikes_weigh(&strike->now_ms, 0, slot.word);
	if (clear && !count)
		return 1;
	if (count)
		next = clear ? 0 : slot.word + (count < STRIKE_COUNT);
	else
		next = (strike->now_ms + strike->within_ms) << STRIKE_BITS | 1;
	if (!slot_write(set, strike->hash.tag, &slot, next, strikes_weigh, &strike->now_ms))
		return 0;
	return count + 1;
}

static __always_inline __u32 strikes_update(const struct strike *strike, bool clear)
{
	__u32 count = 0;

	for (int try = 0; !count && try < STRIKE_TRIES; try++)
		count = strike_try(strike, clear);
	return count;
}

/* Called for a refusal that counts towards a penalty. One lost to races only delays it. */
__noinline int penalty_strike(struct limiter *limiter, __u64 index)
{
	const volatile struct limit_config *limit;
	struct limit_counters *counted;
	struct strike strike;
	__u64 now_ns, class_id;
	int earning;

	if (!limiter)
		return 0;
	index = bounded(index, MAX_LIMITS);
	limit = &config.limits[index];
	now_ns = time_now_ns(&limiter->clock);
	/* Under a throttle, sources that keep to the configured rate are refused too. */
	if (scale_in_force(index, now_ns) < SCALE_ONE)
		return 0;
	/* The serial follows a limit through policy changes, and unlike its ID is never reused. */
	strike = (struct strike){ slot_hash(&config.secret,
					    limiter->limits[index].key + limit->serial, 0,
					    STRIKE_SETS),
				  now_ns / NS_PER_MS, limit->penalty.within_ms };
	if (limit->penalty.after > 1 && strikes_update(&strike, false) < limit->penalty.after)
		return 0;

	class_id = packet_is(&limiter->packet, PKT_F_IPV6) ? settings.classes[index][1]
							   : settings.classes[index][0];
	earning =
		earned_add(&limiter->packet, class_id, now_ns + limit->penalty.for_ms * NS_PER_MS);
	/* If the dynset was busy, the source's next refusal tries again. */
	if (earning != EARNED_BUSY)
		strikes_update(&strike, true);
	counted = counters_of(index);
	if (earning == EARNED_NEW && counted)
		counted->penalties++;
	return 0;
}

/* What else follows from a refusal by limiter->refuser. */
static __always_inline void limits_penalise(struct limiter *limiter)
{
	for_each_possible(index, 0, config.limit_count, limiter) {
		const volatile struct limit_config *limit = &config.limits[index];
		bool is_watched_cap = uses(FEATURE_KNOWN) && limit->per > PER_FLOW;

		if (limit->observe || !(is_watched_cap || limit->penalty.after) ||
		    READ_ONCE(limiter->refuser) != index)
			continue;
		if (is_watched_cap)
			known_note_cap_refusal(limiter->clock.tick_ns);
		if (limit->penalty.after &&
		    (!limit->penalty.trusts_handshakes ||
		     bucket_check(limiter, index, trust_gauge(limiter, index), GAUGE) == EXCEEDS))
			penalty_strike(limiter, index);
		return;
	}
}

/* The same for a handshake that the limit has no room for, which is counted here as well. */
__noinline int handshake_count_refusal(struct limiter *limiter, __u64 index)
{
	const volatile struct penalty_config *penalty;

	if (!limiter)
		return 0;
	index = bounded(index, MAX_LIMITS);
	penalty = &config.limits[index].penalty;
	limit_refuse(limiter, index, EXCEEDS);
	if (uses(FEATURE_KNOWN) && config.limits[index].per > PER_FLOW)
		known_note_cap_refusal(limiter->clock.tick_ns);
	if (uses(FEATURE_PENALTIES) && penalty->after &&
	    (!penalty->trusts_handshakes ||
	     op_apply(limiter, index, trust_gauge(limiter, index), GAUGE | CHECK_ONLY) == EXCEEDS))
		penalty_strike(limiter, index);
	return 0;
}
