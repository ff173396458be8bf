"""Nodes, each with a client of its own, and a real Redis that they reach over other links."""

import collections
import ipaddress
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

    def start(self, env=None):
        """It loads the snapshot that `save` last made, if there is one."""
        self.process = self.host.start(
            "redis-server --save '' --protected-mode no --unixsocketperm 600 --unixsocket",
            self.socket, "--logfile", self.host.dir / "redis.log", "--dir", self.host.dir,
            *self.options, env=env)
        wait_until(lambda: self.host.listens(6379) and "LOADING" not in self.call("ping")[0],
                   "Redis listens")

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
        self.uplink = self.add_uplink(redis, number)
        self.xdplimit = Xdplimit(self.link.server)
        self.udp = Udp(self.link)

    def add_uplink(self, redis, number):
        return Link(redis.host, self.link.server, name=f"up{number}", subnet=f"172.16.{number}")

    def reach_redis(self, can):
        """Without a route, its connection stalls and new ones fail."""
        self.link.server.run("ip route", "delete" if can else "add", "unreachable",
                             self.uplink.address)

    def start(self, policy, keys="", wait=True, redis=None, args=()):
        redis = redis or f"{self.uplink.address}:6379"
        cluster = f"cluster: {{name: edge, redis: '{redis}', {keys}}}\n"
        self.service = Service(self.xdplimit, cluster + policy, *args)
        if wait:
            wait_until(self.joined, "the node has joined")
        return self

    def status(self):
        return self.xdplimit.json("status eth0")["cluster"]

    def joined(self):
        return self.status()["joined"]

    def bans(self):
        return [ban["address"] for ban in self.xdplimit.json("bans eth0")["bans"]]

    def members(self, group):
        return self.xdplimit.json("group list eth0", group)["members"]

    def ban_many(self, count, *args, first=0):
        path = self.link.server.dir / "many.txt"
        path.write_text("".join(f"{ipaddress.ip_address('11.0.0.0') + 2 * n}\n"
                                for n in range(first, first + count)))
        self.xdplimit.run("ban eth0 --from", path, *args)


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
