/* Bringing the counts of open connections into line with the kernel's sockets. */
#pragma once

#include "kernel/generation.h"
#include "policy/lists/ranges.h"

/* Counts in those that are older than the program, and out those whose end it missed. It is slow.
 */
int conn_resync_all(const struct generation *gen, struct error *err);

/* Whether a connection that came in through the interface has ever ended in another namespace. */
bool containers_were_seen(const struct generation *gen);

/*
 * Adds, merged, the sources that do not come in through the interface: the host's own addresses,
 * and the networks of other interfaces, unless ours has no address and so carries one of those.
 */
void sources_elsewhere(const struct generation *gen, struct ranges *elsewhere);
