"""With the tables' sizes as shipped, a flood of new sources frees no heavy sender.

Only the benchmark's driver sends enough in a test's time.
"""

import time

import pytest

import frames
from harness import BUILD, Lab
from rows import ADMITTED, NEW, Row
from stopwatch import Stopwatch
from subjects import Limiter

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
