/* What XDP notes of a SYN, for the programs that meet its connection later. */
#pragma once

#include "maps/table.h"

/*
 * The SYNs and QUIC Initials that came in through the interface, as they were addressed on the
 * wire. By its note a socket is known for ours, in whatever namespace and behind whatever NAT it is
 * accepted. Each note has one place, and replaces what was there.
 */
#define SYN_NOTES (1 << 17)
#define SYN_NOTE_TIME_SHIFT 20
/* The longest that a listener waits for a handshake. */
#define SYN_NOTE_NS (64 * NS_PER_S)
/* For so long, a packet like the one noted is taken for a part of the same attempt. */
#define SYN_NOTE_FRESH_NS (4 * NS_PER_S)

struct syn_note {
	struct address destination;
	__u32 tag; /* of the source, its port and the sequence number, which NAT leaves alone */
	__u32 time;
	__u16 port;
	__s16 pending_since; /* see handshake_slice(), or -1 if no limit counts it as in flight */
	union {
		__u32 divert_port;   /* TCP: 0 if the SYN was not diverted */
		__u32 free_initials; /* QUIC: how many more are paid for */
	};
};

ASSERT_SIZE(struct syn_note, 32);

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
