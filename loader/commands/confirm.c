#include <stdlib.h>

#include "commands/command.h"

int confirm_command(const struct args *args)
{
	notice("confirm is not implemented");
	return EXIT_FAILURE;
}
