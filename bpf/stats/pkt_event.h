/* Telling userspace about a packet. */
#pragma once

#include "bpf/parse/packet.h"

static __always_inline void pkt_event_fill(struct pkt_event *event, const struct packet *packet,
					   enum reason reason, __u8 limit)
{
	*event = (struct pkt_event){ .source = packet->source,
				     .destination = packet->destination,
				     .length = packet->length,
				     .flags = packet->flags,
				     .source_port = packet->source_port,
				     .port = packet->port,
				     .protocol = packet->protocol,
				     .reason = reason,
				     .limit = limit };
}
