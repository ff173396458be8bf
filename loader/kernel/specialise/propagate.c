/*
 * Conditional constant propagation. A block of the source is copied for each turn of the unrolled
 * loops around it, so that what differs from turn to turn stays constant in each copy.
 */
#include <errno.h>
#include <search.h>
#include <string.h>

#include "base/util.h"
#include "kernel/specialise/internal.h"

#define MAX_LOOP_DEPTH 8
#define ROLLED 0xff

struct program_point {
	__u32 pc;
	__u32 depth;
	__u8 turns[MAX_LOOP_DEPTH]; /* of each enclosing loop, or ROLLED */
};

struct graph_node {
	struct block block; /* first: the graph owns the node through it */
	struct program_point place;
	struct facts *facts; /* that hold on every way in */
	struct graph_node *next_due;
	bool due;
};

struct graph_builder {
	const struct input_function *source;
	struct graph *graph;
	bool *is_target; /* by pc */
	void *nodes;	 /* a search tree */
	struct graph_node *first_due, *last_due;
};

static int compare_nodes(const void *a, const void *b)
{
	return memcmp(&((const struct graph_node *)a)->place,
		      &((const struct graph_node *)b)->place, sizeof(struct program_point));
}

/* Control can come to @place with @facts. */
static struct block *reach(struct graph_builder *builder, struct program_point place,
			   const struct facts *facts)
{
	struct graph_node **known =
		tfind(&(struct graph_node){ .place = place }, &builder->nodes, compare_nodes);
	struct graph_node *node = known ? *known : must(calloc(1, sizeof(*node)));
	struct graph *graph = builder->graph;

	if (!known) {
		node->place = place;
		node->facts = memcpy(must(malloc(sizeof(*facts))), facts, sizeof(*facts));
		must(tsearch(node, &builder->nodes, compare_nodes));
		graph->blocks = array_grow(graph->blocks, graph->nr_blocks, sizeof(struct block *));
		graph->blocks[graph->nr_blocks++] = &node->block;
	}
	if ((!known || facts_meet(node->facts, facts)) && !node->due) {
		node->due = true;
		node->next_due = NULL;
		*(builder->first_due ? &builder->last_due->next_due : &builder->first_due) = node;
		builder->last_due = node;
	}
	return &node->block;
}

static int follow_loop(struct program_point *place, enum hint hint, struct value bound)
{
	__u8 *turn;

	if (place->depth == (hint == HINT_LOOP_BEGIN ? MAX_LOOP_DEPTH : 0))
		return -ELOOP;
	if (hint == HINT_LOOP_BEGIN) {
		place->turns[place->depth++] = bound.kind == VALUE_NUMBER ? 0 : ROLLED;
		return 0;
	}
	turn = &place->turns[place->depth - 1];
	if (hint == HINT_LOOP_END) {
		*turn = 0;
		place->depth--;
	} else if (*turn != ROLLED && ++*turn == ROLLED) {
		return -ELOOP;
	}
	return 0;
}

static __u32 nr_args_of(const struct input_function *source, const struct op *call)
{
	if (call->insn.src_reg == BPF_PSEUDO_CALL)
		return source->nr_args[call->pc + 1 + call->insn.imm];
	switch (call->insn.imm) {
	case BPF_FUNC_get_smp_processor_id:
	case BPF_FUNC_jiffies64:
	case BPF_FUNC_ktime_get_ns:
		return 0;
	case BPF_FUNC_map_lookup_elem:
		return 2;
	case BPF_FUNC_redirect_map:
		return 3;
	default:
		return MAX_ARGS;
	}
}

/* Whether `if rN < bound goto +1; rN = 0` begins here. */
static bool is_clamp(const struct bpf_insn *insn)
{
	return insn->code == (BPF_JMP | BPF_JLT | BPF_K) && insn->off == 1 &&
	       insn[1].code == (BPF_ALU64 | BPF_MOV | BPF_K) && insn[1].dst_reg == insn->dst_reg &&
	       !insn[1].imm;
}

/* Reads the op at *pc, and moves that on. */
static struct op fetch(const struct input_function *source, __u32 *pc)
{
	const struct bpf_insn *insn = &source->insns[*pc];
	struct op op = { *insn, .pc = *pc };

