/* Adding earned marks from userspace, by the same steps as bpf/marks.h and alongside it. */
#pragma once

#include "kernel/dynset/dynset.h"

/* The part of marks_add() for marks that have a limit. Returns how many found no room. */
int marks_add_earned(const struct generation *gen, const struct marks *marks, struct error *err);
