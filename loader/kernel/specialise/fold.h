/* Running one instruction on what is known at load time, and rewriting it with that knowledge. */
#pragma once

#include "kernel/specialise/graph.h"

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
};

struct facts {
	struct value regs[MAX_BPF_REG];
	struct value slots[FRAME_SLOTS];
};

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
