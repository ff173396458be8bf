"""Real and forged TCP over a link."""

import contextlib
import select
import socket
import struct
import time

from .link import CLIENT_MAC, SERVER_MAC

# On a veth an answer comes at once, and the first retransmission after a second.
ANSWER_S = 0.3
SYN, ACK = 0x02, 0x10


def checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return struct.pack("!H", -total % 0xffff)


class Tcp:
    """Clients of a port on the link's server."""

    def __init__(self, link, port=80, address=None):
        self.link = link
        self.destination = (address or link.address, port)
        self.family = socket.AF_INET6 if ":" in self.destination[0] else socket.AF_INET
        self.wire = None

    def listen(self, address=None, family=None):
        listener = self.link.server.socket(family or self.family)
        listener.bind(self.destination if address is None else (address, self.destination[1]))
        listener.listen(4096)
        listener.settimeout(10)
        return listener

    def open(self, count=1, source=None):
        """Start that many connections at once, and return those that are established."""
        waiting, answered = {}, []
        poll = select.poll()
        for _ in range(count):
            client = self.link.client.socket(self.family)
            client.bind((source or self.link.a, 0))
            client.setblocking(False)
            client.connect_ex(self.destination)
            waiting[client.fileno()] = client
            poll.register(client, select.POLLOUT)
        deadline = time.monotonic() + ANSWER_S
        while waiting and (ready := poll.poll(max(0, deadline - time.monotonic()) * 1000)):
            for fd, events in ready:
                poll.unregister(fd)
                client = waiting.pop(fd)
                client.settimeout(10)
                if events == select.POLLOUT:
                    answered.append(client)
        for client in waiting.values():
            client.close()
        return answered

    def answer(self, source=None):
        """The status with which a request on a new connection is answered, or None."""
        for client in self.open(1, source):
            with client, contextlib.suppress(OSError, IndexError):
                client.settimeout(2)
                client.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return int(client.recv(100).split()[1])
        return None

    def forge(self, source, port, flags=SYN, seq=1, ack=0, payload=b""):
        """Send an IPv4 segment that no socket stands behind."""
        addresses = socket.inet_aton(source) + socket.inet_aton(self.destination[0])
        tcp = struct.pack("!HHIIBBH4x", port, self.destination[1], seq, ack, 5 << 4, flags, 1000)
        tcp += payload
        tcp = tcp[:16] + checksum(addresses + struct.pack("!HH", 6, len(tcp)) + tcp) + tcp[18:]
        ip = struct.pack("!BBH4xBB", 0x45, 0, 20 + len(tcp), 64, 6)
        ethernet = bytes.fromhex((SERVER_MAC + CLIENT_MAC).replace(":", "") + "0800")
        if not self.wire:
            self.wire = self.link.client.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self.wire.bind((self.link.name, 0))
        self.wire.send(ethernet + ip + checksum(ip + addresses) + addresses + tcp)
