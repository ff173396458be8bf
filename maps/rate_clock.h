/*
 * Token time (the suffix _tt). A bucket is one word, GCRA's theoretical arrival time: when it will
 * be full again. That time is counted in tokens earned, not in nanoseconds, so a debt means the
 * same after the rate has changed. Token time wraps; only differences mean anything.
 */
#pragma once

#include <linux/bpf.h>

#include "maps/config.h"

/* The value of the public map limits/NAME. Only the operator writes it. */
struct rate_class {
	__u64 rate; /* per the period that the policy gave it */
	__u64 burst;
};

ASSERT_SIZE(struct rate_class, 16);

struct token_clock {
	__u64 origin_ns;
	__u64 origin;	/* token time at origin_ns */
	__u64 rate_tt;	/* token time per period */
	__u64 burst_tt; /* the burst, as token time */
	__u64 max_debt; /* no live bucket owes more than this */
	__u32 period_ms;
	__u32 fine; /* a reading that is a tick old would cost this burst some of its rate */
};

/* A class's clock, which all CPUs and all generations share. */
struct rate_clock {
	struct bpf_spin_lock lock;
	__u32 generation; /* whose rate the clock follows */
	__u64 tunings;
	__u64 tuned_ns;
	__u64 read_ns;
	struct token_clock clock;
};

ASSERT_SIZE(struct rate_clock, 80);

/* The largest IP packet behind two VLAN tags, as a merged (GRO or GSO) one can be. */
#define MAX_FRAME_BYTES (14 + 8 + 40 + 65535)
#define MAX_PERIOD_MS (7 * 86400 * 1000ULL)

/* Fraction bits of token time. At 1/hour, the last of twenty is shorter than a tick. */
static inline __u32 clock_shift(enum count count)
{
	return count == COUNT_BYTES ? 8 : 20;
}

/* A billion packets, or four terabytes, a second. Larger values act as this one. */
static inline __u64 clock_max_rate(enum count count, __u32 period_ms)
{
	__u64 ms = period_ms < 1 << 22 ? period_ms : 1 << 22;

	return ms << (40 - clock_shift(count));
}

static inline __u64 clock_max_burst(enum count count)
{
	return 1ULL << (52 - clock_shift(count));
}

/*
 * floor(elapsed_ns * rate_tt / period), exactly, so that no fraction is ever lost. Whole periods
 * may wrap, as token time does. The other products are split so that none of them can.
 */
static inline __attribute__((always_inline)) __u64 clock_earned(const struct token_clock *clock,
								__u64 elapsed_ns)
{
	__u64 rate_tt = clock->rate_tt, period_ms = clock->period_ms ?: 1;
	__u64 periods = elapsed_ns / NS_PER_MS / period_ms;
	__u64 ms = elapsed_ns / NS_PER_MS % period_ms;
	__u64 ns = elapsed_ns % NS_PER_MS;
	__u64 rest = ns * (rate_tt / NS_PER_MS) + ns * (rate_tt % NS_PER_MS) / NS_PER_MS;

	return periods * rate_tt + ms * (rate_tt / period_ms) +
	       (ms * (rate_tt % period_ms) + rest) / period_ms;
}

/* Another CPU may have read its clock after ours, so time can appear to run backwards. */
static inline __attribute__((always_inline)) __u64 clock_at(const struct token_clock *clock,
							    __u64 now_ns)
{
	__u64 elapsed_ns = now_ns > clock->origin_ns ? now_ns - clock->origin_ns : 0;

	return clock->origin + clock_earned(clock, elapsed_ns);
}

/* How much more than its burst a bucket may owe: for its queue, and for one oversized frame. */
static inline __u64 clock_overdraft(enum count count, __u64 queue, __u64 largest_cost)
{
	return (queue + 1) * largest_cost + (count == COUNT_BYTES ? MAX_FRAME_BYTES : 0);
}

