"""Ten minutes of floods, reloads, bans and a killed service. Nothing may grow or go missing."""

import itertools
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import BUILD, Lab, Nginx, Service, Tcp, wait_until
from harness.cluster import Node, Redis

SECONDS = int(sys.argv[1]) if len(sys.argv) > 1 else 600
TURNS_PER_LIFE = 15
POLICY = """
cluster: {{name: soak, redis: '{redis}:6379'}}
metrics: {{listen: '127.0.0.1:9464'}}
events: {{file: /dev/null}}
responder: {{listen: '127.0.0.1:8429'}}
watch: {{log: {log}, rules: {{name: greedy, match: {{path: /x}}, rate: 1/s, penalty: {{ban: 1s}}}}}}
groups: {{bad: {{addresses: 10.0.{turn}.0/24}}}}
deny: bad
limits:
  - {{name: udp, match: {{ports: 9001}}, rate: {rate}/s, scope: cluster,
     penalty: {{after: 20, within: 10s, ban: 2s, trust: any}}}}
  - {{name: paced, match: {{ports: 9002}}, algorithm: leaky-bucket, rate: 500/s, queue: 100}}
  - {{name: web, match: {{ports: 80}}, count: connections, rate: 5/s, action: {{divert: 8429}}}}
  - {{name: open, match: {{ports: 80}}, count: open-connections, max: 50}}
"""


def footprint(node):
    """The service's memory and descriptors, and the kernel's programs and maps of this node."""
    pids = [node.service.process.pid, *node.service.workers().values()]
    kib = sum(int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
              for pid in pids)
    return kib, sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids), len(node.xdplimit.pins())


def programs_alive(node, ids):
    listed = json.loads(node.link.server.run("bpftool --json prog show").stdout)
    return len(ids & {program["id"] for program in listed})


def soak(lab):
    node = Node(Redis(lab.host()), 0)
    link, xdplimit = node.link, node.xdplimit
    link.fill_in_checksums()
    nginx, tcp, state = Nginx(link.server), Tcp(link), link.server.dir / "state"
    state.mkdir()

    def policy(turn):
        return POLICY.format(redis=node.uplink.address, log=nginx.access_log, turn=turn % 200,
                             rate=5 + turn % 3)

    node.service = Service(xdplimit, policy(0), "--state-dir", state)
    floods = [link.client.start(BUILD / "tests/e2e/flood", "eth0 --seconds", SECONDS, options,
                                stdout=subprocess.PIPE)
              for options in ("--port 9001 --rate 10000 --sources 500",
                              "--port 9001 --rate 10000 --sources 1e7",
                              "--port 9002 --rate 1000")]
    samples, programs, kills = [], set(), 0
    for turn in itertools.count(1):
        if all(flood.poll() is not None for flood in floods):
            break
        node.service.reload(policy(turn))
        programs.add(xdplimit.hook()[1])
        xdplimit.run(f"ban eth0 203.0.113.{turn % 250} --for 5s")
        for client in tcp.open(10, link.b):
            client.sendall(b"GET /x HTTP/1.0\r\n\r\n")
            client.close()
        link.server.run("curl --silent --fail http://127.0.0.1:9464/metrics")
        time.sleep(2)
        samples.append(footprint(node))
        # The first half has deaths; the second is one long life, in which a leak would show.
        if turn % TURNS_PER_LIFE == 0 and turn * 2.5 < SECONDS / 2:
            node.service.stop(signal.SIGKILL)
            node.service = Service(xdplimit, policy(turn), "--state-dir", state)
            samples, kills = [], kills + 1
    print(f"{turn} reloads and bans, {kills} kills")
    return node, samples, programs


def check(node, samples, programs):
    third = len(samples) // 3
    middle, last = ([statistics.median(column) for column in zip(*part)]
                    for part in (samples[third:2 * third], samples[2 * third:]))
    print("KiB, descriptors and pins in the middle and at the end of the last life:", middle, last)
    assert last[0] < middle[0] * 1.02 and last[1:] == middle[1:]
    wait_until(lambda: programs_alive(node, programs) == 1, "the old programs are gone")
    wait_until(lambda: node.xdplimit.json("status eth0")["limits"][3]["open"] == 0,
               "every connection is counted out")
    wait_until(lambda: not node.xdplimit.json("stats eth0")["limits"][1]["queue"]["waiting"],
               "the queue is empty")

    def arrived():
        counters = node.link.server.run("ethtool --statistics eth0").stdout
        return int(re.search(r"rx_queue_0_xdp_packets: (\d+)", counters)[1])

    wait_until(lambda: node.xdplimit.json("stats eth0")["packets"] == arrived(),
               "the counters agree with the driver's")
    stats = node.xdplimit.json("stats eth0")
    queue = stats["limits"][1]["queue"]
    print({key: stats[key] for key in ("packets", "passed", "refused", "queued", "banned")}, queue)
    assert stats["packets"] == sum(stats["reasons"].values())
    assert stats["queued"] == queue["delivered"] + queue["overflowed"] > 0
    assert stats["banned"] and stats["denied"] and stats["reasons"]["diverted"]


with Lab() as lab:
    check(*soak(lab))
    print("soak: passed")
