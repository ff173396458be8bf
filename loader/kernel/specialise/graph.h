/* One function as a graph of basic blocks, which the specialiser's passes hand on. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"

#define MAX_ARGS 5
#define FRAME_BYTES 512
/* The compiler spills 32-bit and 64-bit registers. */
#define SLOT_BYTES 4
#define FRAME_SLOTS (FRAME_BYTES / SLOT_BYTES)

struct input_function {
	const struct bpf_insn *insns; /* of the whole program, relocated */
	__u32 first, end;	      /* of the function */
	const __u8 *nr_args;	      /* of the function that starts at each pc */
	int constants_fd;
	const __u8 *constants;
	size_t constants_bytes;
};

struct op {
	struct bpf_insn insn;
	__u32 high;	/* the second half of a 64-bit immediate */
	__u32 pc;	/* of the source instruction */
	__u32 nr_args;	/* of a call */
	__u32 dst, src; /* webs, while registers are being allocated */
};

struct block {
	struct op *ops; /* if there are two successors, the last op chooses */
	__u32 nr_ops;
	struct block *next;  /* NULL after an exit */
	struct block *taken; /* NULL without a conditional jump */
	bool is_cold;
	/* For the passes. */
	bool next_is_cold, taken_is_cold, is_hot;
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
	bool has_base;
};

#define for_each_op(graph, op)                                                                    \
	for (struct block **at_ = (graph)->blocks; at_ < (graph)->blocks + (graph)->nr_blocks;    \
	     at_++)                                                                               \
		for (struct op * (op) = (*at_)->ops; (op) && (op) < (*at_)->ops + (*at_)->nr_ops; \
		     (op)++)

static inline void block_append(struct block *block, struct op op)
{
	block->ops = array_grow(block->ops, block->nr_ops, sizeof(op));
	block->ops[block->nr_ops++] = op;
}

/* Constant propagation and unrolling. Returns a negative errno if a hint cannot be followed. */
int graph_build(const struct input_function *source, struct graph *graph);
void graph_free(struct graph *graph);

/* Deletes the ops whose results nobody uses, and the jumps that choose nothing. */
void graph_prune(struct graph *graph);

/* For a pruned graph that has a base. -E2BIG if the registers or the frame do not suffice. */
int graph_allocate(struct graph *graph);

/* Lays the blocks out, and appends them to *ops. -E2BIG if a jump cannot reach its target. */
int graph_emit(const struct graph *graph, struct op **ops, size_t *nr_ops);
