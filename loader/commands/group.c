#include <stdlib.h>

#include "commands/command.h"

int group_command(const struct args *args)
{
	notice("group is not implemented");
	return EXIT_FAILURE;
}
