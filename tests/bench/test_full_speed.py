"""What holds only under floods so fast that it takes the benchmark's driver to send them."""

import concurrent.futures
import contextlib
import os
import socket
import threading
import time

import pytest

from harness import BUILD, Lab, wait_until
from packets import frames
from packets.rows import ADMITTED, DROPPED, NEW, Row
from packets.stopwatch import Stopwatch
from packets.subjects import FAMILIES, Limiter

HEAVY_SENDERS = 64
NEW_SOURCES = 1500000
# Of a burst, for rounding and for the clock's ticks. A sender that is forgotten gains all of it.
SLACK = 0.05

# Each row's name is the limit that holds a heavy sender. The caps are lifted, so that every new
# source takes a place in its table.
CASES = [
    (Row("client", "website.yaml", frames.syns, ADMITTED, raised=("origin",)), 6),
    (Row("queries", "dns.yaml", frames.queries, ADMITTED, raised=("server",)), 4),
    (Row("newcomers", "game.yaml", frames.game_junk, ADMITTED), 4),
    (Row("plan", "api.yaml", frames.syns, ADMITTED), 4),
    (Row("connections", "sale-day.yaml", frames.syns, ADMITTED), 4),
    (Row("connections", "init", frames.syns, ADMITTED), 4),
    (Row("ping", "init", frames.pings, ADMITTED), 6),
]


@pytest.mark.parametrize("row, version", CASES,
                         ids=[f"{row.policy}-{row.name}-v{version}" for row, version in CASES])
def test_heavy_senders_stay_limited_during_a_flood_of_new_sources(row, version):
    with Lab() as lab, Stopwatch() as stopwatch:
        server = Limiter(lab, row, BUILD / "xdplimit")
        [limit] = (it for it in server.xdplimit.json("status eth0")["limits"]
                   if it["name"] == row.name)
        bursts = HEAVY_SENDERS * max(limit["burst"], limit["rate"])

        def admitted(sources, packets):
            before = server.counters()
            stopwatch.lap(server, server.program, row.traffic(version), sources, packets)
            return (server.counters() - before)["admitted"]

        began = time.monotonic()
        passed = admitted(HEAVY_SENDERS, 2 * bursts)
        assert passed >= (1 - SLACK) * bursts
        assert admitted(NEW, NEW_SOURCES) >= 0.99 * NEW_SOURCES
        passed += admitted(HEAVY_SENDERS, bursts)
        periods = (time.monotonic() - began) * 1000 / limit["period_ms"]
        assert passed <= (1 + SLACK) * bursts + HEAVY_SENDERS * limit["rate"] * periods


FLOODED_CPU = 0
LAP_PACKETS = 300000
FLOWS = 40
# The kernel sends a lost segment again after 200 ms or more, which the counters show.
PATIENCE_S = 10


@contextlib.contextmanager
def flooded(stopwatch, server, floods):
    """Meanwhile, this thread's packets are received on the flooded CPU."""
    def flood():
        while not is_over.is_set():
            for traffic in floods:
                stopwatch.lap(server, server.program, traffic, NEW, LAP_PACKETS)

    is_over, cpus = threading.Event(), os.sched_getaffinity(0)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        flooding = pool.submit(flood)
        os.sched_setaffinity(0, {FLOODED_CPU})
        try:
            wait_until(lambda: server.counters()["limited"] > LAP_PACKETS, "the limits are spent")
            yield
        finally:
            os.sched_setaffinity(0, cpus)
            is_over.set()
    flooding.result()


def talk(one, other):
    for sender, receiver in (one, other), (other, one):
        # After a pause, so that the flood has had the start of this tick.
        time.sleep(0.003)
        receiver.settimeout(PATIENCE_S)
        sender.send(b"x")
        assert receiver.recv(1) == b"x"


def connection(server, version):
    client = server.link.client.socket(FAMILIES[version])
    client.settimeout(PATIENCE_S)
    client.connect((frames.SERVER[version], 443))
    return client, server.host.lab.enter_context(server.tcp[443].accept()[0])


def datagram_flow(server, version, port):
    """To a port that is bound only now."""
    service = server.bound(socket.SOCK_DGRAM, port)
    client = server.link.client.socket(FAMILIES[version], socket.SOCK_DGRAM)
    client.connect((frames.SERVER[version], port))
    return client, service


def retransmissions(host):
    return host.run("nstat --ignore --noupdate --zeros TcpRetransSegs").stdout.split()[-2]


class OldServer(Limiter):
    """It has connections that are older than the attach."""

    def __init__(self, lab, row, version):
        self.version = version
        super().__init__(lab, row, BUILD / "xdplimit")

    def prepare(self):
        self.old = [connection(self, self.version) for _ in range(FLOWS)]


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("policy", ["website.yaml", "website.yaml+run", "init+run"])
def test_strays_too_fast_for_socket_lookups_harm_nobody(policy, version):
    """Beyond 250,000 strays a second, a CPU judges them by its tables alone."""
    with Lab() as lab, Stopwatch() as stopwatch:
        server = OldServer(lab, Row("strays", policy, None, DROPPED), version)
        with flooded(stopwatch, server, [frames.stray_acks(version), frames.udp(version)]):
            for ends in server.old:
                talk(*ends)
            for n in range(FLOWS):
                talk(*connection(server, version))
                client, service = datagram_flow(server, version, 20000 + n)
                time.sleep(0.003)
                client.send(b"x")
                assert service.recv(1) == b"x"
        assert retransmissions(server.link.client) == retransmissions(server.host) == "0"
