#include "service/job.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/util.h"
#include "service/say.h"

#define PATIENCE_S 80
#define OUTPUT_BYTES 4000
/* The exit status of work whose cause of failure has been said already. */
#define EXIT_FAILED_AGAIN 100

struct job {
	struct job **slot;
	job_done *done;
	void *context;
	pid_t pid;
	int pipe;
	struct event *reading;
	struct evbuffer *unsaid;
	char output[OUTPUT_BYTES];
};

/* SIGTERM is what ends it, because the lock defers that until a change is whole. */
static void become_job(int pipe, job_work *work, void *context)
{
	sigset_t none;
	int status;

	dup2(pipe, STDERR_FILENO);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	signal(SIGHUP, SIG_IGN);
	signal(SIGUSR1, SIG_IGN);
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	status = work(context);
	fflush(stdout);
	_exit(status);
}

int job_status(int ret, const struct error *err)
{
	if (ret)
		fprintf(stderr, SAY_PREFIX "%s\n", err->text);
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}

int job_status_if_new(int ret, const struct error *err, const struct error *last)
{
	if (ret && !strcmp(err->text, last->text))
		return EXIT_FAILED_AGAIN;
	return job_status(ret, err);
}

void job_note_failure(struct error *failure, int status, const char *output)
{
	const char *line = output + MIN(strlen(output), strlen(SAY_PREFIX));

	if (status != EXIT_FAILED_AGAIN)
		error_write(failure, NULL, "%.*s", status ? (int)strcspn(line, "\n") : 0, line);
}

static void note_line(struct job *job, const char *line)
{
	size_t used = strlen(job->output);

	say_verbatim(line);
	if (used + strlen(line) + 1 < sizeof(job->output))
		sprintf(job->output + used, "%s\n", line);
}

static void job_free(struct job *job)
{
	event_free(job->reading);
	evbuffer_free(job->unsaid);
	close_fd(&job->pipe);
	free(job);
}

/* Its end of the pipe closes only as it exits, so this wait is over at once. */
static void finish(struct job *job)
{
	int status = -1;

	if (job->pid > 0)
		waitpid(job->pid, &status, 0);
	if (!WIFEXITED(status))
		note_line(job, SAY_PREFIX "a child process did not finish its work");
	*job->slot = NULL;
	if (job->done)
		job->done(job->context, WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE,
			  job->output);
	job_free(job);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct job *job = context;
	bool ended;
	char *line;

	if (what & EV_TIMEOUT && job->pid > 0) {
		kill(job->pid, SIGKILL);
		return;
	}
	ended = job->pid < 0 || evbuffer_read(job->unsaid, fd, -1) == 0;
	while ((line = evbuffer_readln(job->unsaid, NULL, EVBUFFER_EOL_LF))) {
		note_line(job, line);
		free(line);
	}
	if (ended)
		finish(job);
}

void job_start(struct job **slot, struct event_base *loop, job_work *work, job_done *done,
	       void *context)
{
	struct job *job = *slot = must(calloc(1, sizeof(*job)));
	int ends[2] = { -1, -1 };
	sigset_t all, old;

	*job = (struct job){ slot, done, context, .unsaid = must(evbuffer_new()) };
	/* Until the child has its own handlers, a signal for it would reach our loop. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	job->pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (!job->pid)
		become_job(ends[1], work, context);
	pthread_sigmask(SIG_SETMASK, &old, NULL);

	close_fd(&ends[1]);
	job->pipe = ends[0];
	job->reading = must(event_new(loop, job->pipe, EV_READ | EV_PERSIST, on_readable, job));
	if (job->pid > 0)
		event_add(job->reading, &(struct timeval){ PATIENCE_S });
	else
		event_active(job->reading, EV_READ, 0);
}

void job_cancel(struct job **slot)
{
	struct job *job = *slot;

	if (!job)
		return;
	if (job->pid > 0) {
		kill(job->pid, SIGTERM);
		kill(job->pid, SIGCONT);
		waitpid(job->pid, NULL, 0);
	}
	*slot = NULL;
	job_free(job);
}
