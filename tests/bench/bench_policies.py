"""The program that `attach` loads, for each example and for `init`, against the textbook limiter.

A driver writes each frame afresh and tail-calls its subject, under BPF_PROG_TEST_RUN. A figure is
CPU time for a packet, less that of the driver with an empty subject in the same round. The
textbook limiter reads only IPv4, so in IPv6 rows it gets the same traffic over IPv4.
"""

import argparse
import collections
import re
import statistics
import sys
from pathlib import Path

from harness import BUILD, Lab, wait_until
from packets.rows import BOTH, NEW, ROWS
from packets.stopwatch import Stopwatch
from packets.subjects import subject_of

ROUNDS = 5
LAP_NS = 30e6
EMPTY_PACKETS = 300000
# Enough to fill a table of a million.
FILLING_PACKETS = 1000000
CALIBRATING_PACKETS = 30000
MOST_ON_TWO_CPUS = 1.2
HEADING = (f"{'row':26}{'sources':>8}{'textbook':>9}{'ns':>7}{'times as fast':>21}{'target':>8}"
           f"{'on 2 CPUs':>11}  way")


class Runner:
    """One program on one kind of traffic."""

    def __init__(self, stopwatch, server, program, traffic, sources):
        self.stopwatch, self.server, self.program = stopwatch, server, program
        self.traffic, self.sources = traffic, sources
        self.packets = self.sent = 0
        self.ns = collections.defaultdict(list)

    def lap(self, packets, threads=1):
        self.sent += packets * threads
        return self.stopwatch.lap(self.server, self.program, self.traffic, self.sources, packets,
                                  threads)

    def warm_up(self, packets, least):
        self.packets = max(least, int(LAP_NS / self.lap(packets)))

    def time(self, threads):
        empty_ns = self.stopwatch.lap(self.server, "empty", self.traffic, self.sources,
                                      EMPTY_PACKETS, threads)
        self.ns[threads].append(self.lap(self.packets, threads) - empty_ns)


def share(row, counted):
    return sum(counted[name] for name in row.way) / counted["packets"]


def await_live_limit(runner, packets):
    """The service finds the flood by itself."""
    def is_limited():
        before = runner.server.counters()
        runner.lap(packets)
        counted = runner.server.counters() - before
        return (runner.server.xdplimit.json("status eth0")["adaptive"]
                and counted["refused"] > counted["packets"] / 2)
    wait_until(is_limited, "the service limits the flood")


def prepare(stopwatch, subject, row, version, sources):
    runner = Runner(stopwatch, subject, subject.program, row.traffic(version), sources)
    if row.opened:
        subject.open_flows(row.opened, version, sources)
    if row.policy == "init+run":
        flood = (row.beside or row.traffic)(version)
        await_live_limit(Runner(stopwatch, subject, subject.program, flood, sources),
                         row.lap_packets)
    fills_tables = sources == NEW and not row.is_flood
    runner.warm_up(FILLING_PACKETS if fills_tables else 2 * row.lap_packets, row.lap_packets)
    runner.sent, runner.counted_before = 0, subject.counters()
    return runner


def way_taken(row, runner):
    """What the counters say, and whether that is what the row claims."""
    counted = runner.server.counters() - runner.counted_before
    # Sockets and neighbours of the lab may add a few packets.
    if not runner.sent <= counted["packets"] <= runner.sent * 1.001:
        return f"WRONG WAY: {runner.sent} were sent, and {counted['packets']} counted", False
    if share(row, counted) < row.least:
        return f"WRONG WAY: not {' or '.join(row.way)}, but {dict(counted)}", False
    return f"{share(row, counted):.0%} {' or '.join(row.way)}", True


