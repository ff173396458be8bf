"""`xdplimit run`, started as systemd would."""

import signal
import socket
import subprocess
from pathlib import Path

from .lab import TIMEOUT_S, run, wait_until


class Service:
    """Returns once it is ready. Its standard output and error go to the files `out` and `log`."""

    def __init__(self, xdplimit, policy, *args, interface="eth0"):
        self.xdplimit = xdplimit
        host = xdplimit.host
        self.out, self.log, path = (host.dir / f"run.{name}" for name in ("out", "log", "notify"))
        path.unlink(missing_ok=True)
        self.notify = host.lab.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.notify.bind(str(path))
        self.notify.settimeout(0.05)
        with open(self.out, "a") as out, open(self.log, "a") as log:
            self.process = host.start(
                xdplimit.binary, "run", interface, "-c", xdplimit.policy_file(policy), *args,
                env={**xdplimit.env, "NOTIFY_SOCKET": str(path)}, stdout=out, stderr=log)
        self._wait_until_ready()

    def _wait_until_ready(self):
        for _ in range(TIMEOUT_S * 20):
            assert self.process.poll() is None, self.log.read_text()
            try:
                if self.notify.recv(100) == b"READY=1":
                    return
            except TimeoutError:
                continue
        raise AssertionError("the service never became ready")

    def reload(self, policy=None):
        if policy is not None:
            self.xdplimit.policy_file(policy)
        self.process.send_signal(signal.SIGHUP)
        self._wait_until_ready()

    def stop(self, number=signal.SIGTERM):
        """Return its exit status."""
        self.process.send_signal(number)
        try:
            return self.process.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise AssertionError("the service did not stop")

    def workers(self):
        """The process ID of each service's worker, by name."""
        found = run("pgrep --list-full --parent", self.process.pid, check=False).stdout
        return {line.split()[-1]: int(line.split()[0])
                for line in found.splitlines() if " worker " in line}

    def worker(self, name):
        """One that was only just forked does not show its name yet."""
        return wait_until(lambda: self.workers().get(name), f"the worker of {name} runs")

    def cpu_seconds(self):
        """Of all its threads and workers."""
        tasks = [task for pid in (self.process.pid, *self.workers().values())
                 for task in Path(f"/proc/{pid}/task").iterdir()]
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9
