/* The word of a limit on open connections: maps/tcp/conn_count.h has the layout. */
#pragma once

#include "bpf/limit/operation.h"

/* The handshake that began in the slice @since is in flight no more. */
static __always_inline void conn_count_land(union conn_count *count, int since)
{
	if (since == count->slice && count->current)
		count->current--;
	else if (since >= 0 && (since + 1) % HANDSHAKE_SLICES == count->slice && count->previous)
		count->previous--;
}

/* Handshakes in flight may be forged, so they keep out no sender that has done more than that. */
static __always_inline bool has_shown_itself(const struct limiter *limiter, __u64 index)
{
	return verifies_syns(index) && limiter->allowance != ALLOWANCE_UNPROVEN;
}

static __always_inline enum outcome conn_count_step(struct limiter *limiter, __u64 index,
						    struct bucket_op *op, const struct slot *slot,
						    enum operation operation)
{
	__u64 max =
		throttled(at_most(rate_in_force(index, op_class_index(index, op)).burst, MAX_OPEN),
			  scale_in_force(index, limiter->clock.tick_ns), 1);
	enum outcome outcome = FITS;
	union conn_count count;

	op->slice = handshake_slice(limiter->clock.tick_ns);
	count = conn_count_at(slot->word, op->slice);
	op->live = count.open | count.current | count.previous;
	switch (operation) {
	case GAUGE:
		return count.open && count.open >= max ? EXCEEDS : FITS;
	case TAKE:
		if ((has_shown_itself(limiter, index) ? count.open : conn_count_taken(count)) >=
		    max)
			return EXCEEDS;
		count.current += count.current < MAX_PENDING;
		break;
	case REFUND:
		conn_count_land(&count, count.slice);
		break;
	default:
		conn_count_land(&count, limiter->pending_since);
		if (count.open >= (operation == ESTABLISH ? max : MAX_OPEN))
			outcome = EXCEEDS;
		else
			count.open++;
	}
	if (slot_exists(slot) || (outcome == FITS && operation != REFUND))
		op->next = count.word;
	return outcome;
}

/* Forged SYNs from many sources must not push out one that holds connections. */
static __always_inline __u64 conn_count_weigh(const void *slice, __u32 tag, __u64 word)
{
	union conn_count count = { word };
	/* As conn_count_at() has it, with 0 for a word from the next slice. */
	__u32 age = (*(const __u32 *)slice - count.slice + 1) % HANDSHAKE_SLICES;

	return (__u64)count.open * 2 * (MAX_PENDING + 1) + (age <= 2 ? count.current : 0) +
	       (age <= 1 ? count.previous : 0);
}

static __always_inline enum outcome conn_count_claim(struct set *set, const struct bucket_op *op)
{
	return slot_claim(set, op->hash.tag, op->next, conn_count_weigh, &op->slice);
}

/* One try at counting a connection out. It takes no lock and no limiter, as a process can close. */
__noinline int conn_count_close(struct set *set, __u32 tag)
{
	union conn_count count;
	struct slot slot;

	if (!set)
		return FITS;
	if (!slot_read(set, tag, &slot))
		return RACED;
	count.word = slot.word;
	if (!count.open)
		return FITS;
	count.open--;
	return slot_update(set, tag, &slot, count.word, true) ? FITS : RACED;
}
