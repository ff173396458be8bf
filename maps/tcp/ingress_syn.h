/*
 * The SYNs that came in through the interface, as they were addressed on the wire. By its note a
 * socket is known for ours, in whatever namespace and behind whatever NAT it is accepted.
 */
#pragma once

#include "maps/hash.h"

/* Each note has one place, and replaces what was there. */
#define INGRESS_SYNS (1 << 18)
/* The longest that a listener waits for a handshake. */
#define INGRESS_SYN_NS (64 * NS_PER_S)

struct ingress_syn {
	struct address destination;
	__u64 at_ns;
	__u32 tag; /* of the source, its port and the sequence number, which NAT leaves alone */
	__u32 port;
};

ASSERT_SIZE(struct ingress_syn, 32);
