"""SYN floods on nginx, end to end: website.yaml against the same job in nftables.

The measure is the CPU time of the server's receive thread: see harness/edge.py. nginx compresses
every answer, so that it is the server's core that runs out, not the client's.

xdplimit answers each SYN that it refuses, where nftables only drops it. Both have the cap lifted.
No limiter, and a hashlimit with only the example's rate per source, are there for reference.
"""

import argparse
import collections
import json
import os
import re
import socket
import statistics
import struct
import subprocess
import time

from harness import BUILD, ROOT, Lab, Link, Nginx, Xdplimit
from harness.edge import Edge
from website_nft import LIFTED_CAP, WEBSITE, ruleset

ROUNDS = 5
WARM_UP_S = 1
SECONDS = 2
PAGE = " ".join(str(n * n) for n in range(600))
# Not private, or it would meet no limit per source.
FORGED = "11.0.0.0"
LIMITERS = "none", "hashlimit", "nftables", "xdplimit"
HASHLIMIT = ("PREROUTING -p tcp -m multiport --dports 80,443 --syn -m hashlimit "
             "--hashlimit-name bench --hashlimit-mode srcip --hashlimit-above 20/s "
             "--hashlimit-burst 100 --hashlimit-htable-size 1048576 "
             "--hashlimit-htable-max 1000000 --hashlimit-htable-expire 5000 -j DROP")

# The target is the most that xdplimit may cost, as a part of what nftables does.
Flood = collections.namedtuple("Flood", "title sources per_s refused target")
# Sources are consecutive. At this rate a /24 of those that return sends 390 of its 500 a second,
# and a round's 250,000 flows fit in conntrack's usual table.
FLOODS = {
    "refused": Flood("Refused SYNs from one source", 1, 150000, True, 0.5),
    "returning": Flood("Admitted SYNs from 32,768 sources in turn", 1 << 15, 50000, False, 1),
    "new": Flood("Admitted SYNs, each from a new source", 1 << 24, 50000, False, 1),
}


class Scene(Edge):
    def __init__(self, lab):
        super().__init__(lab)
        # Answers to forged sources are built and sent, to a MAC address that nobody has. On the
        # loopback they would draw a reset, and conntrack would pay for three packets.
        sink = Link(self.server, lab.host(), name="sink", subnet="198.18.0")
        self.server.run("ip neighbour replace", sink.a, "lladdr 02:00:00:00:00:99 dev sink")
        self.server.run("ip route add", f"{FORGED}/8", "via", sink.a)
        Nginx(self.server, http="access_log off; keepalive_requests 1000000; gzip on;",
              server=f"default_type text/html; return 200 '{PAGE}';")
        self.rules = self.server.dir / "website.nft"
        self.rules.write_text(ruleset(self.xdplimit))
        self.sent = 0

    def reached_tcp(self):
        names, values = re.findall("^Tcp: (.*)", self.server.run("cat /proc/net/snmp").stdout, re.M)
        return int(dict(zip(names.split(), values.split()))["InSegs"])

    def flood(self, flood, seconds=SECONDS):
        """No flow is sent twice to a limiter, which would take it for a retransmission."""
        self.sent += int(self.client.run(
            "taskset --cpu-list 1", BUILD / "tests/e2e/flood", "eth1 --syn --port 80", "--rate",
            flood.per_s, "--source", FORGED, "--sources", flood.sources, "--seconds", seconds,
            "--skip", self.sent).stdout)

    def browse(self, flood=None):
        """Requests a second, and their 99th percentile in milliseconds."""
        wrk = self.client.start(f"taskset --cpu-list 1 wrk -t1 -c16 -d{SECONDS} --latency",
                                f"-H 'Accept-Encoding: gzip' http://{self.link.address}/",
                                stdout=subprocess.PIPE)
        if flood:
            # The client connects first, so that its handshakes are not what is measured.
            time.sleep(0.05)
            self.flood(flood)
        out = wrk.communicate()[0]
        p99, unit = re.search(r"99%\s+([\d.]+)(us|ms|s)", out).groups()
        return (float(re.search(r"Requests/sec:\s+([\d.]+)", out)[1]),
                float(p99) * {"us": 0.001, "ms": 1, "s": 1000}[unit])

    def cost_ns(self, flood):
        before_ns, before = self.receive_ns(), self.received()
        self.flood(flood)
        return (self.receive_ns() - before_ns) / (self.received() - before)

    def floor_ns(self, flood):
        """What the veth itself costs, with a program that only drops."""
        self.put_on("none")
        programs = self.server.bpffs / "rivals"
        if not programs.exists():
            self.server.run("bpftool prog loadall", BUILD / "tests/bench/rivals.bpf.o", programs)
        self.server.run("bpftool net attach xdpdrv pinned", programs / "empty", "dev eth0")
        self.start_napi_thread()
        ns = self.cost_ns(flood)
        self.server.run("bpftool net detach xdpdrv dev eth0")
        return ns

    def flush_conntrack(self):
        """Of this namespace alone. Flows left by a round would fill the table in the next."""
        netlink_netfilter, ct_delete, request_and_ack = 12, 0x102, 5
        with self.server.socket(socket.AF_NETLINK, socket.SOCK_RAW, netlink_netfilter) as netlink:
            netlink.send(struct.pack("=IHH12x", 20, ct_delete, request_and_ack))
            [error] = struct.unpack_from("=i", netlink.recv(4096), 16)
        assert not error, f"cannot flush conntrack: {os.strerror(-error)}"

    def put_on(self, limiter):
        self.server.run("nft flush ruleset")
        self.flush_conntrack()
        self.xdplimit.run("detach eth0")
        self.sent = 0
        if limiter == "nftables":
            self.server.run("nft --file", self.rules)
        elif limiter == "hashlimit":
            self.server.run("iptables -t raw -A", HASHLIMIT)
        elif limiter == "xdplimit":
            self.xdplimit.run("attach eth0 --mode native -c", WEBSITE)
            self.xdplimit.run(f"set eth0 origin --rate {LIFTED_CAP}/s --burst {LIFTED_CAP}")

    def verdicts(self, limiter):
        """What it says that it admitted, refused by a limit per source, and refused otherwise."""
        if limiter == "xdplimit":
            stats = self.xdplimit.json("stats eth0")
            limits = {limit["name"]: limit for limit in stats["limits"]}
            client = limits["client"]["refused"] + limits["hogs"]["refused"]
            return limits["network"]["passed"], client, stats["refused"] - client
        listing = json.loads(self.server.run("nft --json list counters").stdout)["nftables"]
        counted = {item["counter"]["name"]: item["counter"]["packets"]
                   for item in listing if "counter" in item}
        return (counted["admitted"], counted["client"] + counted["hogs"],
                sum(counted[name] for name in ("denied", "banned", "network")))

    def measure(self, limiter, flood):
        """Receive ns a packet; then the honest client's figures, under more of the flood."""
        self.put_on(limiter)
        self.start_napi_thread()
        received, reached = self.received(), self.reached_tcp()
        self.flood(flood, WARM_UP_S)
        ns = self.cost_ns(flood)
        received, reached = self.received() - received, self.reached_tcp() - reached
        facts = f"{limiter}, {flood.title}: {received} received, {reached} reached TCP"
        part = reached / received
        assert part < 0.01 if flood.refused and limiter != "none" else part > 0.999, facts
        if limiter in ("nftables", "xdplimit"):
            admitted, by_client, otherwise = self.verdicts(limiter)
            facts += f"; {admitted} admitted, {by_client} refused per source, {otherwise} otherwise"
            assert not otherwise and (flood.refused or not by_client), facts
            assert (by_client if flood.refused else admitted) > 0.99 * received, facts
        return ns, *self.browse(flood)


