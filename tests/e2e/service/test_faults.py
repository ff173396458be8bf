"""Random mishaps. After each, the policy is enforced, or `status --check` says why not.

FAULT_SEEDS and FAULT_STEPS make it longer. A failure prints the steps that led to it.
"""

import contextlib
import os
import random
import select
import shutil
import signal
import time

import pytest

from harness import Service, Tcp, Udp, wait_until
from harness.lab import run

SEEDS = int(os.environ.get("FAULT_SEEDS", 2))
STEPS = int(os.environ.get("FAULT_STEPS", 25))
# How long the service may take to notice: its heartbeat's two seconds, and slack.
NOTICE_S = 5
POLICY = """
max-sources: 1000
events: {}
responder: {listen: 127.0.0.1:8429}
groups: {bad: {addresses: 192.0.2.11}}
deny: bad
limits:
  - {name: udp, match: {ports: 9000}, rate: %d/s}
  - {name: shut, match: {ports: 9001}, rate: 0/s}
  - {name: busy, match: {ports: 80}, count: connections, rate: 0/s, action: {divert: 8429}}
  - {name: open, match: {ports: 81}, count: open-connections, max: 2}
"""
LOCKOUT = "groups: {all: {addresses: 0.0.0.0/0}}\ndeny: all"


class Scene:
    def __init__(self, link, xdplimit, seed):
        self.link, self.xdplimit, self.random = link, xdplimit, random.Random(seed)
        self.open, self.shut = Udp(link), Udp(link, 9001)
        self.site, self.counted = Tcp(link).listen(), Tcp(link, 81).listen()
        self.mounted, self.service = True, None
        self.heal()

    def policy(self):
        return POLICY % self.random.randrange(1000, 2000)

    def attempt(self, *args):
        return self.xdplimit.run(*args, check=False)

    def at_once(self, *args):
        """The best of three, since a busy machine can stall any process."""
        for _ in range(3):
            start = time.monotonic()
            done = self.attempt(*args)
            if time.monotonic() - start < 1:
                return done
        raise AssertionError(f"{args} took over a second")

    def signal(self, number):
        self.service.process.send_signal(number)

    def heal(self):
        if not self.mounted:
            run("mount -t bpf bpf", self.link.server.bpffs)
        self.mounted = True
        if self.link.server.run("ip link show eth0", check=False).returncode:
            self.link.recreate()
        if self.service:
            self.signal(signal.SIGCONT)
            self.service.stop()
        self.service = Service(self.xdplimit, self.policy(), "--state-dir", self.link.server.dir)
        wait_until(lambda: not self.xdplimit.faults() and self.is_enforced(), "all is well")

    def do_attach(self):
        self.xdplimit.attach(self.policy(), "--mode", self.random.choice(["native", "generic"]),
                             check=False)

    def do_lock_out(self):
        if not self.xdplimit.attach(LOCKOUT, "--confirm 500ms", check=False).returncode:
            self.signal(signal.SIGHUP)
            wait_until(lambda: self.open.passes(1), "the lockout ends")
        self.xdplimit.policy_file(self.policy())

    def do_kill_a_command(self):
        command = self.xdplimit.start("attach eth0 -c", self.xdplimit.policy_file(self.policy()))
        time.sleep(self.random.uniform(0, 0.3))
        command.kill()
        command.wait()

    def do_ban(self):
        self.attempt("ban eth0", self.link.a)

    def do_set(self):
        self.attempt("set eth0 udp --rate +5%")

    def do_detach(self):
        self.at_once("detach eth0")
        assert self.link.server.run("ip link show eth0", check=False).stdout.count("xdp") == 0

    def do_xdp_off(self):
        for mode in "xdp", "xdpgeneric":
            self.link.server.run("ip link set eth0", mode, "off", check=False)

    def do_signal(self):
        self.signal(self.random.choice([signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM,
                                        signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT]))

    def do_harm_a_worker(self):
        for pid in self.service.workers().values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, self.random.choice([signal.SIGKILL, signal.SIGSTOP]))

    def do_stick_a_reader(self):
        self.xdplimit.stuck(self.random.choice(["bans", "show", "status", "stats"]), "eth0")

    def do_recreate(self):
        self.link.recreate()

    def do_delete_link(self):
        self.link.server.run("ip link delete eth0", check=False)

    def do_remove_filter(self):
        self.link.server.run("tc qdisc del dev eth0 clsact", check=False)

    def do_remove_pins(self):
        shutil.rmtree(self.xdplimit.pin_root, ignore_errors=True)

    def do_unmount(self):
        if self.mounted:
            run("umount --lazy", self.link.server.bpffs)
        self.mounted = False

    def count_admitted(self):
        clients = [client for _ in range(3) for client in Tcp(self.link, 81).open(1)]
        for client in clients:
            client.close()
        drain(self.counted)
        return len(clients)

    def is_enforced(self):
        try:
            self.shut.send(3)
            self.open.send(3, self.link.b)
            self.open.send(3)
            return ((self.open.received(), self.shut.received()) == ({self.link.a: 3}, {})
                    and Tcp(self.link).answer() == 429 and self.count_admitted() == 2)
        except OSError:
            return False

    def check(self):
        """Return whether it is enforced."""
        self.at_once("unban eth0", self.link.a)
        deadline = time.monotonic() + NOTICE_S
        while True:
            drain(self.site)
            before = self.link.server.run("ip link show eth0", check=False).stdout
            enforced = self.is_enforced()
            after = self.link.server.run("ip link show eth0", check=False).stdout
            if "xdp" in before and before == after:
                assert not drain(self.site), "a refused SYN reached the server"
            if enforced or (faults := self.xdplimit.faults()):
                print("  enforced" if enforced else f"  {faults}")
                return enforced
            assert time.monotonic() < deadline, "not enforced, and status --check passes"


def drain(listener):
    count = 0
    while select.select([listener], [], [], 0)[0]:
        listener.accept()[0].close()
        count += 1
    return count


@pytest.mark.parametrize("seed", range(SEEDS))
def test_it_is_enforced_or_says_why_not(link, xdplimit, seed):
    scene = Scene(link, xdplimit, seed)
    steps = sorted(name for name in dir(scene) if name.startswith("do_"))
    for _ in range(STEPS):
        print(step := scene.random.choice(steps))
        getattr(scene, step)()
        if not scene.check() and scene.random.random() < 0.5:
            print("heal")
            scene.heal()
    scene.heal()
