/*
 * What a CPU knows about the packet in hand, and about the time.
 *
 * It is in a map, not on the stack, because the verifier does not track the contents of a map:
 * paths that differ only in what they wrote here merge, so a policy's cost to verify is the sum of
 * its limits' and not their product.
 */
#pragma once

#include "bpf/lib/compiler.h"
#include "maps/manifest.h"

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
	/* The rest are there only if the policy asks, or for a frame that is not plain. */
	__u8 hop_limit;
	__u8 tcp_flags;
	__u8 requests; /* at the gate: how many it stands for */
	__u16 ip_length;
	__u32 fragment_id;
};

/* A class's clock as this CPU last read it, with its origin moved up to that moment. */
struct clock_cache {
	__u64 stamp;		/* it holds while scratch->clock_stamp is this, */
	struct rate_class rate; /* and limits/NAME says this */
	__u64 now_tt;
	__u64 remainder; /* of the division that gave the origin */
	__u64 per_ns;	 /* token time, rounded down */
	struct token_clock clock;
};

/* A slot of a set, as it was read. */
struct slot {
	__u64 word;
	__u64 index; /* SET_SLOTS if the set has no such tag */
};

/* One step on one bucket: first worked out, and later committed. */
struct bucket_op {
	struct slot_hash hash;
	struct slot slot;
	__u64 next; /* the word to commit */
	__u64 debt; /* what it would owe afterwards; only for a limit with a queue */
	__u16 class_index;
	bool live; /* the word that was read holds something */
	bool may_queue;
	__u32 slice; /* the present one, of a window or of handshakes */
	__u32 cell;  /* that slice's place in a sliding window's ring */
	__u32 skew;
};

enum limit_due {
	DUE_NOTHING, /* the limit does not match, or has had its say */
	DUE_CHARGE,
	DUE_COUNT, /* the packet has paid before */
};

/* What the packet is to one limit. */
struct limit_ctx {
	struct bucket_op op;  /* on the bucket of the packet's class */
	struct bucket_op cap; /* with shares, on the limit's own bucket as well */
	__u64 key;	      /* the sum that names the buckets, before the class */
	__u8 due;
	bool matches;
	bool borrows; /* the guarantee of its share is spent */
};

/*
 * A limit that verifies has one bucket of each kind for every key, all of one size. One that does
 * not has the first, and for `trust: handshake` the second.
 */
enum allowance_kind {
	ALLOWANCE_UNPROVEN,
	ALLOWANCE_COMPLETED, /* handshakes */
	ALLOWANCE_PROVEN,    /* SYNs that follow an answered challenge */
	ALLOWANCE_CONFIRMED, /* those that the sender's host has not disowned either */
};

struct sampler {
	__u32 left;  /* packets to skip */
	__u32 gap;   /* from one sample to the next, on average */
	__u32 taken; /* in this tick */
};

struct scratch {
	__u64 tick;
	__u64 tick_ns; /* when this CPU first saw that tick */
	__u64 now_ns;  /* the fine clock, or 0 until this packet needs it */
	__u64 clock_stamp;
	struct sampler sampler;
	__u16 reason;
	__u16 live_slots; /* a bit for each. These three are as of the tick */
	bool slots_meet_flows;
	bool captures;
	struct packet packet;
	__u32 refuser; /* the limit that refused */
	__u32 queuer;  /* the limit that has it wait, or NO_LIMIT */
	bool may_wait;
	bool needed_now; /* a bucket has asked for the fine clock since the last packet's limits */
	int pending_since; /* the slice of an earlier SYN of this connection, or -1 */
	struct slot_hash syn_hash;
	struct limit_ctx limits[LIMIT_COUNT];
	struct clock_cache clocks[LIMIT_COUNT][MAX_CLASSES];
	__u64 swept_tick;
	struct gate_question question;
	struct queue_meta meta;
	/* These two would be on the stack, if it had room. */
	struct conn_key connection;
	struct token_clock wanted;
	__u64 flow_sum; /* of the packet's tuple */
	__u64 allowance;
	__u32 syn_mac; /* see proof.h */
	__u32 answers_left;
	bool verifying; /* the packet is a SYN, and SYNs are being challenged */
	__u8 payload_length;
	__u8 payload[PAYLOAD_WINDOW + MAX_PAYLOAD_BYTES] __attribute__((aligned(8)));
	__u8 frame_copy[600] __attribute__((aligned(8))); /* of a query in several buffers */
	struct pkt_sample sample;
	__u64 unforwarded_ns[2]; /* the last tick in which forwarding was off: IPv4, IPv6 */
	struct packet quoted;	 /* by an ICMP error */
};

_Static_assert(sizeof(struct scratch) <= 32768, "too large for a per-CPU map");

/* One program can interrupt another, so each has its own. */
#define SCRATCH_XDP 0
#define SCRATCH_OF(aux_prog) (1 + (aux_prog))

ARRAY(scratches, PERCPU_ARRAY, struct scratch, SIZED_AT_LOAD, 0);

/* Whether it has any of @flags. */
static __always_inline bool packet_is(const struct packet *packet, enum pkt_flag flags)
{
	return packet->flags & flags;
}

/* The family of its headers and its destination, which NAT64 makes differ from its source's. */
static __always_inline bool packet_came_as_ipv6(const struct packet *packet)
{
	return packet_is(packet, PKT_F_IPV6 | PKT_F_NAT64);
}

/* Whether it is known to be established, and does not merely count as that. */
static __always_inline bool packet_is_in_flow(const struct packet *packet)
{
	return (packet->flags & (PKT_F_ESTABLISHED | PKT_F_UNSEEN)) == PKT_F_ESTABLISHED;
}

static __always_inline void counter_add(struct counter *counter, const struct packet *packet)
{
	counter->packets++;
	counter->bytes += packet->length;
}

static __always_inline void detail_add(enum detail detail, const struct packet *packet)
{
	struct counter *counter = array_lookup(&details, detail);

	if (counter)
		counter_add(counter, packet);
}
