/* The addresses that a command is given. */
#pragma once

#include "commands/common/command.h"
#include "policy/lists/ranges.h"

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
