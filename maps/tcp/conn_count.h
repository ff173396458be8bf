/* Counting the TCP connections that end on this host. */
#pragma once

#include "maps/table.h"

/* In place of a table's serial number, which is odd. */
#define CONN_TO_RESET 0
#define CONN_GENUINE 2

/*
 * A socket's tuple, and the table that counts it. XDP has another tuple for a connection that was
 * translated, so what it must find of one is filed under the source and its port alone.
 */
struct conn_key {
	struct address source;
	struct address destination;
	__u16 source_port;
	__u16 port;
	__u32 ipv6;
	__u32 table; /* its serial number */
	__u32 netns; /* 0 for the interface's own */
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

ASSERT_SIZE(union conn_count, 8);

static inline __u32 handshake_slice(__u64 now_ns)
{
	return (now_ns >> HANDSHAKE_SLICE_SHIFT) % HANDSHAKE_SLICES;
}

static inline bool handshake_is_in_flight(__u32 since, __u64 now_ns)
{
	/* Another CPU may be in the next slice already. */
	return (handshake_slice(now_ns) - since + 1) % HANDSHAKE_SLICES <= 2;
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

static inline __u64 conn_count_taken(union conn_count count)
{
	return count.open + (count.synflood_hold ? 0 : count.current + count.previous);
}
