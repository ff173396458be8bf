/* Spending from the small fixed allowances of maps/budget.h. */
#pragma once

#include "bpf/lib/scratch.h"

#define BUDGET_TRIES 8

/* A token bucket that holds a second's worth. Its rate never changes, so it runs on plain time. */
static __always_inline bool budget_spend(const struct scratch *scratch, enum budget budget,
					 __u64 per_s)
{
	__u64 *full_ns = array_lookup(&budgets, budget);
	__u64 now_ns = scratch->tick_ns, old, new;

	for (int try = 0; full_ns && try < BUDGET_TRIES; try++) {
		old = READ_ONCE(*full_ns);
		new = (old > now_ns ? old : now_ns) + NS_PER_S / per_s;
		if (new - now_ns > NS_PER_S)
			return false;
		if (__sync_val_compare_and_swap(full_ns, old, new) == old)
			return true;
	}
	return false;
}
