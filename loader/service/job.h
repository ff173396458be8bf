/*
 * Work that may wait, in a child process, so that the loop does not. The child has the service's
 * memory and none of its descriptors. What it writes to standard error is said.
 */
#pragma once

#include <event2/event.h>

#include "base/error.h"

struct job;

/* Returns its exit status. */
typedef int job_work(void *context);
/* The exit status for @ret, having written @err if that is a failure. */
int job_status(int ret, const struct error *err);
/* The same for work that is retried: @err is not written if it is the @last failure again. */
int job_status_if_new(int ret, const struct error *err, const struct error *last);
/* For a job_done: keeps the first line of a job that failed, or nothing. */
void job_note_failure(struct error *failure, int status, const char *output);
/* Optional. @output starts what it wrote. The job is gone by then, and another may be started. */
typedef void job_done(void *context, int status, const char *output);

/* Sets *slot, and clears it when the job ends. One that cannot start, or takes too long, fails. */
void job_start(struct job **slot, struct event_base *loop, job_work *work, job_done *done,
	       void *context);
/* Ends it at its next safe point, and does not call its job_done. *slot may be NULL. */
void job_cancel(struct job **slot);
