/* Counting by interface, where several are joined. */
#pragma once

#include "bpf/lib/scratch.h"

__noinline int ingress_count(const struct scratch *scratch, __u32 ifindex, __u32 refused)
{
	for_each_bounded(i, 0, config.ingress_count, MAX_INGRESSES)
		if (scratch && config.ingresses[i].ifindex == ifindex)
			detail_add(IFACE_DETAILS + 2 * config.ingresses[i].place + refused,
				   &scratch->packet);
	return 0;
}
