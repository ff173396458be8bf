/* Fixed and sliding windows. maps/window.h has the layout. */
#pragma once

#include "bpf/lib/table.h"
#include "bpf/limit/rate_clock.h"

static __always_inline __u64 window_word(__u64 slice, __u64 rest)
{
	return slice << WINDOW_SLICE_SHIFT | rest;
}

/* The nodes of a cluster go by Redis's clock, so theirs need not agree. */
static __always_inline __u64 wall_offset_ns(const volatile struct limit_config *limit)
{
	const struct shared_state *shared =
		uses(FEATURE_CLUSTER) && limit->clustered ? array_lookup(&shared_state, 0) : NULL;

	return (shared ? shared->cluster.wall_offset_ns : 0) ?: config.wall_offset_ns;
}

/* Fills in what a request needs to know about the time and the row. */
static __always_inline void window_prepare(struct scratch *scratch, __u64 index, __u32 row_index)
{
	const volatile struct limit_config *limit = &config.limits[index];
	struct request *request = &scratch->request;
	__u32 period_ms = limit->rows[0].period_ms;
	__u64 slice = window_slice(time_now_ns() + wall_offset_ns(limit), period_ms, limit->slices);

	request->slice = slice & WINDOW_SLICE_MASK;
	request->cell = slice % request->slices;
	request->skew = window_skew(period_ms, request->slices);
	request->ceiling =
		throttled(at_most(row_in_force(index, row_index).rate, WINDOW_TOTAL),
			  portion_in_force(index, scratch->tick_ns), limit->largest_cost);
}

/* Returns the cell's old value. */
__noinline __u64 cell_update(__u64 index, __u64 cell, __u64 value, bool write)
{
	__u64 *cells = (__u64 *)table_lookup(index, cell / CELLS_PER_ENTRY), old;

	cell %= CELLS_PER_ENTRY;
	if (!cells || !below(cell, CELLS_PER_ENTRY))
		return 0;
	old = cells[cell];
	if (write)
		cells[cell] = value;
	return old;
}

/* A slot's ring, read from cell @first on. */
struct burst_tt {
	__u64 index;
	__u64 ring;
	__u32 slices;
	__u32 first;
};

/* The sum of the first @count cells, which are then cleared if @clear. */
__noinline __u64 cells_sum(const struct burst_tt *burst_tt, __u32 count, bool clear)
{
	__u64 sum = 0;

	for (__u32 i = 0; burst_tt && i < count && i < MAX_SLICES; i++)
		sum += cell_update(burst_tt->index,
				   burst_tt->ring + (burst_tt->first + i) % burst_tt->slices, 0,
				   clear);
	return sum;
}

/*
 * Moves a sliding window on to the present slice. The lock keeps other rolls and claims out, but
 * not the CPUs that add to the word, so no cell changes before the word has.
 */
__noinline int window_roll(struct scratch *scratch, struct set *set, __u64 index)
{
	const struct request *request;
	__u64 slot, word, total, older, age;
	struct burst_tt burst_tt;

	if (!scratch || !set || !below(index, LIMIT_COUNT) || !set_lock(set))
		return RACED;
	request = &scratch->request;
	slot = set_find(set, request->tag);
	if (slot == SET_SLOTS || !set_read(set, slot, request->tag, &word))
		goto out;
	age = window_age(word, request->slice, request->skew);
	if (!age || age >= request->slices)
		goto out;

	/* From the oldest slice on. The word's own comes last. */
	burst_tt = (struct burst_tt){
		index, window_ring(config.limits[index].sets, request->set, slot, request->slices),
		request->slices, request->cell + request->slices - age + 1
	};
	older = cells_sum(&burst_tt, burst_tt.slices, word & WINDOW_FRESH);
	if (word & WINDOW_FRESH)
		older = 0;
	total = word & WINDOW_TOTAL;
	if (!set_move(set, slot, word,
		      window_word(request->slice, total - cells_sum(&burst_tt, age, false))))
		goto out;
	cells_sum(&burst_tt, age, true);
	cell_update(index, burst_tt.ring + (burst_tt.first + burst_tt.slices - 1) % burst_tt.slices,
		    total - older, true);
out:
	set_unlock(set);
	return RACED;
}

static __always_inline __u64 window_weigh(const void *context, __u32 tag, __u64 word)
{
	const struct request *request = context;

	return window_weight(word, request->slice, request->slices, request->skew);
}

/* One attempt. */
__noinline int window_try(struct scratch *scratch, struct set *set)
{
	const struct request *request;
	__u64 slot, word = 0, age, total = 0, next;

	if (!scratch || !set)
		return EXCEEDS;
	request = &scratch->request;
	slot = set_find(set, request->tag);
	if (slot < SET_SLOTS && !set_read(set, slot, request->tag, &word))
		return RACED;
	age = slot < SET_SLOTS ? window_age(word, request->slice, request->skew) : MAX_SLICES;

	/* Once the window has moved on, the cost is in a cell, and stays there. */
	if (request->operation == REFUND) {
		if (slot == SET_SLOTS || word >> WINDOW_SLICE_SHIFT != request->slice ||
		    (word & WINDOW_TOTAL) < request->cost)
			return FITS;
		return set_move(set, slot, word, word - request->cost) ? FITS : RACED;
	}
	if (age && age < request->slices)
		return BEHIND;

	if (!age)
		total = word & WINDOW_TOTAL;
	if (total + request->cost > request->ceiling)
		return EXCEEDS;
	if (request->operation == PEEK)
		return FITS;
	next = age ? window_word(request->slice, WINDOW_FRESH | request->cost)
		   : word + request->cost;
	if (slot == SET_SLOTS)
		return set_open(set, request->tag, next, window_weigh, request);
	return set_move(set, slot, word, next) ? FITS : RACED;
}
