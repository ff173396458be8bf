#include "service/notify/hook.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/printable.h"
#include "base/util.h"
#include "service/notify/user.h"
#include "service/worker.h"

/* What a command that is running gets, when the service stops. */
#define GRACE_NS NS_PER_S
#define EXIT_CANNOT_START 127
#define KEPT_OUTPUT_BYTES 240

struct hook {
	pid_t pid;
	int output_fd, signal_fd;
	char output[KEPT_OUTPUT_BYTES]; /* the start of it, for a failure's message */
	size_t output_bytes;
};

/* Unlike execvp(), this never falls back on a shell. */
static int find_program(const char *name, char path[PATH_MAX])
{
	char directories[] = USER_SEARCH_PATH, *rest = directories;

	snprintf(path, PATH_MAX, "%s", name);
	while (*name != '/' && rest) {
		snprintf(path, PATH_MAX, "%s/%.*s", strsep(&rest, ":"), NAME_MAX, name);
		if (!access(path, X_OK))
			break;
	}
	return access(path, X_OK);
}

/* In the child, whose standard descriptors are the command's. */
static int execute(const struct notify_section *section, bool only_tries, struct error *err)
{
	const char *argv[MAX_NOTIFY_ARGUMENTS + 2] = { section->program };
	const char *user = section->user[0] ? section->user : DEFAULT_NOTIFY_USER;
	const char *word = section->arguments;
	char path[PATH_MAX];
	sigset_t none;
	uid_t uid;
	gid_t gid;
	int ret;

	for (int i = 1; i <= section->argument_count; i++, word += strlen(word) + 1)
		argv[i] = word;
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	ret = user_prepare(user, &uid, &gid, err);
	if (!ret)
		ret = sandbox_become(uid, gid, err);
	if (ret)
		return ret;
	close_range(STDERR_FILENO + 1, ~0U, 0);
	if (!find_program(section->program, path)) {
		if (only_tries)
			return 0;
		execv(path, (char **)argv);
	}
	return error_system(err, -errno, "%s cannot run it", user);
}

/* Another user may then open it again by name, as /dev/stdin or /dev/stderr. */
static int open_pipe(int ends[2])
{
	return pipe2(ends, O_CLOEXEC) || fchmod(ends[0], 0666);
}

static int spawn(struct hook *hook, const struct notify_section *section, const char *line,
		 struct error *err)
{
	int input[2], output[2];

	/* An event is no longer than PIPE_BUF, so the pipe takes it with no reader. */
	if (open_pipe(input) || open_pipe(output) ||
	    (line && write(input[1], line, strlen(line)) < 0))
		return error_system(err, -errno, "cannot make a pipe");
	close(input[1]);
	hook->pid = fork();
	if (hook->pid < 0)
		return error_system(err, -errno, "cannot start it");
	if (!hook->pid) {
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		dup2(output[1], STDERR_FILENO);
		if (!execute(section, !line, err))
			_exit(EXIT_SUCCESS);
		fputs(err->text, stderr);
		_exit(EXIT_CANNOT_START);
	}
	close(input[0]);
	close(output[1]);
	hook->output_fd = output[0];
	fcntl(hook->output_fd, F_SETFL, O_NONBLOCK);
	return 0;
}

static void read_output(struct hook *hook)
{
	char bytes[PIPE_BUF];
	ssize_t size = read(hook->output_fd, bytes, sizeof(bytes));

	if (!size)
		close_fd(&hook->output_fd);
	for (ssize_t i = 0; i < size && hook->output_bytes + 1 < sizeof(hook->output); i++)
		hook->output[hook->output_bytes++] = bytes[i] == '\n' ? ' ' : bytes[i];
}

/* It is left unreaped, so that no other process can take its number before its group is ended. */
static bool has_exited(const struct hook *hook)
{
	siginfo_t info = {};

	return waitid(P_PID, hook->pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

/* Returns false if the time ran out. */
static bool wait_for_exit(struct hook *hook, __u64 deadline_ns)
{
	while (!has_exited(hook)) {
		struct pollfd fds[] = { { hook->output_fd, POLLIN }, { hook->signal_fd, POLLIN } };
		__u64 now_ns = time_ns(CLOCK_MONOTONIC);
		struct signalfd_siginfo heard;

		if (now_ns >= deadline_ns)
			return false;
		poll(fds, ARRAY_SIZE(fds), (int)howmany(deadline_ns - now_ns, NS_PER_MS));
		if (fds[0].revents)
			read_output(hook);
		if (read(hook->signal_fd, &heard, sizeof(heard)) > 0 && heard.ssi_signo != SIGCHLD)
			deadline_ns = MIN(deadline_ns, time_ns(CLOCK_MONOTONIC) + GRACE_NS);
	}
	return true;
}

static int judge(struct hook *hook, int status, struct error *err)
{
	char output[sizeof(hook->output)];

	if (WIFSIGNALED(status))
		return error_set(err, -EINTR, "it was ended by signal %d", WTERMSIG(status));
	if (!WEXITSTATUS(status))
		return 0;
	read_output(hook);
	while (hook->output_bytes && hook->output[hook->output_bytes - 1] == ' ')
		hook->output[--hook->output_bytes] = '\0';
	printable_copy(output, sizeof(output), hook->output);
	if (WEXITSTATUS(status) == EXIT_CANNOT_START && *output)
		return error_set(err, -ENOEXEC, "%s", output);
	return error_set(err, -EIO, "it exited with %d%s%s", WEXITSTATUS(status),
			 *output ? ": " : "", output);
}

int hook_run(const struct notify_section *section, const char *line, struct error *err)
{
	struct hook hook = {};
	int ret, status = 0;
	sigset_t awaited;
	bool is_in_time;

	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGTERM);
	sigprocmask(SIG_BLOCK, &awaited, NULL);
	hook.signal_fd = signalfd(-1, &awaited, SFD_NONBLOCK | SFD_CLOEXEC);
	if (hook.signal_fd < 0)
		return error_system(err, -errno, "cannot wait for it");
	ret = spawn(&hook, section, line, err);
	if (ret)
		return ret;
	is_in_time =
		wait_for_exit(&hook, time_ns(CLOCK_MONOTONIC) + section->timeout_ms * NS_PER_MS);
	kill(hook.pid, SIGKILL);
	kill(-hook.pid, SIGKILL);
	if (!is_in_time)
		return error_set(err, -ETIMEDOUT, "it was ended, since it took too long");
	waitpid(hook.pid, &status, 0);
	return judge(&hook, status, err);
}
