/* Counting each packet once, under its reason. */
#pragma once

#include "bpf/parse/packet.h"

static __always_inline void reason_count(const struct packet *packet, __u64 reason)
{
	struct counter *by_reason = array_lookup(&counters, 0);

	if (reason_has_detail(reason)) {
		detail_add(reason_detail(reason), packet);
		reason = reason_in_public(reason);
	}
	if (likely(by_reason))
		counter_add(&by_reason[bounded(reason, PUBLIC_REASONS)], packet);
}

/* Where several interfaces are joined, it counts for its own as well. */
__noinline int ingress_count(const struct packet *packet, __u32 ifindex, __u32 refused)
{
	for_each_bounded(i, 0, config.ingress_count, MAX_INGRESSES)
		if (packet && config.ingresses[i].ifindex == ifindex)
			detail_add(IFACE_DETAILS + 2 * config.ingresses[i].place + refused, packet);
	return 0;
}
