/*
 * A function's values, free of the registers and spill slots that the compiler gave them. A web
 * joins the definitions and the uses that must share a place.
 */
#pragma once

#include "kernel/specialise/graph.h"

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
