/* Fixed and sliding windows. maps/window.h has the layout. */
#pragma once

#include "bpf/limit/operation.h"
#include "bpf/parse/frame.h"

#define MAX_TAG_BYTES (MAX_VLAN_TAGS * VLAN_TAG_BYTES)

static __always_inline __u64 window_word(__u64 slice, __u64 rest)
{
	return slice << WINDOW_SLICE_SHIFT | rest;
}

/* The nodes of a cluster go by Redis's clock, so theirs need not agree. */
static __always_inline __u64 wall_offset_ns(const volatile struct limit_config *limit)
{
	bool clustered = uses(FEATURE_CLUSTER) && limit->clustered;

	return (clustered ? map_value(shared_state)->cluster.wall_offset_ns : 0)
		       ?: config.wall_offset_ns;
}

/* Tells @op the time. Returns the most that the window may hold. */
static __always_inline __u64 window_prepare(struct limiter *limiter, __u64 index,
					    struct bucket_op *op)
{
	const volatile struct limit_config *limit = &config.limits[index];
	__u32 period_ms = limit->classes[0].period_ms, slices = limit->slices;
	__u64 slice = window_slice(time_demand_ns(&limiter->clock) + wall_offset_ns(limit),
				   period_ms, slices);

	op->slice = slice & WINDOW_SLICE_MASK;
	op->cell = slice % slices;
	op->skew = window_skew(period_ms, slices);
	return throttled(
		at_most(rate_in_force(index, op_class_index(index, op)).rate, WINDOW_TOTAL),
		scale_in_force(index, limiter->clock.tick_ns), limit->largest_cost);
}

static __always_inline enum outcome window_step(struct limiter *limiter, __u64 index,
						struct bucket_op *op, const struct slot *slot,
						enum operation operation)
{
	const volatile struct limit_config *limit = &config.limits[index];
	__u64 ceiling = window_prepare(limiter, index, op), word = slot->word;
	__u64 age = slot_exists(slot) ? window_age(word, op->slice, op->skew) : MAX_SLICES;
	__u64 cost = limit_cost(index, &limiter->packet), total = age ? 0 : word & WINDOW_TOTAL;

	op->live = total;
	/* Once the window has moved on, the cost is in a cell, and stays there. */
	if (operation == REFUND) {
		if (word >> WINDOW_SLICE_SHIFT == op->slice && total >= cost)
			op->next = word - cost;
		return FITS;
	}
	if (age && age < limit->slices)
		return BEHIND;
	if (operation == GAUGE)
		return total > gauge_threshold(ceiling) ? EXCEEDS : FITS;
	/* A window that holds one full frame holds it with its VLAN tags too. */
	if (limit->count == COUNT_BYTES && ceiling >= limit->largest_cost &&
	    cost - ceiling <= MAX_TAG_BYTES)
		ceiling = cost;
	if (total + cost > ceiling)
		return EXCEEDS;
	op->next = age ? window_word(op->slice, WINDOW_FRESH | cost) : word + cost;
	return FITS;
}

struct window_view {
	const struct bucket_op *op;
	__u32 slices;
};

static __always_inline __u64 window_weigh(const void *context, __u32 tag, __u64 word)
{
	const struct window_view *view = context;

	return window_weight(word, view->op->slice, view->slices, view->op->skew);
}

static __always_inline enum outcome window_claim(struct set *set, const struct bucket_op *op,
						 __u32 slices)
{
	return slot_claim(set, op->hash.tag, op->next, window_weigh,
			  &(struct window_view){ op, slices });
}

/* Returns the cell's old value. */
__noinline __u64 cell_update(__u64 index, __u64 cell, __u64 value, __u32 write)
{
	__u64 *cells = (__u64 *)table_lookup(index, cell / CELLS_PER_ENTRY), old;

	if (!cells)
		return 0;
	cells += wrapped(cell, CELLS_PER_ENTRY);
	old = *cells;
	if (write)
		*cells = value;
	return old;
}

/* A slot's ring of cells, read from cell @first on. */
struct ring {
	__u64 index;
	__u64 start;
	__u32 slices;
	__u32 first;
};

static __always_inline __u64 ring_cell(const struct ring *ring, __u32 offset)
{
	return ring->start + (ring->first + offset) % ring->slices;
}

/* The sum of the first @count cells, which are then cleared if @clear. */
__noinline __u64 ring_sum(const struct ring *ring, __u64 count, __u32 clear)
{
	__u64 sum = 0;

	for (__u64 i = 0; ring && i < MAX_SLICES && i != count; i++)
		sum += cell_update(ring->index, ring_cell(ring, i), 0, clear);
	return sum;
}

static __always_inline void window_roll_locked(struct set *set, const struct bucket_op *op,
					       __u64 index)
{
	const volatile struct limit_config *limit = &config.limits[index];
	__u64 total, older, age;
	__u32 slices = limit->slices;
	struct slot slot;
	struct ring ring;
	bool fresh;

	if (!slot_read(set, op->hash.tag, &slot) || !slot_exists(&slot))
		return;
	age = window_age(slot.word, op->slice, op->skew);
	if (!age || age >= slices)
		return;

	/* From the oldest slice on. The word's own comes last. */
	ring = (struct ring){ index, window_ring(limit->sets, op->hash.set, slot.index, slices),
			      slices, op->cell + slices - age + 1 };
	fresh = slot.word & WINDOW_FRESH;
	older = ring_sum(&ring, slices, fresh);
	total = slot.word & WINDOW_TOTAL;
	if (!slot_update(set, op->hash.tag, &slot,
			 window_word(op->slice, total - ring_sum(&ring, age, false)), false))
		return;
	ring_sum(&ring, age, true);
	cell_update(index, ring_cell(&ring, slices - 1), total - (fresh ? 0 : older), true);
}

/*
 * Moves a sliding window on to the present slice. The lock keeps other rolls and claims out, but
 * not the CPUs that add to the word, so no cell changes before the word has.
 */
__noinline int window_roll(struct set *set, const struct bucket_op *op, __u64 index)
{
	if (!set || !op || !set_trylock(set))
		return 0;
	window_roll_locked(set, op, bounded(index, LIMIT_COUNT));
	set_unlock(set);
	return 0;
}
