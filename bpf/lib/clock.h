/*
 * Reading the fine clock costs as much as the rest of the packet path, and reading jiffies next to
 * nothing. So a CPU reads it once a tick, and again only for a packet that needs it.
 */
#pragma once

#include "bpf/lib/compiler.h"

struct cpu_clock {
	__u64 tick;
	__u64 tick_ns;	 /* when this CPU first saw that tick */
	__u64 now_ns;	 /* the fine clock, or 0 until this packet needs it */
	bool needed_now; /* a bucket has asked for the fine clock since the last packet's limits */
};

static __always_inline __u64 time_read_ns(void)
{
	if (config.simulated)
		return settings.simulation.now_ns -
		       (bpf_get_smp_processor_id() & 1) * settings.simulation.lag_ns;
	return bpf_ktime_get_ns();
}

/* Comes first for each packet. Returns how many ticks have passed since this CPU's last. */
static __always_inline __u64 time_update(struct cpu_clock *clock)
{
	__u64 tick = config.simulated ? time_read_ns() / config.tick_ns : bpf_jiffies64();
	__u64 passed = tick - clock->tick;

	clock->now_ns = 0;
	if (unlikely(passed)) {
		clock->tick = tick;
		clock->tick_ns = clock->now_ns = time_read_ns();
	}
	return passed;
}

static __always_inline __u64 time_now_ns(struct cpu_clock *clock)
{
	if (!clock->now_ns)
		clock->now_ns = time_read_ns();
	return clock->now_ns;
}

/*
 * The fine clock waits for every earlier load, so it is best read before a table is. One packet of
 * a flood is like the last, which tells whether it will be needed.
 */
static __always_inline void time_anticipate(struct cpu_clock *clock)
{
	if (unlikely(clock->needed_now)) {
		time_now_ns(clock);
		clock->needed_now = false;
	}
}

static __always_inline __u64 time_demand_ns(struct cpu_clock *clock)
{
	clock->needed_now = true;
	return time_now_ns(clock);
}

/* Whether the deadline of `--confirm` has passed. The policy may have locked its operator out. */
static __always_inline bool is_overdue(__u64 now_ns)
{
	return config.has_deadline && now_ns > settings.deadline_ns - 1;
}
