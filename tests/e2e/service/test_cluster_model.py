"""Random edits and failures on three nodes, against a model in which the latest edit wins.

CLUSTER_SEEDS says how many runs to make.
"""

import ipaddress
import os
import random
import signal
import time

import pytest

from harness.cluster import Node, Redis
from harness.lab import TIMEOUT_S

POLICY = "groups: {slow: }\n"
PREFIXES = ["203.0.113.1", "203.0.113.2", "203.0.113.129", "203.0.113.0/25", "203.0.113.0/24",
            "2001:db8::1", "2001:db8::/64"]
SECONDS = [1, 3600, 7200]
FOR_GOOD = float("inf")
BAN, MEMBER = "ban", "member"
ROUNDS, STEPS = 3, 25


def holdings(node):
    """{(kind, prefix): when it ends}"""
    now = time.monotonic()
    lists = {BAN: node.xdplimit.json("bans eth0")["bans"], MEMBER: node.members("slow")}
    return {(kind, entry["address"]): now + (entry["seconds_left"] or FOR_GOOD)
            for kind, entries in lists.items() for entry in entries}


def within(inner, outer):
    inner, outer = map(ipaddress.ip_network, (inner, outer))
    return inner.version == outer.version and inner.subnet_of(outer)


class Cluster:
    def __init__(self, lab, seed):
        self.random = random.Random(seed)
        self.redis = Redis(lab.host())
        self.nodes = [Node(self.redis, n) for n in range(3)]
        self.model = {}
        self.cut, self.paused = set(), set()
        for node in self.nodes:
            self.revive(node, wait=True)

    def add(self, node):
        kind, prefix = self.random.choice([BAN, BAN, MEMBER]), self.random.choice(PREFIXES)
        seconds = self.random.choice(SECONDS + [FOR_GOOD] * (kind == BAN))
        done = node.xdplimit.run("ban eth0" if kind == BAN else "group add eth0 slow", prefix,
                                 f"--for {seconds}s" * (seconds != FOR_GOOD), check=False)
        if done.returncode:
            assert node.service.process in self.paused and "lock" in done.stderr
        else:
            self.model[kind, prefix] = time.monotonic() + seconds

    def lift(self, node):
        """It lifts what that node holds at that moment, so a race makes it try again."""
        kind, prefix = self.random.choice([BAN, BAN, MEMBER]), self.random.choice(PREFIXES)
        command = "unban eth0" if kind == BAN else "group remove eth0 slow"
        held = [key for key in holdings(node) if key[0] == kind and within(key[1], prefix)]
        if node.xdplimit.json(command, prefix)["removed"] != len(held):
            held = [(kind, inner) for inner in PREFIXES if within(inner, prefix)]
            self.resume(node)
            node.xdplimit.run("ban eth0" if kind == BAN else "group add eth0 slow",
                              *(inner for _, inner in held), "--for 1s")
        self.model |= dict.fromkeys(held, 0)

    def kill(self, node):
        self.paused.discard(node.service.process)
        node.service.stop(signal.SIGKILL)

    def revive(self, node, wait=False):
        if not hasattr(node, "service") or node.service.process.poll() is not None:
            node.start(POLICY, wait=wait, args=("--state-dir", node.link.server.dir / "state"))

    def reboot(self, node):
        self.resume(node)
        self.revive(node)
        node.service.stop()
        node.xdplimit.run("detach eth0")
        self.revive(node)

    def pause(self, node):
        process = self.random.choice([node.service.process, self.redis.process])
        process.send_signal(signal.SIGSTOP)
        self.paused.add(process)

    def resume(self, node):
        while self.paused:
            self.paused.pop().send_signal(signal.SIGCONT)

    def toggle_link(self, node):
        node.reach_redis(node in self.cut)
        self.cut ^= {node}

    def flush(self, node):
        self.resume(node)
        self.redis.call("flushdb")

    def snapshot(self, node):
        self.resume(node)
        self.redis.call("save")

    def restart_redis(self, node):
        self.paused.discard(self.redis.process)
        self.redis.kill()
        self.redis.start()

    def step(self):
        action = self.random.choice(
            [self.add] * 8 + [self.lift] * 5 + [self.snapshot, self.revive, self.toggle_link] * 2
            + [self.kill, self.reboot, self.pause, self.resume, self.flush, self.restart_redis])
        node = self.random.choice(self.nodes)
        action(node)
        print(action.__name__, self.nodes.index(node), self.model)
        # Edits that are closer than the nodes' error in Redis's time have no order.
        time.sleep(self.random.choice([0.02, 0.02, 0.15]))

    def heal(self):
        self.resume(None)
        for node in self.nodes:
            if node in self.cut:
                self.toggle_link(node)
            self.revive(node)

    def differences(self):
        due = {key: end for key, end in self.model.items() if end > time.monotonic() + 10}
        return [held for held in map(holdings, self.nodes) if held != pytest.approx(due, abs=10)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLUSTER_SEEDS", 3))))
def test_every_node_ends_as_the_latest_edits_left_it(lab, seed):
    cluster = Cluster(lab, seed)
    for _ in range(ROUNDS):
        for _ in range(STEPS):
            cluster.step()
        cluster.heal()
        deadline = time.monotonic() + TIMEOUT_S
        while cluster.differences() or not all(node.joined() for node in cluster.nodes):
            assert time.monotonic() < deadline, (cluster.model, cluster.differences())
        time.sleep(0.3)
        assert not cluster.differences()
