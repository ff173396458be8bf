/*
 * Conditional constant propagation. A block of the source is copied for each turn of the unrolled
 * loops around it, so that what differs from turn to turn stays constant in each copy.
 */
#include <errno.h>
#include <search.h>
#include <string.h>

#include "base/util.h"
#include "kernel/specialise/fold.h"
#include "kernel/specialise/insn.h"

#define MAX_LOOP_DEPTH 4
#define ROLLED 0xff

struct place {
	__u32 pc;
	__u32 depth;
	__u8 turns[MAX_LOOP_DEPTH]; /* of each enclosing loop, or ROLLED */
};

struct node {
	struct block block; /* first: the graph owns the node through it */
	struct place place;
	struct facts *facts; /* that hold on every way in */
	struct node *next_due;
	bool due;
};

struct builder {
	const struct source *source;
	struct graph *graph;
	bool *is_target; /* by pc */
	void *nodes;	 /* a search tree */
	struct node *first_due, *last_due;
};

static int compare_nodes(const void *a, const void *b)
{
	return memcmp(&((const struct node *)a)->place, &((const struct node *)b)->place,
		      sizeof(struct place));
}

/* Control can come to @place with @facts. */
static struct block *reach(struct builder *builder, struct place place, const struct facts *facts)
{
	struct node **known =
		tfind(&(struct node){ .place = place }, &builder->nodes, compare_nodes);
	struct node *node = known ? *known : must(calloc(1, sizeof(*node)));
	struct graph *graph = builder->graph;

	if (!known) {
		node->place = place;
		node->facts = memcpy(must(malloc(sizeof(*facts))), facts, sizeof(*facts));
		must(tsearch(node, &builder->nodes, compare_nodes));
		graph->blocks = must(
			reallocarray(graph->blocks, graph->nr_blocks + 1, sizeof(struct block *)));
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

static int follow_loop(struct place *place, enum hint hint, struct value bound)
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

static void append(struct block *block, struct op op)
{
	block->ops = must(reallocarray(block->ops, block->nr_ops + 1, sizeof(op)));
	block->ops[block->nr_ops++] = op;
}

/* Writes the node's block anew. Its last visit is the one with the final facts. */
static int visit(struct builder *builder, struct node *node)
{
	const struct source *source = builder->source;
	struct block *block = &node->block;
	struct facts facts = *node->facts;
	struct place place = node->place;
	int ret = 0;

	*block = (struct block){ .ops = block->ops };
	do {
		struct op op = { source->insns[place.pc], .pc = place.pc };
		enum hint hint = insn_hint(op.insn);

		place.pc++;
		if (op.insn.code == LD_IMM64)
			op.high = source->insns[place.pc++].imm;
		if (hint && hint <= HINT_LOOP_END) {
			ret = follow_loop(&place, hint, facts.regs[op.insn.dst_reg]);
		} else if (hint == HINT_COLD) {
			block->is_cold = true;
		} else if (!hint && insn_is_jump(op.insn)) {
			struct place target = place;
			enum branch branch;

			target.pc += op.insn.off;
			branch = fold_jump(&facts, &op.insn);
			if (branch == BRANCH_ALWAYS)
				place = target;
			if (branch != BRANCH_SOMETIMES)
				break;
			append(block, op);
			block->taken = reach(builder, target, &facts);
		} else if (fold_op(source, builder->graph->private_below, &facts, &op)) {
			append(block, op);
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
static void survey(struct builder *builder)
{
	const struct source *source = builder->source;
	int *private_below = &builder->graph->private_below;

	for (__u32 pc = source->first; pc < source->end; pc++) {
		const struct bpf_insn *insn = &source->insns[pc];

		if (insn_is_jump(*insn) && !insn_hint(*insn))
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
	free(((struct node *)node)->facts);
}

int graph_build(const struct source *source, struct graph *graph)
{
	struct builder builder = { source, graph, must(calloc(source->end + 1, sizeof(bool))) };
	int ret = 0;

	*graph = (struct graph){};
	survey(&builder);
	reach(&builder, (struct place){ source->first }, &(struct facts){});
	while (!ret && builder.first_due) {
		struct node *node = builder.first_due;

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
