/*
 * Reading, updating and claiming a slot. What its word means is up to the caller.
 *
 * Only a claim takes the set's lock. It clears the tag, swaps the word, and writes the new tag, so
 * a word that is read between two sights of one tag belongs to that tag.
 */
#pragma once

#include "bpf/lib/compiler.h"

/* A slot of a set, as it was read. */
struct slot {
	__u64 word;
	__u64 index; /* SET_SLOTS if the set has no such tag */
};

enum outcome {
	FITS,
	FITS_BY_EVICTING, /* another source's debt has been forgotten */
	EXCEEDS,
	RACED,	/* another CPU got in between; nothing has changed */
	BEHIND, /* a sliding window must be moved on first */
};

/* Returns false if the slot changed hands meanwhile. Without a slot, the word is 0. */
static __always_inline bool slot_read(const struct set *set, __u32 tag, struct slot *slot)
{
#pragma unroll
	for (__u64 i = 0; i < SET_SLOTS; i++) {
		__u32 owner = READ_ONCE(set->tags[i]);

		if (owner == tag) {
			__u64 word = READ_ONCE(set->words[i + after(owner)]);

			*slot = (struct slot){ word, i };
			return READ_ONCE(set->tags[i + after(word)]) == tag;
		}
	}
	*slot = (struct slot){ .index = SET_SLOTS };
	return true;
}

static __always_inline bool slot_exists(const struct slot *slot)
{
	return slot->index < SET_SLOTS;
}

/*
 * A claim may have given the slot away with the very word that was read, so the swap can succeed
 * on a stranger's, and is then taken back. Unless that word was @live, no claim can have written
 * it.
 */
static __always_inline bool slot_update(struct set *set, __u32 tag, const struct slot *slot,
					__u64 next, bool live)
{
	__u64 index = bounded(slot->index, SET_SLOTS), word = slot->word;

	if (unlikely(__sync_val_compare_and_swap(&set->words[index], word, next) != word))
		return false;
	if (likely(READ_ONCE(set->tags[index]) == tag) || !live)
		return true;
	__sync_val_compare_and_swap(&set->words[index], next, word);
	return false;
}

/* Nobody waits for this lock: whoever finds it taken starts again. */
static __always_inline bool set_trylock(struct set *set)
{
	return !__sync_lock_test_and_set(&set->lock, 1);
}

static __always_inline void set_unlock(struct set *set)
{
	barrier();
	if (config.weak_memory)
		__sync_lock_test_and_set(&set->lock, 0);
	else
		WRITE_ONCE(set->lock, 0);
}

/* How much it would matter to forget a slot. 0 for one that holds nothing any more. */
typedef __u64 slot_weigher(const void *context, __u32 tag, __u64 word);

/* Swaps the word that was read in @slot for @word, under a new @tag. Hold the set's lock. */
static __always_inline bool slot_hand_over(struct set *set, const struct slot *slot, __u32 tag,
					   __u64 word)
{
	__u64 index = bounded(slot->index, SET_SLOTS);
	__u32 owner = set->tags[index];

	WRITE_ONCE(set->tags[index], 0);
	if (unlikely(__sync_val_compare_and_swap(&set->words[index], slot->word, word) !=
		     slot->word)) {
		WRITE_ONCE(set->tags[index], owner);
		return false;
	}
	WRITE_ONCE(set->tags[index], tag);
	return true;
}

/* The lightest slot goes, so one-packet sources cannot push out a heavy source. */
static __always_inline enum outcome slot_claim_locked(struct set *set, __u32 tag, __u64 word,
						      slot_weigher *weigh, const void *context)
{
	struct slot victim = {};
	__u64 least = ~0ULL;

	/* If another CPU has just given this source a slot, a second would be a second burst. */
#pragma unroll
	for (__u64 i = 0; i < SET_SLOTS; i++)
		if (unlikely(READ_ONCE(set->tags[i]) == tag))
			return RACED;
#pragma unroll
	for (__u64 i = 0; i < SET_SLOTS; i++) {
		__u64 seen, weight;

		if (!least)
			continue;
		seen = READ_ONCE(set->words[i]);
		weight = set->tags[i] ? weigh(context, set->tags[i], seen) : 0;
		if (weight < least) {
			least = weight;
			victim = (struct slot){ seen, i };
		}
	}
	if (!slot_hand_over(set, &victim, tag, word))
		return RACED;
	return least ? FITS_BY_EVICTING : FITS;
}

static __always_inline enum outcome slot_claim(struct set *set, __u32 tag, __u64 word,
					       slot_weigher *weigh, const void *context)
{
	enum outcome outcome;

	if (unlikely(!set_trylock(set)))
		return RACED;
	outcome = slot_claim_locked(set, tag, word, weigh, context);
	set_unlock(set);
	return outcome;
}

/* Gives the slot that was read the word @next, or claims one. Returns false if raced. */
static __always_inline bool slot_write(struct set *set, __u32 tag, const struct slot *slot,
				       __u64 next, slot_weigher *weigh, const void *context)
{
	if (slot_exists(slot))
		return slot_update(set, tag, slot, next, weigh(context, tag, slot->word));
	return slot_claim(set, tag, next, weigh, context) != RACED;
}
