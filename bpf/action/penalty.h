/* Counting a source's refusals, and marking it when it has had enough. */
#pragma once

#include "bpf/classify/dynset.h"
#include "bpf/tcp/verified.h"

/* A word of the table `strikes` is the millisecond in which its count lapses, over the count. */
#define STRIKE_BITS 20
#define STRIKE_COUNT ((1 << STRIKE_BITS) - 1)
#define STRIKE_TRIES 4

static __always_inline __u64 strikes_weigh(const void *now_ms, __u32 tag, __u64 word)
{
	return word >> STRIKE_BITS > *(const __u64 *)now_ms ? word & STRIKE_COUNT : 0;
}

/* Returns the count with this refusal, which starts afresh on reaching @after; or 0 if raced. */
__noinline int strike_try(struct set *set, __u32 tag, __u64 now_ms, __u64 within_ms, __u32 after)
{
	__u64 first = (now_ms + within_ms) << STRIKE_BITS | 1, slot, word, count, next;

	if (!set)
		return 0;
	slot = set_find(set, tag);
	if (slot == SET_SLOTS)
		return after == 1 || set_open(set, tag, first, strikes_weigh, &now_ms) != RACED;
	if (!set_read(set, slot, tag, &word))
		return 0;
	count = strikes_weigh(&now_ms, tag, word) + 1;
	next = count == 1 ? first : word + 1;
	return set_move(set, slot, word, count < after ? next : 0) ? count : 0;
}

/* Called for a packet that the limit has refused. A strike lost to races only delays a penalty. */
__noinline int penalty_strike(struct scratch *scratch, __u64 index)
{
	const volatile struct penalty_config *penalty;
	struct limit_counters *counted;
	__u64 now_ns = time_now_ns(), class_id;
	struct slot_hash slot_id;
	__u32 count = 0;

	if (!scratch || !below(index, MAX_LIMITS))
		return 0;
	penalty = &config.limits[index].penalty;
	/* Under a throttle, sources that keep to the configured rate are refused too. */
	if (!penalty->after || portion_in_force(index, now_ns) < SCALE_ONE ||
	    (uses(FEATURE_TRUST) && penalty->verifies && !trust_is_spent(scratch, index)))
		return 0;
	/* The limit ID follows a limit's name through policy changes, as its index does not. */
	slot_id = slot_hash(&config.secret, limit_key(index, &scratch->packet),
			    config.limits[index].limit_id, STRIKE_SETS);
	for (int try = 0; !count && try < STRIKE_TRIES; try++)
		count = strike_try(array_lookup(&strikes, slot_id.set), slot_id.tag,
				   now_ns / NS_PER_MS, penalty->within_ms, penalty->after);
	if (count < penalty->after)
		return 0;

	class_id = packet_is(&scratch->packet, PKT_F_IPV6) ? settings.classes[index][1]
							   : settings.classes[index][0];
	counted = array_lookup(&limit_counters, config.limits[index].limit_id);
	if (mark_earn(scratch, class_id, now_ns + penalty->for_ms * NS_PER_MS) && counted)
		counted->penalties++;
	return 0;
}
