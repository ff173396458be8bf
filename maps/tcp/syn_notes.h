/* What XDP notes of a SYN, for the programs that meet its connection later. */
#pragma once

#include "maps/table.h"

/* Notes on the connections that were opened in the last seconds. Newer ones overwrite them. */
#define SYN_NOTES 65536

union syn_note {
	__u64 word;
	struct {
		__u32 tag;
		__u16 slice; /* see handshake_slice() */
		union {
			__u16 divert_port;   /* TCP: 0 if the SYN was not diverted */
			__u16 free_initials; /* QUIC: how many more are paid for */
		};
	};
};

ASSERT_SIZE(union syn_note, 8);

/*
 * The SYNs that came in through the interface, as they were addressed on the wire. By its note a
 * socket is known for ours, in whatever namespace and behind whatever NAT it is accepted.
 * Each note has one place, and replaces what was there.
 */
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

/* The connections that have been diverted, for the kernel's later lookups of their listener. */
#define MAX_DIVERSIONS 65536
#define MAX_DIVERT_LISTENERS 16
/* How long a client has to return a SYN cookie. */
#define DIVERSION_NS (30 * NS_PER_S)

/* The client's end alone, since NAT may rewrite the other. Both are as on the wire. */
struct diversion_key {
	__be32 source[4];
	__be16 source_port;
	__u16 ipv6;
};
ASSERT_SIZE(struct diversion_key, 20);

struct diversion {
	__u64 until_ns;
	__u32 listener; /* its key in `divert_listeners`, or 0 for one that is not the responder's
			 */
	__u16 port;
	__u16 is_syn; /* nothing has followed the SYN yet */
};
ASSERT_SIZE(struct diversion, 16);