/* The clock that a class asks for, without its origin. */
static inline __attribute__((always_inline)) void clock_design(struct token_clock *clock,
							       const struct rate_class *cls,
							       enum count count, __u64 overdraft,
							       __u32 period_ms)
{
	__u32 shift = clock_shift(count);

	clock->period_ms = period_ms;
	clock->rate_tt = at_most(cls->rate, clock_max_rate(count, period_ms)) << shift;
	clock->burst_tt = at_most(cls->burst, clock_max_burst(count)) << shift;
	/* The slack is for a CPU that stalls between reading the time and reading a word. */
	clock->max_debt =
		2 * clock->burst_tt + (overdraft << shift) + clock_earned(clock, NS_PER_S);
}

static inline bool clock_runs_like(const struct token_clock *a, const struct token_clock *b)
{
	return a->rate_tt == b->rate_tt && a->burst_tt == b->burst_tt &&
	       a->period_ms == b->period_ms && a->max_debt == b->max_debt;
}

/* Debts carry over to the new clock, so no edit hands a drained source a new burst. */
static inline __attribute__((always_inline)) void
clock_succeed(struct token_clock *clock, const struct token_clock *old, __u64 at_ns)
{
	clock->origin_ns = at_ns;
	clock->origin = clock_at(old, at_ns);
	/* Forgiving the difference leaves each bucket what it had, up to the smaller burst. */
	if (clock->burst_tt < old->burst_tt)
		clock->origin += old->burst_tt - clock->burst_tt;
}

/* A word in the past wraps to beyond the greatest debt: its bucket is full. */
static inline __u64 clock_debt(__u64 word, __u64 now, __u64 max_debt)
{
	return word - now > max_debt ? 0 : word - now;
}

/* Lowering a limit for a while, without writing to limits/NAME. */
enum throttle_owner {
	THROTTLE_BREAKER,
	THROTTLE_BACKPRESSURE,
	THROTTLE_CLUSTER,
	THROTTLE_OWNERS,
};

#define SCALE_BITS 24
#define SCALE_ONE (1U << SCALE_BITS)

/*
 * Scales every class of a limit, until it expires. Of a limit's throttles the lowest wins. With a
 * @last_share, the guarantees before that one stay whole, and those after it go.
 */
struct throttle {
	__u64 until_ns;
	__u32 scale; /* of SCALE_ONE */
	__u32 last_share : 8;
	__u32 last_scale : SCALE_BITS; /* of its guarantee */
};

ASSERT_SIZE(struct throttle, 16);

static inline __attribute__((always_inline)) __u32 throttle_scale(const struct throttle *throttle,
								  __u32 class_index)
{
	if (!class_index || !throttle->last_share)
		return throttle->scale;
	if (class_index == throttle->last_share)
		return throttle->last_scale;
	return class_index < throttle->last_share ? SCALE_ONE : 0;
}

static inline __attribute__((always_inline)) __u32 throttles_scale(const struct throttle *throttles,
								   __u32 class_index, __u64 now_ns)
{
	__u32 scale = SCALE_ONE;

	for (int i = 0; i < THROTTLE_OWNERS; i++)
		if (throttles[i].until_ns > now_ns)
			scale = at_most(scale, throttle_scale(&throttles[i], class_index));
	return scale;
}

/* Only a scale of 0 takes a value below @least. */
static inline __u64 throttled(__u64 value, __u32 scale, __u64 least)
{
	__u64 part = (value >> SCALE_BITS) * scale + (value % SCALE_ONE * scale >> SCALE_BITS);

	return scale && part < least ? at_most(value, least) : part;
}

/* Leaves a burst of three packets, which shares need. No share's outgrows its part of the cap's. */
static inline __attribute__((always_inline)) void clock_throttle(struct token_clock *clock,
								 __u32 scale, __u32 cap_scale,
								 enum count count,
								 __u64 largest_cost)
{
	clock->rate_tt = throttled(clock->rate_tt, scale, 1);
	clock->burst_tt = throttled(clock->burst_tt, at_most(scale, cap_scale),
				    3 * largest_cost << clock_shift(count));
}
