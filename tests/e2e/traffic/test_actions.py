"""Resets and redirects, as real stacks and devices see them."""

import socket

import pytest

from harness import Link, Xdplimit

ETH_P_IP = 0x0800


@pytest.fixture(params=["ipv4", "ipv6"])
def listener(request, link):
    # A veth takes a frame from XDP only if it runs a program itself.
    Xdplimit(link.client).run("attach eth0")
    ipv6 = request.param == "ipv6"
    address = link.add_ipv6("2001:db8:0:1::1") if ipv6 else link.address
    server = link.server.socket(socket.AF_INET6 if ipv6 else socket.AF_INET)
    server.bind((address, 80))
    server.listen()
    return server


def connect(link, listener):
    client = link.client.socket(listener.family)
    client.settimeout(10)
    client.connect(listener.getsockname())
    return client


def test_a_refused_syn_is_reset(link, xdplimit, listener, mode):
    xdplimit.attach("limits: [{name: a, count: connections, rate: 1/hour, action: reset}]",
                    "--mode", mode)
    connect(link, listener)
    with pytest.raises(ConnectionRefusedError):
        connect(link, listener)
    assert xdplimit.json("stats eth0")["reasons"]["reset"] == 1


def test_a_refused_request_resets_the_servers_connection(link, xdplimit, listener, mode):
    xdplimit.attach("limits: [{name: a, count: requests, rate: 1/hour, action: reset}]",
                    "--mode", mode)
    client, (server, _) = connect(link, listener), listener.accept()
    with server:
        server.settimeout(10)
        client.sendall(b"GET /1 HTTP/1.1\r\n\r\n")
        assert server.recv(100).startswith(b"GET /1")
        client.sendall(b"GET /2 HTTP/1.1\r\n\r\n")
        with pytest.raises(ConnectionResetError):
            server.recv(100)


def test_the_excess_is_redirected(lab, link, xdplimit, udp, mode):
    scrubber = Link(link.server, lab.host(), name="eth1", subnet="198.51.100").client
    Xdplimit(scrubber).run("attach eth1")
    tap = scrubber.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_IP))
    tap.settimeout(10)
    xdplimit.attach("limits: [{name: a, rate: 1/hour, burst: 3, action: {redirect: eth1}}]",
                    "--mode", mode)
    assert udp.passes(10) == 3
    assert [tap.recv(100)[26:30] for _ in range(7)] == [socket.inet_aton(link.a)] * 7

    link.server.run("ip link delete eth1")
    assert udp.passes(10) == 0
    reasons = xdplimit.json("stats eth0")["reasons"]
    assert (reasons["redirected"], reasons["limited"]) == (7, 10)
