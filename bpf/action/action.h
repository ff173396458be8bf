/* What becomes of a packet that a limit has refused. */
#pragma once

#include "bpf/action/divert.h"
#include "bpf/action/penalty.h"
#include "bpf/action/reset.h"
#include "bpf/classify/known.h"

/* Returns the verdict. An action that cannot be carried out leaves the packet dropped. */
static __always_inline int action_apply(struct xdp_md *ctx, struct scratch *scratch, __u64 *reason)
{
	__u64 index = scratch->refuser;
	int verdict = XDP_DROP;

	if (!config.features || !below(index, MAX_LIMITS))
		return verdict;
	if (uses(FEATURE_KNOWN))
		known_note_refusal(scratch, index);
	if (uses(FEATURE_PENALTIES))
		penalty_strike(scratch, index);

	if (uses(FEATURE_RESET) && config.limits[index].action == ACTION_RESET) {
		verdict = reset_apply(ctx, scratch);
		if (verdict != XDP_DROP)
			*reason = REASON_reset;
	} else if (uses(FEATURE_REDIRECT) && config.limits[index].action == ACTION_REDIRECT) {
		if (!config.simulated)
			verdict = bpf_redirect_map(&redirects, index, XDP_DROP);
		if (config.simulated || verdict != XDP_DROP)
			*reason = REASON_redirected;
	} else if (uses(FEATURE_DIVERT) && config.limits[index].action == ACTION_DIVERT) {
		verdict = divert_apply(ctx, scratch, config.limits[index].divert_port);
		if (verdict != XDP_DROP)
			*reason = REASON_diverted;
	}
	return verdict;
}
