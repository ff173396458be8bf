/* The small steps that the other parts are made of. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/control.h"
#include "service/supervisor/internal.h"

void supervisor_quit(struct supervisor *supervisor, int status)
{
	supervisor->status = status;
	event_base_loopbreak(supervisor->daemon->loop);
}

void supervisor_run_job(struct supervisor *supervisor, job_work *work, job_done *done)
{
	job_start(&supervisor->job, supervisor->daemon->loop, work, done, supervisor);
}

void supervisor_publish(struct supervisor *supervisor)
{
	const struct daemon *daemon = supervisor->daemon;
	const char *name = daemon->followed;
	struct faults faults;

	faults.count = 0;
	if (control_attended(daemon->inst.gen) != supervisor->attended)
		supervisor->stand_in.text[0] = '\0';
	if (supervisor->lost)
		faults_add(&faults, "interface",
			   "%s is not protected: %s; the policy returns as soon as it can", name,
			   supervisor->unrestored.text[0] ? supervisor->unrestored.text
							  : "the interface has gone");
	if (supervisor->stand_in.text[0] && !daemon->inst.pending)
		faults_add(&faults, "file",
			   "the last good policy runs in place of the file: %s; mend that, and run "
			   "'xdplimit reload %s'",
			   supervisor->stand_in.text, name);
	if (supervisor->unsaved.text[0])
		faults_add(&faults, "state",
			   "%s; a bad file or a missing list would leave the next boot unprotected",
			   supervisor->unsaved.text);
	daemon_diagnose(daemon, &faults);
	control_publish(daemon->inst.gen, &faults);
}

int supervisor_claim(struct supervisor *supervisor, struct error *err)
{
	const struct pins *pins = &supervisor->daemon->inst.pins;

	if (pins_are_claimed(pins, supervisor->claim))
		return 0;
	close_fd(&supervisor->claim);
	supervisor->claim = pins_claim_service(pins, err);
	return MIN(supervisor->claim, 0);
}

const struct generation *supervisor_last_confirmed(const struct daemon *daemon)
{
	return daemon->inst.fallback ?: daemon->inst.gen;
}

bool supervisor_needs_saving(struct supervisor *supervisor)
{
	const struct daemon *daemon = supervisor->daemon;

	return daemon->state_directory &&
	       last_good_key_update(&supervisor->saved, supervisor_last_confirmed(daemon));
}
