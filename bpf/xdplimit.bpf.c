// SPDX-License-Identifier: MIT
/* The packet path: parse, classify, decide, act, count. */
#include "bpf/action/action.h"
#include "bpf/classify/control_traffic.h"
#include "bpf/cluster/remote_debt.h"
#include "bpf/express.h"
#include "bpf/learn.h"
#include "bpf/lone.h"
#include "bpf/parse/parse.h"
#include "bpf/stats/top_talkers.h"
#include "bpf/tcp/sockops.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Passing what the parser cannot follow would be a way around every limit and ban. */
static __always_inline enum reason unparsed_reason(const struct scratch *scratch)
{
	if (marks_in_use(scratch))
		return config.observe ? REASON_observed : REASON_unparsed;
	if (!config.drop_unparsed)
		return REASON_unmatched;
	return config.guards_observe ? REASON_observed : REASON_unparsed;
}

/* Nobody has confirmed this policy, or put the old one back. It may be what keeps them out. */
static __always_inline bool is_overdue(const struct scratch *scratch)
{
	return config.has_deadline && scratch->tick_ns > settings.deadline_ns - 1;
}

static __always_inline enum reason decide(struct xdp_md *ctx, struct scratch *scratch,
					  enum parsed parsed)
{
	enum reason reason;

	if (unlikely(is_overdue(scratch)))
		return REASON_unconfirmed;
	if (unlikely(parsed != PARSED && parsed != PARSED_SOURCE))
		return parsed == PARSED_NON_IP ? REASON_non_ip : unparsed_reason(scratch);
	if (unlikely(may_be_upkeep(&scratch->packet)) && parsed == PARSED) {
		reason = upkeep_reason(ctx, scratch);
		if (reason != REASON_COUNT)
			return reason;
	}
	reason = classify(scratch);
	if (unlikely(reason != REASON_COUNT))
		return reason;
	if (unlikely(parsed != PARSED))
		return unparsed_reason(scratch);
	if (uses(FEATURE_OPEN) && connections_meet(ctx, scratch))
		return REASON_reset;
	reason = config.lone ? lone_decide(scratch) : REASON_COUNT;
	if (likely(reason != REASON_COUNT))
		return reason;
	if (uses(FEATURE_QUEUES))
		scratch->may_wait = queue_is_open(ctx, &scratch->packet);
	return stack_decide(scratch);
}

/* Returns the verdict. */
static __always_inline int act(struct xdp_md *ctx, struct scratch *scratch, __u64 *reason)
{
	if (*reason == REASON_limited)
		return action_apply(ctx, scratch, reason);
	if (uses(FEATURE_OPEN) && *reason == REASON_reset)
		return reset_apply(ctx, scratch);
	if (reason_refuses(*reason))
		return XDP_DROP;
	if (config.features && (*reason == REASON_admitted || *reason == REASON_queued))
		learn(ctx, scratch);
	return uses(FEATURE_QUEUES) && *reason == REASON_queued ? queue_send(ctx, scratch)
								: XDP_PASS;
}

/* While a change is made, a dispatcher calls both the old generation and the new. */
static __always_inline bool stands_by(void)
{
	const struct shared_state *shared = array_lookup(&shared_state, 0);

	return shared &&
	       shared->active[bpf_get_smp_processor_id() % ACTIVE_CPUS] != config.generation;
}

SEC("xdp.frags")
int xdplimit(struct xdp_md *ctx)
{
	struct scratch *scratch = array_lookup(&scratches, SCRATCH_XDP);
	struct counter *tallies = array_lookup(&counters, 0);
	__u64 reason, ticks;
	enum parsed parsed;
	int verdict;

	if (unlikely(!scratch || !tallies) || (config.chained && stands_by()))
		return XDP_PASS;
	ticks = time_update(scratch);
	if (unlikely(ticks))
		sampler_ease(&scratch->sampler, ticks);
	reason = config.express && !is_overdue(scratch) ? express_run(ctx, scratch, tallies)
							: REASON_COUNT;
	if (likely(reason != REASON_COUNT)) {
		verdict = reason == REASON_limited ? XDP_DROP : XDP_PASS;
		/* For those below, which look at the packet in the scratch. */
		if (unlikely(!scratch->sampler.left || config.simulated))
			parse(ctx, &scratch->packet);
	} else {
		parsed = parse(ctx, &scratch->packet);
		if (uses(FEATURE_QUEUES) && queue_released(ctx, &scratch->packet))
			return XDP_PASS;
		reason = decide(ctx, scratch, parsed);
		verdict = act(ctx, scratch, &reason);
		if (below(reason, REASON_COUNT))
			tally_add(&tallies[reason], &scratch->packet);
	}
	lookout_count(scratch, reason);
	if (config.simulated)
		sighting_fill((struct pkt_event *)&settings.simulation.seen, scratch, reason);
	return verdict;
}

SEC("sockops")
int xdplimit_sockets(struct bpf_sock_ops *ops)
{
	socket_changed(ops);
	return 1;
}

SEC("tc")
int xdplimit_divert(struct __sk_buff *skb)
{
	return divert_steer(skb);
}

/* On the TAP device that the service writes released packets to. */
SEC("tc")
int xdplimit_inlet(struct __sk_buff *skb)
{
	return bpf_redirect(config.ifindex, BPF_F_INGRESS);
}

/* Userspace runs this on a frame that holds a struct conn_key. */
SEC("xdp")
int xdplimit_audit(struct xdp_md *ctx)
{
	const struct conn_key *given = frame_at(ctx, 0, sizeof(*given));

	if (given)
		connection_audit(ctx, given);
	return XDP_PASS;
}

/* And this on a frame of struct remote_debt. */
SEC("xdp")
int xdplimit_debit(struct xdp_md *ctx)
{
	bpf_loop(DEBTS_AT_ONCE, debit_next, &ctx, 0);
	return XDP_PASS;
}
