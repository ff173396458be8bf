/* The listeners that would take a SYN cookie. bpf/proof/cookie.h says how they are found. */
#pragma once

#include "maps/layout.h"

#define COOKIE_SERVICES 1024
#define COOKIE_REQUESTS 1024

/* As its socket has it, after any NAT. */
struct listener_address {
	struct address address;
	__u64 port;
};

/* An address and a port on the wire. Each has one place, which it keeps while cookies are out. */
struct cookie_service {
	struct listener_address listener;
	__u64 overflowed_ns;   /* when it last sent a cookie itself, or 0 */
	__u64 wanted_ns;       /* when a resent SYN was last refused */
	__u64 paused_until_ns; /* it gets no cookies, since they may be refused */
	__u64 accepted_ns;     /* when one of ours last made a connection, or 0 */
	__u64 awaited_ns;      /* when the first of those that `awaited` counts came back */
	__u64 awaited;	       /* cookies that have come back since one made a connection */
	__u32 tag;
	__u16 mss; /* these two as it announces them */
	__u16 window;
	__u64 has_met_socket; /* or else the listener is only taken to have the wire's address */
};

/* From a socket to the egress hook, which is about to see its SYN-ACK. */
struct cookie_request {
	struct listener_address listener;
	__u32 tag;  /* of the client's address and port, or 0 once it is read */
	__u32 time; /* in jiffies */
};

/* From XDP to the socket that a returned cookie is about to make. */
struct cookie_return {
	__u32 tag;     /* of the client's address and port */
	__u32 service; /* its index */
};

struct cookies {
	struct cookie_service services[COOKIE_SERVICES];
	struct cookie_request requests[COOKIE_REQUESTS];
	struct cookie_return returns[COOKIE_REQUESTS];
};

ASSERT_SIZE(struct cookies, 131072);