def spread(values, digits=0):
    return (f"{statistics.median(values):,.{digits}f} "
            f"({min(values):,.{digits}f}-{max(values):,.{digits}f})")


def compare(scene, flood, rounds):
    results, floors = {limiter: [] for limiter in LIMITERS}, []
    for _ in range(rounds):
        floors.append(scene.floor_ns(flood))
        for limiter in LIMITERS:
            results[limiter].append(scene.measure(limiter, flood))

    print(f"\n{flood.title}, {flood.per_s:,} a second\n"
          f"{'':10} {'receive ns (min-max)':>24} {'less the veth':>24}  honest requests/s  P99 ms\n"
          f"{'the veth':10} {spread(floors):>24}")
    whole, net = {}, {}
    for limiter in LIMITERS:
        whole[limiter], served, p99 = zip(*results[limiter])
        net[limiter] = [ns - floor for ns, floor in zip(whole[limiter], floors)]
        print(f"{limiter:10} {spread(whole[limiter]):>24} {spread(net[limiter]):>24} "
              f"{statistics.median(served):18,.0f} {statistics.median(p99):7.1f}")
    for what, costs in ("receive CPU", whole), ("less the veth", net):
        ratios = [own / peer for own, peer in zip(costs["xdplimit"], costs["nftables"])]
        print(f"xdplimit / nftables, {what + ':':14} {spread(ratios, 2)}  target at most "
              f"{flood.target}{', MISSED' * (statistics.median(ratios) > flood.target)}",
              flush=True)


def time_attaching(lab, rounds):
    """The whole command, on an interface that has nothing attached."""
    xdplimit = Xdplimit(Link(lab.host(), lab.host()).server)
    print("\nxdplimit attach, seconds (min-max)")
    for example in sorted((ROOT / "examples").glob("*.yaml")):
        times = []
        for _ in range(rounds):
            began = time.monotonic()
            xdplimit.run("attach eth0 -c", example)
            times.append(time.monotonic() - began)
            xdplimit.run("detach eth0")
        print(f"{example.name:14} {spread(times, 2)}  target under 1"
              f"{', MISSED' * (statistics.median(times) >= 1)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=[*FLOODS, "attach"])
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds takes 1 or more")
    if args.only in (None, "attach"):
        with Lab() as lab:
            time_attaching(lab, args.rounds)
    if args.only == "attach":
        return
    os.sched_setaffinity(0, {0})
    with Lab() as lab:
        scene = Scene(lab)
        os.sched_setaffinity(0, {1})
        scene.start_napi_thread()
        print(f"\nWith no flood, nginx serves {scene.browse()[0]:,.0f} requests a second")
        for name in [args.only] if args.only else FLOODS:
            compare(scene, FLOODS[name], args.rounds)


if __name__ == "__main__":
    main()
