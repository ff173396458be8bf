/* Dead code elimination, by the liveness of registers and of spills. */
#include <string.h>

#include "kernel/specialise/graph.h"
#include "kernel/specialise/insn.h"

/* What an op does. Unless it has a side effect, it is dead if all that it writes is. */
struct effect {
	struct liveness reads, writes;
	bool stays;
};

static struct effect effect_of_call(struct bpf_insn insn)
{
	struct effect effect = { .writes = { CALLER_SAVED } };
	int helper = insn.src_reg ? BPF_FUNC_unspec : insn.imm;

	if (helper == BPF_FUNC_map_lookup_elem)
		effect.reads.regs = REG(BPF_REG_1) | REG(BPF_REG_2);
	else if (helper != BPF_FUNC_jiffies64 && helper != BPF_FUNC_ktime_get_ns)
		effect = (struct effect){ { CALLER_SAVED & ~REG(BPF_REG_0) }, effect.writes, true };
	return effect;
}

static struct effect effect_of_access(struct bpf_insn insn, int private_below)
{
	int slot = insn_slot(insn, private_below), bytes = insn_bytes(insn);
	unsigned __int128 slots = slot < 0 ? 0 : (unsigned __int128)(bytes == 8 ? 3 : 1) << slot;
	__u32 dst = REG(insn.dst_reg), src = REG(insn.src_reg);

	if (BPF_CLASS(insn.code) == BPF_LDX)
		return (struct effect){ { src, slots }, { dst } };
	if (insn_is_atomic(insn) && insn.imm == BPF_CMPXCHG)
		return (struct effect){ { dst | src | REG(BPF_REG_0), slots }, .stays = true };
	if (insn_is_atomic(insn))
		return (struct effect){ { dst | src, slots }, .stays = true };
	return (struct effect){ { BPF_CLASS(insn.code) == BPF_STX ? dst | src : dst,
				  bytes < SLOT_BYTES ? slots : 0 },
				{ 0, slots },
				!slots };
}

static struct effect effect_of(struct bpf_insn insn, int private_below)
{
	__u32 dst = REG(insn.dst_reg), src = insn_has_src(insn) ? REG(insn.src_reg) : 0;

	if (insn_is_call(insn))
		return effect_of_call(insn);
	if (insn_is_exit(insn))
		return (struct effect){ { REG(BPF_REG_0) }, .stays = true };
	if (insn_is_jump(insn))
		return (struct effect){ { dst | src }, .stays = true };
	if (insn_is_alu(insn))
		return (struct effect){ { BPF_OP(insn.code) == BPF_MOV ? src : dst | src },
					{ dst } };
	if (insn.code == LD_IMM64)
		return (struct effect){ .writes = { dst } };
	return effect_of_access(insn, private_below);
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
		struct effect effect = effect_of(block->ops[i].insn, private_below);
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
