/* Running the operator's command once. All of this waits, so it is for a job. */
#pragma once

#include "policy/policy.h"

/*
 * Gives it @line on its standard input, and ends it and its process group at the time limit, or a
 * moment after SIGTERM. With no @line it only tries whether the command could be started.
 */
int hook_run(const struct notify_section *section, const char *line, struct error *err);
