"""Servers in another namespace of the host, behind DNAT; and what did not come in at all."""

import contextlib

import pytest

from harness import Link, Service, Tcp, wait_until
from harness.web import publish

HOGS = "limits: [{name: hogs, match: {ports: 80}, count: open-connections, max: 5, per: %s}]"


@pytest.fixture(params=[False, True], ids=["dnat", "dnat and listener"])
def listener(request, link):
    """The container's, which is published as port 80."""
    listener = publish(link.server, {80: 8080}, request.param).client.socket()
    listener.bind(("", 8080))
    listener.listen(4096)
    listener.settimeout(10)
    return listener


def counted(xdplimit):
    return xdplimit.json("status eth0")["limits"][0]["open"]


def is_reset(client):
    with contextlib.suppress(BlockingIOError):
        client.setblocking(False)
        try:
            return client.recv(1) == b""
        except ConnectionError:
            return True
    return False


def test_open_connections_are_counted_in_and_out(link, xdplimit, listener):
    xdplimit.attach(HOGS % "source")
    held = [client for _ in range(8) for client in Tcp(link).open()]
    assert len(held) == counted(xdplimit) == 5
    xdplimit.attach(HOGS % "source" + "\nanswers: 5/s")
    assert counted(xdplimit) == 5 and xdplimit.faults() == ""
    for client in held[:2]:
        client.close()
    wait_until(lambda: counted(xdplimit) == 3, "two are counted out")
    assert len([client for _ in range(4) for client in Tcp(link).open()]) == 2


def test_a_change_that_is_undone_leaves_no_place_taken(link, xdplimit, listener):
    xdplimit.attach(HOGS % "source")
    held = Tcp(link).open(5)
    xdplimit.attach((HOGS % "source").replace("hogs", "other"), "--confirm 1s")
    for client in held:
        client.close()
    wait_until(lambda: "name: hogs" in xdplimit.run("show eth0").stdout, "it is undone")
    wait_until(lambda: counted(xdplimit) == 0, "they are counted out")


def test_a_handshake_makes_its_source_known(link, xdplimit, listener):
    xdplimit.attach("limits: [{name: cap, match: {ports: 80, except: known}, count: connections,"
                    "per: all, rate: 1/hour, burst: 2}]")
    Tcp(link).forge(link.b, 1000)
    assert Tcp(link).open()
    assert [len(Tcp(link).open(3, source)) for source in (link.a, link.b)] == [3, 0]


@pytest.mark.parametrize("count", ["connections", "packets"])
def test_real_traffic_earns_a_penalty_and_forged_does_not(link, xdplimit, listener, count):
    xdplimit.attach("limits: [{name: few, match: {ports: 80}, count: %s, rate: 1/hour, burst: 40,"
                    "penalty: {after: 5, within: 1m, ban: 1h}}]" % count)
    tcp = Tcp(link)
    link.client.run("nft 'add table ip f; add chain ip f in { type filter hook input priority 0; };"
                    f"add rule ip f in ip daddr {link.b} drop'")
    for port in range(1000, 1100):
        tcp.forge(link.b, port)
    if count == "connections":
        assert len(tcp.open(60)) == 40
    else:
        [client] = tcp.open()
        client.setsockopt(6, 1, 1)
        for _ in range(100):
            client.send(b"x")
    wait_until(lambda: xdplimit.json("bans eth0")["bans"], "it is banned")
    assert [ban["address"] for ban in xdplimit.json("bans eth0")["bans"]] == [link.a]
    assert xdplimit.faults() == ""


def test_a_twin_syn_cannot_pass_for_another_port(link, xdplimit):
    xdplimit.attach(HOGS % "source")
    for port in 22, 22, 80:
        Tcp(link, port).forge("192.0.2.77", 1000)
    wait_until(lambda: xdplimit.json("stats eth0")["reasons"]["twin_syn"] == 1, "it is refused")
    assert xdplimit.json("stats eth0")["passed"] == 2


@pytest.mark.parametrize("before", [False, True], ids=["after the attach", "before it"])
def test_only_what_came_in_through_the_interface_counts(link, xdplimit, lab, before):
    Tcp(link).listen("")
    lan = Link(link.server, lab.host(), name="eth1", subnet="172.20.0")
    if not before:
        xdplimit.attach(HOGS % "all")
    for _ in range(8):
        link.server.socket().connect((link.address, 80))
    assert len(Tcp(lan).open(8)) == 8
    xdplimit.attach(HOGS % "all")
    assert counted(xdplimit) == 0
    assert len([client for _ in range(8) for client in Tcp(link).open()]) == 5


def test_health_says_when_a_server_is_out_of_sight(link, xdplimit, listener, request):
    link.server.run("nft 'add chain ip docker hide { type nat hook postrouting priority srcnat; };"
                    "add rule ip docker hide oif docker0 masquerade'")
    xdplimit.attach(HOGS % "source")
    assert xdplimit.faults() == "" and len(Tcp(link).open(5)) == 5
    assert ("has its source translated" in xdplimit.faults()) == (not link.server.listens(80))


def test_ban_closes_only_the_banned_on_its_ports(link, xdplimit, listener):
    for port in 443, 22:
        Tcp(link, port).listen()
    link.add_client_address("192.0.2.12/24")
    link.add_client_address("192.0.2.20/24")
    xdplimit.attach("groups: {office: {addresses: [192.0.2.12]}}\nallow: office")
    clients = {(source, port): Tcp(link, port).open(1, source)[0]
               for source in (link.a, "192.0.2.12", "192.0.2.20") for port in (80, 443, 22)}
    assert "closed" not in xdplimit.json("ban eth0 192.0.2.8/29 --ports 80,443")
    done = xdplimit.json("ban eth0 192.0.2.8/29 --ports 80,443 --close")
    assert (done["closed"], done["changed"]) == (2, True)
    wait_until(lambda: all(is_reset(clients[link.a, port]) for port in (80, 443)), "both are reset")
    assert [key for key, client in clients.items() if is_reset(client)] == [
        (link.a, 80), (link.a, 443)]


def test_a_penalty_closes_what_its_source_holds(link, xdplimit, listener):
    policy = (HOGS % "source, penalty: {after: 3, within: 1m, ban: 1h, close: true}")
    assert "closes the connections" in xdplimit.attach(policy).stderr
    Service(xdplimit, policy)
    [other] = Tcp(link).open(1, link.b)
    held = [client for _ in range(8) for client in Tcp(link).open()]
    assert len(held) == 5
    wait_until(lambda: all(map(is_reset, held)), "they are closed")
    wait_until(lambda: counted(xdplimit) == 1, "they are counted out")
    assert not is_reset(other)
