"""A SYN flood on nginx: no limiter, nftables, iptables hashlimit and xdplimit, end to end.

A relay redirects frames with XDP, so they reach the server as from a NIC, with no socket buffer.
The server's receive work runs in a NAPI thread, whose CPU time is the measure. That thread and
nginx share one core; the flood and the honest client share the other. nginx compresses every
answer, so that it is the server's core that runs out, not the client's.
"""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path

from harness import BUILD, Lab, Link, Nginx, Xdplimit

ROUNDS = 5
SECONDS = 2
FLOOD_PER_S = 150000
COALESCE_NS = 400000
PAGE = " ".join(str(n * n) for n in range(600))
NFTABLES = """
table netdev bench {
    set sources { type ipv4_addr; size 1000000; flags dynamic, timeout; timeout 2s; }
    chain ingress {
        type filter hook ingress device eth0 priority 0;
        tcp dport 80 tcp flags & (syn | ack) == syn \\
            update @sources { ip saddr limit rate over 100/second burst 200 packets } drop
        %s
    }
}
"""
NFTABLES_CAP = ("tcp dport 80 tcp flags & (syn | ack) == syn "
                "limit rate over 5000/second burst 5000 packets drop")
POLICY = """
limits:
  - {name: client, match: {ports: 80}, count: connections, rate: 100/s, burst: 200}
"""
POLICY_CAP = "  - {name: cap, match: {ports: 80}, count: connections, per: all, rate: 5000/s}"
HASHLIMIT_CAP = ("PREROUTING -p tcp --dport 80 --syn -m hashlimit --hashlimit-name cap "
                 "--hashlimit-above 5000/s --hashlimit-burst 5000 -j DROP")
HASHLIMIT = ("PREROUTING -p tcp --dport 80 --syn -m hashlimit --hashlimit-name bench "
             "--hashlimit-mode srcip --hashlimit-above 100/s --hashlimit-burst 200 "
             "--hashlimit-htable-size 1048576 --hashlimit-htable-max 1000000 "
             "--hashlimit-htable-expire 2000 -j DROP")


def napi_threads():
    return {int(path.parent.name) for path in Path("/proc").glob("[0-9]*/comm")
            if path.exists() and path.read_text().startswith("napi/eth0")}


