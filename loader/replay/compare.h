/* One limit under each algorithm. */
#pragma once

#include "policy/policy.h"

#define ALGORITHM_COUNT (ALGORITHM_SLIDING_WINDOW + 1)

/*
 * @policy with only its first limit, under @algorithm and without tiers, shares or penalty.
 * @variant borrows the groups of @policy, so it is not for policy_free().
 */
int compare_variant(const struct policy *policy, enum algorithm algorithm, struct policy *variant,
		    struct error *err);

/* What its algorithm takes beside the rate: "burst 100", "queue 100", "10 slices". */
struct quantity compare_setting(const struct limit *limit);
