"""A server whose frames arrive as from a NIC, and whose receive CPU can be read.

A relay redirects frames with XDP, so they reach the server with no socket buffer. The server's
receive work runs in a NAPI thread on core 0, with its daemons. The rest runs on core 1.
"""

import os
import re
from pathlib import Path

from .link import Link
from .xdplimit import Xdplimit

COALESCE_NS = 400000


def napi_threads():
    return {int(path.parent.name) for path in Path("/proc").glob("[0-9]*/comm")
            if path.exists() and path.read_text().startswith("napi/eth")}


def start_napi_thread(host, name, cpu):
    """Returns its process ID. Attaching or detaching makes the device's NAPI anew."""
    def sysfs(script):
        host.run("unshare --mount sh -ec",
                 f"'mount -t sysfs sysfs /sys; cd /sys/class/net/{name}; {script}'")

    sysfs("echo 0 >threaded")
    before = napi_threads()
    sysfs(f"echo {COALESCE_NS} >gro_flush_timeout; echo 2 >napi_defer_hard_irqs; echo 1 >threaded")
    [thread] = napi_threads() - before
    os.sched_setaffinity(thread, {cpu})
    # Like the softirq that it stands in for, it comes before any process.
    os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(1))
    return thread


class Edge:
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
        # What the server sends is no part of its work once it has left.
        start_napi_thread(relay, "eth0", 1)
        self.xdplimit = Xdplimit(self.server)

    def start_napi_thread(self):
        self.napi = start_napi_thread(self.server, "eth0", 0)

    def receive_ns(self):
        return int(Path(f"/proc/{self.napi}/schedstat").read_text().split()[0])

    def received(self):
        counters = self.server.run("ethtool --statistics eth0").stdout
        return int(re.search(r"rx_queue_0_xdp_packets: (\d+)", counters)[1])
