#pragma once

#include "commands/common/policy_args.h"

/* All of `attach` that follows the reading of its policy. Returns the exit status. */
int attach_policy(const struct args *args, const struct given_policy *input);

struct change;

/* Warns if the change has left a service behind. */
void warn_about_service(const struct change *change, const char *ifname);
