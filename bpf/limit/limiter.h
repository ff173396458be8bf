/* What the limits work with on one CPU: their input, their steps so far, and their result. */
#pragma once

#include "bpf/lib/clock.h"
#include "bpf/lib/table.h"
#include "bpf/parse/packet.h"
#include "bpf/proof/allowance.h"

/* A class's clock as this CPU last read it, with its origin moved up to that moment. */
struct clock_cache {
	__u64 stamp;		/* it holds while limiter->clock_stamp is this, */
	struct rate_class rate; /* and limits/NAME says this */
	__u64 now_tt;
	__u64 remainder; /* of the division that gave the origin */
	__u64 per_ns;	 /* token time, rounded down */
	struct token_clock clock;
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
	struct bucket_op cap; /* with shares, on the bucket that they divide; trust.h borrows it */
	__u64 key;	      /* the sum that names the buckets, before the class */
	__u8 due;
	bool matches;
	__u16 spent;  /* a bit for each class of a cap that is known to be spent */
	bool borrows; /* the guarantee of its share is spent */
};

struct limiter {
	/* Input. */
	struct cpu_clock clock;
	struct packet packet;
	__u64 allowance;
	bool may_wait; /* in a queue */
	bool is_swamped;

	/* Result. */
	__u16 reason;
	__u32 refuser;	   /* the limit that refused */
	__u32 queuer;	   /* the limit that has it wait, or NO_LIMIT */
	int pending_since; /* the slice in which its handshake began to count, or NOT_PENDING */

	__u64 clock_stamp;
	struct limit_ctx limits[LIMIT_COUNT];
	struct clock_cache clocks[LIMIT_COUNT][MAX_CLASSES];
	struct token_clock wanted; /* this would be on the stack, if it had room */

	/* More input and results, which few policies have. */
	struct payload payload;
	struct gate_question question;
	struct queue_meta meta;
};
