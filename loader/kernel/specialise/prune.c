/* Dead code elimination, by the liveness of registers and of spills. */
#include <string.h>

#include "kernel/specialise/internal.h"

/* What an op does. Unless it has a side effect, it is dead if all that it writes is. */
struct effect {
	struct liveness reads, writes;
	bool stays;
};

static struct effect effect_of_call(const struct op *op)
{
	int helper = op->insn.src_reg ? BPF_FUNC_unspec : op->insn.imm;

	return (struct effect){ { (REG(op->nr_args) - 1) << BPF_REG_1 },
				{ CALLER_SAVED },
				helper != BPF_FUNC_map_lookup_elem &&
					helper != BPF_FUNC_jiffies64 };
}

static struct effect effect_of(const struct op *op, int private_below)
{
	struct bpf_insn insn = op->insn;
	struct operands operands = insn_operands(insn);
	int slot = insn_slot(insn, private_below);
	unsigned __int128 slots =
		slot < 0 ? 0 : (unsigned __int128)(insn_bytes(insn) == 8 ? 3 : 1) << slot;
	struct effect effect = {
		{ operands.reads_dst << insn.dst_reg | operands.reads_src << insn.src_reg },
		{ operands.writes_dst << insn.dst_reg },
	};

	if (insn_is_call(insn))
		return effect_of_call(op);
	if (insn_is_atomic(insn) && insn.imm == BPF_CMPXCHG)
		effect.reads.regs |= REG(BPF_REG_0);
	if (BPF_CLASS(insn.code) == BPF_LDX || insn_is_atomic(insn) ||
	    insn_bytes(insn) < SLOT_BYTES)
		effect.reads.slots = slots;
	if (BPF_CLASS(insn.code) != BPF_LDX)
		effect.writes.slots = slots;
	effect.stays = insn_hint(insn) || insn_is_atomic(insn) || (!operands.writes_dst && !slots);
	return effect;
}

/* Returns what is live before the block. If @deletes, its dead ops go. */
static struct liveness walk_back(struct block *block, int private_below, bool deletes)
{
	struct liveness live = block->next ? block->next->live_in : (struct liveness){};
	__u32 kept = block->nr_ops;

	if (block->taken) {
		live.regs |= block->taken->live_in.regs;
		live.slots |= block->taken->live_in.slots;
	}
	for (__u32 i = block->nr_ops; i-- > 0;) {
		struct effect effect = effect_of(&block->ops[i], private_below);
		/* A call clobbers its arguments, but only r0 holds a result. */
		__u32 results =
			insn_is_call(block->ops[i].insn) ? REG(BPF_REG_0) : effect.writes.regs;

		if (!effect.stays && !(results & live.regs) && !(effect.writes.slots & live.slots))
			continue;
		live.regs = (live.regs & ~effect.writes.regs) | effect.reads.regs;
		live.slots = (live.slots & ~effect.writes.slots) | effect.reads.slots;
		if (deletes)
			block->ops[--kept] = block->ops[i];
	}
	if (deletes && kept) {
		block->nr_ops -= kept;
		memmove(block->ops, block->ops + kept, block->nr_ops * sizeof(*block->ops));
	}
	return live;
}

static void delete_dead_ops(struct graph *graph)
{
	bool changed = true;

	for (size_t i = 0; i < graph->nr_blocks; i++)
		graph->blocks[i]->live_in = (struct liveness){};
	while (changed) {
		changed = false;
		for (size_t i = graph->nr_blocks; i-- > 0;) {
			struct block *block = graph->blocks[i];
			struct liveness live = walk_back(block, graph->private_below, false);

			changed |= live.regs != block->live_in.regs ||
				   live.slots != block->live_in.slots;
			block->live_in = live;
		}
	}
	for (size_t i = 0; i < graph->nr_blocks; i++)
		walk_back(graph->blocks[i], graph->private_below, true);
}

/* Sets *is_cold if the way there is. */
static struct block *past_empty(struct block *block, bool *is_cold)
{
	for (; block && !block->nr_ops; block = block->next)
		*is_cold |= block->is_cold;
	*is_cold |= block && block->is_cold;
	return block;
}

/* Returns whether a jump went, which may leave more ops dead. */
static bool delete_idle_jumps(struct graph *graph)
{
	bool deleted = false;

	for (size_t i = graph->nr_blocks; i-- > 0;) {
		struct block *block = graph->blocks[i];

		block->next = past_empty(block->next, &block->next_is_cold);
		block->taken = past_empty(block->taken, &block->taken_is_cold);
		if (block->taken && block->taken == block->next) {
			block->taken = NULL;
			block->nr_ops--;
			deleted = true;
		}
	}
	return deleted;
}

void graph_prune(struct graph *graph)
{
	do
		delete_dead_ops(graph);
	while (delete_idle_jumps(graph));
}
