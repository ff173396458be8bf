/* What a packet's source alone decides. */
#pragma once

#include "bpf/classify/dynset.h"
#include "bpf/classify/group_tries.h"
#include "bpf/classify/known.h"
#include "bpf/classify/static_lists.h"
#include "bpf/parse/nat64.h"

/* Sets the packet's groups, and returns them. */
static __always_inline __u64 groups_find(struct packet *packet, __u64 found)
{
	if (uses(FEATURE_TRIES))
		found |= mapped_groups(packet);
	if (uses(FEATURE_GROUPS))
		found |= listed_groups(packet);
	packet->groups = found;
	if (likely(!may_be_in_dynset(packet)))
		return found;
	dynset_apply(packet);
	return packet->groups;
}

/* Lists and bans that name a NAT64 source by its IPv6 form hold too. Returns their groups. */
__noinline __u64 nat64_classify(struct packet *packet)
{
	if (!packet)
		return 0;
	groups_find(packet, 0);
	nat64_unwrap(packet);
	return packet->groups;
}

/* Sets the packet's groups. Returns a reason, or REASON_NONE if it must meet the limits. */
static __always_inline enum reason classify(struct packet *packet)
{
	__u64 groups =
		groups_find(packet, unlikely(nat64_applies(packet)) ? nat64_classify(packet) : 0);

	if (likely(!groups) || likely(!(groups & (config.allow | config.deny | GROUP_BANNED)))) {
		if (known_matters(packet))
			known_apply(packet);
		return REASON_NONE;
	}
	if (packet->groups & config.allow)
		return REASON_allowed;
	if (config.observe)
		return REASON_observed;
	return packet->groups & config.deny ? REASON_denied : REASON_banned;
}
