/* Telling userspace about a packet. */
#pragma once

#include "bpf/lib/scratch.h"

static __always_inline __u8 limit_of(const struct scratch *scratch, enum reason reason)
{
	if (reason == REASON_queued)
		return scratch->queuer;
	return reason_has_limit(reason) ? scratch->refuser : NO_LIMIT;
}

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
				     .limit = limit_of(scratch, reason) };
}
