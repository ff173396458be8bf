#include <stdlib.h>

#include "commands/command.h"

int check_command(const struct args *args)
{
	notice("check is not implemented");
	return EXIT_FAILURE;
}
