/* TCP connections that end on this host, and the sources that have made them. */
#pragma once

#include "maps/hash.h"

/* A tuple, and the table that counts it; or 0 for a table, if it is condemned. */
struct conn_key {
	struct address source;
	struct address destination;
	__u16 source_port;
	__u16 port;
	__u32 ipv6;
	__u32 table; /* its serial number */
	__u32 pad;
};

ASSERT_SIZE(struct conn_key, 48);

#define MAX_CONNECTIONS (1 << 19)
/* Those that are older than the program, whose closes it has to look for. */
#define MAX_PREEXISTING 65536
#define MAX_OPEN ((1 << 22) - 1)
#define MAX_PENDING ((1 << 13) - 1)

/* A handshake is in flight for the slice of its SYN and the next: two to four seconds. */
#define HANDSHAKE_SLICE_SHIFT 31
#define HANDSHAKE_SLICES (1 << 14)
#define SYNFLOOD_HOLD_SLICES 3

/* The word of a limit on open connections. */
union conn_count {
	__u64 word;
	struct {
		__u64 open : 22;
		__u64 current : 13; /* handshakes in flight, by slice */
		__u64 previous : 13;
		/* Some never completed, so SYNs may be forged: for this many slices none counts. */
		__u64 synflood_hold : 2;
		__u64 slice : 14;
	};
};

static inline __u32 handshake_slice(__u64 now_ns)
{
	return (now_ns >> HANDSHAKE_SLICE_SHIFT) % HANDSHAKE_SLICES;
}

/* A word from the next slice is another CPU's, whose clock is ahead of ours. */
static inline __attribute__((always_inline)) union conn_count conn_count_at(__u64 word, __u32 slice)
{
	union conn_count old = { word }, new = { .open = old.open, .slice = slice };
	__u32 age = (slice - old.slice) % HANDSHAKE_SLICES;

	if (!age || (word && age == HANDSHAKE_SLICES - 1))
		return old;
	if (age == 1)
		new.previous = old.current;
	if (age <= 2 && old.current + old.previous > new.previous)
		new.synflood_hold = SYNFLOOD_HOLD_SLICES;
	else if (old.synflood_hold > age)
		new.synflood_hold = old.synflood_hold - age;
	return new;
}

static inline __u64 conn_count_taken(union conn_count census)
{
	return census.open + (census.synflood_hold ? 0 : census.current + census.previous);
}

/* What the table `syns` remembers of a SYN that was let through. Newer ones overwrite it. */
union syn_note {
	__u64 word;
	struct {
		__u32 tag;
		__u16 slice;
		__u16 divert_port; /* 0 if it went its own way, and counts as in flight */
	};
};

#define SYN_NOTES 65536

/* A word of the table `known` is the millisecond in which it lapses, over a count of visits. */
#define KNOWN_SETS 131072
#define KNOWN_VISIT_BITS 2
#define KNOWN_VISITS 3
#define KNOWN_FOR_MS (3600 * 1000ULL)

static inline bool known_word_holds(__u64 word, __u64 now_ns)
{
	return (word & KNOWN_VISITS) == KNOWN_VISITS &&
	       word >> KNOWN_VISIT_BITS > now_ns / NS_PER_MS;
}

/* Of an IPv4 address or an IPv6 /64. */
static inline __attribute__((always_inline)) struct slot_hash
known_hash(const volatile struct secret *secret, __u64 high, bool ipv6)
{
	return slot_hash(secret, hash_group(secret, high), ipv6, KNOWN_SETS);
}
