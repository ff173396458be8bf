/* One function as a graph of basic blocks, which the passes hand on, and what they share. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"
#include "maps/hints.h"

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
	__u32 target;	/* of a jump, once it is laid out: an index in its function */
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

/*
 * Constant propagation and unrolling. -EILSEQ for an instruction that is not known, and -ELOOP for
 * a hint that cannot be followed.
 */
int graph_build(const struct input_function *source, struct graph *graph);
void graph_free(struct graph *graph);

/* Deletes the ops whose results nobody uses, and the jumps that choose nothing. */
void graph_prune(struct graph *graph);

/* For a pruned graph that has a base. -E2BIG if the registers or the frame do not suffice. */
int graph_allocate(struct graph *graph);

/* Lays the blocks out. Returns the function's ops, whose jumps have targets but no offsets. */
struct op *graph_emit(const struct graph *graph, size_t *count);

/* Gives the jumps their offsets, and may add ops to relay them. -E2BIG if even that falls short. */
int jumps_resolve(struct op **function, size_t *count);

/* In place of all the passes: makes one function of a program loadable as it stands. */
void function_keep_literal(struct op *ops, __u32 first, __u32 end);

#define REG(n) (1U << (n))
#define CALLER_SAVED (REG(BPF_REG_6) - 1)
#define LD_IMM64 (BPF_LD | BPF_IMM | BPF_DW)
#define MOVE (BPF_ALU64 | BPF_MOV | BPF_X)

/* The passes have a register and two operations of their own, which the kernel never sees. */
#define BASE_REG 11
#define OP_CLAMP 0xe0 /* dst = dst < imm ? dst : 0, with no spill between the test and the use */
#define OP_LEA 0xf0   /* dst = src + imm */

static inline bool insn_is_alu(struct bpf_insn insn)
{
	return BPF_CLASS(insn.code) == BPF_ALU || BPF_CLASS(insn.code) == BPF_ALU64;
}

static inline bool insn_is_call(struct bpf_insn insn)
{
	return insn.code == (BPF_JMP | BPF_CALL);
}

static inline bool insn_is_exit(struct bpf_insn insn)
{
	return insn.code == (BPF_JMP | BPF_EXIT);
}

static inline bool insn_is_jump(struct bpf_insn insn)
{
	return (BPF_CLASS(insn.code) == BPF_JMP || BPF_CLASS(insn.code) == BPF_JMP32) &&
	       !insn_is_call(insn) && !insn_is_exit(insn);
}

static inline bool insn_is_atomic(struct bpf_insn insn)
{
	return BPF_CLASS(insn.code) == BPF_STX && BPF_MODE(insn.code) == BPF_ATOMIC;
}

/* Of an ALU instruction or a jump. */
static inline bool insn_is_64bit(struct bpf_insn insn)
{
	return BPF_CLASS(insn.code) == BPF_ALU64 || BPF_CLASS(insn.code) == BPF_JMP;
}

/* Of the same. In a byte swap, that bit is the direction. */
static inline bool insn_has_src(struct bpf_insn insn)
{
	return BPF_SRC(insn.code) == BPF_X && !(insn_is_alu(insn) && BPF_OP(insn.code) == BPF_END);
}

/* 0 for any other instruction. */
static inline enum hint insn_hint(struct bpf_insn insn)
{
	bool is_hint = insn.code == (BPF_JMP | BPF_JEQ | BPF_K) && !insn.off &&
		       insn.imm >= HINT_LOOP_BEGIN && insn.imm <= HINT_MAP_VALUE;

	return is_hint ? insn.imm : 0;
}

/* Whether the passes understand it. They would take any other for one that they do. */
bool insn_is_known(struct bpf_insn insn);

/* A call also reads its arguments and clobbers them, and a compare-and-swap uses r0. */
struct operands {
	bool reads_dst, writes_dst, reads_src, writes_src;
};

struct operands insn_operands(struct bpf_insn insn);

/* Of a load or a store. */
int insn_bytes(struct bpf_insn insn);

/* The first slot that it touches in the private part of the frame, or -1. */
int insn_slot(struct bpf_insn insn, int private_below);

/* Returns false for an operation that is better left to the kernel. */
bool insn_compute(struct bpf_insn insn, __u64 dst, __u64 src, __u64 *result);
bool insn_jumps(struct bpf_insn insn, __u64 dst, __u64 src);

/* The jump with its operands exchanged. */
struct bpf_insn insn_mirrored(struct bpf_insn insn);

/* Makes the jump test the opposite. Returns false if there is no such instruction. */
bool insn_negate(struct bpf_insn *insn);

/* What is known at load time. */
struct value {
	enum {
		VALUE_UNKNOWN,
		VALUE_NUMBER,
		VALUE_MAP,
		VALUE_IN_MAP, /* a pointer into the only entry of an array */
		VALUE_BASE,   /* a pointer into what HINT_BASE has named */
	} kind : 8;
	__u8 bytes; /* in a slot: how many were stored */
	int fd;
	__u64 number; /* or the pointer's offset */
	struct known_bits {
		__u32 mask, bits;
	} low; /* of a value that is otherwise unknown */
};

#define MAX_KNOWN_FIELDS 8

struct facts {
	struct value regs[MAX_BPF_REG];
	struct value slots[FRAME_SLOTS];
	__u64 fields[MAX_KNOWN_FIELDS]; /* each a KNOWN_FIELD(), or 0 */
};

/* Takes in a HINT_FIELD. */
void field_learn(struct facts *facts, struct value field);

/* What is known of a load from the base, and of an ALU op whose operands are not both numbers. */
struct value field_load(const struct facts *facts, __u64 offset, int bytes);
struct value bits_compute(struct bpf_insn insn, struct value dst, struct value src);

/* Whether some bit of @value is known to differ from @number's. */
bool bits_differ(struct value value, __u64 number);

/* Forgets what @other does not confirm. Returns whether there was any. */
bool facts_meet(struct facts *facts, const struct facts *other);

/* For any op but a jump. Returns false if the op does nothing, and can go. */
bool fold_op(const struct input_function *source, int private_below, struct facts *facts,
	     struct op *op);

enum branch {
	BRANCH_NEVER,
	BRANCH_ALWAYS,
	BRANCH_SOMETIMES,
};

enum branch fold_jump(const struct facts *facts, struct bpf_insn *insn);

#define NO_PLACE (-1)

struct web {
	__u32 parent;  /* of a union-find, while the webs are being joined */
	int place;     /* a register, a spill slot, or NO_PLACE */
	bool is_fixed; /* an instruction demands its register */
	bool is_temporary;
	bool is_spilled;
	/* Worked out for each attempt at allocation. */
	__u32 forbidden; /* registers */
	__u64 weight;
	struct web_list {
		__u32 *webs;
		__u32 count;
	} neighbours, copies;
};

struct webs {
	struct web *items;
	__u32 count;
	struct web_list *live_in; /* by block->position */
	int frame_bottom;	  /* the lowest offset that is not a spill's */
};

/* Turns spills and fills into moves, and gives each op its webs. Follows graph_prune(). */
void webs_build(struct graph *graph, struct webs *webs);
void webs_free(struct webs *webs, const struct graph *graph);

__u32 web_new(struct webs *webs);
void web_list_add(struct web_list *list, __u32 web);
