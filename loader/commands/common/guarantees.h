#pragma once

#include "maps/rate_clock.h"
#include "policy/policy.h"

/*
 * Lowers the guarantees among a limit's live @classes until they fit its cap, as a policy's must,
 * from the lowest priority up. Returns whether any had to be.
 */
bool guarantees_trim(const struct limit *limit, struct rate_class *classes);