def report(title, row, target, textbook, runner):
    """Returns whether the packets took the row's way."""
    ratios = sorted(theirs / ours for theirs, ours in zip(textbook.ns[1], runner.ns[1]))
    ratio = statistics.median(ratios)
    digits = 1 if ratio >= 10 else 2
    spread = f"{ratio:.{digits}f} ({ratios[0]:.{digits}f}-{ratios[-1]:.{digits}f})"
    missed = ["target"] if target and ratio < target else []
    two_cpus = ""
    if runner.ns[2]:
        growth = statistics.median(two / one for one, two in zip(runner.ns[1], runner.ns[2]))
        two_cpus = f"{growth - 1:+.0%}"
        if row.is_flood and growth > MOST_ON_TWO_CPUS:
            missed.append("2 CPUs")
    way, is_right = way_taken(row, runner)
    print(f"{title:26}{runner.sources or 'new':>8}{statistics.median(textbook.ns[1]):9.1f}"
          f"{statistics.median(runner.ns[1]):7.1f}"
          f" {spread:>20}{target or '':>8}{two_cpus:>11}"
          f"  {way}{'; MISSED: ' * bool(missed)}{', '.join(missed)}", flush=True)
    return is_right


def run_cell(stopwatches, args, cell, described):
    """Attaches afresh, so that no cell finds what another has left in the tables."""
    title, row, version, sources = cell
    stopwatch = stopwatches[sources]
    with Lab() as lab:
        subjects = [subject_of(lab, row, binary) for binary in args.binary]
        if row.policy not in described:
            described.add(row.policy)
            for subject in subjects:
                print(f"# {row.policy}: {subject.sizes()}")
        textbook = Runner(stopwatch, subjects[0], "textbook", row.traffic(4), sources)
        if not stopwatch.is_warm:
            textbook.lap(FILLING_PACKETS)
            stopwatch.is_warm = True
        textbook.warm_up(CALIBRATING_PACKETS, 1)
        runners = [prepare(stopwatch, subject, row, version, sources) for subject in subjects]
        for _ in range(args.rounds):
            textbook.time(1)
            for runner in runners:
                for threads in range(1, args.cpus + 1):
                    runner.time(threads)
        target = dict(zip(BOTH, row.targets.get(version, ()))).get(sources)
        titles = [title, *(f"  with binary {n}" for n in range(2, len(runners) + 1))]
        return all([report(name, row, target, textbook, runner)
                    for name, runner in zip(titles, runners)])


def cells():
    for row in ROWS:
        for version in row.versions:
            for sources in row.columns:
                yield f"{row.name}/v{version}", row, version, sources


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", metavar="REGEX",
                        help="run the cells that match, named as website-syn/v4/new")
    parser.add_argument("--list", action="store_true", help="only name the cells")
    parser.add_argument("--targets", action="store_true", help="only the cells with a target")
    parser.add_argument("--binary", type=lambda path: Path(path).resolve(), action="append",
                        help="in place of the built one; give several to interleave them")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=ROUNDS, metavar="N")
    parser.add_argument("--cpus", type=int, choices=(1, 2), default=2)
    args = parser.parse_args()
    args.binary = args.binary or [BUILD / "xdplimit"]
    args.cells = {}
    for cell in cells():
        title, row, version, sources = cell
        name = f"{title}/{sources or 'new'}"
        if (any(re.search(pattern, name) for pattern in args.patterns or [""])
                and (version in row.targets or not args.targets)):
            args.cells[name] = cell
    if not args.cells:
        parser.error("no cell matches; see --list")
    return args


def main():
    args = arguments()
    if args.list:
        print("\n".join(args.cells))
        return 0
    print(f"\nPolicies as shipped, but with `answers` uncapped: medians of {args.rounds} rounds, "
          f"and their range\n{HEADING}")
    # One for each column: a table that new sources have filled is slower for 1,024 too.
    stopwatches, described = collections.defaultdict(Stopwatch), set()
    ways = [run_cell(stopwatches, args, cell, described) for cell in args.cells.values()]
    for stopwatch in stopwatches.values():
        stopwatch.communicate()
    return int(not all(ways))


if __name__ == "__main__":
    sys.exit(main())
