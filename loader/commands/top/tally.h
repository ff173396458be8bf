/* The rows for a key that is a field of a packet, from the samples since @then_ns. */
#pragma once

#include "commands/top/model.h"

int top_tally(struct top_model *model, __u64 then_ns, struct error *err);
