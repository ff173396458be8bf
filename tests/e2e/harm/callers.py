"""Timed TCP clients, and the server that echoes them. One thread runs both."""

import contextlib
import dataclasses
import ipaddress
import random
import selectors
import socket
import struct
import time

from harm.middleboxes import MD5_KEY

FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
PATIENCE_S = 4
TCP_MD5SIG_EXT, TCP_MD5SIG_FLAG_PREFIX = 32, 1
TCPI_OPT_WSCALE = 4
# A card keeps a flow on one CPU, and a veth does not. If a cookie's ACK and the first data reach
# the kernel on two CPUs at once, it drops the data, and the client waits 3 s to send it again.
OVERTAKING_S = 0.002


def share_key(sock, peers):
    """With one address, or with a prefix."""
    peers = ipaddress.ip_network(peers)
    before_address = {4: 4, 6: 8}[peers.version]
    address = struct.pack("=H", sock.family).ljust(before_address, b"\0") + peers[0].packed
    sock.setsockopt(socket.IPPROTO_TCP, TCP_MD5SIG_EXT,
                    struct.pack("=128sBBH4x80s", address, TCP_MD5SIG_FLAG_PREFIX, peers.prefixlen,
                                len(MD5_KEY), MD5_KEY.encode()))


def real_address(prefix):
    """An even one: the odd ones are forged."""
    network = ipaddress.ip_network(prefix)
    return str(network[random.randrange(2, network.num_addresses, 2)])


@dataclasses.dataclass
class Call:
    sock: socket.socket
    began: float
    connected_s: float = None  # by the kernel's clock, however long this thread was kept waiting
    scales_window: bool = False
    served_s: float = None  # a proxy may have made the connection, so only the echo counts
    echoes: int = 0

    @property
    def is_served(self):
        return self.served_s is not None and self.served_s <= PATIENCE_S

    def tcp_info(self):
        """Its options, and when the last ACK came."""
        info = self.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
        options, since_ack_ms = struct.unpack_from("=5xB50xI", info)
        return options, time.monotonic() - since_ack_ms / 1000


class Switchboard:
    def __init__(self, host, version, port, backlog):
        self.version, self.port = version, port
        self.lab = host.lab
        self.selector = self.lab.enter_context(selectors.DefaultSelector())
        self.listener = host.socket(FAMILIES[version])
        self.listener.bind(("", port))
        self.listener.listen(backlog)
        self.watch(self.listener, selectors.EVENT_READ, self.accept)

    def watch(self, sock, event, handler, *args):
        sock.setblocking(False)
        self.selector.register(sock, event, lambda: handler(*args))

    def accept(self):
        sock = self.lab.enter_context(self.listener.accept()[0])
        self.watch(sock, selectors.EVENT_READ, self.echo, sock)

    def receive(self, sock):
        with contextlib.suppress(OSError):
            if data := sock.recv(100):
                return data
        self.selector.unregister(sock)

    def echo(self, sock):
        if data := self.receive(sock):
            sock.send(data)

    def dial(self, lan, source, server):
        sock = lan.host.socket(FAMILIES[self.version])
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)
        if lan.signs:
            share_key(sock, server)
        sock.bind((source, 0))
        call = Call(sock, time.monotonic())
        self.watch(sock, selectors.EVENT_WRITE, self.greet, call)
        sock.connect_ex((server, self.port))
        return call

    def greet(self, call):
        self.selector.unregister(call.sock)
        if call.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            return
        options, connected = call.tcp_info()
        call.connected_s = max(0, connected - call.began)
        call.scales_window = bool(options & TCPI_OPT_WSCALE)
        time.sleep(OVERTAKING_S)
        self.speak(call)
        self.watch(call.sock, selectors.EVENT_READ, self.hear, call)

    @staticmethod
    def speak(call):
        with contextlib.suppress(OSError):
            call.sock.send(b"x")

    def hear(self, call):
        if self.receive(call.sock):
            call.echoes += 1
            call.served_s = call.served_s or time.monotonic() - call.began

    def serve(self, until, is_done=lambda: False):
        while not is_done() and (left_s := until - time.monotonic()) > 0:
            for key, _ in self.selector.select(left_s):
                key.data()

    def still_open(self, calls):
        """How many of them are echoed again."""
        for call in calls:
            self.speak(call)
        self.serve(time.monotonic() + PATIENCE_S, lambda: all(it.echoes > 1 for it in calls))
        return sum(call.echoes > 1 for call in calls)
