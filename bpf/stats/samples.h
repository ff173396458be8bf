/* Showing packets to userspace, before an action rewrites them. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/stats/fields.h"

/* So many samples are to take between these two times, which makes 2,000 to 8,000 a second. */
#define THINNING_STRIDE 512
#define LEAST_STRIDE_NS (64 * NS_PER_MS)
#define MOST_STRIDE_NS (256 * NS_PER_MS)

/* Room to make a sample in, before it goes in the ring at one stroke. */
struct sample_draft {
	struct pkt_sample sample;
	struct payload payload;
};

/* Keeps some of the samples for `why`. Each stands for @weight packets. */
__noinline int sample_keep(struct xdp_md *ctx, struct packet *packet, __u32 reason, __u32 weight,
			   struct sample_draft *draft)
{
	struct samples *shared = &map_value(floods)->samples;
	__u64 thinning = READ_ONCE(shared->thinning), now_ns, number;

	if (!packet || !draft || !packet_is(packet, PKT_F_IP))
		return 0;
	now_ns = packet->now_ns;
	if (thinning && shared->thinned_ns + MOST_STRIDE_NS < now_ns) {
		shared->thinned_ns = now_ns;
		shared->thinning = --thinning;
	}
	if (bpf_get_prandom_u32() & ((1ULL << thinning) - 1))
		return 0;
	sample_fill(ctx, packet, &draft->sample, &draft->payload);
	draft->sample.weight = (__u64)(weight ? weight : 1) << thinning;
	draft->sample.reason = reason;
	number = __sync_fetch_and_add(&shared->taken, 1);
	shared->ring[wrapped(number, SAMPLE_RING)] = draft->sample;
	if (number % THINNING_STRIDE || config.samples_all)
		return 0;
	shared->thinning = thinning + (shared->thinned_ns + LEAST_STRIDE_NS > now_ns);
	shared->thinned_ns = now_ns;
	return 0;
}

/* Gives the whole frame to `capture`, if that wants it. */
__noinline int capture_take(struct xdp_md *ctx, const struct packet *packet, __u32 reason,
			    __u32 limit)
{
	const struct samples *shared = &map_value(floods)->samples;
	struct captured *record;
	__u64 size;

	if (!packet || (shared->capture_refused && !reason_refuses(reason)) ||
	    (shared->capture_limit != NO_LIMIT && shared->capture_limit != limit) ||
	    !global_ratelimit(RATELIMIT_CAPTURE, CAPTURES_PER_S, packet->now_ns))
		return 0;
	record = bpf_ringbuf_reserve(&captures, sizeof(*record), 0);
	if (!record)
		return 0;
	size = at_most(packet->length, CAPTURED_BYTES);
	record->at_ns = bpf_ktime_get_ns();
	record->length = packet->length;
	record->reason = reason;
	record->limit = limit;
	record->raw_ip = packet_is_raw_ip(packet);
	if (bpf_xdp_load_bytes(ctx, 0, record->frame, bounded(size - 1, CAPTURED_BYTES) + 1))
		bpf_ringbuf_discard(record, 0);
	else
		bpf_ringbuf_submit(record, 0);
	return 0;
}
