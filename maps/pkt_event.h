/* What the program saw of one packet, and what it made of it. */
#pragma once

#include "maps/layout.h"

#define NO_LIMIT 0xff

struct pkt_event {
	struct address source;	    /* all but the length and the reason need PKT_F_IP */
	struct address destination; /* only in a simulation, or if the policy reads it */
	__u32 length;		    /* of the frame */
	__u16 flags;
	__u16 source_port; /* these two need PKT_F_PORTS */
	__u16 port;
	__u8 protocol;
	__u8 reason;
	__u8 limit; /* the index of the one that refused or queued it, or NO_LIMIT */
	__u8 pad[3];
};

ASSERT_SIZE(struct pkt_event, 48);
