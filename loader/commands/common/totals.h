/* Counters as the commands print them. */
#pragma once

#include <jansson.h>

#include "kernel/state/counters.h"

json_t *totals_json(const struct policy *policy, const struct totals *totals);
void totals_print(const struct policy *policy, const struct totals *totals);
