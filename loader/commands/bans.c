#include <stdlib.h>

#include "commands/command.h"

int bans_command(const struct args *args)
{
	notice("bans is not implemented");
	return EXIT_FAILURE;
}
