"""Counted UDP traffic over a link."""

import collections
import select
import socket
import struct
import time

SO_RCVBUFFORCE = 33
SO_TIMESTAMPNS = 35
RECEIVE_BUFFER_BYTES = 128 << 20
QUIET_S = 0.1


class Udp:
    """A port on the link's server, whose buffer holds all that a test sends, and its senders."""

    def __init__(self, link, port=9000, address=None):
        self.link = link
        self.destination = (address or link.address, port)
        self.family = socket.AF_INET6 if ":" in self.destination[0] else socket.AF_INET
        self.senders = {}
        self.receiver = link.server.socket(self.family, socket.SOCK_DGRAM)
        self.receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES)
        self.receiver.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.receiver.bind(self.destination)

    def _sender(self, source):
        if source not in self.senders:
            self.senders[source] = self.link.client.socket(self.family, socket.SOCK_DGRAM)
            self.senders[source].bind((source, 0))
        return self.senders[source]

    def send(self, count, source=None, size=22):
        """Send at once. The default payload makes a 64-byte frame over IPv4."""
        sender = self._sender(source or self.link.a)
        for _ in range(count):
            sender.sendto(bytes(size), self.destination)

    def send_numbered(self, count, spread=True):
        """Send 1 to `count` at once; if `spread`, from several ports, and so by several queues."""
        senders = [self.link.client.socket(self.family, socket.SOCK_DGRAM)
                   for _ in range(16 if spread else 1)]
        for sender in senders:
            sender.bind((self.link.a, 0))
        for n in range(1, count + 1):
            senders[n % len(senders)].sendto(struct.pack("!I", n), self.destination)

    def arrivals(self, count):
        """The next numbered packets, each with the time at which the stack received it."""
        self.receiver.settimeout(10)
        messages = [self.receiver.recvmsg(4, 64) for _ in range(count)]
        times = [struct.unpack("qq", control[0][2]) for _, control, _, _ in messages]
        return [(struct.unpack("!I", message[0])[0], seconds + ns / 1e9)
                for message, (seconds, ns) in zip(messages, times)]

    def offer(self, rates, seconds, stop=None):
        """Send evenly at {source: packets a second}, catching up after a delay.

        Ends early once the event `stop` is set. Returns the packets sent from each source.
        """
        schedule = sorted((n / rate, source) for source, rate in rates.items()
                          for n in range(round(rate * seconds)))
        sent = collections.Counter()
        start = None
        for due, source in schedule:
            if stop and stop.is_set():
                break
            if start and (early := start + due - time.monotonic()) > 0:
                time.sleep(early)
            self.send(1, source)
            sent[source] += 1
            start = start or time.monotonic()
        return sent

    def received(self):
        """The packets that have arrived from each source since the last call."""
        sources = collections.Counter()
        while select.select([self.receiver], [], [], QUIET_S)[0]:
            sources[self.receiver.recvfrom(1)[1][0]] += 1
        return sources

    def passes(self, count, source=None, **options):
        """Send at once, and return how many arrive."""
        self.send(count, source, **options)
        return self.received().total()
