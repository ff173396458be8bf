#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands/attach.h"
#include "kernel/attach/undo.h"
#include "kernel/state/control.h"
#include "service/services.h"
#include "service/state/last_good.h"
#include "service/supervisor/supervisor.h"
#include "service/worker.h"

static int check_and_attach(const struct daemon *daemon, const struct args *args,
			    const struct given_policy *input, enum attacher by)
{
	struct error err;

	return daemon_check(daemon, input->policy, &err) ? fail(&err)
							 : attach_policy(args, input, by);
}

/* The file will not do, and has been said not to. Whatever runs stays; or else @saved starts. */
static int stand_in(const struct daemon *daemon, const struct args *args,
		    const struct last_good *saved)
{
	struct instance inst;
	struct error err;
	bool attached = !instance_open(args->pin_root, daemon->followed, &inst, &err);

	instance_close(&inst);
	if (attached)
		return EXIT_STAND_IN;
	if (!saved->policy)
		return EXIT_FAILURE;
	notice("%s: starting with the last good policy", daemon->ifname);
	if (check_and_attach(daemon, args,
			     &(struct given_policy){ saved->policy, saved->lists, true }, BY_START))
		return EXIT_FAILURE;
	if (!instance_open(args->pin_root, daemon->followed, &inst, &err))
		control_write_unconfirmed(inst.gen, saved->unconfirmed);
	instance_close(&inst);
	return EXIT_STAND_IN;
}

/* After a reboot, only the saved policy remembers a trial that was never confirmed. */
static int check_saved_trial(const struct args *args, const struct given_policy *input,
			     const struct last_good *saved)
{
	const char *name = args->operands[0];
	struct error ignored;
	struct iface iface;

	if (iface_find(name, &iface, &ignored) || iface.program_id ||
	    !undo_names(saved->unconfirmed, input->policy, &input->lists))
		return EXIT_SUCCESS;
	notice("%s: this policy was tried with --confirm, and never confirmed; edit it, or attach "
	       "it with 'xdplimit attach %s -c FILE'",
	       name, name);
	return EXIT_STAND_IN;
}

static int attach_file(const struct daemon *daemon, bool starting, const void *context)
{
	struct args now = *(const struct args *)context, *args = &now;
	struct last_good saved = {};
	struct given_policy input;
	struct error err;
	int status = given_policy_open(args, &input), ret = -ENOENT;

	if (strcmp(daemon->followed, now.operands[0]) != 0)
		now.mode = NULL;
	now.operands[0] = daemon->followed;
	/* Only a start that was asked for joins the rest: any may have been detached since. */
	if (!starting || daemon->restarted)
		now.operand_count = 1;
	if (starting && daemon->state_directory)
		ret = last_good_read(daemon->state_directory, daemon->ifname, &saved, &err);
	if (status)
		status = ret ? status : EXIT_STAND_IN;
	else
		status = check_saved_trial(args, &input, &saved)
				 ?: check_and_attach(daemon, args, &input,
						     starting ? BY_START : BY_RELOAD);
	if (status && ret == -EINVAL)
		fail(&err);
	if (status == EXIT_STAND_IN)
		status = stand_in(daemon, args, &saved);
	given_policy_close(&input);
	last_good_free(&saved);
	return status;
}

static bool is_served(const struct args *args)
{
	bool served = false;

	for (int i = 0; i < args->operand_count; i++) {
		struct instance inst;
		struct error ignored;

		instance_open_as(args->pin_root, args->operands[i],
				 INSTANCE_OPTIONAL | INSTANCE_UNTOUCHED, &inst, &ignored);
		served |= inst.gen ? instance_has_service(&inst)
				   : pins_have_service(args->pin_root, args->operands[i]);
		instance_close(&inst);
	}
	return served;
}

int run_command(const struct args *args)
{
	const char *directory = args->state_dir ?: getenv("STATE_DIRECTORY");
	int start = supervisor_choose_start(args->operands, args->operand_count);
	struct daemon daemon = { .services = services,
				 .pin_root = args->pin_root,
				 .ifname = args->operands[0],
				 .followed = args->operands[start],
				 .state_directory = directory && *directory ? directory : NULL };
	struct args reordered = *args;
	struct error err;

	if (!args->config)
		return misusef("run needs a policy file: -c FILE");
	if (require_root(&err))
		return fail(&err);
	if (is_served(args)) {
		error_set(&err, -EBUSY, "%s: another 'xdplimit run' serves it", daemon.ifname);
		return fail(&err);
	}
	reordered.operands[start] = daemon.ifname;
	reordered.operands[0] = daemon.followed;
	return supervise(&daemon, attach_file, &reordered);
}

int worker_command(const struct args *args)
{
	struct error err;

	return worker_main(services, args->operands[0], &err) ? fail(&err) : EXIT_SUCCESS;
}
