#include "commands/bans/edit.h"

int ban_command(const struct args *args)
{
	return targets_edit(args, args->operands[0], NULL, 1, entries_add);
}

int unban_command(const struct args *args)
{
	return targets_edit(args, args->operands[0], NULL, 1, entries_remove);
}
