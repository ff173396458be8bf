/* Asking a refused packet to prove its source. bpf/flow/proof.h says how a SYN does. */
#pragma once

#include "bpf/action/reply.h"
#include "bpf/action/truncate.h"
#include "bpf/flow/proof.h"
#include "bpf/lib/global_ratelimit.h"

/* In batches, or all CPUs would fight for one word. */
static __always_inline bool answer_take(struct scratch *scratch)
{
	if (unlikely(!scratch->answers_left)) {
		if (!config.answer_batches_per_s ||
		    !global_ratelimit(RATELIMIT_ANSWER, config.answer_batches_per_s,
				      scratch->tick_ns))
			return false;
		scratch->answers_left = config.answer_batch;
	}
	scratch->answers_left--;
	return true;
}

/* Returns the verdict. */
__noinline int verify_syn(struct xdp_md *ctx, struct scratch *scratch)
{
	const __u8 telling = TCP_F_SYN | TCP_F_ACK | TCP_F_RST | TCP_F_FIN;
	struct sync_state *sync = map_value(sync_state);
	const struct packet *packet;
	__u32 seq, ack;

	if (!scratch)
		return XDP_DROP;
	packet = &scratch->packet;
	if (!packet_is(packet, PKT_F_OPENS) || (packet->tcp_flags & telling) != TCP_F_SYN ||
	    scratch->allowance == ALLOWANCE_CONFIRMED || !is_answerable(ctx, packet) ||
	    !segment_seq(ctx, packet, &seq) || !answer_take(scratch))
		return XDP_DROP;
	if (!scratch->verifying) {
		scratch->flow_sum = flow_sum(packet);
		scratch->syn_mac = syn_mac(scratch, seq);
	}
	if (sync->challenged_ns + NS_PER_S < scratch->tick_ns)
		sync->challenged_ns = scratch->tick_ns;
	if (scratch->allowance == ALLOWANCE_PROVEN) {
		proof_advance(scratch, scratch->syn_mac, PROOF_PROBED, 0);
		ack = seq + 1;
	} else {
		ack = (__u32)tuple_mac(scratch, proof_epoch(scratch)) << 16 | scratch->syn_mac;
	}
	if (!rewrite_segment(ctx, packet, TCP_F_ACK, 0, ack))
		return XDP_DROP;
	detail_add(DETAIL_challenged, packet);
	return send_back(ctx, packet);
}

__noinline int verify_query(struct xdp_md *ctx, struct scratch *scratch)
{
	if (!scratch || !dns_truncate(ctx, scratch) || !answer_take(scratch))
		return XDP_DROP;
	detail_add(DETAIL_truncated, &scratch->packet);
	return turned_verdict(ctx, &scratch->packet);
}

static __always_inline int verify_apply(struct xdp_md *ctx, struct scratch *scratch)
{
	__u8 protocol = scratch->packet.protocol;

	if (uses(FEATURE_VERIFY_TCP) && protocol == IPPROTO_TCP)
		return verify_syn(ctx, scratch);
	return uses(FEATURE_VERIFY_DNS) && protocol == IPPROTO_UDP ? verify_query(ctx, scratch)
								   : XDP_DROP;
}
