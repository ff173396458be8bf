"""What `run` costs when idle, what a scrape costs with full tables, and what attacks cost."""

import re
import socket
import statistics
import struct
import time
from pathlib import Path

from harness import Lab, Link, Service, Xdplimit, wait_until
from harness.attacks import CAP, JUNK, plant, start_flood
from harness.prometheus import get, scrape

SOURCES = 1000000
MARKS = 65536
SECONDS = 5
LONG_CURVE = {"bin_ms": 1000, "offered": [10 ** 7] * 360, "passed": [10 ** 5] * 360}
POLICY = """
metrics: {listen: 127.0.0.1:9464}
events: {}
max-sources: 1M
limits:
  - {name: wide, match: {ports: 9000}, rate: 1/hour, burst: 10}
  - name: strict
    match: {ports: 9001}
    rate: 1/hour
    burst: 1
    penalty: {after: 1, within: 1h, ban: 1h, trust: any}
"""


def send(link, port, sources):
    """The frames are for nobody's MAC address, so the server drops those that pass."""
    wire = link.client.socket(socket.AF_PACKET, socket.SOCK_RAW)
    wire.bind((link.name, 0))
    frame = struct.Struct(">B11xH BxH4xBB2xII HHH24x")
    for source in sources:
        wire.send(frame.pack(2, 0x800, 0x45, 50, 64, 17, source, 0xc0000201, 40000, port, 30))


def cpu_percent(pids, work):
    def used_ns():
        return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids)

    began_ns, before_ns = time.monotonic_ns(), used_ns()
    while time.monotonic_ns() < began_ns + SECONDS * 10**9:
        work()
    return 100 * (used_ns() - before_ns) / (time.monotonic_ns() - began_ns)


def resident_mib(pids):
    return sum(int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
               for pid in pids) / 1024


def scrape_ms(host):
    times = []
    for _ in range(5):
        time.sleep(2.5)  # the service has rested, and counted the bans
        began = time.monotonic()
        assert get(host, "/metrics")[0] == 200
        times.append(1000 * (time.monotonic() - began))
    return statistics.median(times)


def report(what, figure, unit, target=""):
    print(f"{what:48} {figure:8.2f} {unit:4} {target}", flush=True)


def main(lab):
    link = Link(lab.host(), lab.host())
    server, xdplimit = link.server, Xdplimit(link.server)
    service = Service(xdplimit, POLICY)
    send(link, 9000, range(0x0a000000, 0x0a000000 + SOURCES))
    used = scrape(server)['table_used_slots{limit="wide"}']
    assert used > 0.95 * SOURCES, used
    pids = [service.process.pid, *service.workers().values()]

    print(f"the service: {len(pids)} processes, {used:,.0f} sources in debt")
    report("idle, of a core", cpu_percent(pids, lambda: time.sleep(SECONDS)), "%", "target 1")
    report("idle, resident", resident_mib(pids), "MiB", "target 20")
    report("a scrape", scrape_ms(server), "ms", "target 20")
    report("the host under ceaseless scrapes, of a core",
           cpu_percent(pids[:1], lambda: get(server, "/metrics")), "%")

    banned = server.dir / "banned.txt"
    banned.write_text("".join(f"198.{18 + (n >> 15)}.{n >> 7 & 255}.{n % 128 * 2}\n"
                              for n in range(MARKS)))
    xdplimit.run("ban eth0 --for 1h --from", banned)
    send(link, 9001, (0x64400000 + n // 2 for n in range(2 * MARKS)))
    wait_until(lambda: scrape(server)['bans{origin="penalty"}'] == MARKS, "all are counted")
    report(f"a scrape with {2 * MARKS:,} bans too", scrape_ms(server), "ms", "target 20")
    report("the host under ceaseless scrapes, with those",
           cpu_percent(pids[:1], lambda: get(server, "/metrics")), "%")
    report("resident with those bans", resident_mib(pids), "MiB")


def time_attacks(lab):
    link = Link(lab.host(), lab.host())
    xdplimit = Xdplimit(link.server)
    service = Service(xdplimit, CAP)
    for rate in 2000, 200000:
        sender = start_flood(link, JUNK, SECONDS + 1, rate)
        report(f"recording a flood of {rate:,}/s, of a core",
               cpu_percent([service.process.pid], lambda: time.sleep(SECONDS)), "%")
        sender.wait()
    service.stop()
    for count in 1, 1000:
        for number in range(1, count + 1):
            plant(xdplimit, number, timeline=LONG_CURVE)
        began = time.monotonic()
        xdplimit.run("attacks eth0")
        report(f"listing a store of {count:,}", 1000 * (time.monotonic() - began), "ms")


if __name__ == "__main__":
    for part in main, time_attacks:
        with Lab() as lab:
            part(lab)
