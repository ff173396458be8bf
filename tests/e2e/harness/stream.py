"""Counted UDP traffic that goes on while a test does something else."""

import collections
import concurrent.futures
import contextlib
import socket
import threading
import time

from .lab import wait_until

MAX_ROUNDS = 100_000
MAX_SECONDS = 120
PAUSE_S = 0.0005
MARGIN_ROUNDS = 20


class Stream:
    """Sends a packet on each flow in turn, from before a `with` block until after it.

    A flow is (Udp, source). Afterwards, `sent` and `received` hold each flow's packets.
    """

    def __init__(self, flows):
        self.flows = list(flows)
        self.ports = {udp for udp, _ in self.flows}
        self.sent, self.received = collections.Counter(), collections.Counter()
        self.rounds = 0
        self.stop = threading.Event()

    def __enter__(self):
        # Opening a sender's socket is slow, and belongs to this thread.
        for udp, source in self.flows:
            udp.send(0, source)
        self.pool = concurrent.futures.ThreadPoolExecutor(1)
        self.sender = self.pool.submit(self._send)
        self._wait_for_margin()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self._wait_for_margin()
        finally:
            self.stop.set()
            self.pool.shutdown()
        self.sender.result()
        for udp in self.ports:
            self.received.update({(udp, source): n for source, n in udp.received().items()})

    def _wait_for_margin(self):
        goal = self.rounds + MARGIN_ROUNDS
        wait_until(lambda: self.rounds >= goal or self.sender.done(), "traffic flows")

    def _send(self):
        deadline = time.monotonic() + MAX_SECONDS
        while not self.stop.wait(PAUSE_S):
            assert self.rounds < MAX_ROUNDS and time.monotonic() < deadline, "the traffic ran out"
            for udp, source in self.flows:
                udp.send(1, source)
                self.sent[udp, source] += 1
            for udp in self.ports:
                with contextlib.suppress(BlockingIOError):
                    while True:
                        self.received[udp, udp.receiver.recvfrom(1, socket.MSG_DONTWAIT)[1][0]] += 1
            self.rounds += 1
