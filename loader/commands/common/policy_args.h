/* The policy that a command line gives, in a file or as limit flags. */
#pragma once

#include "commands/common/command.h"
#include "policy/lists/lists.h"

struct given_policy {
	struct policy *policy;
	struct lists lists;
	bool given; /* otherwise the policy limits nothing */
};

/* Prints the lists' notes, or the error. Returns the exit status. Close @input in any case. */
int given_policy_open(const struct args *args, struct given_policy *input);
void given_policy_close(struct given_policy *input);
