"""Network namespaces and the processes in them."""

import contextlib
import ctypes
import functools
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("BUILD", "build")
TIMEOUT_S = 60

CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)

# The caller's SSH session, proxy and pin root must not reach the programs under test.
ENVIRONMENT = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "LC_ALL": "C"}


def syscall(name, *args):
    if getattr(LIBC, name)(*args):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def words(*command):
    """Split strings as a shell would, expanding nothing; keep paths and numbers whole."""
    return [word for part in command
            for word in (shlex.split(part) if isinstance(part, str) else [str(part)])]


def run(*command, check=True, env=None):
    done = subprocess.run(words(*command), env={**ENVIRONMENT, **(env or {})}, text=True,
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S)
    if check and done.returncode:
        raise AssertionError(f"{shlex.join(done.args)}: exit {done.returncode}\n{done.stderr}")
    return done


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)
    return result


@functools.cache
def hide_mounts():
    """Keep this process's mounts to itself, so that none outlives it however it dies."""
    syscall("unshare", CLONE_NEWNS)
    run("mount --make-rprivate /")


class Lab(contextlib.ExitStack):
    """Owns hosts, processes, sockets and a scratch folder, and removes them all on exit."""

    def __init__(self):
        super().__init__()
        hide_mounts()
        self.dir = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="xdplimit-")))
        run("mount -t tmpfs -o mode=755 tmpfs", self.dir)
        self.callback(run, "umount --lazy", self.dir)
        self.hosts = []

    def host(self):
        self.hosts.append(Host(self, self.dir / f"host{len(self.hosts)}"))
        return self.hosts[-1]


class Host:
    """A network namespace with no route out, a folder, and a bpffs of its own."""

    def __init__(self, lab, folder):
        self.lab = lab
        self.dir = folder
        self.netns = folder / "netns"
        self.bpffs = folder / "bpf"
        self.bpffs.mkdir(parents=True)
        self.netns.touch()
        run("mount -t bpf bpf", self.bpffs)
        run("unshare", shlex.quote(f"--net={self.netns}"), "ip link set lo up")
        # Unlike `ip netns exec`, this leaves the mounts alone.
        self.enter = shlex.join(["nsenter", f"--net={self.netns}"])

    def run(self, *command, **options):
        return run(self.enter, *command, **options)

    def start(self, *command, env=None, **options):
        """Start a process that lives, with its children, no longer than the lab."""
        process = subprocess.Popen(words(self.enter, *command), env={**ENVIRONMENT, **(env or {})},
                                   text=True, stdin=subprocess.DEVNULL, start_new_session=True,
                                   **options)
        self.lab.enter_context(process)
        self.lab.callback(self._stop, process)
        return process

    @staticmethod
    def _stop(process):
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)

    @contextlib.contextmanager
    def entered(self):
        """What this thread opens meanwhile belongs to this host."""
        with open("/proc/thread-self/ns/net") as home, open(self.netns) as there:
            syscall("setns", there.fileno(), CLONE_NEWNET)
            try:
                yield
            finally:
                syscall("setns", home.fileno(), CLONE_NEWNET)

    def socket(self, *args):
        """Open a socket on this host, for use in this process."""
        with self.entered():
            return self.lab.enter_context(socket.socket(*args))

    def listens(self, port):
        return bool(self.run(f"ss --no-header --listening --tcp sport = {port}").stdout)
