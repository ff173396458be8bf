/*
 * Acting on a decision. Each function returns the verdict. An action that is carried out changes
 * the reason to its own. One that cannot be leaves the packet dropped, and its reason as it was.
 */
#pragma once

#include "bpf/action/action.h"
#include "bpf/action/queue.h"
#include "bpf/limit/handshake.h"
#include "bpf/program/scratch.h"

static __always_inline int acted(int verdict, enum reason own, __u64 *reason)
{
	if (verdict != XDP_DROP)
		*reason = own;
	return verdict;
}

/* A cookie's client takes itself for connected, so it gets one only if the limits have room. */
static __always_inline bool syn_gets_cookie(const struct limiter *limiter)
{
	const struct packet *packet = &limiter->packet;
	struct limiter *handshake;

	if (!uses(FEATURE_COOKIES) || likely(!packet_is(packet, PKT_F_WANTS_COOKIE)) ||
	    !cookie_is_available(packet))
		return false;
	handshake = limiter_of(SCRATCH_HANDSHAKE);
	return handshake && handshake_refuser(handshake, packet, HANDSHAKE_BY_COOKIE) == NO_LIMIT;
}

static __always_inline int verify_syn(struct xdp_md *ctx, struct scratch *scratch, __u64 *reason)
{
	const struct limiter *limiter = &scratch->limiter;
	const struct packet *packet = &limiter->packet;

	if (!is_plain_syn(packet))
		return XDP_DROP;
	verifying_prolong(packet->now_ns);
	/* Left unanswered, a SYN that was renumbered keeps its number and is next known as resent.
	 */
	if (limiter->allowance == ALLOWANCE_CONFIRMED || packet_is(packet, PKT_F_RENUMBERED) ||
	    !answer_take(&scratch->answers, packet->now_ns))
		return XDP_DROP;
	if (syn_gets_cookie(limiter))
		return acted(cookie_send(ctx, packet, &scratch->copy), REASON_cookie, reason);
	/* Linux's synproxy sends its SYN with an ACK number, and never again once challenged. */
	if (unlikely(packet->ack))
		return XDP_DROP;
	return acted(
		challenge_send(ctx, packet, limiter->allowance == ALLOWANCE_PROVEN, &scratch->copy),
		REASON_challenged, reason);
}

/* For a packet that a limit has refused. */
static __always_inline int act_on_refusal(struct xdp_md *ctx, struct scratch *scratch,
					  __u64 *reason)
{
	const struct limiter *limiter = &scratch->limiter;
	const struct packet *packet = &limiter->packet;
	enum action action = refusal_action(limiter);

	if (uses(FEATURE_VERIFY_TCP) && packet_is_syn(packet) && action == ACTION_VERIFY)
		return verify_syn(ctx, scratch, reason);
	if (uses(FEATURE_VERIFY_DNS) && action == ACTION_VERIFY && packet->protocol == IPPROTO_UDP)
		return acted(truncation_send(ctx, packet, &scratch->answers, &scratch->copy),
			     REASON_truncated, reason);
	if (uses(FEATURE_RESET) && action == ACTION_RESET)
		return acted(reset_apply(ctx, packet, &scratch->copy), REASON_reset, reason);
	if (uses(FEATURE_DIVERT) && action == ACTION_DIVERT)
		return acted(divert_apply(ctx, packet, divert_port_of(limiter->refuser)),
			     REASON_diverted, reason);
	if (uses(FEATURE_REDIRECT) && action == ACTION_REDIRECT) {
		if (config.simulated)
			*reason = REASON_redirected;
		return acted(redirect_apply(limiter->refuser), REASON_redirected, reason);
	}
	return XDP_DROP;
}

static __always_inline int act(struct xdp_md *ctx, struct scratch *scratch, __u64 *reason)
{
	if (*reason == REASON_limited)
		return act_on_refusal(ctx, scratch, reason);
	if (uses(FEATURE_OPEN) && unlikely(*reason == REASON_reset))
		return reset_apply(ctx, &scratch->limiter.packet, &scratch->copy);
	if (uses(FEATURE_QUEUES) && *reason == REASON_queued)
		return queue_send(ctx, &scratch->limiter.meta);
	return reason_refuses(*reason) ? XDP_DROP : XDP_PASS;
}
