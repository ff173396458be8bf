/*
 * Small facts about addresses, ports and senders, each of which lapses by itself. A note's word is
 * the time at which it does, and the note that is nearest to that gives way to a new one.
 */
#pragma once

#include "bpf/flow/keys.h"
#include "bpf/lib/table.h"

static __always_inline struct set *note_set(__u64 part, struct slot_hash hash)
{
	return &map_value(floods)
			->notes[bounded(part * NOTE_SETS + hash.set, NOTE_PARTS * NOTE_SETS)];
}

/* When the note lapses, or 0 if there is none. */
static __always_inline __u64 note_read(enum note_part part, __u64 key)
{
	struct slot_hash hash = slot_hash(&config.secret, key, 0, NOTE_SETS);
	struct slot slot;

	return slot_read(note_set(part, hash), hash.tag, &slot) ? slot.word : 0;
}

static __always_inline __u64 note_weigh(const void *now_ns, __u32 tag, __u64 until_ns)
{
	return until_ns > *(const __u64 *)now_ns ? until_ns : 0;
}

/* A lost race loses the note, until the next packet of its kind. */
__noinline int note_write(__u32 part, __u64 key, __u64 until_ns, __u64 now_ns)
{
	struct slot_hash hash = slot_hash(&config.secret, key, 0, NOTE_SETS);
	struct set *set = note_set(part, hash);
	struct slot slot;

	return slot_read(set, hash.tag, &slot) &&
	       slot_write(set, hash.tag, &slot, until_ns, note_weigh, &now_ns);
}

/* Makes the note last for @hold_ns. It is written only about once a second. */
static __always_inline void note_keep(enum note_part part, __u64 key, __u64 hold_ns, __u64 now_ns)
{
	if (unlikely(note_read(part, key) + NS_PER_S < now_ns + hold_ns))
		note_write(part, key, now_ns + hold_ns, now_ns);
}
