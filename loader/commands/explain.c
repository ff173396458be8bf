#include <stdlib.h>

#include "commands/command.h"

int explain_command(const struct args *args)
{
	notice("explain is not implemented");
	return EXIT_FAILURE;
}
