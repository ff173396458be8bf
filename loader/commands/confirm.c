#include <stdio.h>

#include "commands/common/with_instance.h"
#include "kernel/attach/change.h"

static int confirm(const struct args *args, struct instance *inst, struct error *err)
{
	int ret = change_confirm(inst, err);

	if (!ret && args->json)
		print_json(json_pack("{ss sb}", "interface", args->operands[0], "confirmed", true));
	else if (!ret)
		printf("%s: confirmed\n", args->operands[0]);
	return ret;
}

int confirm_command(const struct args *args)
{
	return with_instance(args, args->operands[0], confirm);
}
