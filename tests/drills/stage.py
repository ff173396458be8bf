"""A drill's hosts, its servers, and what is measured of one run."""

import collections
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from actors import OUTSIDE, PATIENCE_S, SECONDS, SERVER
from harness import BUILD, ROOT, Link, Nginx, dns
from harness.edge import Edge

# Honest addresses, all of which the client's host answers for, and those that NAT gives out.
HONEST, NAT_POOL, INSIDE = "100.64.0.0/11", "100.96.0.0/16", "172.16.0.0/12"
# The start of a /8. A private one would meet none of the examples' limits per source.
FORGED = "11.0.0.0"
FLOOD_TTL = 249
LEAD_S = 1
# Another core cannot send enough to fill a whole one, so the server is given a part of its own.
THIEF = """
import os, time
os.sched_setaffinity(0, {0})
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(2))
while True:
    until = time.monotonic() + 0.0006
    while time.monotonic() < until:
        pass
    time.sleep(0.0004)
"""

# A packet has reached the stack if it gets to a socket lookup, or to reassembly.
METER = f"""
table ip arrivals {{
    counter reached {{}}
    chain fragments {{
        type filter hook prerouting priority -420;
        ip frag-off & 0x3fff != 0 ip ttl {FLOOD_TTL} counter name reached
    }}
    chain whole {{
        type filter hook input priority 200;
        ip ttl {FLOOD_TTL} counter name reached
    }}
}}"""

# What is sent to forged addresses goes nowhere. Nor is the host that answers stray ACKs tracked.
ROUTER = """
table ip router {{
    chain early {{
        type filter hook prerouting priority raw;
        ip daddr {forged}/8 drop
        ip daddr {honest} notrack
    }}
    chain outbound {{
        type nat hook postrouting priority srcnat;
        ip saddr {inside} snat to {pool} fully-random
    }}
}}"""

Result = collections.namedtuple("Result", "times reached cpu flood_per_s receive_ns")


class Stage(Edge):
    def __init__(self, lab):
        super().__init__(lab)
        self.inside = lab.host()
        lan = Link(self.client, self.inside, name="lan", subnet="172.31.255")
        self.server.run("ip route add default via", OUTSIDE)
        self.client.run("ip route add local", HONEST, "dev lo")
        self.client.run("ip route add", INSIDE, "via", lan.a)
        self.client.run("sysctl --quiet net.ipv4.ip_forward=1")
        self.inside.run("ip route add local 172.16.0.0/13 dev lo")
        self.inside.run("ip route add default via", lan.address)
        self.load_rules(self.server, METER)
        self.load_rules(self.client, ROUTER.format(honest=HONEST, inside=INSIDE, pool=NAT_POOL,
                                                   forged=FORGED))
        self.cast = []
        self.start_actors(self.client, ["echo", dict(address=OUTSIDE, tcp=[443], udp=[53, 123])])
        self.start_actors(self.server, ["echo", dict(address=SERVER, tcp=[22])])
        self.cast = []

    @staticmethod
    def load_rules(host, text):
        path = host.dir / "rules.nft"
        path.write_text(text)
        host.run("nft --file", path)

    def on_core(self, host):
        return f"taskset --cpu-list {int(host is not self.server)}"

    def start_actors(self, host, *cast):
        process = host.start(self.on_core(host), "nice -n -10" * (host is not self.server),
                             sys.executable, Path(__file__).with_name("actors.py"),
                             shlex.quote(json.dumps(cast)), stdout=subprocess.PIPE)
        assert process.stdout.readline() == "ready\n", cast
        self.cast.append(process)

    def start_nginx(self):
        os.sched_setaffinity(0, {0})
        Nginx(self.server, http="access_log off; keepalive_requests 1000000;",
              server=f"return 200 '<html>{'x' * 2000}</html>';")
        os.sched_setaffinity(0, {1})

    def start_nsd(self):
        dns.start_nsd(self.server, SERVER, self.on_core(self.server))

    def start_unbound(self, source):
        dns.start_unbound(self.client, source, SERVER, "nice -n -10")
        self.ask_unbound("warm", 20, 0.2).wait()

    def ask_unbound(self, prefix, count, seconds):
        """No name is asked twice, so none is in its cache."""
        path = self.client.dir / "queries"
        path.write_text("".join(f"{prefix}{n}.example.org A\n" for n in range(count)))
        return self.client.start("nice -n -10 dnsperf -s 127.0.0.1 -v -n 1 -q 1000 -t", PATIENCE_S,
                                 "-Q", round(count / seconds), "-d", path, stdout=subprocess.PIPE,
                                 stderr=subprocess.DEVNULL)

    def attach_example(self, name, rates):
        """Only its rates are changed: each limit's by a percentage, with its burst and shares."""
        self.xdplimit.run("attach eth0 --mode native -c", ROOT / "examples" / name)
        for limit in self.xdplimit.json("status eth0")["limits"]:
            if rate := rates.get(limit["name"]):
                self.xdplimit.run("set eth0", limit["name"],
                                  f"--rate {rate / limit['rate'] - 1:+.0%}",
                                  "--burst", limit["burst"] * rate // limit["rate"])

    def reached(self):
        listing = self.server.run("nft --json list counter ip arrivals reached").stdout
        return json.loads(listing)["nftables"][-1]["counter"]["packets"]

    def run(self, flood, per_s, queries=0):
        """The flood starts a little before the actors, and ends when they have given up."""
        seconds = LEAD_S + SECONDS + PATIENCE_S
        self.server.start("timeout", seconds, sys.executable, "-c", shlex.quote(THIEF))
        before_ns, before = self.receive_ns(), self.received()
        sender = self.client.start(BUILD / "tests/e2e/flood", "eth1 --random --rate", per_s,
                                   "--seconds", seconds, flood, stdout=subprocess.PIPE)
        subprocess.run(["sleep", str(LEAD_S)])
        for process in self.cast:
            process.send_signal(signal.SIGUSR1)
        times = collections.defaultdict(list)
        if queries:
            answers = re.findall(r"^> NOERROR \S+ A ([\d.]+)",
                                 self.ask_unbound("q", queries, SECONDS).communicate()[0], re.M)
            times["unbound"] = [*map(float, answers), *[None] * (queries - len(answers))]
        for process in self.cast:
            for actor, results in json.loads(process.communicate()[0]).items():
                times[actor] += results
        sent = int(sender.communicate()[0])
        spent_ns = self.receive_ns() - before_ns
        return Result(times, self.reached() / sent, spent_ns / 1e9 / seconds, sent / seconds,
                      spent_ns / (self.received() - before))
