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
	int ret = instance_open(args->pin_root, ifname, &inst, &err);
	bool confirmed = !ret && change_confirm(&inst);

	/* Whoever confirms believes that their change is running, and it may have been undone. */
	if (!ret && !confirmed)
		ret = error_set(&err, -ENOENT,
				"%s: no change is waiting: it was undone when its time ran out, or "
				"is already confirmed; see 'xdplimit show %s'",
				ifname, ifname);
	instance_close(&inst);
	if (ret)
		return fail(&err);
	if (args->json)
		print_json(json_pack("{ss sb}", "interface", ifname, "confirmed", true));
	else
		printf("%s: confirmed\n", ifname);
	return EXIT_SUCCESS;
}