class Scene:
    def __init__(self, lab):
        self.server, relay, self.client = lab.host(), lab.host(), lab.host()
        self.link = Link(self.server, relay)
        Link(relay, self.client, name="eth1")
        for host, name in (self.server, "eth0"), (self.client, "eth1"):
            host.run(f"ethtool --offload {name} gro on tx off")
        for way_in, way_out in ("eth0", "eth1"), ("eth1", "eth0"):
            forward = Xdplimit(relay)
            forward.run("attach", way_in, "-c", forward.policy_file(
                f"limits: [{{name: all, per: all, rate: 0/s, action: {{redirect: {way_out}}}}}]"))
        # Answers to forged sources are built and sent, and end here.
        self.server.run("ip route add 10.0.0.0/8 dev lo")
        Nginx(self.server, http="access_log off; keepalive_requests 1000000; gzip on;",
              server=f"default_type text/html; return 200 '{PAGE}';")
        self.xdplimit = Xdplimit(self.server)

    def sysfs(self, script):
        return self.server.run("unshare --mount sh -ec",
                               f"'mount -t sysfs sysfs /sys; cd /sys/class/net/eth0; {script}'")

    def start_napi_thread(self):
        """Attaching or detaching makes the device's NAPI anew."""
        self.sysfs("echo 0 >threaded")
        before = napi_threads()
        self.sysfs(f"echo {COALESCE_NS} >gro_flush_timeout; echo 2 >napi_defer_hard_irqs; "
                   "echo 1 >threaded")
        [self.napi] = napi_threads() - before
        os.sched_setaffinity(self.napi, {0})
        # Like the softirq that it stands in for, it comes before nginx.
        os.sched_setscheduler(self.napi, os.SCHED_FIFO, os.sched_param(1))

    def receive_ns(self):
        return int(Path(f"/proc/{self.napi}/schedstat").read_text().split()[0])

    def received(self):
        counters = self.server.run("ethtool --statistics eth0").stdout
        return int(re.search(r"rx_queue_0_xdp_packets: (\d+)", counters)[1])

    def flood(self, sources):
        self.client.run("taskset --cpu-list 1", BUILD / "tests/e2e/flood", "eth1 --syn --port 80",
                        "--rate", FLOOD_PER_S, "--sources", sources, "--seconds", SECONDS)

    def browse(self, flooders=0):
        """Requests a second, and their 99th percentile in milliseconds."""
        wrk = self.client.start(f"taskset --cpu-list 1 wrk -t1 -c16 -d{SECONDS} --latency",
                                f"-H 'Accept-Encoding: gzip' http://{self.link.address}/",
                                stdout=subprocess.PIPE)
        if flooders:
            # The client connects first: a cap cannot tell its SYNs from the flood's.
            time.sleep(0.05)
            self.flood(flooders)
        out = wrk.communicate()[0]
        p99, unit = re.search(r"99%\s+([\d.]+)(us|ms|s)", out).groups()
        return (float(re.search(r"Requests/sec:\s+([\d.]+)", out)[1]),
                float(p99) * {"us": 0.001, "ms": 1, "s": 1000}[unit])

    def cost_ns(self, sources):
        self.start_napi_thread()
        before_ns, before = self.receive_ns(), self.received()
        self.flood(sources)
        return (self.receive_ns() - before_ns) / (self.received() - before)

    def floor_ns(self):
        """What the veth itself costs, with a program that only drops."""
        programs = self.server.bpffs / "rivals"
        if not programs.exists():
            self.server.run("bpftool prog loadall", BUILD / "tests/bench/rivals.bpf.o", programs)
        self.server.run("bpftool net attach xdpdrv pinned", programs / "empty", "dev eth0")
        ns = self.cost_ns(1)
        self.server.run("bpftool net detach xdpdrv dev eth0")
        return ns

    def put_on(self, limiter, capped):
        self.server.run("nft flush ruleset")
        self.xdplimit.run("detach eth0")
        if limiter == "nftables":
            (self.server.dir / "rules").write_text(NFTABLES % (NFTABLES_CAP * capped))
            self.server.run("nft --file", self.server.dir / "rules")
        elif limiter == "hashlimit":
            for rule in [HASHLIMIT, HASHLIMIT_CAP][:1 + capped]:
                self.server.run("iptables -t raw -A", rule)
        elif limiter == "xdplimit":
            self.xdplimit.attach(POLICY + POLICY_CAP * capped, "--mode native")


def compare(scene, label, sources, capped):
    results, floors = {"none": [], "nftables": [], "hashlimit": [], "xdplimit": []}, []
    for _ in range(ROUNDS):
        scene.put_on("none", False)
        floors.append(scene.floor_ns())
        for limiter, rounds in results.items():
            scene.put_on(limiter, capped)
            rounds.append((scene.cost_ns(sources), *scene.browse(sources)))
    floor = statistics.median(floors)
    for limiter, rounds in results.items():
        ns, served, p99 = map(statistics.median, zip(*rounds))
        print(f"{label:15} {limiter:10} {ns:10.0f} {ns - floor:14.0f} {served:18,.0f} {p99:7.1f}",
              flush=True)


os.sched_setaffinity(0, {0})
with Lab() as lab:
    scene = Scene(lab)
    os.sched_setaffinity(0, {1})
    scene.start_napi_thread()
    print(f"\n{FLOOD_PER_S:,} SYNs a second on nginx, which serves {scene.browse()[0]:,.0f} "
          "requests a second without them\n"
          "flood           limiter    receive ns  less the veth  honest requests/s  P99 ms")
    compare(scene, "one source", 1, False)
    compare(scene, "forged", 1 << 24, False)
    compare(scene, "forged, capped", 1 << 24, True)
