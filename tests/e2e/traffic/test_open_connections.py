"""Caps on open connections, against the kernel's own TCP."""

import errno
import socket
import struct

import pytest

from harness import Link, Nginx, Tcp, wait_until
from harness.link import CLIENT_MAC
from harness.tcp import ACK

LIMIT = "limits: [{name: open, match: {ports: 80}, count: open-connections, %s}]"
GHOST = "192.0.2.66"


@pytest.fixture
def tcp(link):
    return Tcp(link)


def counted(xdplimit):
    return xdplimit.json("status eth0")["limits"][0]["open"]


def wait_until_closed(link, count):
    """Connections older than the limit leave the count only once their places are wanted."""
    wait_until(lambda: link.server.run("ss -Hnt state close-wait").stdout.count("\n") == count,
               "the server has seen the closes")


def abort(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def test_a_hog_gets_its_max_while_another_is_served(link, xdplimit, tcp, mode):
    Nginx(link.server)
    xdplimit.attach(LIMIT % "max: 20", "--mode", mode)
    held = tcp.open(500)
    assert len(held) == counted(xdplimit) == 20
    [visitor] = tcp.open(1, link.b)
    visitor.sendall(b"GET / HTTP/1.0\r\n\r\n")
    assert visitor.recv(100).startswith(b"HTTP/1.1 200")
    assert xdplimit.json("explain eth0", link.a)["limits"][0]["left"] == 0


def test_a_retransmitted_syn_has_one_place_and_a_close_frees_one(link, xdplimit, tcp):
    listener = tcp.listen()
    xdplimit.attach(LIMIT % "max: 2, per: all")
    for _ in range(3):
        tcp.forge(GHOST, 5000)
    [client] = tcp.open(1)
    assert tcp.open(1) == []
    listener.accept()[0].close()
    assert client.recv(1) == b""
    for _ in range(3):
        tcp.forge(*client.getsockname(), flags=ACK | 1)
    client.close()
    wait_until(lambda: counted(xdplimit) == 0, "it is counted out")
    assert len(tcp.open(1)) == counted(xdplimit) == 1


@pytest.mark.parametrize("family", ["ipv4", "mapped", "ipv6"])
def test_every_kind_of_close_is_counted(link, xdplimit, family):
    source = "2001:db8:0:1::1" if family == "ipv6" else link.a
    tcp = Tcp(link, address=link.add_ipv6(source) if family == "ipv6" else None)
    listener = tcp.listen("::", socket.AF_INET6) if family == "mapped" else tcp.listen()
    xdplimit.attach(LIMIT % "max: 500")
    for _ in range(20 if family == "ipv4" else 1):
        clients = tcp.open(500, source)
        assert len(clients) == counted(xdplimit) == 500
        for n, client in enumerate(clients):
            server = listener.accept()[0]
            first, second = (client, server) if n % 2 else (server, client)
            (socket.socket.close, abort, lambda end: end.shutdown(socket.SHUT_WR))[n % 3](first)
            second.close()
            first.close()
        wait_until(lambda: counted(xdplimit) == 0, "the count is zero")


def test_nat64_clients_are_counted_by_their_ipv4_addresses(link, xdplimit, tcp):
    a, b = f"64:ff9b::{link.a}", f"64:ff9b::{link.b}"
    nat64 = Tcp(link, address=link.add_ipv6(a, b))
    link.server.run("ip route add 64:ff9b::/96 dev", link.name)
    link.client.run("ip route add 2001:db8::/32 dev", link.name)
    nat64.listen("::")
    older = nat64.open(1, a)
    xdplimit.attach(LIMIT % "max: 3")
    held = older + nat64.open(2, a)
    assert len(held) == counted(xdplimit) == 3
    assert len(nat64.open(2, b)) == 2
    assert (nat64.open(1, a), tcp.open(1, link.a)) == ([], [])
    assert len(tcp.open(3, link.b)) == 1
    assert counted(xdplimit) == 6

    for client in held:
        client.close()
    wait_until_closed(link, 3)
    assert len(nat64.open(5, a)) == 3
    assert counted(xdplimit) == 6


def test_connections_older_than_the_limit_are_counted_in_and_out(link, xdplimit, tcp):
    tcp.listen()
    older = tcp.open(5)
    xdplimit.attach(LIMIT % "max: 5")
    assert counted(xdplimit) == 5 and tcp.open(1) == []
    xdplimit.attach(LIMIT % "max: 6")
    assert counted(xdplimit) == 5
    for client in older[:2]:
        client.close()
    wait_until_closed(link, 2)
    assert len(tcp.open(10)) == 3


def test_closes_during_an_undone_change_are_made_up_for(xdplimit, tcp):
    tcp.listen()
    xdplimit.attach(LIMIT % "max: 5")
    held, before = tcp.open(5), xdplimit.state()
    xdplimit.attach("{}", "--confirm 1s")
    held[0].close()
    wait_until(lambda: "eth0/previous" not in xdplimit.pins(), "the change is undone")
    wait_until(lambda: counted(xdplimit) == 4, "the close is made up for")
    assert xdplimit.state() == before


def test_other_namespaces_and_allowed_sources_are_not_counted(lab, link, xdplimit, tcp):
    elsewhere = Tcp(Link(lab.host(), lab.host()))
    elsewhere.listen(), tcp.listen()
    xdplimit.attach(f"groups: {{b: {{addresses: {link.b}}}}}\nallow: b\n"
                    + LIMIT % "max: 3, per: all")
    assert (len(elsewhere.open(5)), len(tcp.open(5, link.b)), counted(xdplimit)) == (5, 5, 0)


def test_a_stream_of_forged_syns_locks_nobody_out_for_long(link, xdplimit, tcp):
    tcp.listen()
    xdplimit.attach(LIMIT % "max: 10, per: all")
    ports = iter(range(1024, 65536))

    def connects_through_the_flood():
        for _ in range(100):
            tcp.forge(GHOST, next(ports))
        return tcp.open(1)

    assert not connects_through_the_flood()
    assert any(connects_through_the_flood() for _ in range(20))
    assert all(connects_through_the_flood() for _ in range(5))


@pytest.mark.parametrize("segments, end", [(2, errno.ECONNRESET), (1, errno.ETIMEDOUT)],
                         ids=["talking", "silent"])
def test_a_late_handshake_beyond_the_max_is_ended(link, xdplimit, tcp, segments, end):
    listener = tcp.listen()
    xdplimit.attach(LIMIT % "max: 2, per: all")
    link.server.run(f"ip neighbour add {GHOST} lladdr {CLIENT_MAC} dev eth0")
    tap = link.client.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(0x0800))
    tcp.forge(GHOST, 5000)
    [answer] = struct.unpack("!I", tap.recv(100)[38:42])
    held = []
    wait_until(lambda: held.extend(tcp.open(1)) or len(held) == 2, "the SYN has stopped counting")

    for _ in range(segments):
        tcp.forge(GHOST, 5000, flags=ACK, seq=2, ack=(answer + 1) % 2**32)
    *_, late = (listener.accept()[0] for _ in range(3))
    with late, pytest.raises(OSError) as ended:
        late.settimeout(9)
        late.recv(1)
    assert ended.value.errno == end
    assert counted(xdplimit) == 2


def test_the_max_can_be_given_as_a_flag_tuned_and_detached(xdplimit, tcp):
    tcp.listen()
    xdplimit.run("attach eth0 --ports 80 --count open-connections --max 2")
    assert len(tcp.open(5)) == 2
    assert "max 3" in xdplimit.run("set eth0 default --max 3").stdout
    assert "max: 3" in xdplimit.run("show eth0").stdout
    assert len(tcp.open(5)) == 1
    assert "takes --max" in xdplimit.refuses("set eth0 default --rate 5/s", status=2)
    xdplimit.run("detach eth0")
    assert xdplimit.state() == (None, set(), {})


def test_a_source_at_its_max_earns_the_default_penalty_and_forged_syns_do_not(link, xdplimit, tcp):
    tcp.listen()
    xdplimit.attach(LIMIT % "max: 2, penalty: {after: 3, within: 1m, ban: 1h}")
    for port in range(5000, 5020):
        tcp.forge(link.b, port)
    assert len(tcp.open(2)) == 2 and tcp.open(3) == []
    assert [ban["address"] for ban in xdplimit.json("bans eth0")["bans"]] == [link.a]
