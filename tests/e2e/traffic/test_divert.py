"""Handing over-limit connections to another listener."""

import pytest

from harness import Tcp

POLICY = """
limits:
  - {name: a, match: {ports: 80}, count: connections, rate: 1/hour, burst: %d,
     action: {divert: 8429}, tiers: {known: {rate: 1/hour, burst: 1}}}
"""


@pytest.mark.parametrize("ipv6", [False, True])
@pytest.mark.parametrize("bound", ["address", "loopback"])
def test_the_excess_reaches_the_other_listener(link, xdplimit, mode, ipv6, bound):
    source = "2001:db8:0:1::1" if ipv6 else link.a
    address = link.add_ipv6(source) if ipv6 else None
    tcp = Tcp(link, 80, address)
    site = tcp.listen()
    loopback = "::1" if ipv6 else "127.0.0.1"
    busy = Tcp(link, 8429, address).listen(loopback if bound == "loopback" else None)
    xdplimit.attach(POLICY % 1, "--mode", mode)
    for listener in site, site, busy, busy:
        [client] = tcp.open(1, source)
        with listener.accept()[0] as server:
            server.sendall(b"hello")
            assert client.recv(5) == b"hello"
    assert xdplimit.json("stats eth0")["reasons"]["diverted"] == 2


def test_a_diverted_handshake_makes_nobody_known(link, xdplimit):
    tcp = Tcp(link)
    tcp.listen(), Tcp(link, 8429).listen()
    xdplimit.attach((POLICY % 0).replace("1/hour", "0/s", 1))
    assert len(tcp.open(3)) == 3
    assert xdplimit.json("explain eth0", link.a)["groups"] == []


def test_with_no_listener_it_is_dropped_and_detach_removes_the_filter(link, xdplimit):
    tcp = Tcp(link)
    tcp.listen()
    xdplimit.attach((POLICY % 0).replace("1/hour", "0/s", 1))
    assert tcp.open(1) == []
    assert xdplimit.json("stats eth0")["reasons"]["limited"] == 1
    assert "xdplimit" in link.server.run("tc filter show dev eth0 ingress").stdout
    xdplimit.run("detach eth0")
    assert link.server.run("tc filter show dev eth0 ingress").stdout == ""
    assert xdplimit.state() == (None, set(), {})
