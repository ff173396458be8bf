#pragma once

#include "commands/common/policy_args.h"

enum attacher {
	BY_OPERATOR,
	BY_START, /* of the service */
	BY_RELOAD,
};

/*
 * All of `attach` that follows the reading of its policy. Returns the exit status. At the start
 * that is EXIT_STAND_IN if attaching would confirm a change.
 */
int attach_policy(const struct args *args, const struct given_policy *input, enum attacher by);
