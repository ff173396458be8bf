"""A device with no Ethernet header. The guest's tests have the other kinds of tunnel."""

import fcntl
import os
import select
import socket
import struct
import subprocess
import threading

import pytest

from harness import Link, Tcp, Udp, Xdplimit, wait_until

TUNSETIFF = 0x400454ca
IFF_TUN = 1
LIMIT = "limits: [{name: a, match: {ports: 9000}, rate: 1/hour, burst: 10}]"
QUERY = b"\x12\x34\1\0\0\1\0\0\0\0\0\0\7example\3org\0\0\1\0\1"


class Tunnel:
    """A tun device on each host. As over GRE, a packet arrives as the type that it was sent as."""

    name = "tun0"

    def __init__(self, server, client, ipv6):
        self.server, self.client = server, client
        if ipv6:
            self.address, self.a, self.b = (f"2001:db8:{n}::1" for n in (1, 10, 11))
        else:
            self.address, self.a, self.b = "192.0.2.1", "198.51.100.10", "203.0.113.11"
        ends = [self._open(server, self.address), self._open(client, self.a, self.b)]
        stop = threading.Event()
        relay = threading.Thread(target=self._relay, args=(ends, stop))
        relay.start()
        server.lab.callback(relay.join)
        server.lab.callback(stop.set)

    def _open(self, host, *addresses):
        with host.entered():
            end = os.open("/dev/net/tun", os.O_RDWR)
        host.lab.callback(os.close, end)
        fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", self.name.encode(), IFF_TUN))
        host.run(f"ip link set {self.name} addrgenmode none")
        host.run(f"ip link set {self.name} up")
        for address in addresses:
            host.run(f"ip address add {address} dev {self.name}")
        host.run("ip", "-6" if ":" in address else "-4", "route add default dev", self.name)
        return end

    @staticmethod
    def _relay(ends, stop):
        while not stop.is_set():
            for end in select.select(ends, [], [], 0.05)[0]:
                os.write(ends[ends[0] == end], os.read(end, 65536))


@pytest.fixture(params=[False, True], ids=["ipv4", "ipv6"])
def link(request, lab):
    return Tunnel(lab.host(), lab.host(), request.param)


def attach(xdplimit, policy):
    xdplimit.run("attach tun0 -c", xdplimit.policy_file(policy))


def receive(udp, count):
    udp.receiver.settimeout(10)
    return sorted(udp.receiver.recvfrom(1)[1][0] for _ in range(count))


def test_each_inner_source_gets_its_rate(link, xdplimit, udp):
    attach(xdplimit, LIMIT)
    udp.send(25, link.a)
    udp.send(4, link.b)
    assert receive(udp, 14) == [link.a] * 10 + [link.b] * 4
    assert xdplimit.json("stats tun0")["refused"] == 15
    assert xdplimit.faults("tun0") == ""


def test_what_this_host_asks_for_is_established(link, xdplimit, udp):
    attach(xdplimit, "limits: [{name: a, match: {established: false}, rate: 0/s}]")
    clock = link.client.socket(udp.family, socket.SOCK_DGRAM)
    clock.bind((link.a, 123))
    clock.settimeout(10)
    udp.receiver.sendto(b"time?", (link.a, 123))
    asker = clock.recvfrom(9)[1]
    udp.send(3, link.b)
    clock.sendto(b"noon", asker)
    assert receive(udp, 1) == [link.a]
    assert xdplimit.json("stats tun0")["refused"] == 3


def test_answers_go_back_through_the_tunnel(link, xdplimit):
    attach(xdplimit, """limits:
      - {name: dns, match: {protocol: udp}, rate: 0/s, action: verify}
      - {name: web, match: {ports: 80}, count: connections, rate: 1/hour, burst: 2, action: verify}
      - {name: closed, match: {ports: 81}, count: connections, rate: 0/s, action: reset}
    """)
    web, closed = Tcp(link, 80), Tcp(link, 81)
    web.listen(), closed.listen()
    with link.client.socket(web.family, socket.SOCK_DGRAM) as resolver:
        resolver.settimeout(10)
        resolver.sendto(QUERY, (link.address, 53))
        assert resolver.recv(512) == QUERY[:2] + b"\x83\x80" + QUERY[4:]
    with link.client.socket(web.family) as client, pytest.raises(ConnectionRefusedError):
        client.settimeout(10)
        client.connect(closed.destination)

    forger = link.client.socket(web.family, socket.SOCK_RAW, socket.IPPROTO_TCP)
    forger.bind((link.a, 0))
    for port in 2000, 2001:
        forger.sendto(struct.pack("!HHIIBBH4x", port, 80, port, 0, 5 << 4, 2, 1000),
                      (link.address, 0))
    with link.client.socket(web.family) as client:
        client.settimeout(10)
        client.bind((link.a, 0))
        client.connect(web.destination)
    assert xdplimit.json("stats tun0")["details"]["challenged"] >= 1


def test_a_connection_is_diverted(link, xdplimit):
    tcp = Tcp(link)
    tcp.listen()
    busy = Tcp(link, 8429).listen()
    attach(xdplimit, "limits: [{name: a, match: {ports: 80}, count: connections, rate: 0/s, "
                     "action: {divert: 8429}}]")
    with link.client.socket(tcp.family) as client:
        client.settimeout(10)
        client.connect(tcp.destination)
        assert busy.accept()[1][:2] == client.getsockname()[:2]


def test_it_shares_buckets_and_a_capture_with_an_ethernet_device(lab, link, xdplimit):
    wire = Link(link.server, lab.host(), subnet="10.0.0")
    xdplimit.attach(LIMIT.replace("rate:", "per: all, rate:"))
    xdplimit.run("attach tun0 --join eth0")
    path = link.server.dir / "refused.pcapng"
    capture = xdplimit.start("capture eth0 --refused -w", path)
    assert "capturing" in capture.stderr.readline()
    tunnelled, wired = Udp(link), Udp(wire)
    tunnelled.send(6)
    assert receive(tunnelled, 6) == [link.a] * 6
    assert wired.passes(6) == 4

    def holds_both():
        tunnelled.send(1), wired.send(1)
        lines = subprocess.run(["tcpdump", "-nr", "-"], input=path.read_bytes(),
                               capture_output=True).stdout.decode()
        return all(f"> {it.address}.9000: UDP, length 22" in lines for it in (link, wire))

    wait_until(holds_both, "packets from both are captured")


def test_inits_policy_serves_a_client(link, xdplimit):
    tcp = Tcp(link)
    listener = tcp.listen()
    attach(xdplimit, xdplimit.run("init tun0").stdout)
    with link.client.socket(tcp.family) as client:
        client.settimeout(10)
        client.connect(tcp.destination)
        listener.accept()[0].sendall(b"hello")
        assert client.recv(5) == b"hello"
    assert xdplimit.json("stats tun0")["refused"] == 0


@pytest.mark.parametrize("keys, flags, cause", [
    ("algorithm: leaky-bucket, queue: 5", "", "a queue needs an Ethernet header"),
    ("action: {redirect: lo}", "", "a redirect needs an Ethernet header"),
    ("action: verify", "--chain", "leave out --chain"),
])
def test_what_cannot_work_there_is_refused(lab, keys, flags, cause):
    xdplimit = Xdplimit(lab.host())
    xdplimit.host.run("ip tuntap add tun0 mode tun")
    policy = xdplimit.policy_file(f"limits: [{{name: a, rate: 5/s, {keys}}}]")
    assert cause in xdplimit.refuses("attach tun0 -c", policy, flags, interface="tun0")
