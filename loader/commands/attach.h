#pragma once

#include "commands/source.h"

/* All of `attach` that follows the reading of its policy. Returns the exit status. */
int attach_source(const struct args *args, const struct source *source);
