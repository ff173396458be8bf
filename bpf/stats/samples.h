/* Showing packets to userspace, before an action rewrites them. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/parse/fields.h"
#include "bpf/stats/pkt_event.h"

/* So many samples are to take between these two times, which makes 2,000 to 8,000 a second. */
#define THINNING_STRIDE 512
#define LEAST_STRIDE_NS (64 * NS_PER_MS)
#define MOST_STRIDE_NS (256 * NS_PER_MS)

static __always_inline void sample_take(struct xdp_md *ctx, struct scratch *scratch,
					enum reason reason)
{
	struct samples *shared = &map_value(floods)->samples;
	__u64 thinning = READ_ONCE(shared->thinning), now_ns = scratch->tick_ns, number;

	if (thinning && shared->thinned_ns + MOST_STRIDE_NS < now_ns) {
		shared->thinned_ns = now_ns;
		shared->thinning = --thinning;
	}
	if (bpf_get_prandom_u32() & ((1ULL << thinning) - 1))
		return;
	sample_fill(ctx, scratch);
	scratch->sample.at_ns = now_ns;
	scratch->sample.weight = (__u64)(scratch->sampler.gap ?: 1) << thinning;
	scratch->sample.length = scratch->packet.length;
	scratch->sample.reason = reason;
	number = __sync_fetch_and_add(&shared->taken, 1);
	shared->ring[wrapped(number, SAMPLE_RING)] = scratch->sample;
	if (number % THINNING_STRIDE || config.samples_all)
		return;
	shared->thinning = thinning + (shared->thinned_ns + LEAST_STRIDE_NS > now_ns);
	shared->thinned_ns = now_ns;
}

static __always_inline void capture_take(struct xdp_md *ctx, struct scratch *scratch,
					 enum reason reason)
{
	const struct samples *shared = &map_value(floods)->samples;
	__u64 size = at_most(scratch->packet.length, CAPTURED_BYTES);
	__u8 limit = limit_of(scratch, reason);
	struct captured *record;

	if ((shared->capture_refused && !reason_refuses(reason)) ||
	    (shared->capture_limit != NO_LIMIT && shared->capture_limit != limit) ||
	    !global_ratelimit(RATELIMIT_CAPTURE, CAPTURES_PER_S, scratch->tick_ns))
		return;
	record = bpf_ringbuf_reserve(&captures, sizeof(*record), 0);
	if (!record)
		return;
	record->at_ns = bpf_ktime_get_ns();
	record->length = scratch->packet.length;
	record->reason = reason;
	record->limit = limit;
	record->raw_ip = packet_is_raw_ip(&scratch->packet);
	if (bpf_xdp_load_bytes(ctx, 0, record->frame, bounded(size - 1, CAPTURED_BYTES) + 1))
		bpf_ringbuf_discard(record, 0);
	else
		bpf_ringbuf_submit(record, 0);
}

__noinline int packet_show(struct xdp_md *ctx, struct scratch *scratch, __u32 reason)
{
	if (scratch && scratch->captures)
		capture_take(ctx, scratch, reason);
	if (scratch && sample_is_due(scratch) && packet_is(&scratch->packet, PKT_F_IP))
		sample_take(ctx, scratch, reason);
	return 0;
}
