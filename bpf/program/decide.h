/*
 * Deciding on a packet. Each step returns the reason for which the packet is passed or refused, or
 * REASON_NONE to hand it to the next.
 */
#pragma once

#include "bpf/action/queue.h"
#include "bpf/classify/classify.h"
#include "bpf/classify/control_traffic.h"
#include "bpf/flow/quic.h"
#include "bpf/limit/handshake.h"
#include "bpf/limit/learn.h"
#include "bpf/limit/penalty.h"
#include "bpf/program/scratch.h"

/* Passing what the parser cannot follow would be a way around every limit and ban. */
static __always_inline enum reason unparsed_reason(const struct packet *packet)
{
	if (dynset_in_use(packet))
		return config.observe ? REASON_observed : REASON_unparsed;
	if (!config.drop_unparsed)
		return REASON_unmatched;
	return config.guards_observe ? REASON_observed : REASON_unparsed;
}

/* What needs no limit: link upkeep, `allow`, `deny`, bans, and frames that we cannot read. */
static __always_inline enum reason decide_by_source(struct xdp_md *ctx, struct packet *packet,
						    enum parsed parsed)
{
	enum reason reason;

	if (unlikely(is_overdue(packet->now_ns)))
		return REASON_unconfirmed;
	if (unlikely(parsed != PARSED && parsed != PARSED_SOURCE))
		return parsed == PARSED_NON_IP ? REASON_non_ip : unparsed_reason(packet);
	if (unlikely(may_be_control_traffic(packet)) && parsed == PARSED) {
		reason = control_traffic_reason(ctx, packet);
		if (reason != REASON_NONE)
			return reason;
	}
	reason = classify(packet);
	if (unlikely(reason != REASON_NONE))
		return reason;
	return unlikely(parsed != PARSED) ? unparsed_reason(packet) : REASON_NONE;
}

/* Resets a connection that is over a `max`. A SYN first has older ones that closed counted out. */
static __always_inline enum reason decide_by_open_connections(struct xdp_md *ctx,
							      struct scratch *scratch)
{
	struct limiter *limiter = &scratch->limiter;

	if (!uses(FEATURE_OPEN))
		return REASON_NONE;
	if (packet_is_syn(&limiter->packet)) {
		limiter->pending_since = NOT_PENDING;
		if (unlikely(map_value(shared_state)->preexisting) &&
		    scratch->swept_tick != limiter->clock.tick) {
			scratch->swept_tick = limiter->clock.tick;
			preexisting_sweep(ctx);
		}
	} else if (unlikely(conn_may_be_marked(&limiter->packet))) {
		limiter->refuser = conn_find_reset_mark(&limiter->packet);
		if (limiter->refuser != NO_LIMIT)
			return REASON_reset;
	}
	return REASON_NONE;
}

/* Asks the limits about the handshake of the limiter's packet, and counts their refusal. */
static __always_inline enum reason decide_on_handshake(struct limiter *limiter, __u32 how)
{
	struct limiter *handshake = limiter_of(SCRATCH_HANDSHAKE);
	const struct packet *syn;

	if (!handshake)
		return REASON_NONE;
	limiter->refuser = handshake_refuser(handshake, &limiter->packet, how);
	if (limiter->refuser != NO_LIMIT) {
		handshake_count_refusal(handshake, limiter->refuser);
		return REASON_limited;
	}
	if (!(how & HANDSHAKE_BY_COOKIE))
		return REASON_NONE;
	syn = &handshake->packet;
	detail_add(DETAIL_COOKIE_RETURNED, syn);
	cookie_await_connection(syn);
	if (uses(FEATURES_WITH_SOCKETS))
		syn_note_write(syn, syn->seq, handshake_slice(syn->now_ns), 0);
	return REASON_NONE;
}

/* A sample or a live limit needs the standing of packets that the policy does not ask about. */
static __always_inline bool is_watched(const struct scratch *scratch)
{
	return live_limits_may_match(&scratch->live, &scratch->limiter.packet) ||
	       unlikely(sample_is_due(&scratch->sampler));
}

/* Gives the packet its standing. The final ACK of a handshake opens its flow, if it is admitted. */
static __always_inline enum reason decide_by_flow(struct xdp_md *ctx, struct scratch *scratch)
{
	struct packet *packet = &scratch->limiter.packet;
	__u32 standing, how = HANDSHAKE_CHARGE;

	if (!uses(FEATURE_FLOWS))
		return REASON_NONE;
	/* A replay that has shown us nothing that was sent cannot tell a stray. */
	if (config.simulated && !map_value(sync_state)->egress_ns) {
		packet->flags |= UNSEEN;
		return REASON_NONE;
	}
	if (!flow_is_tracked(packet) ||
	    !(standing_is_asked(packet, &scratch->strangers) || is_watched(scratch)))
		return REASON_NONE;
	standing = flow_standing(ctx, packet, &scratch->strangers);
	if (packet->protocol == IPPROTO_UDP && standing & PKT_F_ESTABLISHED &&
	    unlikely(sample_is_due(&scratch->sampler)) && packet_is(packet, PKT_F_PORTS))
		standing |= sampled_datagram_standing(packet);
	if (uses(FEATURE_COOKIES) && unlikely(may_return_cookie(packet)) &&
	    (standing & UNSEEN) != PKT_F_ESTABLISHED && returns_cookie(packet)) {
		standing = COMPLETES | PKT_F_FINAL_ACK | PKT_F_JUDGED;
		how |= HANDSHAKE_BY_COOKIE;
	}
	packet->flags |= standing;
	if (likely(!(standing & (PKT_F_COMPLETES | PKT_F_ONE_WAY_ACK))))
		return REASON_NONE;
	if (standing & PKT_F_FINAL_ACK) {
		if (uses(FEATURE_VERIFY_TCP) &&
		    decide_on_handshake(&scratch->limiter, how) != REASON_NONE)
			return REASON_limited;
		flow_open(packet);
	}
	if (uses(FEATURE_VERIFY_TCP) && packet->protocol == IPPROTO_TCP)
		syn_credits_repay();
	return REASON_NONE;
}

