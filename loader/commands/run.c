#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "commands/attach.h"
#include "service/services.h"
#include "service/worker.h"

struct runner {
	struct args args;
	int status; /* of the last attach */
};

static bool attach_file(struct daemon *daemon, void *context)
{
	struct runner *runner = context;
	struct given_policy input;
	struct error err;

	runner->status = given_policy_open(&runner->args, &input);
	if (!runner->status && daemon_check(daemon, input.policy, &err))
		runner->status = fail(&err);
	runner->status = runner->status ?: attach_policy(&runner->args, &input);
	given_policy_close(&input);
	return !runner->status;
}

int run_command(const struct args *args)
{
	struct runner runner = { *args };
	struct daemon daemon = { .services = services,
				 .pin_root = args->pin_root,
				 .ifname = args->operands[0],
				 .state_directory = args->state_dir ?: getenv("STATE_DIRECTORY"),
				 .say = notice,
				 .attach = attach_file,
				 .context = &runner };
	struct error err;
	int ret;

	if (!args->config) {
		error_set(&err, -EINVAL, "run needs a policy file: -c FILE");
		return misuse(&err);
	}
	/* Its standard output is for events. */
	runner.args.report_to_stderr = true;
	ret = require_root(&err) ?: daemon_run(&daemon, &err);
	if (ret == -ECANCELED)
		return runner.status;
	return ret ? fail(&err) : EXIT_SUCCESS;
}

int worker_command(const struct args *args)
{
	struct error err;

	return worker_main(services, args->operands[0], &err) ? fail(&err) : EXIT_SUCCESS;
}
