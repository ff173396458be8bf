"""What honest traffic pays in all, egress and socket hooks included, against an empty XDP program.

The server and its receive thread have core 0, and the client has core 1. The client's core may be
the one that runs out, which would hide a cost, so the server's CPU for each unit of work is given
too. The socket hook is the machine's, so here it also runs for the client's sockets.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
from pathlib import Path

from harness import BUILD, ROOT, Lab, Link, Nginx, Service, Xdplimit, wait_until
from harness.edge import start_napi_thread

POLICIES = "website.yaml", "init"
BASELINE = "a program that passes"
ROUNDS, SECONDS = 5, 2
ALLOWED_LOSS = 0.03
PAGE = "x" * 2000


def cpu_ns(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


class Site:
    def __init__(self, lab, binary):
        self.link = link = Link(lab.host(), lab.host())
        for host in link.server, link.client:
            host.run("ethtool --offload eth0 gro on tx off")
        link.client.run("sysctl --quiet net.ipv4.tcp_max_tw_buckets=0")
        start_napi_thread(link.client, "eth0", 1)
        os.sched_setaffinity(0, {0})
        nginx = Nginx(link.server, http="access_log off; keepalive_requests 1000000;",
                      server=f"return 200 {PAGE};")
        iperf = link.server.start("iperf3 --server", stdout=subprocess.DEVNULL)
        wait_until(lambda: link.server.listens(5201), "iperf3 listens")
        self.daemons = [*nginx.workers(), iperf.pid]
        self.xdplimit, self.service = Xdplimit(link.server), None
        self.xdplimit.binary = binary
        (link.server.dir / "lists").symlink_to(ROOT / "examples/lists")
        lab.callback(self.take_off)

    def put_on(self, policy):
        os.sched_setaffinity(0, {0})
        if policy == BASELINE:
            self.link.server.run(BUILD / "tests/e2e/xdp_pass", "eth0 native")
        else:
            self.start_service(policy)
        self.napi = start_napi_thread(self.link.server, "eth0", 0)
        os.sched_setaffinity(0, {1})

    def start_service(self, policy):
        """One client stands for many, so its limits on connections are lifted."""
        if policy == "init":
            text = self.xdplimit.run("init eth0").stdout
        else:
            text = (ROOT / "examples" / policy).read_text()
        self.service = Service(self.xdplimit, text)
        for limit in self.xdplimit.json("status eth0")["limits"]:
            if limit["count"] == "connections":
                self.xdplimit.run("set eth0", limit["name"], "--rate 10M/s --burst 10M")
            elif limit["count"] == "open-connections":
                self.xdplimit.run("set eth0", limit["name"], "--max 100000")

    def take_off(self):
        if self.service:
            self.service.stop()
            self.service = None
            self.xdplimit.run("detach eth0")
        else:
            self.link.server.run("ip link set eth0 xdp off")

    def server_ns(self):
        service_ns = 1e9 * self.service.cpu_seconds() if self.service else 0
        return service_ns + sum(map(cpu_ns, (self.napi, *self.daemons)))

    def wrk(self, options=""):
        out = self.link.client.run(f"wrk -t1 -c64 -d{SECONDS}", options,
                                   f"http://{self.link.address}/").stdout
        assert "Non-2xx" not in out, out
        return float(re.search(r"Requests/sec:\s+([\d.]+)", out)[1])

    def iperf(self, options=""):
        out = self.link.client.run("iperf3 --json --time", SECONDS, "--client", self.link.address,
                                   options).stdout
        return json.loads(out)["end"]["sum_received"]["bits_per_second"] / 1e6

    def measure(self, load):
        """Units of work a second, and the server's CPU for each."""
        before_ns = self.server_ns()
        rate = load(self)
        spent_ns = self.server_ns() - before_ns
        if self.service:
            stats = self.xdplimit.json("stats eth0")
            assert stats["passed"] and not stats["refused"], stats
        return rate, spent_ns / (rate * SECONDS)


LOADS = {
    "requests": ("nginx, requests a second on open connections", Site.wrk),
    "connections": ("nginx, requests a second, each on a new connection",
                    lambda site: site.wrk("-H 'Connection: close'")),
    "upload": ("iperf3 to the server, Mbit/s", Site.iperf),
    "download": ("iperf3 from the server, Mbit/s", lambda site: site.iperf("--reverse")),
}


def change(own, baseline):
    ratios = sorted(ours / theirs - 1 for ours, theirs in zip(own, baseline))
    median = statistics.median(ratios)
    return median, f"{median:+.1%} ({ratios[0]:+.1%} to {ratios[-1]:+.1%})"


def report(title, results):
    base_rates, base_costs = zip(*results.pop(BASELINE))
    print(f"\n{title}\n  {BASELINE:22}{statistics.median(base_rates):10,.0f}")
    for policy, rounds in results.items():
        rates, costs = zip(*rounds)
        gain, spread = change(rates, base_rates)
        print(f"  {policy:22}{statistics.median(rates):10,.0f}  {spread:28}"
              f"server's CPU for each {change(costs, base_costs)[1]}"
              + f"; MISSED: within {ALLOWED_LOSS:.0%}" * (gain < -ALLOWED_LOSS))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=LOADS, nargs="+", default=LOADS)
    parser.add_argument("--policies", choices=POLICIES, nargs="+", default=POLICIES)
    parser.add_argument("--binary", type=lambda it: Path(it).resolve(), default=BUILD / "xdplimit")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=ROUNDS, metavar="N")
    args = parser.parse_args()
    results = {load: {policy: [] for policy in (BASELINE, *args.policies)} for load in args.only}
    with Lab() as lab:
        site = Site(lab, args.binary)
        for _ in range(args.rounds):
            for policy in BASELINE, *args.policies:
                site.put_on(policy)
                for load in args.only:
                    results[load][policy].append(site.measure(LOADS[load][1]))
                site.take_off()
    for load in args.only:
        report(LOADS[load][0], results[load])


if __name__ == "__main__":
    main()
