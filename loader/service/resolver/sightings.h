/* For a worker that sees requests: picks the clients that are worth a lookup, in fixed memory. */
#pragma once

#include <event2/event.h>

#include "service/resolver/messages.h"

/* NULL if the policy has no group with `dns`. The rest take that too. */
struct sightings *sightings_start(const struct policy *policy, struct event_base *loop);

/*
 * For each request; @agent is in lower case. Returns a bit for each group that the client is
 * already verified in. The daemon gets a struct candidates within a tenth of a second.
 */
__u64 sightings_note(struct sightings *sightings, const struct prefix *client, struct slice agent);

/* Returns whether the daemon's message was a struct verified_hosts. */
bool sightings_hear(struct sightings *sightings, const void *bytes, size_t size);
