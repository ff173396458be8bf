"""`action: verify` and `established`, with real stacks on the host, in containers and behind it."""

import socket
import time

import pytest

from harness import Link, Tcp, Udp, Xdplimit, wait_until
from harness.tcp import ACK

VERIFYING = """limits:
  - {name: a, match: {ports: 80}, count: connections, rate: 1/hour, burst: 10, action: verify}
"""
STRAYS = """limits:
  - {name: tcp, match: {tcp-flags: {unset: syn}, established: false}, rate: 0/s}
  - {name: syn-ack, match: {tcp-flags: {set: [syn, ack]}, established: false}, rate: 0/s}
  - {name: udp, match: {protocol: udp, established: false}, rate: 0/s}
"""


@pytest.fixture
def link(link):
    """A veth takes frames from XDP only while it has a NAPI of its own."""
    link.client.run("ethtool --offload eth0 gro on")
    return link


@pytest.fixture(params=["host", "container", "behind"])
def site(request, lab, link):
    """The host that has the server, and the address at which clients reach it."""
    if request.param == "host":
        return link.server, link.address
    inside = lab.host()
    lan = Link(link.server, inside, name="lan", subnet="198.51.100")
    link.server.run("sysctl --quiet net.ipv4.ip_forward=1")
    inside.run("ip route add default via", lan.address)
    if request.param == "behind":
        link.client.run("ip route add default via", link.address)
        return inside, lan.a
    link.server.run("iptables -t nat -A PREROUTING -i eth0 -j DNAT --to-destination", lan.a)
    link.server.run("iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE")
    return inside, link.address


def listen(host, port=80):
    listener = host.socket()
    listener.bind(("", port))
    listener.listen(100)
    listener.settimeout(10)
    return listener


def talk(one, other):
    for sender, receiver in (one, other), (other, one):
        receiver.settimeout(5)
        sender.sendall(b"x")
        assert receiver.recv(1) == b"x"


def test_a_forger_cannot_use_up_a_clients_rate_nor_a_client_exceed_it(link, xdplimit, site, mode):
    listener, tcp = listen(site[0]), Tcp(link, address=site[1])
    xdplimit.attach(VERIFYING, "--mode", mode)
    for port in range(2000, 2050):
        tcp.forge(link.a, port, seq=port)
    clients = [client for _ in range(13) for client in tcp.open()]
    assert len(clients) == 10
    for client in clients:
        talk(client, listener.accept()[0])
    assert xdplimit.json("stats eth0")["details"]["challenged"] >= 50


def test_ipv6_is_verified(link, xdplimit):
    source = "2001:db8:1::5"
    tcp = Tcp(link, address=link.add_ipv6(source))
    xdplimit.attach(VERIFYING)
    assert tcp.open(12, source) == []
    listener = tcp.listen()
    [client] = tcp.open(1, source)
    talk(client, listener.accept()[0])


def test_connections_old_and_new_and_outbound_are_established(link, xdplimit, site):
    listener, tcp = listen(site[0]), Tcp(link, address=site[1])
    [old] = tcp.open()
    served = listener.accept()[0]
    talk(old, served)
    xdplimit.attach(STRAYS)
    if site[1] != link.address:
        # Without a socket or conntrack, nothing here knows of it until the server speaks.
        talk(served, old)
    talk(old, served)
    talk(tcp.open()[0], listener.accept()[0])

    outside = listen(link.client, 443)
    outbound = site[0].socket()
    outbound.settimeout(5)
    outbound.connect((link.a, 443))
    talk(outside.accept()[0], outbound)

    clock, asking = (host.socket(socket.AF_INET, socket.SOCK_DGRAM)
                     for host in (link.client, site[0]))
    clock.bind((link.a, 123))
    clock.settimeout(5), asking.settimeout(5)
    asking.sendto(b"time?", (link.a, 123))
    clock.sendto(b"noon", clock.recvfrom(9)[1])
    assert asking.recv(9) == b"noon"
    assert xdplimit.json("stats eth0")["refused"] == 0


def test_a_blind_forger_never_becomes_established(link, xdplimit, site):
    listen(site[0])
    link.client.run("iptables -A INPUT -j DROP")
    xdplimit.attach(STRAYS)
    tcp = Tcp(link, address=site[1])
    tcp.forge(link.b, 2000)
    for ack in range(20):
        tcp.forge(link.b, 2000, ACK, seq=2, ack=ack << 27)
        tcp.forge(link.b, 2001, ACK, seq=2, ack=ack << 27)
    wait_until(lambda: xdplimit.json("stats eth0")["refused"] == 40, "all are refused")


def test_a_hook_that_is_gone_cuts_nobody_off_and_is_put_back(link, xdplimit, site):
    listener, tcp = listen(site[0]), Tcp(link, address=site[1])
    xdplimit.attach(STRAYS)
    link.server.run("tc qdisc delete dev eth0 clsact")
    time.sleep(1.1)
    talk(tcp.open()[0], listener.accept()[0])
    assert xdplimit.faults() == ""
    talk(tcp.open()[0], listener.accept()[0])
    before = xdplimit.json("stats eth0")["refused"]
    tcp.forge(link.b, 2000, ACK)
    wait_until(lambda: xdplimit.json("stats eth0")["refused"] == before + 1, "it limits again")


def test_a_hook_that_is_bypassed_fails_health(link, xdplimit):
    listener, tcp, udp = listen(link.server), Tcp(link), Udp(link)
    xdplimit.attach(STRAYS)
    talk(tcp.open()[0], listener.accept()[0])
    assert udp.passes(5) == 0
    link.server.run("tc filter add dev eth0 egress priority 1 bpf bytecode '1,6 0 0 1,' flowid 1:1")
    time.sleep(1.1)
    talk(tcp.open()[0], listener.accept()[0])
    assert udp.passes(5) == 5
    assert "egress: what this host sends does not reach our tc filter" in xdplimit.faults()


def test_an_ingress_qdisc_is_refused_and_detach_removes_the_filter(link, xdplimit):
    link.server.run("tc qdisc add dev eth0 ingress")
    assert "clsact" in xdplimit.refuses("attach eth0 -c", xdplimit.policy_file(STRAYS))
    assert link.server.run("tc filter show dev eth0 ingress").stdout == ""
    link.server.run("tc qdisc delete dev eth0 ingress")
    xdplimit.attach(STRAYS)
    assert "xdplimit_egress" in link.server.run("tc filter show dev eth0 egress").stdout
    xdplimit.run("detach eth0")
    assert link.server.run("tc filter show dev eth0 egress").stdout == ""


def test_an_idle_connection_outlasts_an_upgrade_from_the_last_release(lab, link, xdplimit, site):
    host, address = site
    Xdplimit.released(link.server, "0.2.0").attach(STRAYS)
    listener = host.socket()
    listener.bind(("", 80))
    listener.listen()
    [client] = Tcp(link, address=address).open()
    server = lab.enter_context(listener.accept()[0])
    server.settimeout(10)

    def talk():
        # The client speaks first, so nothing that the server sends can teach the program.
        for sender, receiver in (client, server), (server, client):
            sender.sendall(b"x")
            assert receiver.recv(1) == b"x"

    talk()
    assert xdplimit.json("attach eth0")["changed"]
    talk()
    assert [limit["refused"] for limit in xdplimit.json("stats eth0")["limits"][:2]] == [0, 0]
