"""Nodes, each with a client of its own, and a real Redis that they reach over other links."""

import collections
import time
from concurrent.futures import ThreadPoolExecutor

from .lab import wait_until
from .link import Link
from .service import Service
from .udp import Udp
from .xdplimit import Xdplimit


class Redis:
    def __init__(self, host, *options):
        self.host, self.options = host, options
        self.socket = host.dir / "redis.sock"
        self.start()

    def start(self):
        self.process = self.host.start(
            "redis-server --save '' --protected-mode no --unixsocketperm 600 --unixsocket",
            self.socket, "--logfile", self.host.dir / "redis.log", *self.options)
        wait_until(lambda: self.host.listens(6379), "Redis listens")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, *words):
        """The lines of the reply. An empty list prints as a blank one."""
        return self.host.run("redis-cli -s", self.socket, *words).stdout.strip().splitlines()


class Node:
    """Every node's client has the same addresses, as behind ECMP."""

    def __init__(self, redis, number):
        lab = redis.host.lab
        self.link = Link(lab.host(), lab.host())
        self.uplink = Link(redis.host, self.link.server, name=f"up{number}",
                           subnet=f"172.16.{number}")
        self.xdplimit = Xdplimit(self.link.server)
        self.udp = Udp(self.link)

    def start(self, policy, keys="", wait=True):
        cluster = f"cluster: {{name: edge, redis: '{self.uplink.address}:6379', {keys}}}\n"
        self.service = Service(self.xdplimit, cluster + policy)
        if wait:
            wait_until(self.joined, "the node has joined")
        return self

    def status(self):
        return self.xdplimit.json("status eth0")["cluster"]

    def joined(self):
        return self.status()["joined"]

    def bans(self):
        return [ban["address"] for ban in self.xdplimit.json("bans eth0")["bans"]]


def offer(rates, seconds):
    """One source sends to each node at {node: rate}. Returns what arrived a second at each.

    A busy machine may stretch the seconds, so it goes by how long they really took.
    """
    for node in rates:
        node.udp.received()
    start = time.monotonic()
    with ThreadPoolExecutor(len(rates)) as pool:
        list(pool.map(lambda node: node.udp.offer({node.link.a: rates[node]}, seconds), rates))
    elapsed = time.monotonic() - start
    return collections.Counter({node: node.udp.received().total() / elapsed for node in rates})
