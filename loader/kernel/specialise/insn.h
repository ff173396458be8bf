/* What a BPF instruction is, and what it computes. Covers the instruction set v3. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include "kernel/specialise/graph.h"
#include "maps/hints.h"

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
