/* Sending an early packet to wait in userspace. Its bucket has been charged, so its time is set. */
#pragma once

#include "bpf/parse/frame.h"

/* A socket leaves the map when it is closed, so this turns false however the daemon ends. */
static __always_inline bool queue_is_open(const struct xdp_md *ctx, const struct packet *packet)
{
	if (config.simulated)
		return true;
	/* Whatever follows a packet that states more than it has would become its payload. */
	if (packet->end > packet->length || packet->length > MAX_QUEUED_BYTES)
		return false;
	/* A socket takes one buffer, and a bond's sockets get nothing from its members. */
	return (void *)(long)ctx->data_end - (void *)(long)ctx->data == packet->length &&
	       ctx->ingress_ifindex == config.ifindex && array_lookup(&xsks, ctx->rx_queue_index);
}

__noinline int reinject_cookie_spend(struct xdp_md *ctx, __u32 length)
{
	__u64 cookie = 0, *issued;

	bpf_xdp_load_bytes(ctx, length - sizeof(cookie), &cookie, sizeof(cookie));
	issued = &map_value(sync_state)->reinject_cookies[wrapped(cookie, REINJECT_COOKIES)];
	return cookie && READ_ONCE(*issued) == cookie &&
	       __sync_val_compare_and_swap(issued, cookie, 0) == cookie;
}

/* Whether the frame has waited already, and is on its way in again. */
static __always_inline bool queue_released(struct xdp_md *ctx, const struct packet *packet)
{
	return map_value(shared_state)->reinjects_with_cookies &&
	       reinject_cookie_spend(ctx, packet->length);
}

/* Returns the verdict. */
__noinline int queue_send(struct xdp_md *ctx, struct queue_meta *booking)
{
	struct queue_meta *meta, *counter = array_lookup(&queue_metas, QUEUE_METAS);
	struct queue_counters *queues = map_value(shared_state)->queues;
	__u32 *in_frame, number;

	if (!booking || !counter)
		return XDP_DROP;
	if (config.simulated) {
		*(struct queue_meta *)&settings.simulation.meta = *booking;
		return XDP_PASS;
	}
	__sync_fetch_and_add(&queues[bounded(booking->limit_id, MAX_LIMIT_IDS)].queued, 1);
	number = __sync_fetch_and_add(&counter->number, 1);
	meta = array_lookup(&queue_metas, number % QUEUE_METAS);
	in_frame = frame_direct(ctx, QUEUE_META_OFFSET, sizeof(*in_frame));
	if (!meta || !in_frame)
		return XDP_DROP;
	booking->number = number;
	booking->displaced = *in_frame;
	*meta = *booking;
	*in_frame = number;
	return bpf_redirect_map(&xsks, ctx->rx_queue_index, XDP_DROP);
}
