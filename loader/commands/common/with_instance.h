#pragma once

#include <errno.h>

#include "commands/common/command.h"

/* Returns an exit status, or a negative errno with @err set. -ERESTART asks for another try. */
typedef int instance_command(const struct args *args, struct instance *inst, struct error *err);

/* Runs @run on an attached interface, without its lock, and returns the exit status. */
static inline int with_instance(const struct args *args, const char *ifname, instance_command *run)
{
	struct instance inst;
	struct error err;
	int ret;

	do {
		ret = instance_open(args->pin_root, ifname, &inst, &err) ?: run(args, &inst, &err);
		instance_close(&inst);
	} while (ret == -ERESTART);
	return ret < 0 ? fail(&err) : ret;
}