	*pc += insn->code == LD_IMM64 || is_clamp(insn) ? 2 : 1;
	if (insn->code == LD_IMM64)
		op.high = insn[1].imm;
	else if (is_clamp(insn))
		op.insn =
			(struct bpf_insn){ BPF_ALU64 | OP_CLAMP, insn->dst_reg, .imm = insn->imm };
	else if (insn_is_call(*insn))
		op.nr_args = nr_args_of(source, &op);
	return op;
}

/* Writes the node's block anew. Its last visit is the one with the final facts. */
static int visit(struct graph_builder *builder, struct graph_node *node)
{
	const struct input_function *source = builder->source;
	struct block *block = &node->block;
	struct facts facts = *node->facts;
	struct program_point place = node->place;
	int ret = 0;

	*block = (struct block){ .ops = block->ops };
	do {
		struct op op = fetch(source, &place.pc);
		enum hint hint = insn_hint(op.insn);

		builder->graph->has_base |= hint == HINT_BASE;
		if (hint && hint <= HINT_LOOP_END) {
			ret = follow_loop(&place, hint, facts.regs[op.insn.dst_reg]);
		} else if (hint == HINT_COLD) {
			block->is_cold = true;
		} else if (!hint && insn_is_jump(op.insn)) {
			struct program_point target = place;
			enum branch branch;

			target.pc += op.insn.off;
			branch = fold_jump(&facts, &op.insn);
			if (branch == BRANCH_ALWAYS)
				place = target;
			if (branch != BRANCH_SOMETIMES)
				break;
			block_append(block, op);
			block->taken = reach(builder, target, &facts);
		} else if (fold_op(source, builder->graph->private_below, &facts, &op)) {
			block_append(block, op);
		}
		if (insn_is_exit(op.insn))
			return 0;
	} while (!ret && !block->taken && !builder->is_target[place.pc]);
	if (!ret)
		block->next = reach(builder, place, &facts);
	return ret;
}

/*
 * The compiler takes a local's address as `rN = r10; rN += offset`, and puts its spills beyond
 * all of the locals.
 */
static void survey(struct graph_builder *builder)
{
	const struct input_function *source = builder->source;
	int *private_below = &builder->graph->private_below;

	for (__u32 pc = source->first; pc < source->end; pc++) {
		const struct bpf_insn *insn = &source->insns[pc];

		if (insn_is_jump(*insn) && !insn_hint(*insn) && !is_clamp(insn))
			builder->is_target[pc + 1 + insn->off] = true;
		if (!insn_is_alu(*insn) || !insn_has_src(*insn) || insn->src_reg != BPF_REG_10)
			continue;
		if (insn[1].code == (BPF_ALU64 | BPF_ADD) && insn[1].dst_reg == insn->dst_reg)
			*private_below = MIN(*private_below, insn[1].imm);
		else
			*private_below = -FRAME_BYTES;
	}
}

static void free_facts(void *node)
{
	free(((struct graph_node *)node)->facts);
}

static bool knows_every_insn(const struct input_function *source)
{
	for (__u32 pc = source->first; pc < source->end; pc++) {
		if (!insn_is_known(source->insns[pc]))
			return false;
		if (source->insns[pc].code == LD_IMM64)
			pc++;
	}
	return true;
}

int graph_build(const struct input_function *source, struct graph *graph)
{
	struct graph_builder builder = { source, graph };
	int ret = 0;

	*graph = (struct graph){};
	if (!knows_every_insn(source))
		return -EILSEQ;
	builder.is_target = must(calloc(source->end + 1, sizeof(bool)));
	survey(&builder);
	reach(&builder, (struct program_point){ source->first }, &(struct facts){});
	while (!ret && builder.first_due) {
		struct graph_node *node = builder.first_due;

		builder.first_due = node->next_due;
		node->due = false;
		ret = visit(&builder, node);
	}
	tdestroy(builder.nodes, free_facts);
	free(builder.is_target);
	return ret;
}

void graph_free(struct graph *graph)
{
	for (size_t i = 0; i < graph->nr_blocks; i++) {
		free(graph->blocks[i]->ops);
		free(graph->blocks[i]);
	}
	free(graph->blocks);
}
