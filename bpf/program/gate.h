/*
 * The gate's program. A web server asks the daemon about a request, and the daemon matches its
 * text and test-runs this on a struct gate_question (maps/gate.h). Here the request meets the
 * lists, the bans and the limits with `at: gate`, as a packet meets the driver's.
 */
#pragma once

#include "bpf/classify/classify.h"
#include "bpf/limit/penalty.h"
#include "bpf/program/scratch.h"

/* Returns a reason, or REASON_NONE if the request must meet the limits. */
__noinline int gate_classify(struct limiter *limiter, __u64 port)
{
	if (!limiter)
		return REASON_NONE;
	limiter->packet = (struct packet){
		.source = limiter->question.source,
		.now_ns = limiter->clock.tick_ns,
		.flags = PKT_F_IP | PKT_F_PORTS | (limiter->question.ipv6 ? PKT_F_IPV6 : 0),
		.port = config.site_ports[bounded(port, MAX_PORT_RANGES)],
		.protocol = IPPROTO_TCP,
	};
	return classify(&limiter->packet);
}

/*
 * A page is admitted only while there is room for the requests that will follow it. So the question
 * may name limits that must have room for so many, which are only checked here. It may also waive
 * limits, as a pass does, and those are taken out of its classes.
 */
static __always_inline bool gate_lacks_room(struct limiter *limiter)
{
	limiter->packet.requests = limiter->question.room;
	for_each_met(index, 0, config.limit_count, AT_GATE) {
		if (limiter->question.probed >> index & 1 && !config.limits[index].observe &&
		    limit_try(limiter, index, TAKE | CHECK_ONLY) == EXCEEDS)
			return true;
		/* With no branch, which the verifier would have to follow both ways. */
		limiter->question.classes[index] &= (limiter->question.waived >> index & 1) - 1;
	}
	return false;
}

/* As for a packet, but out of line: beside a system call, the speed is not worth the size. */
static __always_inline bool gate_limits_refuse(struct limiter *limiter)
{
	enum outcome outcome;

	for_each_met(index, 0, config.limit_count, AT_GATE) {
		outcome = limit_try(limiter, index, TAKE | CHECK_ONLY);
		if (outcome != FITS && limit_refuse(limiter, index, outcome))
			return true;
	}
	for_each_met(index, 0, config.limit_count, AT_GATE) {
		if (!READ_ONCE(limiter->limits[index].due))
			continue;
		limiter->limits[index].borrows = false;
		outcome = limit_charge_slowly(limiter, index, false);
		if (outcome != FITS && limit_refuse(limiter, index, outcome)) {
			limits_refund(limiter, index);
			return true;
		}
	}
	for_each_met(index, 0, config.limit_count, AT_GATE)
		if (READ_ONCE(limiter->limits[index].due))
			limit_count_pass(limiter, index);
	return false;
}

/* The bits of a verdict that name the first share whose guarantee has paid, or 0. */
static __always_inline int gate_guarantor(const struct limiter *limiter)
{
	for_each_met(index, 0, config.limit_count, AT_GATE) {
		const struct limit_ctx *ctx = &limiter->limits[index];

		if (has_shares(index) && READ_ONCE(ctx->due) && !ctx->borrows)
			return index << GATE_REFUSER_SHIFT | op_class_index(index, &ctx->op)
								     << GATE_SHARE_SHIFT;
	}
	return 0;
}

static __always_inline int gate_decide(struct limiter *limiter)
{
	enum reason reason;

	time_update(&limiter->clock);
	if (is_overdue(limiter->clock.tick_ns))
		return REASON_unconfirmed;
	/* A ban on any of the site's ports holds. No limit at the gate asks for the port. */
	for_each_unrolled(port, 0, config.site_port_count) {
		reason = gate_classify(limiter, port);
		if (reason != REASON_NONE)
			return reason;
	}
	if (uses(FEATURE_KNOWN))
		known_apply(&limiter->packet);
	clocks_stamp(limiter);
	if (gate_lacks_room(limiter))
		return GATE_NO_ROOM;
	limiter->packet.requests = limiter->question.requests;
	limiter->reason = REASON_unmatched;
	if (!gate_limits_refuse(limiter))
		return READ_ONCE(limiter->reason) | gate_guarantor(limiter);
	for_each_met(index, 0, config.limit_count, AT_GATE)
		if (config.limits[index].penalty.after && READ_ONCE(limiter->refuser) == index &&
		    !limiter->question.spared && READ_ONCE(limiter->reason) == REASON_limited)
			penalty_strike(limiter, index);
	return READ_ONCE(limiter->reason) | limiter->refuser << GATE_REFUSER_SHIFT;
}

/* Writes a verdict in each question of the frame. With bpf_loop(), calls would nest too deep. */
static __always_inline void gate_answer(struct xdp_md *ctx)
{
	struct limiter *limiter = limiter_of(SCRATCH_GATE);

	if (!limiter)
		return;
#pragma nounroll
	for (__u32 index = 0; index < QUESTIONS_AT_ONCE; index++) {
		struct gate_question *question = &limiter->question;
		__u32 offset = index * sizeof(*question);

		if (bpf_xdp_load_bytes(ctx, offset, question, sizeof(*question)))
			return;
		question->verdict = gate_decide(limiter);
		bpf_xdp_store_bytes(ctx, offset, question, sizeof(*question));
	}
}
