/* What a packet's source alone decides. */
#pragma once

#include "bpf/classify/dynset.h"
#include "bpf/classify/group_tries.h"
#include "bpf/classify/known.h"
#include "bpf/classify/static_lists.h"
#include "bpf/parse/nat64.h"

static __always_inline void groups_find(struct packet *packet, __u64 found)
{
	if (uses(FEATURE_TRIES))
		found |= mapped_groups(packet);
	packet->groups = found | (uses(FEATURE_GROUPS) ? listed_groups(packet) : 0);
	if (unlikely(may_be_in_dynset(packet)))
		dynset_apply(packet);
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
	groups_find(packet, unlikely(nat64_applies(packet)) ? nat64_classify(packet) : 0);
	if (likely(!(packet->groups & (config.allow | config.deny | GROUP_BANNED)))) {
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
