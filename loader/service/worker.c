#include "service/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/util.h"

#define WORKER_POLICY 4
#define CHECK_MS 500
#define RESPAWN_S 1

struct worker {
	struct daemon *daemon;
	const struct service *service;
	void *state;
	int fds[WORKER_MAX_FDS], fd_count;
	pid_t pid;
	int channel;
	bool respawned;
	struct event *reading, *respawn, *checking;
};

struct channel_reader {
	worker_listener *listener;
	void *context;
};

static __u64 received[MESSAGE_MAX_BYTES / sizeof(__u64)];

union ancillary {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

int message_send(int channel, const void *bytes, size_t size, int fd)
{
	union ancillary control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec body = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };

	if (fd >= 0) {
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(channel, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t message_receive(int channel, void *bytes, size_t room, int *fd)
{
	union ancillary control = {};
	struct iovec body = { bytes, room };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };
	ssize_t size;

	if (fd) {
		*fd = -1;
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	size = recvmsg(channel, &message, MSG_CMSG_CLOEXEC);
	if (size < 0)
		return -errno;
	if (message.msg_flags & MSG_TRUNC)
		size = -EMSGSIZE;
	if (fd && message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	if (fd && size < 0)
		close_fd(fd);
	return size;
}

/* In the child. Executing afresh is what sheds the daemon's memory and mappings. */
static void become_worker(const struct worker *worker, int channel, int policy)
{
	int fds[2 + WORKER_MAX_FDS] = { channel, policy }, count = 2 + worker->fd_count;
	const char *argv[] = { "xdplimit", WORKER_COMMAND, worker->service->name, NULL };

	memcpy(fds + 2, worker->fds, sizeof(worker->fds));
	for (int i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD, WORKER_CHANNEL + count);
	for (int i = 0; i < count; i++)
		dup2(fds[i], WORKER_CHANNEL + i);
	close_range(WORKER_CHANNEL + count, ~0U, 0);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	/* Out of reach of the terminal's signals, which are for the daemon. */
	setsid();
	/* In the portable build, /proc/self/exe is the dynamic loader. */
	execve(getenv("XDPLIMIT_LAUNCHER") ?: "/proc/self/exe", (char **)argv, (char *[]){ NULL });
	_exit(EXIT_FAILURE);
}

static void reap(struct worker *worker)
{
	if (worker->reading)
		event_free(worker->reading);
	close_fd(&worker->channel);
	if (worker->pid > 0) {
		kill(worker->pid, SIGKILL);
		waitpid(worker->pid, NULL, 0);
	}
	worker->reading = NULL;
	worker->pid = 0;
}

static void respawn_later(struct worker *worker)
{
	daemon_complain(worker->daemon, worker->service,
			&(struct error){ "its worker has ended; starting another" });
	worker->respawned = true;
	reap(worker);
	evtimer_add(worker->respawn, &(struct timeval){ RESPAWN_S });
}

/* One that is stopped would hold its clients for ever. */
static void check(evutil_socket_t fd, short what, void *context)
{
	struct worker *worker = context;
	siginfo_t info = {};

	if (worker->pid <= 0)
		return;
	if (!waitid(P_PID, worker->pid, &info, WSTOPPED | WNOHANG) && info.si_pid) {
		respawn_later(worker);
	} else if (worker->respawned) {
		worker->respawned = false;
		daemon_complain(worker->daemon, worker->service, &(struct error){});
	}
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct worker *worker = context;
	ssize_t size = message_receive(fd, received, sizeof(received), NULL);

	if (size > 0)
		worker->service->on_message(worker->state, received, size);
	else if (size != -EAGAIN && size != -EINTR)
		respawn_later(worker);
}

static void spawn(evutil_socket_t fd, short what, void *context)
{
	struct worker *worker = context;
	const char *text = worker->daemon->inst.gen->policy_text;
	int policy = memfd_create("policy", MFD_CLOEXEC), ends[2] = { -1, -1 };

	if (write(policy, text, strlen(text)) == (ssize_t)strlen(text) &&
	    !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
		worker->pid = fork();
		if (!worker->pid)
			become_worker(worker, ends[1], policy);
	}
	close_fd(&policy);
	close_fd(&ends[1]);
	worker->channel = ends[0];
	if (worker->pid <= 0) {
		respawn_later(worker);
		return;
	}
	evutil_make_socket_nonblocking(worker->channel);
	worker->reading = must(event_new(worker->daemon->loop, worker->channel,
					 EV_READ | EV_PERSIST, on_readable, worker));
	event_add(worker->reading, NULL);
	if (worker->service->on_worker)
		worker->service->on_worker(worker->state, worker);
}

struct worker *worker_start(struct daemon *daemon, const struct service *service, void *state,
			    const int *fds, int fd_count)
{
	struct worker *worker = must(calloc(1, sizeof(*worker)));

	*worker = (struct worker){ daemon, service, state, .channel = -1 };
	while (fd_count--)
		worker->fds[worker->fd_count++] = *fds++;
	worker->respawn = must(evtimer_new(daemon->loop, spawn, worker));
	worker->checking = loop_every(daemon->loop, CHECK_MS, check, worker);
	spawn(-1, 0, worker);
	return worker;
}

void worker_restart(struct worker *worker)
{
	reap(worker);
	evtimer_del(worker->respawn);
	spawn(-1, 0, worker);
}

void worker_stop(struct worker *worker)
{
	reap(worker);
	event_free(worker->respawn);
	event_free(worker->checking);
	for (int i = 0; i < worker->fd_count; i++)
		close_fd(&worker->fds[i]);
	free(worker);
}

int worker_send(struct worker *worker, const void *bytes, size_t size, int fd)
{
	return worker->channel < 0 ? -ENOTCONN : message_send(worker->channel, bytes, size, fd);
}

static void on_daemon_message(evutil_socket_t channel, short what, void *context)
{
	const struct channel_reader *reader = context;
	int file;
	ssize_t size = message_receive(channel, received, sizeof(received), &file);

	if (size > 0)
		reader->listener(reader->context, received, size, file);
	else if (size != -EAGAIN && size != -EINTR)
		_exit(EXIT_SUCCESS);
}

void worker_serve(struct event_base *loop, worker_listener *listener, void *context)
{
	struct channel_reader reader = { listener, context };

	event_add(must(event_new(loop, WORKER_CHANNEL, EV_READ | EV_PERSIST, on_daemon_message,
				 &reader)),
		  NULL);
	event_base_dispatch(loop);
	_exit(EXIT_SUCCESS);
}

static int read_policy(struct policy **policy, struct error *err)
{
	off_t size = lseek(WORKER_POLICY, 0, SEEK_END);
	char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, WORKER_POLICY, 0);
	int ret;

	if (text == MAP_FAILED)
		return error_set(err, -EBADF, "only 'xdplimit run' starts workers");
	ret = policy_parse(text, size, "running policy", "/", policy, err);
	munmap(text, size);
	close(WORKER_POLICY);
	return ret;
}

int worker_main(const struct service *const *services, const char *name, struct error *err)
{
	struct policy *policy = NULL;
	int ret;

	while (*services && !((*services)->work && !strcmp((*services)->name, name)))
		services++;
	if (!*services)
		return error_set(err, -EINVAL, "only 'xdplimit run' starts workers");
	/* A log's times may be local, and the sandbox hides the zone's file. */
	tzset();
	ret = read_policy(&policy, err)
		      ?: sandbox_enter((*services)->dials, (*services)->asks, err);
	if (!ret) {
		struct event_base *loop = must(event_base_new());

		ret = (*services)->work(policy, loop, err);
		event_base_free(loop);
	}
	policy_free(policy);
	return ret ? error_wrap(err, ret, "%s", name) : 0;
}
