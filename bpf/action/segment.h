/* Rewriting a TCP segment in place, as one of our own that has no payload. */
#pragma once

#include "bpf/action/turn.h"
#include "bpf/lib/global_ratelimit.h"

#define TCP_MSS_OPTION 0x02040000 /* its kind and length, over its value */

struct bare_segment {
	__u32 seq;
	__u32 ack;
	__u16 window;
	__u16 mss; /* 0 for no such option */
	__u32 flags;
};

/* One with ACK goes back, and any other onwards. False if the frame cannot be made into it. */
static __always_inline bool segment_write_in(void *frame, const void *end,
					     const struct packet *packet,
					     const struct bare_segment *it)
{
	any_u32 *words = bytes_at(frame, packet->transport, MAX_HEADER_OFFSET);
	__u32 size = sizeof(struct tcphdr) + (it->mss ? sizeof(__u32) : 0);
	__u32 ports = (__u32)packet->port << 16 | packet->source_port;
	struct tcphdr *tcp = (struct tcphdr *)words;
	__u64 sum;

	if (!can_turn(frame, end, packet) || (void *)(tcp + 1) > end)
		return false;
	sum = turn_ip(frame, end, packet, IPPROTO_TCP, size);
	if (!sum)
		return false;
	if (it->flags & TCP_F_ACK) {
		turn_ethernet(frame, packet);
	} else {
		/* A second turn leaves the addresses as they came. */
		turn_ip(frame, end, packet, IPPROTO_TCP, size);
		ports = ports << 16 | ports >> 16;
	}
	sum += words[0] = bpf_htonl(ports);
	sum += words[1] = bpf_htonl(it->seq);
	sum += words[2] = bpf_htonl(it->ack);
	sum += words[3] = bpf_htonl(size / 4 << 28 | it->flags << 16 | it->window);
	if (it->mss) {
		if ((void *)&words[6] > end)
			return false;
		sum += words[5] = bpf_htonl(TCP_MSS_OPTION | it->mss);
	}
	tcp->urg_ptr = 0;
	tcp->check = checksum_of(sum);
	return true;
}

/* The same, wherever the frame's bytes are. Returns the verdict. */
__noinline int segment_send(struct xdp_md *ctx, const struct packet *packet,
			    const struct bare_segment *it, struct frame_copy *copy)
{
	const __u64 most = MAX_HEADER_OFFSET + sizeof(struct tcphdr) + sizeof(__u32);
	__u64 size;

	if (!packet || !it || !copy)
		return XDP_DROP;
	size = bounded(at_most(at_most(packet->end, packet->length), most) - 1, most) + 1;
	if (bpf_xdp_load_bytes(ctx, 0, copy->bytes, size) ||
	    !segment_write_in(copy->bytes, copy->bytes + size, packet, it) ||
	    bpf_xdp_store_bytes(ctx, 0, copy->bytes, size))
		return XDP_DROP;
	return it->flags & TCP_F_ACK ? turned_verdict(ctx, packet) : XDP_PASS;
}

/* Turns a refused segment into a reset: a SYN goes back, any other on. Returns the verdict. */
__noinline int reset_apply(struct xdp_md *ctx, const struct packet *packet, struct frame_copy *copy)
{
	struct bare_segment reset = { .flags = TCP_F_RST };
	bool is_allowed = false;

	if (!packet || packet->protocol != IPPROTO_TCP || !has_bare_header(packet))
		return XDP_DROP;
	switch (packet->tcp_flags & (TCP_F_SYN | TCP_F_ACK | TCP_F_RST)) {
	case TCP_F_SYN:
		reset.flags |= TCP_F_ACK;
		reset.ack = packet->seq + 1;
		is_allowed = global_ratelimit(RATELIMIT_RESET, RESETS_PER_S, packet->now_ns);
		break;
	case TCP_F_ACK:
		reset.seq = packet->seq;
		is_allowed = global_ratelimit(RATELIMIT_TEARDOWN, TEARDOWNS_PER_S, packet->now_ns);
		break;
	}
	return is_allowed ? segment_send(ctx, packet, &reset, copy) : XDP_DROP;
}
