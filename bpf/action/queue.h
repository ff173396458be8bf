/* Sending an early packet to wait in userspace. Its bucket has been charged, so its time is set. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/lib/table.h"
#include "bpf/limit/rate_clock.h"
#include "bpf/parse/frame.h"

/* A socket leaves the map when it is closed, so this turns false however the service ends. */
static __always_inline bool queue_is_open(const struct xdp_md *ctx, const struct packet *packet)
{
	if (config.simulated)
		return true;
	/* A bond's sockets get nothing from its members. */
	return packet->length <= MAX_QUEUED_BYTES && ctx->ingress_ifindex == config.ifindex &&
	       array_lookup(&sockets, ctx->rx_queue_index);
}

/*
 * Whether the frame has waited already, and is on its way in again. The length that its sender
 * states is no guide: one that took the stamp for payload would wait again and again.
 */
static __always_inline bool queue_released(struct xdp_md *ctx, const struct packet *packet)
{
	const struct shared_state *shared = array_lookup(&shared_state, 0);
	__u64 stamp = 0;

	if (!shared || !shared->stamp)
		return false;
	bpf_xdp_load_bytes(ctx, packet->length - sizeof(stamp), &stamp, sizeof(stamp));
	return stamp && stamp == shared->stamp;
}

/* How far beyond its burst the limit's bucket may go into debt for this packet. */
static __always_inline __u64 queue_allowance(const struct scratch *scratch, __u64 index,
					     const struct token_clock *clock)
{
	const volatile struct limit_config *limit = &config.limits[index];

	if (!uses(FEATURE_QUEUES) || !limit->queue || !clock->burst_tt)
		return 0;
	/* A packet waits in one queue at most. For any later limit it must be on time. */
	if (!limit->observe &&
	    (!scratch->may_wait || (scratch->queuer != NO_LIMIT && scratch->queuer != index)))
		return 0;
	return at_most((__u64)limit->queue * limit->largest_cost << clock_shift(limit->count),
		       clock_earned(clock, limit->max_wait_ms * NS_PER_MS));
}

/* Follows a request that had an allowance. Returns whether the packet displaces another. */
__noinline int queue_book(struct scratch *scratch, __u64 index)
{
	const volatile struct limit_config *limit;
	const struct request *request;
	const struct token_clock *clock;
	bool displaces;

	if (!scratch || !below(index, LIMIT_COUNT))
		return false;
	limit = &config.limits[index];
	request = &scratch->request;
	clock = &scratch->readings[index][request->tag & TAG_CLASS].clock;
	displaces = request->outcome == EXCEEDS && limit->displaces && !limit->observe &&
		    budget_spend(scratch, BUDGET_DISPLACE, DISPLACEMENTS_PER_S);
	if (limit->observe || request->operation == REFUND)
		return false;
	scratch->queuer = NO_LIMIT;
	if (request->debt <= clock->burst_tt || request->outcome == RACED ||
	    (request->outcome == EXCEEDS && !displaces))
		return false;
	scratch->queuer = index;
	scratch->meta = (struct queue_meta){
		.bucket = (__u64)(request->set << 6 | limit->limit_id) << 32 | request->tag,
		.at_ns = time_now_ns(),
		.early = request->debt - clock->burst_tt,
		.rate_tt = clock->rate_tt,
		.period_ms = clock->period_ms,
		.limit_id = limit->limit_id,
		.displaces = displaces,
	};
	return displaces;
}

/* Returns the verdict. */
__noinline int queue_send(struct xdp_md *ctx, struct scratch *scratch)
{
	__u32 *in_frame = frame_at(ctx, QUEUE_META_OFFSET, sizeof(*in_frame)), number;
	struct queue_meta *meta, *counter = array_lookup(&queue_metas, QUEUE_METAS);
	struct shared_state *shared = array_lookup(&shared_state, 0);
	__u64 limit_id;

	if (!scratch || !in_frame || !counter || !shared)
		return XDP_DROP;
	if (config.simulated) {
		*(struct queue_meta *)&settings.simulation.meta = scratch->meta;
		return XDP_PASS;
	}
	limit_id = scratch->meta.limit_id;
	if (below(limit_id, MAX_LIMIT_IDS))
		__sync_fetch_and_add(&shared->queues[limit_id].queued, 1);
	number = __sync_fetch_and_add(&counter->number, 1);
	meta = array_lookup(&queue_metas, number % QUEUE_METAS);
	if (!meta)
		return XDP_DROP;
	scratch->meta.number = number;
	scratch->meta.displaced = *in_frame;
	*meta = scratch->meta;
	*in_frame = number;
	return bpf_redirect_map(&sockets, ctx->rx_queue_index, XDP_DROP);
}
