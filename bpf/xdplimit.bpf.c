// SPDX-License-Identifier: MIT
/* The packet path: parse, decide, count. */
#include "bpf/lone.h"
#include "bpf/parse.h"
#include "bpf/upkeep.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Passing what the parser cannot follow would be a way around every limit. */
static __always_inline enum reason unparsed_reason(void)
{
	if (!config.guarded)
		return REASON_unmatched;
	return config.lenient ? REASON_observed : REASON_unparsed;
}

static __always_inline enum reason decide(struct xdp_md *ctx, struct scratch *scratch)
{
	enum parsed parsed = parse(ctx, &scratch->packet);
	enum reason reason;

	if (unlikely(parsed != PARSED))
		return parsed == PARSED_NON_IP ? REASON_non_ip : unparsed_reason();
	if (unlikely(may_be_upkeep(&scratch->packet))) {
		reason = upkeep_reason(ctx, scratch);
		if (reason != REASON_COUNT)
			return reason;
	}
	if (config.lone && likely(lone_decide(scratch, &reason)))
		return reason;
	return stack_decide(scratch);
}

SEC("xdp.frags")
int xdplimit(struct xdp_md *ctx)
{
	struct scratch *scratch = array_lookup(&scratches, 0);
	struct tally *tallies = array_lookup(&counters, 0);
	__u64 reason;

	if (unlikely(!scratch || !tallies))
		return XDP_PASS;
	time_update(scratch);
	reason = decide(ctx, scratch);
	if (below(reason, REASON_COUNT))
		tally_add(&tallies[reason], &scratch->packet);
	return reason_refuses(reason) ? XDP_DROP : XDP_PASS;
}
