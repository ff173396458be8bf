"""Handing over-limit connections to another listener."""

import select

import pytest

from harness import BUILD, Service, Tcp, wait_until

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


CLOSED = (POLICY % 0).replace("1/hour", "0/s", 1).replace(
    ", tiers: {known: {rate: 1/hour, burst: 1}}", "")
RESPONDER = CLOSED + "responder: {listen: '[::]:8429'}"
NAT = ("'table inet nat { chain pre { type nat hook prerouting priority dstnat;"
       " tcp dport 80 redirect to 8080; }; }'")


def is_reached(listener):
    return bool(select.select([listener], [], [], 0.1)[0])


@pytest.mark.parametrize("obstacle", ["tcx", "tc", "no qdisc"])
def test_a_syn_that_misses_the_filter_misses_the_server_too(link, xdplimit, mode, obstacle):
    tcp = Tcp(link)
    site, _ = tcp.listen(), Tcp(link, 8429).listen()
    xdplimit.attach(CLOSED, "--mode", mode)
    if obstacle == "no qdisc":
        link.server.run("tc qdisc del dev eth0 clsact")
    else:
        link.server.run(BUILD / "tests/e2e/tc_pass", "eth0", obstacle)
    assert tcp.open(5) == [] and not is_reached(site)
    if obstacle == "no qdisc":
        assert xdplimit.faults() == "" and len(tcp.open(1)) == 1
    else:
        assert "do not reach our tc filter" in xdplimit.faults()


def test_nat_cannot_hand_a_diverted_syn_to_the_server(link, xdplimit):
    site, _ = Tcp(link, 8080).listen(), Tcp(link, 8429).listen()
    link.server.run("nft", NAT)
    xdplimit.attach(CLOSED)
    diverted = Tcp(link).open(5)
    assert not is_reached(site)
    assert len(diverted) == 5 or "NAT takes diverted SYNs" in xdplimit.faults()


@pytest.mark.parametrize("ipv6", [False, True])
@pytest.mark.parametrize("cookies", [1, 2])
@pytest.mark.parametrize("nat", [False, True])
def test_the_responder_answers_after_nat_and_with_cookies(link, xdplimit, nat, cookies, ipv6):
    source = "2001:db8:0:1::1" if ipv6 else link.a
    address = link.add_ipv6(source) if ipv6 else None
    site = Tcp(link, 8080 if nat else 80, address).listen()
    if nat:
        link.server.run("nft", NAT)
    link.server.run(f"sysctl -w net.ipv4.tcp_syncookies={cookies}")
    Service(xdplimit, RESPONDER)
    assert [Tcp(link, 80, address).answer(source) for _ in range(5)] == [429] * 5
    assert not is_reached(site) and xdplimit.faults() == ""


@pytest.mark.parametrize("ipv6", [False, True])
def test_a_cookie_returns_to_any_listener(link, xdplimit, ipv6):
    source = "2001:db8:0:1::1" if ipv6 else link.a
    address = link.add_ipv6(source) if ipv6 else None
    tcp = Tcp(link, 80, address)
    site, busy = tcp.listen(), Tcp(link, 8429, address).listen()
    link.server.run("sysctl -w net.ipv4.tcp_syncookies=2")
    xdplimit.attach(CLOSED)
    [client] = tcp.open(1, source)
    with busy.accept()[0] as server:
        client.sendall(b"hello")
        assert server.recv(5) == b"hello"
    assert not is_reached(site) and xdplimit.faults() == ""


def test_requests_are_answered_while_unanswered_syns_fill_the_backlog(link, xdplimit):
    tcp = Tcp(link)
    tcp.listen()
    link.server.run("sysctl -w net.core.somaxconn=16")
    link.server.run("ip neighbour add 192.0.2.99 lladdr 02:00:00:00:00:99 dev eth0")
    Service(xdplimit, RESPONDER)
    for port in range(1000, 1100):
        tcp.forge("192.0.2.99", port)
    assert [tcp.answer() for _ in range(5)] == [429] * 5
    assert "TcpExtSyncookiesRecv" in link.server.run("nstat -s").stdout


def test_a_port_that_was_diverted_reaches_the_server_once_it_is_admitted(link, xdplimit):
    tcp = Tcp(link)
    site = tcp.listen()
    Service(xdplimit, RESPONDER)
    tcp.forge(link.a, 40000)
    wait_until(lambda: xdplimit.json("stats eth0")["reasons"]["diverted"], "it is diverted")
    xdplimit.run("set eth0 a --rate 100/s")
    client = link.client.socket()
    client.settimeout(10)
    client.bind((link.a, 40000))
    client.connect(tcp.destination)
    wait_until(lambda: is_reached(site), "the server has it")
