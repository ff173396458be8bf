/* Telling userspace about a packet. */
#pragma once

#include "bpf/lib/scratch.h"

static __always_inline void pkt_event_fill(struct pkt_event *event, const struct scratch *scratch,
					   enum reason reason)
{
	const struct packet *packet = &scratch->packet;

	*event = (struct pkt_event){ .source = packet->source,
				     .destination = packet->destination,
				     .length = packet->length,
				     .flags = packet->flags,
				     .source_port = packet->source_port,
				     .port = packet->port,
				     .protocol = packet->protocol,
				     .reason = reason,
				     .limit = NO_LIMIT };
	if (reason == REASON_queued)
		event->limit = scratch->queuer;
	else if (reason_has_limit(reason))
		event->limit = scratch->refuser;
}
