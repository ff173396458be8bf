/*
 * Folds `rA = rB; rA += 8; rC = *(rA + 4)` to `rC = *(rB + 12)`. The compiler would have, had it
 * known the index that unrolling has now made a constant.
 */
#include <stdint.h>

#include "kernel/specialise/graph.h"
#include "kernel/specialise/insn.h"

/* Registers with one origin differ by a known amount. An origin is the op that made a value. */
struct offset {
	__u32 origin;
	__s64 amount;
};

/* The register nearest to the origin of @reg, which is the likeliest to be live anyway. */
static __u8 best_base(const struct offset *regs, __u8 reg)
{
	__u8 best = reg;

	/* Not the frame pointer: that would move accesses into the private part's reckoning. */
	for (__u8 other = 0; other < BPF_REG_10; other++) {
		if (regs[other].origin == regs[reg].origin && regs[other].amount >= 0 &&
		    regs[other].amount < regs[best].amount)
			best = other;
	}
	return best;
}

static void rebase(const struct offset *regs, struct bpf_insn *insn)
{
	bool loads = BPF_CLASS(insn->code) == BPF_LDX;
	__u8 reg = loads ? insn->src_reg : insn->dst_reg, base = best_base(regs, reg);
	__s64 offset = insn->off + regs[reg].amount - regs[base].amount;

	if (offset > INT16_MAX)
		return;
	insn->off = (__s16)offset;
	if (loads)
		insn->src_reg = base;
	else
		insn->dst_reg = base;
}

static void fold_block(struct block *block)
{
	struct offset regs[MAX_BPF_REG];
	__u32 origins = 0;

	for (int reg = 0; reg < MAX_BPF_REG; reg++)
		regs[reg] = (struct offset){ origins++ };
	for (struct op *op = block->ops; op < block->ops + block->nr_ops; op++) {
		struct bpf_insn *insn = &op->insn;

		if (insn->code == (BPF_ALU64 | BPF_MOV | BPF_X)) {
			regs[insn->dst_reg] = regs[insn->src_reg];
		} else if (insn->code == (BPF_ALU64 | BPF_ADD | BPF_K)) {
			regs[insn->dst_reg].amount += insn->imm;
		} else {
			if (insn_is_access(*insn))
				rebase(regs, insn);
			for (int reg = 0; reg < BPF_REG_10; reg++)
				if (insn_clobbers(*insn) >> reg & 1)
					regs[reg] = (struct offset){ origins++ };
		}
	}
}

void graph_fold_addresses(struct graph *graph)
{
	for (size_t i = 0; i < graph->nr_blocks; i++)
		fold_block(graph->blocks[i]);
}
