/* The policy that a command line gives, in a file or as limit flags. */
#pragma once

#include "commands/common/command.h"
#include "policy/lists/lists.h"

struct source {
	struct policy *policy;
	struct lists lists;
	bool given; /* otherwise the policy limits nothing */
};

/* Prints the lists' notes, or the error. Returns the exit status. Close @source in any case. */
int source_open(const struct args *args, struct source *source);
void source_close(struct source *source);
