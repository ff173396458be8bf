/*
 * A window is one word: the slice in which it last moved, and its total as of that slice. A sliding
 * window also has a cell for each slice, in a ring after the sets of its table, where slice N has
 * cell N % slices. The cell of the word's own slice is 0: it holds whatever the others do not.
 */
#pragma once

#include "maps/table.h"

#define WINDOW_TOTAL ((1ULL << 40) - 1)
/* The total is all in the word's own slice, and the cells hold leftovers. */
#define WINDOW_FRESH (1ULL << 40)
#define WINDOW_SLICE_SHIFT 41
#define WINDOW_SLICE_MASK (~0ULL >> WINDOW_SLICE_SHIFT)

#define CELLS_PER_ENTRY (sizeof(struct set) / sizeof(__u64))

static inline __u64 window_slice(__u64 wall_ns, __u32 period_ms, __u32 slices)
{
	__u64 period_ns = period_ms * NS_PER_MS;

	return wall_ns / period_ns * slices + wall_ns % period_ns * slices / period_ns;
}

/*
 * How many slices ago the word moved. Another CPU may have read its clock after ours, so a word up
 * to @skew slices ahead is of the present.
 */
static inline __u64 window_age(__u64 word, __u64 slice, __u32 skew)
{
	__u64 age = (slice - (word >> WINDOW_SLICE_SHIFT)) & WINDOW_SLICE_MASK;

	return age > WINDOW_SLICE_MASK - skew ? 0 : age;
}

/* A second's worth. */
static inline __u32 window_skew(__u32 period_ms, __u32 slices)
{
	return 1 + slices * 1000 / period_ms;
}

/* The total as of the word's own slice, or 0 if all of that has left the window. */
static inline __u64 window_weight(__u64 word, __u64 slice, __u32 slices, __u32 skew)
{
	return window_age(word, slice, skew) < slices ? word & WINDOW_TOTAL : 0;
}

/* Where a slot's ring begins, counted in cells from the start of the table. */
static inline __u64 window_ring(__u64 sets, __u64 set, __u64 slot, __u32 slices)
{
	return sets * CELLS_PER_ENTRY + (set * SET_SLOTS + slot) * slices;
}
