/*
 * The policy as load-time constants. The verifier reads them, and removes the code of every feature
 * that a policy does not use.
 */
#pragma once

#include "maps/layout.h"

enum count {
	COUNT_PACKETS,
	COUNT_BYTES,
	COUNT_CONNECTIONS,
	COUNT_REQUESTS,
};

enum per {
	PER_SOURCE,
	PER_FLOW,
	PER_DESTINATION,
	PER_GROUP,
	PER_ALL,
};

enum action {
	ACTION_DROP,
	ACTION_RESET,
	ACTION_REDIRECT,
};

/* What a packet is. The parser sets them; a match may require some. */
enum trait {
	TRAIT_IPV6 = 1 << 0,
	TRAIT_FRAGMENT = 1 << 1,
	TRAIT_PORTLESS = 1 << 2, /* a fragment that does not reach its ports */
	TRAIT_PORTS = 1 << 3,
	TRAIT_OPENS = 1 << 4, /* a TCP SYN without ACK, or a QUIC Initial */
	TRAIT_REQUEST = 1 << 5,
};

/* Entries of config.ports or config.destinations. */
struct run {
	__u16 first;
	__u16 count;
};

struct destination {
	struct address address;
	struct address mask;
	__u32 ipv6;
	__u32 pad;
};

struct match_config {
	__u64 protocols[4]; /* a bit for each IP protocol */
	__u64 groups;	    /* the source is in one of these, if any are given */
	__u64 except;
	struct run ports;
	struct run source_ports;
	struct run destinations;
	__u16 traits;
	__u8 any_protocol;
	__u8 pad;
};

struct row_config {
	struct match_config match; /* of a tier or a share */
	__u32 period_ms;
	__u32 lane; /* the clock that it keeps across policy changes */
};

struct limit_config {
	struct row_config rows[MAX_ROWS]; /* rows[0].match is the limit's own */
	struct address masks[2];	  /* how much of an address names a bucket: IPv4, IPv6 */
	__u32 sets;
	__u32 berth;
	__u32 largest_cost; /* of one packet, in the limit's unit */
	__u8 row_count;
	__u8 count;
	__u8 per;
	__u8 observe;
};

#define PORT_POOL 2048
#define DESTINATION_POOL 512

struct config {
	__u64 secret[6];
	__u64 tick_ns;
	__u32 generation;
	__u32 traits; /* those that some match requires; the parser may skip the rest */
	__u8 limit_count;
	__u8 stack_size; /* with the fragment bucket */
	__u8 lone;	 /* one plain limit, which gets the inline path */
	__u8 guarded;	 /* there is something that fragments and odd frames could get around */
	__u8 observe;	 /* refuse nothing */
	__u8 simulated;	 /* take the time from `simulation` */
	__u8 needs_destination;
	__u8 lenient; /* the guards only observe, since all that they guard does */
	struct limit_config limits[LIMIT_COUNT];
	struct port_range ports[PORT_POOL];
	struct destination destinations[DESTINATION_POOL];
};

/* What stands in for the world when a program is only ever test-run. */
struct simulation {
	__u64 now_ns;
	__u64 lag_ns; /* odd-numbered CPUs run this far behind */
};
