#include <stdlib.h>

#include "commands/command.h"

int suggest_command(const struct args *args)
{
	notice("suggest is not implemented");
	return EXIT_FAILURE;
}
