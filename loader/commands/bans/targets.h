/* The addresses that a command is given, and its terms for them. */
#pragma once

#include "commands/common/command.h"
#include "policy/lists/ranges.h"

struct targets {
	struct ranges typed; /* a single NAT64 address is here as the IPv4 one that it holds */
	struct ranges nat64; /* and here as it was typed */
	struct ranges read;  /* with --from */
	const char *group;   /* NULL for bans */
	struct ports ports;
	__u64 for_ms;
};

typedef int targets_editor(const struct args *args, struct instance *inst, struct targets *targets,
			   struct error *err);

/* Gives @edit the operands from @first on, and --from. Returns the exit status. */
int targets_edit(const struct args *args, const char *ifname, const char *group, int first,
		 targets_editor *edit);
