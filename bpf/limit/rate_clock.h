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

static __always_inline struct rate_class row_in_force(__u64 index, __u32 row_index)
{
	const struct rate_class *row = rows_lookup(index, row_index);

	return row ? (struct rate_class){ READ_ONCE(row->rate), READ_ONCE(row->burst) }
		   : (struct rate_class){};
}

static __always_inline __u32 portion_in_force(__u64 index, __u64 now_ns)
{
	const struct shared_state *shared = array_lookup(&shared_state, 0);
	__u64 limit_id = config.limits[index].limit_id;

	return shared && below(limit_id, MAX_LIMIT_IDS)
		       ? throttles_scale(shared->throttles[limit_id], now_ns)
		       : SCALE_ONE;
}

static __always_inline bool needs_fine_clock(const struct token_clock *clock,
					     const volatile struct limit_config *limit)
{
	__u64 packet = (__u64)limit->largest_cost << clock_shift(limit->count);
	/* Shares tell their priorities apart by steps of this size. */
	__u64 step = limit->shared ? clock->burst_tt / (4 * limit->row_count) : clock->burst_tt;

	return step < packet + clock_earned(clock, COARSE_TICKS * config.tick_ns);
}

/* Called with the lock held. */
static __always_inline void lane_retune(struct rate_clock *class_id, struct token_clock *wanted,
					__u64 now_ns)
{
	const struct token_clock *old = &class_id->clock;

	/* The new rate counts from the last packet. On the fine clock, that may be a tick later. */
	clock_succeed(wanted, old,
		      at_most(now_ns, class_id->read_ns + (old->fine ? config.tick_ns : 0)));
	class_id->clock = *wanted;
	class_id->generation = config.generation;
	class_id->tuned_ns = now_ns;
	class_id->tunings++;
}

static __always_inline bool lane_follows(const struct rate_clock *class_id,
					 const struct token_clock *wanted, __u64 now_ns)
{
	/*
	 * During a swap two programs run at once. If the old one put its row back, the burst would
	 * be lowered twice, and its difference forgiven twice.
	 */
	if (config.generation < class_id->generation && now_ns < class_id->tuned_ns + HANDOVER_NS)
		return true;
	return clock_runs_like(&class_id->clock, wanted) && class_id->clock.fine == wanted->fine;
}

__noinline int lane_read(struct scratch *scratch, __u64 index, __u64 row_index)
{
	const volatile struct limit_config *limit;
	struct reading *reading;
	struct token_clock *wanted;
	struct rate_clock *class_id;
	__u64 now_ns;
	__u32 id;

	if (!scratch || !below(index, LIMIT_COUNT) || !below(row_index, MAX_CLASSES))
		return 0;
	limit = &config.limits[index];
	id = limit->rows[row_index].class_id & TAG_CLASS;
	reading = &scratch->readings[index][id];
	reading->row = row_in_force(index, row_index);
	class_id = array_lookup(&class_ids, limit->limit_id * MAX_CLASSES + id);
	if (!class_id)
		return 0;
	wanted = &scratch->wanted;
	clock_design(wanted, &reading->row, limit->count,
		     (limit->queue + 1ULL) * limit->largest_cost, limit->rows[row_index].period_ms);
	now_ns = time_now_ns();
	clock_throttle(wanted, portion_in_force(index, now_ns), limit->count, limit->largest_cost);
	wanted->fine = needs_fine_clock(wanted, limit);

	bpf_spin_lock(&class_id->lock);
	if (!lane_follows(class_id, wanted, now_ns))
		lane_retune(class_id, wanted, now_ns);
	if (now_ns > class_id->read_ns)
		class_id->read_ns = now_ns;
	reading->clock = class_id->clock;
	reading->tunings = class_id->tunings;
	bpf_spin_unlock(&class_id->lock);

	reading->now = clock_at(&reading->clock, now_ns);
	reading->tick = scratch->tick;
	return 0;
}

/* All of a limit's lanes are read together, since a set compares the debts of all of them. */
__noinline int lanes_read(struct scratch *scratch, __u64 index)
{
	if (!below(index, LIMIT_COUNT))
		return 0;
	for (__u32 row = 0; row < MAX_CLASSES && row < config.limits[index].row_count; row++)
		lane_read(scratch, index, row);
	return 0;
}

/* An edit that was undone shows only in the lane. */
static __always_inline bool reading_is_stale(const struct reading *reading,
					     const struct scratch *scratch,
					     const struct rate_class *row, __u32 lane_index)
{
	const struct rate_clock *class_id;

	if (!row || reading->row.rate != row->rate || reading->row.burst != row->burst)
		return true;
	class_id = array_lookup(&class_ids, lane_index);
	return !class_id || reading->tunings != class_id->tunings || reading->tick != scratch->tick;
}

static __always_inline void reading_update(struct reading *reading, struct scratch *scratch,
					   __u64 index, __u32 row_index, __u32 lane_id)
{
	if (unlikely(reading_is_stale(reading, scratch, rows_lookup(index, row_index),
				      config.limits[index].limit_id * MAX_CLASSES + lane_id)))
		lanes_read(scratch, index);
	else if (unlikely(reading->clock.fine))
		reading->now = clock_at(&reading->clock, time_now_ns());
}
