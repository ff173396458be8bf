#include <stdlib.h>

#include "commands/command.h"

int top_command(const struct args *args)
{
	notice("top is not implemented");
	return EXIT_FAILURE;
}
