/* What a worker gives up before it reads anything. */
#include <errno.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "service/worker.h"

#define NOBODY 65534

/* libseccomp passes over those that this architecture lacks. */
static const int basics[] = {
	SCMP_SYS(read),
	SCMP_SYS(readv),
	SCMP_SYS(pread64),
	SCMP_SYS(write),
	SCMP_SYS(writev),
	SCMP_SYS(lseek),
	SCMP_SYS(close),
	SCMP_SYS(fcntl),
	SCMP_SYS(fstat),
	SCMP_SYS(newfstatat),
	SCMP_SYS(pipe2),
	SCMP_SYS(eventfd2),
	SCMP_SYS(accept4),
	SCMP_SYS(getsockname),
	SCMP_SYS(getpeername),
	SCMP_SYS(getsockopt),
	SCMP_SYS(setsockopt),
	SCMP_SYS(shutdown),
	SCMP_SYS(recvfrom),
	SCMP_SYS(recvmsg),
	SCMP_SYS(sendto),
	SCMP_SYS(sendmsg),
	SCMP_SYS(poll),
	SCMP_SYS(ppoll),
	SCMP_SYS(epoll_create1),
	SCMP_SYS(epoll_ctl),
	SCMP_SYS(epoll_wait),
	SCMP_SYS(epoll_pwait),
	SCMP_SYS(brk),
	SCMP_SYS(mmap),
	SCMP_SYS(mremap),
	SCMP_SYS(munmap),
	SCMP_SYS(mprotect),
	SCMP_SYS(madvise),
	SCMP_SYS(futex),
	SCMP_SYS(sched_yield),
	SCMP_SYS(clock_gettime),
	SCMP_SYS(gettimeofday),
	SCMP_SYS(getrandom),
	SCMP_SYS(getpid),
	SCMP_SYS(gettid),
	SCMP_SYS(getuid),
	SCMP_SYS(geteuid),
	SCMP_SYS(getgid),
	SCMP_SYS(getegid),
	SCMP_SYS(prlimit64),
	SCMP_SYS(sysinfo),
	SCMP_SYS(rt_sigaction),
	SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn),
	SCMP_SYS(sigaltstack),
	SCMP_SYS(restart_syscall),
	SCMP_SYS(exit),
	SCMP_SYS(exit_group),
};

/* The resolver reads files, and loads modules. */
static const int dialling[] = {
	SCMP_SYS(openat), SCMP_SYS(access), SCMP_SYS(faccessat), SCMP_SYS(stat),
	SCMP_SYS(uname),  SCMP_SYS(bind),   SCMP_SYS(connect),	 SCMP_SYS(sendmmsg),
};

static const int families[] = { AF_INET, AF_INET6, AF_UNIX, AF_NETLINK };

int sandbox_become(uid_t uid, gid_t gid, struct error *err)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
	pid_t daemon = getppid();

	/* Changing user cancels the signal at the parent's death, so that comes after. */
	if (chdir("/") || setresgid(gid, gid, gid) || setresuid(uid, uid, uid) ||
	    syscall(SYS_capset, &header, none) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_PDEATHSIG, SIGKILL) ||
	    prctl(PR_SET_NAME, "xdplimit"))
		return error_system(err, -errno, "cannot give up privilege");
	return getppid() == daemon ? 0 : error_set(err, -ESRCH, "its daemon has gone");
}

static int allow(scmp_filter_ctx filter, const int *calls, size_t count)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	return ret;
}

/* Any other call fails, which a library that was only probing survives. */
static int filter_calls(bool dials, bool asks, struct error *err)
{
	scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ERRNO(EPERM)));
	int ret = allow(filter, basics, ARRAY_SIZE(basics))
			  ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, SCMP_A1(SCMP_CMP_EQ, FIONREAD))
			  ?: allow(filter, dialling, dials ? ARRAY_SIZE(dialling) : 0);

	for (size_t i = 0; !ret && dials && i < ARRAY_SIZE(families); i++)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
				       SCMP_A0(SCMP_CMP_EQ, families[i]));
	if (!ret && asks)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(bpf), 1,
				       SCMP_A0(SCMP_CMP_EQ, BPF_PROG_TEST_RUN));
	ret = ret ?: seccomp_load(filter);
	seccomp_release(filter);
	return ret ? error_system(err, ret, "cannot install the seccomp filter") : 0;
}

int sandbox_enter(bool dials, bool asks, struct error *err)
{
	int ret;

	if (syscall(SYS_setgroups, 0, NULL))
		return error_system(err, -errno, "cannot give up privilege");
	ret = sandbox_become(NOBODY, NOBODY, err);
	return ret ? ret : filter_calls(dials, asks, err);
}
