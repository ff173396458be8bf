/* Notes on the connections that were opened in the last seconds. Newer ones overwrite them. */
#pragma once

#include "maps/layout.h"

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
