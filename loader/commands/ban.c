#include <stdlib.h>

#include "commands/command.h"

int ban_command(const struct args *args)
{
	notice("ban is not implemented");
	return EXIT_FAILURE;
}

int unban_command(const struct args *args)
{
	notice("unban is not implemented");
	return EXIT_FAILURE;
}
