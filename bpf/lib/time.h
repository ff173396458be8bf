/*
 * Reading the fine clock costs as much as the rest of the packet path, and reading jiffies next to
 * nothing. So a CPU reads it once a tick, and again only for a packet that needs it.
 */
#pragma once

#include "bpf/lib/scratch.h"

static __always_inline __u64 time_read_ns(void)
{
	if (config.simulated)
		return settings.simulation.now_ns -
		       (bpf_get_smp_processor_id() & 1) * settings.simulation.lag_ns;
	return bpf_ktime_get_ns();
}

/* Comes first for each packet. Returns how many ticks have passed since this CPU's last. */
static __always_inline __u64 time_update(struct scratch *scratch)
{
	__u64 tick = config.simulated ? time_read_ns() / config.tick_ns : bpf_jiffies64();
	__u64 passed = tick - scratch->tick;

	scratch->now_ns = 0;
	if (unlikely(passed)) {
		scratch->tick = tick;
		scratch->tick_ns = scratch->now_ns = time_read_ns();
	}
	return passed;
}

static __always_inline __u64 time_now_ns(struct scratch *scratch)
{
	if (!scratch->now_ns)
		scratch->now_ns = time_read_ns();
	return scratch->now_ns;
}

/*
 * The fine clock waits for every earlier load, so it is best read before a table is. One packet of
 * a flood is like the last, which tells whether it will be needed.
 */
static __always_inline void time_anticipate(struct scratch *scratch)
{
	if (unlikely(scratch->needed_now))
		time_now_ns(scratch);
	scratch->needed_now = false;
}

static __always_inline __u64 time_demand_ns(struct scratch *scratch)
{
	scratch->needed_now = true;
	return time_now_ns(scratch);
}

/* Nobody has confirmed this policy, or put the old one back. It may be what keeps them out. */
static __always_inline bool is_overdue(const struct scratch *scratch)
{
	return config.has_deadline && scratch->tick_ns > settings.deadline_ns - 1;
}
