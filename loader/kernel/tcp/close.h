/* Ending the connections that some sources have open. */
#pragma once

#include "kernel/generation.h"
#include "policy/lists/ranges.h"

/*
 * Those on @ports, or on any if there are none; and in containers, whose ports are translated, all.
 * Allowed addresses keep theirs, and so do sources_elsewhere(). @sources are merged. Returns how
 * many, or a negative errno.
 */
int connections_close(const struct generation *gen, const struct ranges *sources,
		      const struct ports *ports, struct error *err);
