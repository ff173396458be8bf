#pragma once

#include "commands/common/command.h"

/* Runs @run on an attached interface, without its lock, and returns the exit status. */
static inline int with_instance(const struct args *args, const char *ifname,
				int (*run)(const struct args *args, const struct instance *inst))
{
	struct instance inst;
	struct error err;
	int status =
		instance_open(args->pin_root, ifname, &inst, &err) ? fail(&err) : run(args, &inst);

	instance_close(&inst);
	return status;
}
