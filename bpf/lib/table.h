/* Finding and claiming a slot. What the word in it means is up to the algorithm. */
#pragma once

#include "bpf/limit/match.h"

enum operation {
	PEEK,
	TAKE,
	REFUND,
	GAUGE, /* exceeds if it is nearly drained */
	/* For open connections: one that may not go over the limit, and one that may. */
	ESTABLISH,
	ADOPT,
};

enum outcome {
	FITS,
	FITS_BY_EVICTING, /* another source's debt has been forgotten */
	EXCEEDS,
	RACED,	/* another CPU got in between; nothing has changed */
	BEHIND, /* a sliding window must be moved on first */
};

/* The slot that has this tag, or SET_SLOTS. */
static __always_inline __u64 set_find(const struct set *set, __u32 tag)
{
#pragma unroll
	for (__u64 slot = 0; slot < SET_SLOTS; slot++)
		if (READ_ONCE(set->tags[slot]) == tag)
			return slot;
	return SET_SLOTS;
}

/* Fails if the slot has changed hands since it was found, as the word may be the new owner's. */
static __always_inline bool set_read(const struct set *set, __u64 slot, __u32 tag, __u64 *word)
{
	*word = READ_ONCE(set->words[slot]);
	return READ_ONCE(set->tags[slot]) == tag;
}

static __always_inline bool set_move(struct set *set, __u64 slot, __u64 from, __u64 to)
{
	return __sync_val_compare_and_swap(&set->words[slot], from, to) == from;
}

/* Nobody waits for this lock: whoever finds it taken starts again. */
static __always_inline bool set_lock(struct set *set)
{
	return !__sync_lock_test_and_set(&set->lock, 1);
}

static __always_inline void set_unlock(struct set *set)
{
	__sync_lock_test_and_set(&set->lock, 0);
}

/* Fails if another CPU has just given this source a slot: a second would be a second burst. */
static __always_inline bool set_lock_for_claim(struct set *set, __u32 tag)
{
	if (unlikely(!set_lock(set)))
		return false;
	if (likely(set_find(set, tag) == SET_SLOTS))
		return true;
	set_unlock(set);
	return false;
}

/*
 * Hands a slot over, unlocks, and returns the old word. Readers take no lock, so the slot has no
 * tag while its word changes; and one who has already read the old word fails to move it.
 */
static __always_inline __u64 set_claim(struct set *set, __u64 slot, __u32 tag, __u64 word)
{
	WRITE_ONCE(set->tags[slot], 0);
	word = __sync_lock_test_and_set(&set->words[slot], word);
	WRITE_ONCE(set->tags[slot], tag);
	set_unlock(set);
	return word;
}

/* How much it would matter to forget a slot. 0 for one that holds nothing any more. */
typedef __u64 slot_weigher(const void *context, __u32 tag, __u64 word);

/* The lightest slot goes, so one-packet sources cannot push out a heavy sender. */
static __always_inline enum outcome set_open(struct set *set, __u32 tag, __u64 word,
					     slot_weigher *weigh, const void *context)
{
	__u64 victim = 0, least = ~0ULL, weight;
	__u32 owner;

	if (!set_lock_for_claim(set, tag))
		return RACED;
#pragma unroll
	for (__u64 slot = 0; slot < SET_SLOTS; slot++) {
		owner = set->tags[slot];
		weight = owner ? weigh(context, owner, set->words[slot]) : 0;
		if (weight < least) {
			least = weight;
			victim = slot;
		}
		if (!weight)
			break;
	}
	set_claim(set, victim, tag, word);
	return least ? FITS_BY_EVICTING : FITS;
}
