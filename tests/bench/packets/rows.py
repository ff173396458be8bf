"""What bench_policies.py times."""

import dataclasses
import typing

from packets import frames

FEW, NEW = 1024, 0
BOTH = FEW, NEW


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    policy: str  # an example, "init", "init+run", options of `attach`, or commands of xdp-filter
    traffic: typing.Callable
    way: tuple  # the reasons or details of `stats` that count its packets
    targets: dict = dataclasses.field(default_factory=dict)  # by IP version, for FEW and NEW
    raised: tuple = ()  # limits that `set` lifts
    columns: tuple = BOTH
    versions: tuple = (4, 6)
    opened: str = ""  # "tcp" or "udp", if each source has a flow that the server has answered
    least: float = 0.9  # of the packets take that way; a limit that is spent still passes its rate
    # Buckets fill again between laps. A lap of at least so many leaves that a small part of it.
    lap_packets: int = 120000
    beside: typing.Callable = None  # the flood that a live limit is for, if not the row's own

    @property
    def is_flood(self):
        return not {"admitted", "unmatched"} & set(self.way)


ANSWERED, TRUNCATED, DROPPED = ("challenged",), ("truncated",), ("limited",)
ADMITTED, UNMATCHED = ("admitted",), ("unmatched",)
WITH_FRAGMENTS = "limited", "fragment_flood"
# A name server's cap passes 200,000 queries a second.
MOST = 0.7
STRAYS = {4: (1.2, 20)}
ONE_LIMIT = "--ports 9000 --rate 100/s --burst 200"

ROWS = [
    Row("website-syn", "website.yaml", frames.syns, ANSWERED, {4: (0.4, 8), 6: (0.3, 6)}),
    Row("website-syn-options", "website.yaml", frames.linux_syns, ANSWERED, versions=(4,)),
    Row("website-syn-customer", "website.yaml", frames.syns, ANSWERED, columns=(1,)),
    Row("website-stray-ack", "website.yaml", frames.stray_acks, DROPPED, STRAYS),
    Row("website-stray-udp", "website.yaml", frames.udp, DROPPED, STRAYS),
    Row("website-open-ack", "website.yaml", frames.open_acks, UNMATCHED, {4: (1.5, None)},
        columns=(FEW,), opened="tcp"),
    Row("website-admitted-syn", "website.yaml", frames.linux_syns, ADMITTED, {4: (None, 3.5)},
        raised=("origin",), columns=(NEW,)),
    Row("dns-query", "dns.yaml", frames.queries, TRUNCATED, {4: (0.6, 10)}, least=MOST,
        lap_packets=300000),
    Row("dns-query-resolver", "dns.yaml", frames.queries, TRUNCATED, columns=(1,)),
    Row("dns-reflected", "dns.yaml", frames.reflected, WITH_FRAGMENTS),
    Row("dns-admitted-query", "dns.yaml", frames.queries, ADMITTED, raised=("queries", "server")),
    Row("game-abuser", "game.yaml", frames.game_junk, DROPPED, columns=(1, FEW)),
    Row("game-stray-udp", "game.yaml", frames.udp, DROPPED, versions=(4,)),
    Row("game-player", "game.yaml", frames.game_ticks, ADMITTED, raised=("player",),
        columns=(FEW,), opened="udp"),
    Row("api-syn", "api.yaml", frames.syns, ("reset", "limited"), columns=(FEW,),
        versions=(4,)),
    Row("api-admitted-syn", "api.yaml", frames.linux_syns, ADMITTED, columns=(NEW,), versions=(4,)),
    Row("api-open-ack", "api.yaml", frames.open_acks, ADMITTED, raised=("upload",), columns=(FEW,),
        versions=(4,), opened="tcp"),
    Row("sale-day-syn", "sale-day.yaml", frames.syns, ANSWERED, columns=(FEW,), versions=(4,)),
    Row("sale-day-admitted-syn", "sale-day.yaml", frames.linux_syns, ADMITTED, columns=(NEW,),
        versions=(4,)),
    Row("init-unmatched-udp", "init", frames.udp, UNMATCHED, {4: (1.2, 15)}),
    Row("init-open-ack", "init", frames.open_acks, UNMATCHED, {4: (1.2, None)}, columns=(FEW,),
        opened="tcp"),
    Row("init-admitted-syn", "init", frames.linux_syns, ADMITTED, raised=("connections",)),
    Row("init-admitted-query", "init", frames.queries, ADMITTED, raised=("queries",),
        versions=(4,)),
    Row("init-observed-udp", "init", frames.game_junk, ("admitted", "observed"), versions=(4,)),
    Row("init-live-unmatched-udp", "init+run", frames.late_udp, UNMATCHED, {4: (1.2, 15)},
        versions=(4,), beside=frames.syns),
    Row("init-live-open-ack", "init+run", frames.open_acks, UNMATCHED, columns=(FEW,),
        versions=(4,), opened="tcp", beside=frames.syns),
    Row("init-live-udp", "init+run", frames.udp, DROPPED, STRAYS),
    Row("init-live-ack", "init+run", frames.stray_acks, DROPPED, STRAYS),
    Row("init-live-reflected", "init+run", frames.reflected, WITH_FRAGMENTS, STRAYS,
        versions=(4,)),
    Row("init-live-syn", "init+run", frames.syns, ANSWERED),
    Row("init-live-query", "init+run", frames.queries, TRUNCATED, columns=(NEW,)),
    Row("one-limit", ONE_LIMIT, frames.udp, DROPPED, {4: (2.5, None)}, columns=(FEW,),
        lap_packets=1000000),
    Row("one-limit-admitted", ONE_LIMIT, frames.udp, ADMITTED, {4: (None, 5)}, columns=(NEW,)),
    # The nearest that a filter comes to a limit is to close the port.
    Row("closed-port", "--ports 9000 --rate 0/s --burst 0", frames.udp, DROPPED, versions=(4,)),
    Row("xdp-filter-closed-port", "xdp-filter port 9000", frames.udp, ("XDP_DROP",), versions=(4,)),
    Row("xdp-filter-unmatched", "xdp-filter port 9001", frames.udp, ("XDP_PASS",), versions=(4,)),
]
