/* From a graph back to a row of instructions, with the usual path straight. */
#include "base/util.h"
#include "kernel/specialise/internal.h"

#define UNPLACED (-1)

struct jump {
	size_t at;
	struct block *target;
};

struct emitter {
	struct op *ops; /* the second half of a 64-bit immediate has an entry too */
	size_t nr_ops;
	struct jump *jumps;
	size_t nr_jumps;
};

static void put_insn(struct emitter *out, const struct op *op, struct bpf_insn insn)
{
	out->ops[out->nr_ops++] = (struct op){ insn, .pc = op->pc };
}

static bool is_idle(struct bpf_insn insn)
{
	return insn_hint(insn) == HINT_KEEP || (insn.code == MOVE && insn.dst_reg == insn.src_reg);
}

/* Allocation may have left a block nothing but idle moves, and then it is only a jump. */
static struct block *past_idle(struct block *block)
{
	for (;; block = block->next)
		for (__u32 i = 0; i < block->nr_ops; i++)
			if (!is_idle(block->ops[i].insn))
				return block;
}

static void put(struct emitter *out, const struct op *op)
{
	struct bpf_insn insn = op->insn;
	__u8 dst = insn.dst_reg;

	if (insn.code == (BPF_ALU64 | OP_CLAMP)) {
		struct op *test = &out->ops[out->nr_ops];

		put_insn(out, op, (struct bpf_insn){ BPF_JMP | BPF_JLT, dst, .imm = insn.imm });
		put_insn(out, op, (struct bpf_insn){ BPF_ALU64 | BPF_MOV, dst });
		test->target = out->nr_ops;
	} else if (insn.code == (BPF_ALU64 | OP_LEA | BPF_X)) {
		put_insn(out, op, (struct bpf_insn){ MOVE, dst, insn.src_reg });
		put_insn(out, op, (struct bpf_insn){ BPF_ALU64 | BPF_ADD, dst, .imm = insn.imm });
	} else if (!is_idle(insn)) {
		put_insn(out, op, insn);
	}
	if (insn.code == LD_IMM64)
		put_insn(out, op, (struct bpf_insn){ .imm = op->high });
}

static void put_jump(struct emitter *out, struct op op, struct block *target)
{
	out->jumps[out->nr_jumps++] = (struct jump){ out->nr_ops, past_idle(target) };
	out->ops[out->nr_ops++] = op;
}

static bool prefers_taken(const struct block *block)
{
	if (block->next_is_cold != block->taken_is_cold)
		return block->next_is_cold;
	return block->next->position != UNPLACED;
}

/* Places @block, and as many as can follow it without a jump. */
static void put_trace(struct emitter *out, struct block *block)
{
	for (; block && block->position == UNPLACED; block = block->next) {
		__u32 straight = block->nr_ops - !!block->taken;

		block->position = (int)out->nr_ops;
		for (__u32 i = 0; i < straight; i++)
			put(out, &block->ops[i]);
		if (!block->taken)
			continue;
		if (prefers_taken(block) && insn_negate(&block->ops[straight].insn)) {
			struct block *next = block->taken;

			block->taken = block->next;
			block->next = next;
		}
		put_jump(out, block->ops[straight], block->taken);
	}
	if (block)
		put_jump(out,
			 (struct op){ { BPF_JMP | BPF_JA }, .pc = out->ops[out->nr_ops - 1].pc },
			 block);
}

struct op *graph_emit(const struct graph *graph, size_t *count)
{
	struct emitter out = {};
	size_t room = 1;

	/* An op becomes at most two instructions, and a block may end in one more jump. */
	for (size_t i = 0; i < graph->nr_blocks; i++) {
		graph->blocks[i]->position = UNPLACED;
		room += 2 * graph->blocks[i]->nr_ops + 1;
	}
	out.ops = must(calloc(room, sizeof(*out.ops)));
	out.jumps = must(calloc(2 * graph->nr_blocks + 1, sizeof(*out.jumps)));

	put_trace(&out, graph->blocks[0]);
	for (size_t i = 0; i < out.nr_jumps; i++) {
		struct block *target = out.jumps[i].target;

		if (target->position == UNPLACED)
			put_trace(&out, target);
		out.ops[out.jumps[i].at].target = target->position;
	}
	free(out.jumps);
	*count = out.nr_ops;
	return out.ops;
}
