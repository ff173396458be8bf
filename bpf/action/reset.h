/* Turning a refused TCP segment into a reset. */
#pragma once

#include "bpf/action/reply.h"
#include "bpf/lib/global_ratelimit.h"

/* A SYN is answered; any other segment goes on to the server. Returns the verdict. */
__noinline int reset_apply(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct packet *packet;
	const struct tcphdr *tcp;
	struct tcphdr buffer;
	__u32 seq;

	if (!scratch)
		return XDP_DROP;
	packet = &scratch->packet;
	if (packet->protocol != IPPROTO_TCP || !is_answerable(ctx, packet))
		return XDP_DROP;
	tcp = frame_pointer(ctx, packet->transport, &buffer, sizeof(*tcp));
	if (!tcp || tcp->rst || tcp->syn == tcp->ack)
		return XDP_DROP;
	seq = bpf_ntohl(tcp->seq);
	if (tcp->ack)
		return global_ratelimit(RATELIMIT_TEARDOWN, TEARDOWNS_PER_S, scratch->tick_ns) &&
				       rewrite_segment(ctx, packet, TCP_F_RST, seq, 0)
			       ? XDP_PASS
			       : XDP_DROP;
	return global_ratelimit(RATELIMIT_RESET, RESETS_PER_S, scratch->tick_ns) &&
			       rewrite_segment(ctx, packet, TCP_F_RST | TCP_F_ACK, 0, seq + 1)
		       ? send_back(ctx)
		       : XDP_DROP;
}
