/* One function as a graph of basic blocks, which the specialiser's passes hand on. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#define FRAME_BYTES 512
/* The compiler spills 32-bit and 64-bit registers. */
#define SLOT_BYTES 4
#define FRAME_SLOTS (FRAME_BYTES / SLOT_BYTES)

struct source {
	const struct bpf_insn *insns; /* of the whole program, relocated */
	__u32 first, end;	      /* of the function */
	int constants_fd;
	const __u8 *constants;
	size_t constants_bytes;
};

struct op {
	struct bpf_insn insn;
	__u32 high; /* the second half of a 64-bit immediate */
	__u32 pc;   /* of the source instruction */
};

struct block {
	struct op *ops; /* if there are two successors, the last op chooses */
	__u32 nr_ops;
	struct block *next;  /* NULL after an exit */
	struct block *taken; /* NULL without a conditional jump */
	bool is_cold;
	/* For the passes. */
	bool next_is_cold, taken_is_cold;
	struct liveness {
		__u32 regs;
		unsigned __int128 slots;
	} live_in;
	int position;
};

struct graph {
	struct block **blocks; /* the first is the entry */
	size_t nr_blocks;
	/* No pointer reaches the frame below this offset, so only the function's own ops do. */
	int private_below;
};

/* Constant propagation and unrolling. Returns a negative errno if a hint cannot be followed. */
int graph_build(const struct source *source, struct graph *graph);
void graph_free(struct graph *graph);

/* Moves constant offsets from pointers into the loads and stores that use them. */
void graph_fold_addresses(struct graph *graph);

/* Deletes the ops whose results nobody uses, and the jumps that choose nothing. */
void graph_prune(struct graph *graph);

/* Lays the blocks out, and appends them to *ops. -E2BIG if a jump cannot reach its target. */
int graph_emit(const struct graph *graph, struct op **ops, size_t *nr_ops);