/* Gives a SYN its allowance. A reset that answers a challenge has then done its job. */
static __always_inline enum reason decide_by_proof(struct limiter *limiter, struct prover *prover)
{
	struct packet *packet = &limiter->packet;

	if (!uses(FEATURE_VERIFY_TCP))
		return REASON_NONE;
	limiter->allowance = ALLOWANCE_UNPROVEN;
	if (packet->protocol != IPPROTO_TCP ||
	    (!packet_is(packet, PKT_F_OPENS) && likely(!(packet->tcp_flags & TCP_F_RST))) ||
	    !syns_are_being_verified(packet->now_ns) || !packet_is(packet, PKT_F_PORTS))
		return REASON_NONE;
	if (packet_is(packet, PKT_F_OPENS)) {
		packet->flags |= PKT_F_VERIFYING;
		limiter->allowance = syn_allowance(packet, prover);
		return REASON_NONE;
	}
	/* One reset in 30,000 looks like a proof by chance. */
	if (!proof_take_reset(packet) || packet_is_in_flow(packet))
		return REASON_NONE;
	limiter->refuser = config.proof_limit;
	return REASON_proof;
}

/* The policy's limits charge the packet, or stop it and say why in limiter->reason. */
static __always_inline bool limits_stop(struct xdp_md *ctx, struct limiter *limiter)
{
	struct packet *packet = &limiter->packet;

	if (uses(FEATURE_PAYLOAD) && packet_is(packet, PKT_F_PORTS))
		payload_copy(ctx, packet, &limiter->payload, config.payload_bytes);
	if (uses(FEATURE_QUEUES))
		limiter->may_wait = queue_is_open(ctx, packet);
	if (!limits_check(limiter)) {
		/* A SYN that fits its own allowance is still refused if its handshake would be. */
		if (uses(FEATURE_VERIFY_TCP) && packet_is_syn(packet) &&
		    unlikely(packet_is(packet, PKT_F_VERIFYING)) &&
		    decide_on_handshake(limiter, 0) != REASON_NONE) {
			limiter->reason = REASON_limited;
			return true;
		}
		if (!limits_charge(limiter))
			return false;
	}
	if (READ_ONCE(limiter->reason) == REASON_limited)
		limits_penalise(limiter);
	return true;
}

static __always_inline void note_admitted_syn(struct limiter *limiter)
{
	const struct packet *packet = &limiter->packet;
	enum allowance_kind allowance =
		uses(FEATURE_VERIFY_TCP) ? limiter->allowance : ALLOWANCE_UNPROVEN;

	if (uses(FEATURES_WITH_SOCKETS))
		syn_note_write(packet, packet->seq,
			       uses(FEATURE_OPEN) ? limiter->pending_since : NOT_PENDING, 0);
	if (likely(allowance == ALLOWANCE_UNPROVEN))
		return;
	if (allowance_has_proof(allowance))
		proof_spend(packet);
	else
		detail_add(DETAIL_RESENT_ADMITTED, packet);
}

/* Keeps what later packets and the other programs need to know of one that the limits have passed.
 */
static __always_inline enum reason admit(struct xdp_md *ctx, struct scratch *scratch,
					 enum reason reason)
{
	struct limiter *limiter = &scratch->limiter;
	const struct packet *packet = &limiter->packet;

	if (uses(FEATURES_WITH_SOCKETS | FEATURE_VERIFY_TCP) && packet_is_syn(packet)) {
		if (!uses(FEATURES_WITH_SOCKETS) || config.simulated ||
		    likely(!syn_is_twin(packet)))
			note_admitted_syn(limiter);
		else if (!config.guards_observe)
			return REASON_twin_syn;
	}
	if (unlikely(packet_is(packet, PKT_F_FRAGMENT)))
		fragment_earn_credit(packet);
	if (unlikely(packet_opens_quic(packet)))
		quic_note_paid(packet);
	if (uses(FEATURE_FLOWS))
		flow_note_passed(packet, is_watched(scratch));
	if (reason == REASON_admitted || reason == REASON_queued)
		learn(ctx, limiter);
	return reason;
}

static __always_inline enum reason decide(struct xdp_md *ctx, struct scratch *scratch,
					  enum parsed parsed)
{
	struct limiter *limiter = &scratch->limiter;
	enum reason reason = decide_by_source(ctx, &limiter->packet, parsed);

	if (unlikely(reason != REASON_NONE))
		return reason;
	reason = decide_by_open_connections(ctx, scratch);
	if (unlikely(reason != REASON_NONE))
		return reason;
	reason = decide_by_flow(ctx, scratch);
	if (unlikely(reason != REASON_NONE))
		return reason;
	reason = decide_by_proof(limiter, &scratch->prover);
	if (unlikely(reason != REASON_NONE))
		return reason;
	if (live_limits_may_match(&scratch->live, &limiter->packet) &&
	    live_limits_refuse(ctx, limiter, &scratch->live))
		return REASON_limited;
	if (unlikely(packet_opens_quic(&limiter->packet)) &&
	    quic_take_free_initial(&limiter->packet))
		limiter->packet.flags &= ~PKT_F_OPENS;
	reason = REASON_unmatched;
	if (limits_may_match(&limiter->packet)) {
		if (limits_stop(ctx, limiter))
			return READ_ONCE(limiter->reason);
		reason = limits_count_pass(limiter);
	}
	return admit(ctx, scratch, reason);
}
