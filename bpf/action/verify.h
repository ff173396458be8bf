/* The answers that ask a refused packet to prove its source. bpf/proof/ says how a SYN does. */
#pragma once

#include "bpf/action/segment.h"
#include "bpf/action/truncate.h"
#include "bpf/proof/allowance.h"

/* One CPU's part of the top-level key `answers`. */
struct answer_budget {
	__u64 spent_ns; /* the last tick in which there were no more */
	__u32 left;
};

/* In batches, or all CPUs would fight for one word. */
static __always_inline bool answer_take(struct answer_budget *answers, __u64 now_ns)
{
	if (unlikely(!answers->left)) {
		if (!config.answer_batches_per_s || answers->spent_ns == now_ns)
			return false;
		if (!global_ratelimit(RATELIMIT_ANSWER, config.answer_batches_per_s, now_ns)) {
			answers->spent_ns = now_ns;
			return false;
		}
		answers->left = config.answer_batch;
	}
	answers->left--;
	return true;
}

static __always_inline bool is_plain_syn(const struct packet *packet)
{
	const __u8 telling = TCP_F_SYN | TCP_F_ACK | TCP_F_RST | TCP_F_FIN;

	return packet_is(packet, PKT_F_OPENS) && (packet->tcp_flags & telling) == TCP_F_SYN;
}

/* Makes all CPUs look for proofs. */
static __always_inline void verifying_prolong(__u64 now_ns)
{
	struct sync_state *sync = map_value(sync_state);

	if (unlikely(sync->challenged_ns + NS_PER_S < now_ns))
		sync->challenged_ns = now_ns;
}

/* Challenges a SYN, or probes one that has a proof already. Returns the verdict. */
static __always_inline int challenge_send(struct xdp_md *ctx, const struct packet *packet,
					  bool has_proof, struct frame_copy *copy)
{
	__u32 digest = seq_digest(packet->seq), ack = packet->seq + 1;
	void *frame, *end;

	if (unlikely(has_proof))
		proof_advance(packet, digest, PROOF_PROBED, 0);
	else
		ack = challenge_number(packet, digest, proof_epoch(packet));
	frame = (void *)(long)ctx->data;
	end = (void *)(long)ctx->data_end;
	if (unlikely(packet->end > end - frame))
		return segment_send(ctx, packet,
				    &(struct bare_segment){ .ack = ack, .flags = TCP_F_ACK }, copy);
	if (!segment_write_in(frame, end, packet,
			      &(struct bare_segment){ .ack = ack, .flags = TCP_F_ACK }))
		return XDP_DROP;
	return turned_verdict(ctx, packet);
}

/* Whether the SYN's listener would take a cookie. If it has yet to overflow, that is asked for. */
__noinline int cookie_is_available(const struct packet *packet)
{
	struct cookie_service *service = packet ? cookie_service_find(packet) : NULL;

	if (!service)
		return false;
	cookie_heed_refusals(service, packet->now_ns);
	if (!cookie_could_serve(service, packet->now_ns))
		return false;
	if (service->wanted_ns + COOKIE_WANTED_NS / 2 < packet->now_ns)
		service->wanted_ns = packet->now_ns;
	return has_overflowed(service, OVERFLOW_HOLD_NS, packet->now_ns);
}

/* Answers as the listener would, with no option but the MSS. Returns the verdict. */
__noinline int cookie_send(struct xdp_md *ctx, const struct packet *packet, struct frame_copy *copy)
{
	const struct cookie_service *service = packet ? cookie_service_find(packet) : NULL;
	long cookie = service ? cookie_make(ctx, packet, &service->listener) : -1;
	struct sync_state *sync = map_value(sync_state);
	struct bare_segment syn_ack;

	if (!service || cookie < 0)
		return XDP_DROP;
	syn_ack = (struct bare_segment){ .seq = cookie,
					 .ack = packet->seq + 1,
					 .window = service->window,
					 .flags = TCP_F_SYN | TCP_F_ACK };
	if (packet->end >= packet->transport + sizeof(struct tcphdr) + sizeof(struct mss_option))
		syn_ack.mss = service->mss;
	if (sync->cookies_until_ns + NS_PER_S < packet->now_ns + COOKIE_NS)
		sync->cookies_until_ns = packet->now_ns + COOKIE_NS;
	return segment_send(ctx, packet, &syn_ack, copy);
}

/* Returns the verdict. */
__noinline int truncation_send(struct xdp_md *ctx, const struct packet *packet,
			       struct answer_budget *answers, struct frame_copy *copy)
{
	if (!packet || !answers || answers->spent_ns == packet->now_ns ||
	    !dns_truncate(ctx, packet, copy) || !answer_take(answers, packet->now_ns))
		return XDP_DROP;
	return turned_verdict(ctx, packet);
}
