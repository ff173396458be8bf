#include <stdlib.h>

#include "commands/command.h"

int show_command(const struct args *args)
{
	notice("show is not implemented");
	return EXIT_FAILURE;
}
