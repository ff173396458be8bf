#include <stdlib.h>

#include "commands/command.h"

int replay_command(const struct args *args)
{
	notice("replay is not implemented");
	return EXIT_FAILURE;
}
