/* A start or a reload: attach the file, start its services, save it; or else roll back. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/attach/change.h"
#include "kernel/state/control.h"
#include "service/state/durable_file.h"
#include "service/supervisor/internal.h"

static void conclude(struct supervisor *supervisor)
{
	struct attempt *attempt = &supervisor->attempt;
	struct daemon *daemon = supervisor->daemon;
	struct error err;

	instance_close(&attempt->before);
	attempt->under_way = attempt->awaits_services = false;
	if (!supervisor->ready && attempt->status) {
		supervisor_quit(supervisor, attempt->status);
		return;
	}
	if (attempt->status)
		say("%s: keeping the running policy", daemon->ifname);
	if (supervisor->ready) {
		daemon_reread(daemon);
		if (daemon_reopen(daemon, &err))
			say("%s", err.text);
		control_answer(daemon->inst.gen, REQUEST_RELOAD, attempt->ticket, attempt->status,
			       attempt->output);
	}
	supervisor->ready = true;
	supervisor_publish(supervisor);
	notify_systemd("READY=1");
}

static int save(void *context)
{
	const struct supervisor *supervisor = context;
	const struct daemon *daemon = supervisor->daemon;
	struct error err;
	int ret = last_good_write(daemon->state_directory, daemon->ifname,
				  supervisor_last_confirmed(daemon)->id, &err);

	return job_status_if_new(ret, &err, &supervisor->unsaved);
}

static void on_saved(void *context, int status, const char *output)
{
	struct supervisor *supervisor = context;

	if (!status && supervisor->unsaved.text[0])
		say("state: the last good policy is saved again");
	job_note_failure(&supervisor->unsaved, status, output);
	if (status) {
		supervisor->saved = (struct last_good_key){};
		supervisor->save_retry_ns = durable_file_rest_until_ns(supervisor->save_started_ns);
	}
	if (supervisor->attempt.under_way)
		conclude(supervisor);
}

void supervisor_save(struct supervisor *supervisor)
{
	supervisor->save_started_ns = time_ns(CLOCK_MONOTONIC);
	supervisor_run_job(supervisor, save, on_saved);
}

static int roll_back(void *context)
{
	const struct supervisor *supervisor = context;
	const struct instance *before = &supervisor->attempt.before;
	const struct daemon *daemon = supervisor->daemon;
	struct error err;

	return job_status(change_roll_back(daemon->pin_root, daemon->followed, daemon->inst.gen->id,
					   before->attached ? before->gen->id : 0,
					   before->iface.mode, &err),
			  &err);
}

static void on_rolled_back(void *context, int status, const char *output)
{
	struct supervisor *supervisor = context;

	if (supervisor->ready && supervisor_follow(supervisor))
		daemon_start(supervisor->daemon, NULL);
	conclude(supervisor);
}

void attempt_start_services(struct supervisor *supervisor)
{
	struct attempt *attempt = &supervisor->attempt;
	struct daemon *daemon = supervisor->daemon;
	size_t used = strlen(attempt->output);
	struct error err;
	int ret;

	if (!supervisor_follow(supervisor))
		return;
	if (!supervisor->ready && supervisor_claim(supervisor, &err)) {
		say("%s", err.text);
		supervisor_quit(supervisor, EXIT_FAILURE);
		return;
	}
	ret = daemon_start(daemon, &err);
	attempt->awaits_services = ret == -EAGAIN;
	if (ret == -EAGAIN)
		return;
	if (ret) {
		say("%s", err.text);
		snprintf(attempt->output + used, sizeof(attempt->output) - used, SAY_PREFIX "%s\n",
			 err.text);
		attempt->status = EXIT_FAILURE;
	}
	if (ret && !(attempt->before.attached && attempt->before.gen->id == daemon->inst.gen->id))
		supervisor_run_job(supervisor, roll_back, on_rolled_back);
	else if (!ret && supervisor_needs_saving(supervisor))
		supervisor_save(supervisor);
	else
		conclude(supervisor);
}

static int attach_file(void *context)
{
	const struct supervisor *supervisor = context;

	return supervisor->attach(supervisor->daemon, !supervisor->ready, supervisor->context);
}

static void on_attached(void *context, int status, const char *output)
{
	struct supervisor *supervisor = context;
	struct attempt *attempt = &supervisor->attempt;

	snprintf(attempt->output, sizeof(attempt->output), "%s", output);
	attempt->status = status == EXIT_STAND_IN ? EXIT_SUCCESS : status;
	if (attempt->status) {
		conclude(supervisor);
		return;
	}
	job_note_failure(&supervisor->stand_in, status, output);
	attempt->awaits_services = true;
	if (supervisor_follow(supervisor))
		supervisor->attended = control_attended(supervisor->daemon->inst.gen);
	if (!event_base_got_break(supervisor->daemon->loop))
		attempt_start_services(supervisor);
}

void attempt_begin(struct supervisor *supervisor, __u32 ticket)
{
	struct attempt *attempt = &supervisor->attempt;
	const struct daemon *daemon = supervisor->daemon;
	struct error ignored;

	*attempt = (struct attempt){ .under_way = true, .ticket = ticket };
	instance_open_as(daemon->pin_root, daemon->followed,
			 INSTANCE_UNTOUCHED | INSTANCE_TO_REPLACE, &attempt->before, &ignored);
	supervisor_run_job(supervisor, attach_file, on_attached);
}
