/*
 * A function's values, free of the registers and spill slots that the compiler gave them. A web
 * joins the definitions and the uses that must share a place.
 */
#include "base/util.h"
#include "kernel/specialise/internal.h"

/* A location is a register, or one of these. */
#define FIRST_SLOT_LOCATION (BASE_REG + 1)
#define LOCATIONS (FIRST_SLOT_LOCATION + FRAME_SLOTS)

struct weaver {
	struct webs *webs;
	int private_below;
	bool stays[FRAME_SLOTS]; /* in memory, since it is not accessed as one register's worth */
	__u32 (*at_entry)[LOCATIONS]; /* of each block */
};

void web_list_add(struct web_list *list, __u32 web)
{
	list->webs = array_grow(list->webs, list->count, sizeof(web));
	list->webs[list->count++] = web;
}

__u32 web_new(struct webs *webs)
{
	webs->items = array_grow(webs->items, webs->count, sizeof(*webs->items));
	webs->items[webs->count] = (struct web){ webs->count, NO_PLACE };
	return webs->count++;
}

static __u32 web_find(const struct webs *webs, __u32 web)
{
	while (webs->items[web].parent != web)
		web = webs->items[web].parent = webs->items[webs->items[web].parent].parent;
	return web;
}

static void web_fix(const struct webs *webs, __u32 web, int reg)
{
	struct web *root = &webs->items[web_find(webs, web)];

	root->is_fixed = true;
	root->place = reg;
}

static void webs_join(const struct webs *webs, __u32 a, __u32 b)
{
	a = web_find(webs, a);
	b = web_find(webs, b);
	webs->items[a].parent = b;
	if (webs->items[a].is_fixed)
		web_fix(webs, b, webs->items[a].place);
}

static void find_irregular_slots(const struct graph *graph, struct weaver *weaver)
{
	__u8 sizes[FRAME_SLOTS] = {};

	for_each_op(graph, op) {
		int slot = insn_slot(op->insn, graph->private_below);

		if (slot >= 0)
			sizes[slot] |= insn_is_atomic(op->insn) ? 1 : insn_bytes(op->insn);
	}
	weaver->webs->frame_bottom = graph->private_below;
	for (int slot = FRAME_SLOTS - 2; slot >= 0; slot -= 2) {
		if (!((sizes[slot] | sizes[slot + 1]) & 3) && !(sizes[slot] & 8 && sizes[slot + 1]))
			continue;
		weaver->stays[slot] = weaver->stays[slot + 1] = true;
		weaver->webs->frame_bottom = slot * SLOT_BYTES - FRAME_BYTES;
	}
}

/* Sets op->dst and op->src to locations. */
static void locate(const struct weaver *weaver, struct op *op)
{
	struct bpf_insn insn = op->insn;
	int slot = insn_slot(insn, weaver->private_below);
	__u8 class = insn_bytes(insn) == 8 ? BPF_ALU64 : BPF_ALU;

	op->dst = insn.dst_reg;
	op->src = insn.src_reg;
	if (slot < 0 || weaver->stays[slot])
		return;
	if (BPF_CLASS(insn.code) == BPF_LDX) {
		op->insn = (struct bpf_insn){ class | BPF_MOV | BPF_X };
		op->src = FIRST_SLOT_LOCATION + slot;
	} else {
		op->insn = BPF_CLASS(insn.code) == BPF_STX
				   ? (struct bpf_insn){ MOVE }
				   : (struct bpf_insn){ BPF_ALU64 | BPF_MOV, .imm = insn.imm };
		op->dst = FIRST_SLOT_LOCATION + slot;
	}
}

/* An op that emits nothing, and demands that the value in @reg be there. */
static void pin(const struct weaver *weaver, struct block *block, __u32 pc, const __u32 *current,
		int reg)
{
	web_fix(weaver->webs, current[reg], reg);
	block_append(block, (struct op){ { BPF_JMP | BPF_JEQ, .imm = HINT_KEEP },
					 .pc = pc,
					 .dst = current[reg] });
}

