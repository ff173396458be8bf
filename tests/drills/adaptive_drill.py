"""A flood that changes its shape, against no limiter and against the policy that `init` prints."""

import argparse
import collections
import json
import os
import random
import shlex
import signal
import statistics
import subprocess
import sys
import time

from drills import FLOOD_PER_S, RANDOM, REACHED, SERVED, marked, percent, visitors
from harness import BUILD, Lab, Service
from harness.lab import ENVIRONMENT
from stage import THIEF, Stage

SHAPES = {"SYNs": "--syn --port 80", "DNS queries": "--query --port 53",
          "ACKs and RSTs": "--ack --port 80", "Reflected UDP and fragments": "--reflected"}
CALM_S, SHAPE_S, STOPPED_S, GONE_S, LOOK_S = 5, 10, 3, 60, 0.25
SECONDS = CALM_S + len(SHAPES) * SHAPE_S
LEGEND = f"""
The targets are {SERVED:.0%} served, and stopped after {STOPPED_S} s. A shape hurts if fewer are
served. Each lasts {SHAPE_S} s, at {FLOOD_PER_S:,} packets a second, and every request in that time
counts. Another task takes 60% of the server's core."""

# Each is a list: by shape for the first two, and after a flood and after a kill for the last.
Result = collections.namedtuple("Result", "stopped_s served gone_s")


def flood(stage, shape, seconds):
    return stage.client.start(BUILD / "tests/e2e/flood", "eth1 --random --rate", FLOOD_PER_S,
                              "--seconds", seconds, shape, RANDOM, stdout=subprocess.PIPE)


def stopped_after_s(stage, shape, end):
    """The end of the last look in which too much of the flood reached the stack."""
    start = then = late = time.monotonic()
    sender, before = flood(stage, shape, end - start), stage.reached()
    while then + LOOK_S < end:
        time.sleep(LOOK_S)
        now, reached = time.monotonic(), stage.reached()
        if reached - before > REACHED * FLOOD_PER_S * (now - then):
            late = now
        then, before = now, reached
    assert int(sender.communicate()[0]) > 0.8 * FLOOD_PER_S * (end - start), "too weak a flood"
    return late - start


def gone_after_s(stage):
    start = time.monotonic()
    while stage.xdplimit.json("status eth0")["adaptive"] and time.monotonic() < start + 2 * GONE_S:
        time.sleep(LOOK_S)
    return time.monotonic() - start


def perform(limited):
    os.sched_setaffinity(0, {1})
    with Lab() as lab:
        stage = Stage(lab)
        stage.start_nginx()
        stage.start_nsd()
        if limited:
            # The service runs wherever there is room, as under its unit.
            os.sched_setaffinity(0, {0, 1})
            service = Service(stage.xdplimit, stage.xdplimit.run("init eth0").stdout)
            os.sched_setaffinity(0, {1})
        stage.start_napi_thread()
        visitors(stage)
        stage.start_actors(stage.client, ["dns_new", dict(first="100.70.0.1", per_s=50)],
                           ["shell", dict(source="100.94.0.1")])
        stage.start_actors(stage.server, ["errands", {}])
        # Or the shapes would always change at one moment of the service's half-second step.
        time.sleep(random.uniform(0, 0.5))
        stage.server.start("timeout", SECONDS, sys.executable, "-c", shlex.quote(THIEF))
        start = time.monotonic()
        for process in stage.cast:
            process.send_signal(signal.SIGUSR1)
        time.sleep(CALM_S)
        stops = [stopped_after_s(stage, shape, start + CALM_S + (n + 1) * SHAPE_S)
                 for n, shape in enumerate(SHAPES.values())]
        ends = [gone_after_s(stage)] if limited else []
        served = [[] for _ in SHAPES]
        for process in stage.cast:
            for times in json.loads(process.communicate()[0]).values():
                assert len(times) >= 10 * SECONDS
                for n, seconds in enumerate(times):
                    shape = (n * SECONDS / len(times) - CALM_S) // SHAPE_S
                    if shape >= 0:
                        served[int(shape)].append(seconds is not None)
        if limited:
            flood(stage, SHAPES["SYNs"], GONE_S)
            time.sleep(STOPPED_S)
            assert stage.xdplimit.json("status eth0")["adaptive"]
            service.stop(signal.SIGKILL)
            ends.append(gone_after_s(stage))
        return Result(stops, list(map(statistics.mean, served)), ends)


def medians(results):
    return Result(*(list(map(statistics.median, zip(*lists))) for lists in zip(*results)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3)
    rounds = parser.parse_args().rounds
    ENVIRONMENT["DRILL_SECONDS"] = str(SECONDS)
    bare, limited = (medians([perform(limits) for _ in range(rounds)]) for limits in (False, True))
    print("| Shape | Served with no limiter | Served with `init` | Stopped after, s |\n"
          + "|---" * 4 + "|")
    for title, unprotected, served, stopped_s in zip(SHAPES, bare.served, limited.served,
                                                     limited.stopped_s):
        if unprotected >= SERVED:
            title += " (does not hurt the unprotected server)"
        print(f"| {title} | {percent(unprotected)} | {marked(percent(served), served < SERVED)} "
              f"| {marked(f'{stopped_s:.1f}', stopped_s > STOPPED_S)} |")
    gone = (marked(f"{seconds:.0f} s", seconds > GONE_S) for seconds in limited.gone_s)
    print(LEGEND, "The limits were gone {} after the flood,\nand {} after the service was killed "
          "under one.".format(*gone))
    return int(max(limited.stopped_s) > STOPPED_S or min(limited.served) < SERVED
               or max(limited.gone_s) > GONE_S)


if __name__ == "__main__":
    sys.exit(main())
