#include "commands/bans/edit.h"

int ban_command(const struct args *args)
{
	return entries_add(args, args->operands[0], NULL, 1);
}

int unban_command(const struct args *args)
{
	return entries_remove(args, args->operands[0], NULL, 1);
}