static void weave_op(const struct weaver *weaver, struct block *block, struct op op, __u32 *current)
{
	struct operands operands;
	__u32 dst;

	locate(weaver, &op);
	operands = insn_operands(op.insn);
	for (__u32 arg = 1; insn_is_call(op.insn) && arg <= op.nr_args; arg++)
		pin(weaver, block, op.pc, current, arg);
	dst = op.dst;
	op.src = operands.reads_src ? current[op.src] : 0;
	if (operands.writes_dst && !operands.reads_dst)
		current[dst] = web_new(weaver->webs);
	op.dst = current[dst];
	if (insn_is_call(op.insn) || insn_is_exit(op.insn))
		web_fix(weaver->webs, op.dst, BPF_REG_0);
	block_append(block, op);
	if (insn_is_atomic(op.insn) && op.insn.imm == BPF_CMPXCHG)
		pin(weaver, block, op.pc, current, BPF_REG_0);
}

static bool is_live(const struct weaver *weaver, const struct block *block, int location)
{
	int slot = location - FIRST_SLOT_LOCATION;

	if (slot < 0)
		return location != BPF_REG_10 && block->live_in.regs & REG(location);
	return !weaver->stays[slot] && block->live_in.slots >> slot & 1;
}

static void weave_block(const struct weaver *weaver, struct block *block)
{
	const struct block *successors[] = { block->next, block->taken };
	struct op *ops = block->ops, *end = ops ? ops + block->nr_ops : NULL;
	__u32 current[LOCATIONS];

	for (int i = 0; i < LOCATIONS; i++)
		current[i] = weaver->at_entry[block->position][i];
	block->ops = NULL;
	block->nr_ops = 0;
	for (const struct op *op = ops; op < end; op++)
		weave_op(weaver, block, *op, current);
	free(ops);
	for (int i = 0; i < 2 && successors[i]; i++) {
		const __u32 *wanted = weaver->at_entry[successors[i]->position];

		for (int location = 0; location < LOCATIONS; location++)
			if (wanted[location] && current[location])
				webs_join(weaver->webs, wanted[location], current[location]);
	}
}

/* Web 0 is the frame pointer's, and stands in for operands that an op does not have. */
void webs_build(struct graph *graph, struct webs *webs)
{
	struct weaver weaver = { webs, graph->private_below };

	*webs = (struct webs){ .live_in = must(calloc(graph->nr_blocks, sizeof(*webs->live_in))) };
	weaver.at_entry = must(calloc(graph->nr_blocks, sizeof(*weaver.at_entry)));
	web_fix(webs, web_new(webs), BPF_REG_10);
	find_irregular_slots(graph, &weaver);
	for (size_t i = 0; i < graph->nr_blocks; i++) {
		graph->blocks[i]->position = (int)i;
		for (int location = 0; location < LOCATIONS; location++) {
			if (!is_live(&weaver, graph->blocks[i], location))
				continue;
			weaver.at_entry[i][location] = web_new(webs);
			web_list_add(&webs->live_in[i], weaver.at_entry[i][location]);
		}
	}
	for (int arg = BPF_REG_1; arg <= BPF_REG_5; arg++)
		if (weaver.at_entry[0][arg])
			web_fix(webs, weaver.at_entry[0][arg], arg);
	for (size_t i = 0; i < graph->nr_blocks; i++)
		weave_block(&weaver, graph->blocks[i]);

	for_each_op(graph, op) {
		op->dst = web_find(webs, op->dst);
		op->src = web_find(webs, op->src);
	}
	for (size_t i = 0; i < graph->nr_blocks; i++)
		for (__u32 at = 0; at < webs->live_in[i].count; at++)
			webs->live_in[i].webs[at] = web_find(webs, webs->live_in[i].webs[at]);
	free(weaver.at_entry);
}

void webs_free(struct webs *webs, const struct graph *graph)
{
	for (__u32 i = 0; i < webs->count; i++) {
		free(webs->items[i].neighbours.webs);
		free(webs->items[i].copies.webs);
	}
	for (size_t i = 0; i < graph->nr_blocks; i++)
		free(webs->live_in[i].webs);
	free(webs->live_in);
	free(webs->items);
}
