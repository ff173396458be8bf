/*
 * The words of the map `flows`, whatever they stand for. maps/tcp/flow.h has the layout.
 *
 * Each set has a summary of one byte, with a bit for each tag in it. The summaries stay in cache,
 * so a packet that has no word seldom touches the table. A summary changes only under its set's
 * lock, and follows the tags: it never hides a word that a finished write has left.
 */
#pragma once

#include "bpf/lib/table.h"

/* 0 for a time that another CPU has put a little ahead of ours. */
static __always_inline __u32 word_age(union flow_word word, __u32 now)
{
	__u32 age = (now - word.time) & FLOW_TIME_MASK;

	return age > FLOW_TIME_MASK - 64 ? 0 : age;
}

static __always_inline __u64 flow_word(__u32 state, __u32 now, __u32 value)
{
	return (union flow_word){ .value = value, .time = now, .state = state }.word;
}

static __always_inline __u8 *summary_of(struct slot_hash hash)
{
	__u32 first = opaque(PROOF_SETS + config.flow_sets);
	__u8 *entry = array_lookup(&flows, hash.set / SUMMARIES_PER_ENTRY + first);

	if (!entry)
		return NULL;
	return &opaque(entry)[wrapped(hash.set, SUMMARIES_PER_ENTRY)];
}

static __always_inline bool word_may_exist(struct slot_hash hash)
{
	const __u8 *summary = summary_of(hash);

	return summary && READ_ONCE(*summary) & summary_bit(hash.tag);
}

/* 0 if there is none. */
static __always_inline union flow_word word_read(struct slot_hash hash)
{
	const struct set *set;
	struct slot slot;

	if (!word_may_exist(hash))
		return (union flow_word){};
	set = array_lookup(&flows, hash.set);
	return (union flow_word){ likely(set) && slot_read(set, hash.tag, &slot) ? slot.word : 0 };
}

/* Hold the set's lock. */
static __always_inline void summary_update(const struct set *set, struct slot_hash hash)
{
	__u8 *summary = summary_of(hash);

	if (summary)
		WRITE_ONCE(*summary, set_summary(set));
}

/* Replaces the word @old, which is 0 if there was none. Returns false if raced. */
static __always_inline bool word_replace(struct slot_hash hash, __u64 old, __u64 next,
					 slot_weigher *weigh, const void *context)
{
	struct set *set = array_lookup(&flows, hash.set);
	enum outcome outcome;
	struct slot slot;

	if (!set || !slot_read(set, hash.tag, &slot) || slot.word != old)
		return false;
	if (slot_exists(&slot))
		return slot_update(set, hash.tag, &slot, next, weigh(context, hash.tag, old));
	if (!set_trylock(set))
		return false;
	outcome = slot_claim_locked(set, hash.tag, next, weigh, context);
	summary_update(set, hash);
	set_unlock(set);
	return outcome != RACED;
}

/* If the summary sends @hash to its set, frees a slot there that has lapsed. */
static __always_inline void words_tidy(struct slot_hash hash, slot_weigher *weigh,
				       const void *context)
{
	struct set *set = word_may_exist(hash) ? array_lookup(&flows, hash.set) : NULL;

#pragma unroll
	for (__u64 i = 0; i < SET_SLOTS; i++) {
		struct slot slot = { set ? READ_ONCE(set->words[i]) : 0, i };

		if (!slot.word || weigh(context, 0, slot.word))
			continue;
		if (set_trylock(set)) {
			slot_hand_over(set, &slot, 0, 0);
			summary_update(set, hash);
			set_unlock(set);
		}
		return;
	}
}
