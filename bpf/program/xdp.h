/* The packet path: parse, decide, act, count. */
#pragma once

#include "bpf/program/act.h"
#include "bpf/program/decide.h"
#include "bpf/stats/counters.h"
#include "bpf/stats/top_talkers.h"

/* While a change is made, a dispatcher calls both the old generation and the new. */
static __always_inline bool stands_by(void)
{
	return map_value(shared_state)->active[wrapped(bpf_get_smp_processor_id(), ACTIVE_CPUS)] !=
	       config.generation;
}

__noinline int begin_tick(struct scratch *scratch, __u64 ticks_passed)
{
	bool is_swamped;
	__u64 now_ns;

	if (!scratch)
		return 0;
	now_ns = scratch->limiter.packet.now_ns = scratch->limiter.clock.tick_ns;
	sampler_begin_tick(&scratch->sampler, ticks_passed, now_ns);
	is_swamped = sampler_is_swamped(&scratch->sampler);
	live_limits_begin_tick(&scratch->live, now_ns);
	scratch->limiter.is_swamped = is_swamped;
	caps_forget_spent(&scratch->limiter);
	strangers_begin_tick(&scratch->strangers, is_swamped);
	prover_begin_tick(&scratch->prover, is_swamped);
	return 0;
}

/* The limit that refused or queued the packet, or NO_LIMIT. */
static __always_inline __u8 deciding_limit(const struct limiter *limiter, enum reason reason)
{
	if (reason == REASON_queued)
		return limiter->queuer;
	return reason_has_limit(reason) ? limiter->refuser : NO_LIMIT;
}

/* Shows the frame to userspace, before an action rewrites it. */
static __always_inline void show(struct xdp_md *ctx, struct scratch *scratch, enum reason reason)
{
	struct limiter *limiter = &scratch->limiter;

	if (unlikely(scratch->sampler.captures))
		capture_take(ctx, &limiter->packet, reason, deciding_limit(limiter, reason));
	if (unlikely(sample_is_due(&scratch->sampler)))
		sample_keep(ctx, &limiter->packet, reason, scratch->sampler.gap, &scratch->draft);
}

__noinline int count_sample(struct scratch *scratch, __u32 reason)
{
	if (!scratch)
		return 0;
	caps_forget_spent(&scratch->limiter);
	top_talkers_sample(&scratch->limiter.packet, reason,
			   deciding_limit(&scratch->limiter, reason),
			   sampler_take(&scratch->sampler));
	return 0;
}

static __always_inline void count(const struct xdp_md *ctx, struct scratch *scratch, __u64 reason)
{
	const struct packet *packet = &scratch->limiter.packet;

	reason_count(packet, reason);
	if (config.ingress_count)
		ingress_count(packet, ctx->ingress_ifindex, reason_refuses(reason));
	if (config.samples_per_tick && unlikely(!scratch->sampler.left--))
		count_sample(scratch, reason);
	if (config.simulated)
		pkt_event_fill((struct pkt_event *)&settings.simulation.seen, packet, reason,
			       deciding_limit(&scratch->limiter, reason));
}

/* For a packet that has been parsed. Returns the verdict. */
static __always_inline int handle(struct xdp_md *ctx, struct scratch *scratch, enum parsed parsed)
{
	__u64 reason = decide(ctx, scratch, parsed);
	int verdict;

	show(ctx, scratch, reason);
	verdict = act(ctx, scratch, &reason);
	count(ctx, scratch, reason);
	return verdict;
}

/* Returns the verdict. */
static __always_inline int packet_path(struct xdp_md *ctx)
{
	struct scratch *scratch = array_lookup(&scratches, SCRATCH_XDP);
	__u64 ticks_passed, shape;
	struct packet *packet;
	enum parsed parsed;

	if (unlikely(!scratch) || (config.chained && stands_by()))
		return XDP_PASS;
	use_as_base(scratch);
	ticks_passed = time_update(&scratch->limiter.clock);
	if (unlikely(ticks_passed))
		begin_tick(scratch, ticks_passed);

	packet = &scratch->limiter.packet;
	parsed = parse(ctx, packet, &shape);
	if (uses(FEATURE_QUEUES) && queue_released(ctx, packet))
		return XDP_PASS;
	/* This runs once. Each turn is a copy of handle() for one shape: see parse/shape.h. */
	for_each_unrolled(copy, 0, SHAPE_OTHER + 1) {
		if (opaque(copy) != SHAPE_OTHER) {
			if (!config.has_shapes || shape != opaque(copy))
				continue;
			shape_assume(opaque(copy), scratch, limiter.packet);
			parsed = PARSED;
		}
		if (parsed == PARSED && packet_is(packet, PKT_F_PORTS))
			parse_payload(ctx, packet);
		if (opaque(copy) == SHAPE_DATAGRAM) {
			shape = SHAPE_OTHER;
			if (unlikely(packet_opens_quic(packet)))
				continue;
			assume_bits(scratch, limiter.packet.flags, PKT_F_OPENS, 0);
		}
		return handle(ctx, scratch, parsed);
	}
	return XDP_PASS;
}
