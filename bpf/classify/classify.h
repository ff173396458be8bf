/* What a packet's source alone decides. */
#pragma once

#include "bpf/classify/dynset.h"
#include "bpf/classify/known.h"
#include "bpf/classify/static_lists.h"

/* Sets the packet's groups. Returns a reason, or REASON_COUNT if it must meet the limits. */
static __always_inline enum reason classify(struct scratch *scratch)
{
	__u64 groups = config.group_count ? listed_groups(&scratch->packet) : 0;

	scratch->packet.groups = groups;
	if (unlikely(may_be_marked(scratch, &scratch->packet))) {
		marks_apply(scratch);
		groups = scratch->packet.groups;
	}
	if (likely(!(groups & (config.allow | config.deny | GROUP_BANNED)))) {
		if (known_matters(&scratch->packet) &&
		    known_word_holds(known_read(&scratch->packet), scratch->tick_ns))
			scratch->packet.groups |= 1ULL << GROUP_KNOWN;
		return REASON_COUNT;
	}
	if (groups & config.allow)
		return REASON_allowed;
	if (config.observe)
		return REASON_observed;
	return groups & config.deny ? REASON_denied : REASON_banned;
}
