"""The client of tools/stopwatch.c."""

import subprocess

from harness import BUILD
from harness.lab import hide_mounts


class Stopwatch(subprocess.Popen):
    """It has a textbook limiter of its own, whose table keeps what earlier laps put there."""

    def __init__(self):
        hide_mounts()  # now, so that it sees the labs that are made after it
        super().__init__([BUILD / "tests/bench/tools/stopwatch"], text=True,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.is_warm = False

    def lap(self, server, program, traffic, sources, packets, threads=1):
        """Returns the nanoseconds that a packet took."""
        print(server.host.netns, server.ifindex, program, sources, threads, packets,
              *(frame.hex() for frame in (traffic.random, *traffic.frames)),
              file=self.stdin, flush=True)
        answer = self.stdout.readline()
        assert answer, "the stopwatch has failed"
        return float(answer)
