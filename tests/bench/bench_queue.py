"""How punctually, how fast and how quietly the queue releases packets, over a veth."""

import os
import socket
import time
from pathlib import Path

from harness import BUILD, Lab, Link, Service, Udp, Xdplimit, wait_until

LIMIT = "limits: [{name: a, algorithm: leaky-bucket, rate: %d/s, queue: 16000}]"
FAST_SECONDS = 5


def punctuality(xdplimit, udp):
    service = Service(xdplimit, LIMIT % 1000)
    udp.send_numbered(5000, spread=False)
    wait_until(lambda: time.sleep(1) or not waiting(xdplimit), "the queue is empty")
    arrivals = udp.arrivals(5000)
    late = sorted(abs(at - arrivals[0][1] - (n - 1) / 1000) * 1000 for n, at in arrivals)
    print(f"off schedule at 1,000/s: median {late[2500]:.3f} ms, P99 {late[4950]:.3f} ms"
          "  (target 1 ms)")
    before = service.cpu_seconds()
    time.sleep(3)
    print(f"idle: {(service.cpu_seconds() - before) / 3:.2%} of a core")
    service.stop()


def waiting(xdplimit):
    return xdplimit.json("stats eth0")["limits"][0]["queue"]["waiting"]


def throughput(link, xdplimit, udp, rate):
    """The service has one core, with the stack's work on each packet; the sender has the other."""
    xdplimit.run("detach eth0")
    service = Service(xdplimit, LIMIT % rate)
    for task in Path(f"/proc/{service.process.pid}/task").iterdir():
        os.sched_setaffinity(int(task.name), {0})
    udp.receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)
    start = time.monotonic()
    link.client.run("taskset --cpu-list 1", BUILD / "tests/e2e/flood", link.name, "--seconds",
                    FAST_SECONDS, "--rate", rate * 1.01)
    wait_until(lambda: not waiting(xdplimit), "the queue is empty")
    seconds = time.monotonic() - start
    queue = xdplimit.json("stats eth0")["limits"][0]["queue"]
    print(f"rate {rate}/s: {queue['delivered'] / seconds:,.0f} a second through the queue, "
          f"{queue['overflowed']} overflowed, "
          f"{service.cpu_seconds() / seconds:.0%} of a core  (target 200,000)")
    service.stop()


with Lab() as lab:
    link = Link(lab.host(), lab.host())
    link.fill_in_checksums()
    print("\nThe leaky bucket's queue")
    udp = Udp(link)
    punctuality(Xdplimit(link.server), udp)
    throughput(link, Xdplimit(link.server), udp, 220000)
