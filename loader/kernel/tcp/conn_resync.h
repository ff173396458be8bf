/* Bringing the counts of open connections into line with the kernel's sockets. */
#pragma once

#include "kernel/generation.h"

/* Counts in those that are older than the program, and out those whose end it missed. It is slow.
 */
int conn_resync_all(const struct generation *gen, struct error *err);
