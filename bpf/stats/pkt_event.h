/* Telling userspace about a packet. */
#pragma once

#include "bpf/lib/scratch.h"

static __always_inline void sighting_fill(struct sighting *sighting, const struct scratch *scratch,
					  enum reason reason)
{
	const struct packet *packet = &scratch->packet;

	*sighting = (struct sighting){ .source = packet->source,
				       .destination = packet->destination,
				       .length = packet->length,
				       .traits = packet->traits,
				       .source_port = packet->source_port,
				       .port = packet->port,
				       .protocol = packet->protocol,
				       .reason = reason,
				       .limit = NO_LIMIT };
	if (reason == REASON_queued)
		sighting->limit = scratch->queuer;
	else if (reason_has_limit(reason))
		sighting->limit = scratch->refuser;
}
