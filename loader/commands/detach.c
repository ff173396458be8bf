#include <stdio.h>
#include <stdlib.h>

#include "commands/common/command.h"

int detach_command(const struct args *args)
{
	const char *ifname = args->operands[0];
	struct error err;
	int removed = instance_remove(args->pin_root, ifname, &err);

	if (removed < 0)
		return fail(&err);
	if (args->json)
		print_json(json_pack("{ss sb}", "interface", ifname, "changed", removed));
	else
		printf("%s: %s\n", ifname, removed ? "detached" : "nothing was attached");
	return EXIT_SUCCESS;
}
