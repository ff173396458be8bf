/* Choosing which packets are samples, at a cost that stops growing with the flood. */
#pragma once

#include "bpf/lib/compiler.h"

#define MAX_SAMPLE_GAP (1 << 20)

/* Of one CPU. */
struct sampler {
	__u32 left;    /* packets to skip */
	__u32 gap;     /* from one sample to the next, on average */
	__u32 taken;   /* in this tick */
	bool captures; /* as of this tick, `capture` wants whole frames */
};

/* Samples closer together again, if the flood has eased. */
static __always_inline void sampler_begin_tick(struct sampler *sampler, __u64 ticks_passed,
					       __u64 now_ns)
{
	if (ticks_passed > 1 || sampler->taken < config.samples_per_tick / 4) {
		sampler->gap = ticks_passed > 1 || sampler->gap < 2 ? 1 : sampler->gap / 2;
		sampler->left = at_most(sampler->left, sampler->gap - 1);
	}
	sampler->taken = 0;
	sampler->captures = map_value(floods)->samples.capture_until_ns > now_ns;
}

/* Whether this CPU gets far more packets than the stack could take on it. */
static __always_inline bool sampler_is_swamped(const struct sampler *sampler)
{
	return (__u64)sampler->gap * config.samples_per_tick > config.swamping_per_tick;
}

static __always_inline bool sample_is_due(const struct sampler *sampler)
{
	return config.samples_all || (config.samples_per_tick && !sampler->left);
}

/* Returns how many packets the sample stands for. Gaps are random, so no source can keep step. */
static __always_inline __u32 sampler_take(struct sampler *sampler)
{
	__u32 weight = sampler->gap ?: 1;

	if (++sampler->taken >= config.samples_per_tick) {
		sampler->gap = at_most(2 * weight, MAX_SAMPLE_GAP);
		sampler->taken /= 2;
	}
	sampler->left = sampler->gap > 1 ? bpf_get_prandom_u32() % (2 * sampler->gap - 1) : 0;
	return weight;
}
