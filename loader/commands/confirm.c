#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "commands/common/command.h"
#include "kernel/attach/change.h"

int confirm_command(const struct args *args)
{
	const char *ifname = args->operands[0];
	struct instance inst;
	struct error err;
	int ret;

	do {
		ret = instance_open(args->pin_root, ifname, &inst, &err)
			      ?: change_confirm(&inst, &err);
		instance_close(&inst);
	} while (ret == -ERESTART);
	if (ret)
		return fail(&err);
	if (args->json)
		print_json(json_pack("{ss sb}", "interface", ifname, "confirmed", true));
	else
		printf("%s: confirmed\n", ifname);
	return EXIT_SUCCESS;
}
