/* What the parts of the supervisor share. */
#pragma once

#include "service/job.h"
#include "service/state/last_good.h"
#include "service/supervisor/supervisor.h"

/* A start or a reload that is under way. */
struct attempt {
	bool under_way, awaits_services;
	__u32 ticket;
	struct instance before;
	int status;
	char output[sizeof(((struct request *)0)->output)];
};

struct supervisor {
	struct daemon *daemon;
	file_attacher *attach;
	const void *context;
	struct job *job; /* one at a time */
	struct attempt attempt;
	bool ready, hangup;
	bool lost; /* the interface has gone, and what came back is not yet attached to */
	char moved_to[IF_NAMESIZE]; /* holds daemon->followed, once that has changed */
	int claim;
	int status;
	__u64 upkeep_ns;
	struct last_good_key saved;
	__u64 save_started_ns, save_retry_ns;
	/* Why the file, the new interface or the saved policy is not as it should be. */
	struct error stand_in, unrestored, unsaved;
	__u32 attended; /* as of @stand_in */
};

void supervisor_quit(struct supervisor *supervisor, int status);
void supervisor_run_job(struct supervisor *supervisor, job_work *work, job_done *done);
void supervisor_publish(struct supervisor *supervisor);
int supervisor_claim(struct supervisor *supervisor, struct error *err);
const struct generation *supervisor_last_confirmed(const struct daemon *daemon);
/* Whether what is saved is out of date. It is then taken to be up to date, until a save fails. */
bool supervisor_needs_saving(struct supervisor *supervisor);
/* Takes up the program that is on the hook, if that has changed. Returns whether one is there. */
bool supervisor_follow(struct supervisor *supervisor);
/* Whether it has an interface to restore. If it has lost them all, it follows that one. */
bool supervisor_find_returned(struct supervisor *supervisor);
/* The second step of an attempt. */
void attempt_start_services(struct supervisor *supervisor);
void attempt_begin(struct supervisor *supervisor, __u32 ticket);
/* These two start a job. */
void supervisor_restore(struct supervisor *supervisor);
void supervisor_save(struct supervisor *supervisor);

/* Tells the service manager, if there is one that listens. */
void notify_systemd(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * Tells an automatic restart from a start that somebody asked for: a file in systemd's
 * RuntimeDirectory=, which only a service that died leaves behind.
 */
void restart_mark_set(const struct iface *iface);
void restart_mark_clear(void);
bool restart_mark_is_set(void);

/* Whether the last service died on this very interface, and the limiter has been taken off since.
 */
bool restart_would_undo_detach(const char *ifname);
