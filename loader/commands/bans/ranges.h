/* Sets of addresses, and those that a command is given. */
#pragma once

#include "commands/common/command.h"

struct ranges {
	struct range *items; /* free it */
	size_t count;
};

void ranges_add(struct ranges *ranges, const struct range *range);

/* Sorts them and joins those that touch, which the questions below rely on. */
void ranges_merge(struct ranges *ranges);
bool ranges_contain(const struct ranges *ranges, const struct range *range);
bool ranges_overlap(const struct ranges *ranges, const struct range *range);

/* Moves what lies in private, shared and link-local ranges to @locals. */
void ranges_take_locals(struct ranges *ranges, struct ranges *locals);

/* Takes the widest prefix off the front of @range. Returns whether anything is left. */
bool range_take_prefix(struct range *range, struct prefix *prefix);

struct targets {
	struct ranges typed; /* a single NAT64 address is here as the IPv4 one that it holds */
	struct ranges nat64; /* and here as it was typed */
	struct ranges read;  /* with --from */
};

/*
 * Reads the operands from @first on, and --from. Returns an exit status, having said why if it is
 * not 0. Free @targets whatever it returns.
 */
int targets_read(const struct args *args, int first, struct targets *targets);
void targets_free(struct targets *targets);
