/* Which action a refusal has, and the actions that need only the packet. */
#pragma once

#include "bpf/action/divert.h"
#include "bpf/action/segment.h"
#include "bpf/limit/limits.h"
#include "bpf/limit/live.h"

/* A live limit cannot tell DNS by its policy, so it goes by the port. */
static __always_inline enum action live_limit_action(const struct packet *packet, __u64 index)
{
	if ((packet->protocol == IPPROTO_UDP && packet->port != DNS_PORT) ||
	    !live_limit_at(index)->verifies)
		return ACTION_DROP;
	return ACTION_VERIFY;
}

static __always_inline enum action refusal_action(const struct limiter *limiter)
{
	for_each_possible(index, 0, config.limit_count, limiter)
		if (config.limits[index].action != ACTION_DROP && !config.limits[index].observe &&
		    READ_ONCE(limiter->refuser) == index)
			return config.limits[index].action;
	if (uses(FEATURE_VERIFY_TCP | FEATURE_VERIFY_DNS) &&
	    READ_ONCE(limiter->refuser) >= FIRST_LIVE_LIMIT)
		return live_limit_action(&limiter->packet,
					 READ_ONCE(limiter->refuser) - FIRST_LIVE_LIMIT);
	return ACTION_DROP;
}

/* Returns the verdict. A simulation has no devices, and counts the packet as redirected. */
static __always_inline int redirect_apply(__u32 index)
{
	return config.simulated ? XDP_DROP : bpf_redirect_map(&redirects, index, XDP_DROP);
}

static __always_inline __u16 divert_port_of(__u32 index)
{
	return config.limits[bounded(index, MAX_LIMITS)].divert_port;
}
