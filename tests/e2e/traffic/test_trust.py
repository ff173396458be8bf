"""What only a real handshake earns: a penalty, and a place in the group `known`."""

import ipaddress

from harness import Nginx, Tcp, wait_until
from harness.tcp import ACK

PENALTY = ("limits: [{name: a, match: {ports: 80}, count: %s, rate: 1/min, burst: 10,\n"
           "          penalty: {after: 5, within: 1m, ban: 1h}}]")
CAP = """
limits:
  - name: cap
    match: {ports: 80}
    count: connections
    per: all
    rate: 1000/s
    shares: [{name: regulars, match: {group: known}, guarantee: 500/s}, {name: rest}]
"""
REQUEST = b"GET / HTTP/1.1\r\nHost: ab\r\n\r\n"


def banned(xdplimit):
    return [ban["address"] for ban in xdplimit.json("bans eth0")["bans"]]


def is_known(xdplimit, address):
    return "known" in [group["name"] for group in xdplimit.json("explain eth0", address)["groups"]]


def test_forged_syns_ban_nobody_and_real_ones_do(link, xdplimit):
    Nginx(link.server)
    tcp = Tcp(link)
    xdplimit.attach(PENALTY % "connections")
    [victim] = tcp.open(1, link.b)
    for n in range(10000):
        tcp.forge(link.b, 1024 + n)
    assert banned(xdplimit) == []
    victim.sendall(REQUEST)
    assert victim.recv(100).startswith(b"HTTP/1.1 200")

    assert len(tcp.open(10)) == 10
    tcp.open(5)
    assert banned(xdplimit) == [link.a]


def test_forged_requests_ban_nobody_and_real_ones_do(link, xdplimit):
    tcp = Tcp(link)
    tcp.listen()
    xdplimit.attach(PENALTY % "requests")
    tcp.open(1, link.b)[0].sendall(REQUEST)
    for n in range(100):
        tcp.forge(link.b, 1024 + n, flags=ACK, payload=REQUEST)
    assert banned(xdplimit) == []
    for client in tcp.open(15):
        client.sendall(REQUEST)
    wait_until(lambda: banned(xdplimit), "it is banned")
    assert banned(xdplimit) == [link.a]


def test_a_regular_gets_through_a_cap_that_forged_sources_exhaust(link, xdplimit):
    Nginx(link.server)
    tcp = Tcp(link)
    xdplimit.attach(CAP)
    assert tcp.open(1, link.b) and is_known(xdplimit, link.b)
    for n in range(100000):
        tcp.forge(str(ipaddress.IPv4Address(0x0a000000 + n)), 5000)
        if n % 20000 == 19999:
            assert tcp.open(1, link.b)
    assert xdplimit.json("stats eth0")["refused"] > 50000
    assert not is_known(xdplimit, "10.0.0.1")
