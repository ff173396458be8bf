// SPDX-License-Identifier: MIT
/* The packet path: parse, classify, decide, act, count. */
#include "bpf/action.h"
#include "bpf/groups.h"
#include "bpf/lone.h"
#include "bpf/lookout.h"
#include "bpf/parse.h"
#include "bpf/upkeep.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Passing what the parser cannot follow would be a way around every limit and ban. */
static __always_inline enum reason unparsed_reason(const struct scratch *scratch)
{
	if (marks_in_use(scratch))
		return config.observe ? REASON_observed : REASON_unparsed;
	if (!config.guarded)
		return REASON_unmatched;
	return config.lenient ? REASON_observed : REASON_unparsed;
}

/* The reason that the source alone gives, or REASON_COUNT if the packet must meet the limits. */
static __always_inline enum reason classify(struct scratch *scratch)
{
	__u64 groups = config.group_count ? listed_groups(&scratch->packet) : 0;

	scratch->packet.groups = groups;
	if (unlikely(marks_apply(scratch)))
		groups = scratch->packet.groups;
	if (likely(!(groups & (config.allow | config.deny | GROUP_BANNED))))
		return REASON_COUNT;
	if (groups & config.allow)
		return REASON_allowed;
	if (config.observe)
		return REASON_observed;
	return groups & config.deny ? REASON_denied : REASON_banned;
}

/* Nobody has confirmed this policy, or put the old one back. It may be what keeps them out. */
static __always_inline bool is_overdue(const struct scratch *scratch)
{
	return config.provisional && scratch->tick_ns > settings.deadline_ns - 1;
}

static __always_inline enum reason decide(struct xdp_md *ctx, struct scratch *scratch)
{
	enum parsed parsed = parse(ctx, &scratch->packet);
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
	if (config.lone && likely(lone_decide(scratch, &reason)))
		return reason;
	if (uses(FEATURE_QUEUES))
		scratch->may_wait = queue_is_open(ctx, &scratch->packet);
	return stack_decide(scratch);
}

SEC("xdp.frags")
int xdplimit(struct xdp_md *ctx)
{
	struct scratch *scratch = array_lookup(&scratches, 0);
	struct tally *tallies = array_lookup(&counters, 0);
	__u64 reason, ticks;
	int verdict;

	if (unlikely(!scratch || !tallies))
		return XDP_PASS;
	ticks = time_update(scratch);
	if (unlikely(ticks))
		sampler_ease(&scratch->sampler, ticks);
	reason = decide(ctx, scratch);
	if (reason == REASON_limited)
		verdict = action_apply(ctx, scratch, &reason);
	else if (uses(FEATURE_QUEUES) && reason == REASON_queued)
		verdict = queue_send(ctx, scratch);
	else
		verdict = reason_refuses(reason) ? XDP_DROP : XDP_PASS;
	if (below(reason, REASON_COUNT))
		tally_add(&tallies[reason], &scratch->packet);
	lookout_count(scratch, reason);
	if (config.simulated)
		sighting_fill((struct sighting *)&settings.simulation.seen, scratch, reason);
	return verdict;
}
