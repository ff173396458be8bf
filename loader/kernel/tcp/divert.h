/* The userspace side of bpf/action/divert.h. */
#pragma once

#include "kernel/generation.h"

/* Lets diverted connections find @listener after NAT too. It does nothing if none are diverted. */
int divert_enrol(const struct generation *gen, int index, int listener, struct error *err);

/* Whether SYNs that XDP diverted have lately missed the tc filter, or been taken away by NAT. */
bool divert_misses_filter(const struct generation *gen);
bool divert_loses_to_nat(const struct generation *gen);
