/*
 * What a CPU knows about the packet in hand, and about the time.
 *
 * It is in a map, not on the stack, because the verifier does not track the contents of a map:
 * paths that differ only in what they wrote here merge. For the same reason the larger steps are
 * global functions. The verifier checks each once, knowing nothing of its arguments, which is why
 * they begin by testing pointers and indexes that no caller gets wrong. Calls may nest eight
 * deep on 6.1, the entry included, and their frames together have 512 bytes.
 */
#pragma once

#include "maps/manifest.h"
#include "maps/maps.h"

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

/*
 * A bounds check that the compiler cannot move to a copy of the index, out of the verifier's
 * sight.
 */
#define below(index, bound)                      \
	({                                       \
		barrier_var(index);              \
		bool inside = (index) < (bound); \
		barrier_var(index);              \
		inside;                          \
	})

struct packet {
	struct address source;
	struct address destination;
	__u64 groups;
	__u32 length; /* of the frame */
	__u32 flags;
	__u32 network; /* offsets in the frame */
	__u32 transport;
	__u32 end; /* of the IP packet, by its own account */
	__u16 source_port;
	__u16 port;
	__u8 protocol;
	__u8 hop_limit;
};

/* A lane as this CPU last read it. It holds until the tick, the row or the lane changes. */
struct reading {
	__u64 tick;
	__u64 tunings;
	struct rate_class row;
	__u64 now; /* token time */
	struct token_clock clock;
};

/* What the packet would cost one limit. */
struct charge {
	__u64 hash;		  /* of the bucket's key, before the lane */
	struct slot_hash slot_id; /* of that row's bucket */
	__u32 cost;
	__u16 row;
	__u8 due;     /* the limit matches, and has not refused */
	__u8 borrows; /* its share's guarantee is spent */
};

/* One step on one bucket. */
struct request {
	__u64 cost;    /* as token time */
	__u64 ceiling; /* the most that the bucket may owe afterwards */
	__u64 debt;    /* what it did or would owe afterwards */
	__u32 tag;
	__u16 operation;
	__u16 outcome;
	/* For a window, where the cost and the ceiling are in the limit's unit. */
	__u32 set;
	__u32 slice;
	__u32 cell; /* the slice's place in a ring */
	__u32 slices;
	__u32 skew;
	bool census; /* the limit counts open connections */
};

struct sampler {
	__u32 left;  /* packets to skip */
	__u32 gap;   /* from one sample to the next, on average */
	__u32 taken; /* in this tick */
};

struct scratch {
	__u64 tick;
	__u64 tick_ns; /* when this CPU first saw that tick */
	struct packet packet;
	struct sampler sampler;
	struct request request;
	__u32 reason;
	__u32 refuser; /* the limit that refused */
	__u32 queuer;  /* the limit that has it wait, or NO_LIMIT */
	bool may_wait;
	int pending_since; /* the slice of an earlier SYN of this connection, or -1 */
	__u64 swept_tick;
	struct queue_meta meta;
	/* These two would be on the stack, if it had room. */
	struct conn_key connection;
	struct token_clock wanted;
	struct reading readings[LIMIT_COUNT][MAX_CLASSES];
	struct charge charges[LIMIT_COUNT];
};

/* One program can interrupt another, so each has its own. */
#define SCRATCH_XDP 0
#define SCRATCH_OF(helper) (1 + (helper))

ARRAY(scratches, PERCPU_ARRAY, struct scratch, 1, 0);

static __always_inline bool uses(enum feature feature)
{
	return config.features & feature;
}

static __always_inline bool packet_is(const struct packet *packet, enum pkt_flag trait)
{
	return packet->flags & trait;
}

static __always_inline void tally_add(struct counter *tally, const struct packet *packet)
{
	tally->packets++;
	tally->bytes += packet->length;
}
