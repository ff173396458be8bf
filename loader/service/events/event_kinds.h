/* What each of the limiter's own events says, ready for events_emit(). */
#pragma once

#include <jansson.h>

#include "kernel/dynset/dynset.h"

json_t *event_of_entry(const struct generation *gen, const struct dynset_entry *entry,
		       enum dynset_change change);

json_t *event_of_policy(const struct generation *old, const struct generation *gen,
			bool lists_changed);

/* It came from one of two programs, which may be the same. */
json_t *event_of_refusal(const struct pkt_event *refusal, const struct generation *old,
			 const struct generation *gen);
