/*
 * A service's unprivileged half. Whatever parses text from the network runs in a worker: a fresh
 * process of the user "nobody", with no capability, few system calls, and no BPF map. It has the
 * policy, the descriptors that it was given, and a channel to the daemon, which trusts nothing on
 * it.
 */
#pragma once

#include "service/daemon.h"

#define WORKER_COMMAND "worker"
#define WORKER_CHANNEL 3
/* The descriptors given to worker_start() are at this number and the next ones. */
#define WORKER_FIRST_FD 5
#define WORKER_MAX_FDS 4
#define MESSAGE_MAX_BYTES (160 << 10)

/* The channel keeps messages whole. A descriptor may ride on one; @fd is -1 for none. */
int message_send(int channel, const void *bytes, size_t size, int fd);

/*
 * Returns the size, 0 if the other side has gone, or a negative errno. With no @fd, none is
 * taken.
 */
ssize_t message_receive(int channel, void *bytes, size_t room, int *fd);

/* It takes over @fds. The process is started again, with the policy of that moment, if it dies. */
struct worker *worker_start(struct daemon *daemon, const struct service *service, void *state,
			    const int *fds, int fd_count);
/* At once, with the same descriptors. */
void worker_restart(struct worker *worker);
void worker_stop(struct worker *worker);

/* Never blocks: -EAGAIN if the worker is behind, -ENOTCONN if it is being replaced. */
int worker_send(struct worker *worker, const void *bytes, size_t size, int fd);

/* It takes over @file, which is -1 if none rode on the message. */
typedef void worker_listener(void *context, const void *bytes, size_t size, int file);

/* Ends a work(): runs @loop with the channel in it, and exits when the daemon has gone. */
_Noreturn void worker_serve(struct event_base *loop, worker_listener *listener, void *context);

/* Becomes that user for good, with no capability, and dies with its parent. Set groups first. */
int sandbox_become(uid_t uid, gid_t gid, struct error *err);

/* Becomes nobody, with no capability and few system calls. With @dials, it may still connect. */
int sandbox_enter(bool dials, bool asks, struct error *err);

/* The hidden command: gives up privilege, and calls the service's work(). */
int worker_main(const struct service *const *services, const char *name, struct error *err);
