/* The connections that have been diverted, for the kernel's later lookups of their listener. */
#pragma once

#include "maps/layout.h"

/* How long a client has to return a SYN cookie. */
#define DIVERSION_NS (30 * NS_PER_S)
#define MAX_DIVERSIONS 65536
#define MAX_DIVERT_LISTENERS 16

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
