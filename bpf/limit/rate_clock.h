/*
 * Reading the fine clock costs as much as the rest of the packet path, and reading jiffies next to
 * nothing. So each CPU works out token time once a tick, or when a row is edited, and keeps it.
 */
#pragma once

#include "bpf/lib/scratch.h"

/* A reading may be this many ticks' worth of a burst before it needs the fine clock. */
#define COARSE_TICKS 8
/* Long enough for any packet to have left a program that has been replaced. */
#define HANDOVER_NS (100 * NS_PER_MS)

static __always_inline __u64 time_now_ns(void)
{
	if (config.simulated)
		return settings.simulation.now_ns -
		       (bpf_get_smp_processor_id() & 1) * settings.simulation.lag_ns;
	return bpf_ktime_get_ns();
}

/* Returns how many ticks have passed since this CPU last looked. */
static __always_inline __u64 time_update(struct scratch *scratch)
{
	__u64 tick = config.simulated ? time_now_ns() / config.tick_ns : bpf_jiffies64();
	__u64 passed = tick - scratch->tick;

	if (unlikely(passed)) {
		scratch->tick = tick;
		scratch->tick_ns = time_now_ns();
	}
	return passed;
}

static __always_inline struct row row_in_force(__u64 index, __u32 row_index)
{
	const struct row *row = rows_lookup(index, row_index);

	return row ? (struct row){ READ_ONCE(row->rate), READ_ONCE(row->burst) } : (struct row){};
}

static __always_inline __u32 portion_in_force(__u64 index, __u64 now_ns)
{
	const struct board *shared = array_lookup(&board, 0);
	__u64 berth = config.limits[index].berth;

	return shared && below(berth, MAX_BERTHS) ? leases_portion(shared->leases[berth], now_ns)
						  : WHOLE;
}

static __always_inline bool needs_fine_clock(const struct clock *clock,
					     const volatile struct limit_config *limit)
{
	__u64 packet = (__u64)limit->largest_cost << clock_shift(limit->count);
	/* Shares tell their priorities apart by steps of this size. */
	__u64 step = limit->shared ? clock->span / (4 * limit->row_count) : clock->span;

	return step < packet + clock_earned(clock, COARSE_TICKS * config.tick_ns);
}

/* Called with the lock held. */
static __always_inline void lane_retune(struct lane *lane, struct clock *wanted, __u64 now_ns)
{
	const struct clock *old = &lane->clock;

	/* The new rate counts from the last packet. On the fine clock, that may be a tick later. */
	clock_succeed(wanted, old,
		      at_most(now_ns, lane->read_ns + (old->fine ? config.tick_ns : 0)));
	lane->clock = *wanted;
	lane->generation = config.generation;
	lane->tuned_ns = now_ns;
	lane->tunings++;
}

static __always_inline bool lane_follows(const struct lane *lane, const struct clock *wanted,
					 __u64 now_ns)
{
	/*
	 * During a swap two programs run at once. If the old one put its row back, the burst would
	 * be lowered twice, and its difference forgiven twice.
	 */
	if (config.generation < lane->generation && now_ns < lane->tuned_ns + HANDOVER_NS)
		return true;
	return clock_runs_like(&lane->clock, wanted) && lane->clock.fine == wanted->fine;
}

__noinline int lane_read(struct scratch *scratch, __u64 index, __u64 row_index)
{
	const volatile struct limit_config *limit;
	struct reading *reading;
	struct clock *wanted;
	struct lane *lane;
	__u64 now_ns;
	__u32 id;

	if (!scratch || !below(index, LIMIT_COUNT) || !below(row_index, MAX_ROWS))
		return 0;
	limit = &config.limits[index];
	id = limit->rows[row_index].lane & TAG_LANE;
	reading = &scratch->readings[index][id];
	reading->row = row_in_force(index, row_index);
	lane = array_lookup(&lanes, limit->berth * MAX_ROWS + id);
	if (!lane)
		return 0;
	wanted = &scratch->wanted;
	clock_design(wanted, &reading->row, limit->count,
		     (limit->queue + 1ULL) * limit->largest_cost, limit->rows[row_index].period_ms);
	now_ns = time_now_ns();
	clock_restrict(wanted, portion_in_force(index, now_ns), limit->count, limit->largest_cost);
	wanted->fine = needs_fine_clock(wanted, limit);

	bpf_spin_lock(&lane->lock);
	if (!lane_follows(lane, wanted, now_ns))
		lane_retune(lane, wanted, now_ns);
	if (now_ns > lane->read_ns)
		lane->read_ns = now_ns;
	reading->clock = lane->clock;
	reading->tunings = lane->tunings;
	bpf_spin_unlock(&lane->lock);

	reading->now = clock_at(&reading->clock, now_ns);
	reading->tick = scratch->tick;
	return 0;
}

/* All of a limit's lanes are read together, since a set compares the debts of all of them. */
__noinline int lanes_read(struct scratch *scratch, __u64 index)
{
	if (!below(index, LIMIT_COUNT))
		return 0;
	for (__u32 row = 0; row < MAX_ROWS && row < config.limits[index].row_count; row++)
		lane_read(scratch, index, row);
	return 0;
}

/* An edit that was undone shows only in the lane. */
static __always_inline bool reading_is_stale(const struct reading *reading,
					     const struct scratch *scratch, const struct row *row,
					     __u32 lane_index)
{
	const struct lane *lane;

	if (!row || reading->row.rate != row->rate || reading->row.burst != row->burst)
		return true;
	lane = array_lookup(&lanes, lane_index);
	return !lane || reading->tunings != lane->tunings || reading->tick != scratch->tick;
}

static __always_inline void reading_update(struct reading *reading, struct scratch *scratch,
					   __u64 index, __u32 row_index, __u32 lane_id)
{
	if (unlikely(reading_is_stale(reading, scratch, rows_lookup(index, row_index),
				      config.limits[index].berth * MAX_ROWS + lane_id)))
		lanes_read(scratch, index);
	else if (unlikely(reading->clock.fine))
		reading->now = clock_at(&reading->clock, time_now_ns());
}
