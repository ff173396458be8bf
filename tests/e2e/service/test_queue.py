"""The leaky bucket's queue, at real sockets."""

import json
import selectors
import signal
import socket
import statistics
import struct
import time

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

from harness import Link, Nginx, Service, Udp, Xdplimit, wait_until
from harness.link import CLIENT_MAC, SERVER_MAC

ETH_P_ALL = 3
LIMIT = "limits: [{name: a, match: {ports: [80, 9000]}, algorithm: leaky-bucket, %s}]"


@pytest.fixture
def link(request, lab):
    link = Link(lab.host(), lab.host(), queues=getattr(request, "param", 2))
    link.fill_in_checksums()
    return link


def queue_of(xdplimit):
    return xdplimit.json("stats eth0")["limits"][0]["queue"]


def wait_until_empty(xdplimit):
    """A packet can reach its socket before it is counted as delivered."""
    wait_until(lambda: queue_of(xdplimit)["waiting"] == 0, "all are accounted for")


def numbers(arrivals):
    return [number for number, _ in arrivals]


def test_a_burst_leaves_in_order_and_evenly_and_is_charged_once(xdplimit, udp, mode):
    Service(xdplimit, LIMIT % "rate: 10/s, queue: 100", "--mode", mode)
    udp.send_numbered(50)
    arrivals = udp.arrivals(50)
    assert numbers(arrivals) == list(range(1, 51))
    assert statistics.median(abs(at - arrivals[0][1] - (n - 1) / 10) for n, at in arrivals) < 0.01

    wait_until_empty(xdplimit)
    stats = xdplimit.json("stats eth0")
    assert [stats[key] for key in ("packets", "passed", "refused", "queued")] == [50, 1, 0, 49]
    assert stats["limits"][0]["passed"] == 50
    queue = stats["limits"][0]["queue"]
    assert (queue["delivered"], queue["overflowed"], queue["waiting"]) == (49, 0, 0)
    assert 2400 < queue["mean_delay_ms"] < 2600


@pytest.mark.parametrize("link", [1, 2], ids=["one_queue", "two_queues"], indirect=True)
def test_a_second_and_a_half_of_packets_takes_that_long(xdplimit, udp):
    Service(xdplimit, LIMIT % "rate: 100/s, queue: 200")
    udp.send_numbered(150)
    arrivals = udp.arrivals(150)
    late = [at - arrivals[0][1] - (n - 1) / 100 for n, at in arrivals]
    assert statistics.median(map(abs, late)) < 0.01
    assert numbers(arrivals) == list(range(1, 151))


@pytest.mark.parametrize("keys, survivors", [
    ("queue: 20", [*range(1, 22)]),
    ("queue: 20, overflow: oldest", [1, *range(31, 51)]),
    ("queue: 20, max-wait: 550ms", [*range(1, 7)]),
    ("queue: 5, burst: 10", [*range(1, 16)]),
])
def test_what_does_not_fit_is_accounted_for(xdplimit, udp, keys, survivors):
    Service(xdplimit, LIMIT % f"rate: 10/s, {keys}")
    # By one receive queue: the service reads several in turn, and may be late for them.
    udp.send_numbered(50, spread=False)
    assert numbers(udp.arrivals(len(survivors))) == survivors
    wait_until_empty(xdplimit)
    stats, queue = xdplimit.json("stats eth0"), queue_of(xdplimit)
    assert stats["passed"] + queue["delivered"] == len(survivors)
    assert stats["refused"] + queue["overflowed"] == 50 - len(survivors)
    assert (queue["waiting"], udp.received().total()) == (0, 0)


@pytest.mark.parametrize("stated, waits", [(0, True), (1000, False)])
def test_a_packet_that_misstates_its_length_waits_once_at_most(link, xdplimit, stated, waits):
    Service(xdplimit, LIMIT % "rate: 20/s, queue: 10", "--mode generic")
    wire = link.client.socket(socket.AF_PACKET, socket.SOCK_RAW)
    wire.bind((link.name, 0))
    frame = bytes(Ether(src=CLIENT_MAC, dst=SERVER_MAC)
                  / IP(src=link.a, dst=link.address, len=stated) / UDP(dport=9000))
    for _ in range(5):
        wire.send(frame)
    if waits:
        wait_until(lambda: queue_of(xdplimit)["delivered"] >= 3, "some have left")
    stats = xdplimit.json("stats eth0")
    assert (stats["packets"], stats["queued"] > 0) == (5, waits)


def datagram(link, source, payload, missing=0):
    """A frame that states `missing` bytes more than it has."""
    length = 8 + len(payload) + missing
    return bytes(Ether(src=CLIENT_MAC, dst=SERVER_MAC)
                 / IP(src=source, dst=link.address, len=20 + length)
                 / UDP(sport=1024, dport=9000, len=length, chksum=0) / payload)


def packet_socket(host, link):
    sock = host.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
    sock.bind((link.name, ETH_P_ALL))
    sock.settimeout(10)
    return sock


def test_a_packet_that_states_more_than_it_has_reveals_no_pass(link, xdplimit, udp):
    Service(xdplimit, LIMIT % "rate: 1/s, queue: 10", "--mode generic")
    xdplimit.run("ban eth0", link.b)
    wire = packet_socket(link.client, link)
    for frame in [datagram(link, link.a, b"first"), datagram(link, link.a, b"short", missing=8),
                  datagram(link, link.a, b"last")]:
        wire.send(frame)
    udp.receiver.settimeout(10)
    # All that an echo could send back.
    payloads = list(iter(lambda: udp.receiver.recv(100), b"last"))
    for payload in payloads:
        wire.send(datagram(link, link.b, b"banned") + payload[-8:])
    assert udp.received().total() == 0
    assert payloads == [b"first"]
    stats = xdplimit.json("stats eth0")
    assert [stats[key] for key in ("packets", "queued", "banned")] == [4, 1, 1]


def test_the_trailer_of_a_released_frame_is_of_no_use_again(link, xdplimit, udp):
    Service(xdplimit, LIMIT % "rate: 1/s, queue: 10", "--mode generic")
    wire, tap = packet_socket(link.client, link), packet_socket(link.server, link)
    frame = datagram(link, link.a, b"twice")
    for _ in range(2):
        wire.send(frame)
    _, released = tap.recv(200), tap.recv(200)
    assert released.startswith(frame) and udp.received().total() == 2
    wait_until_empty(xdplimit)
    assert queue_of(xdplimit)["delivered"] == 1

    xdplimit.run("ban eth0", link.a, link.b)
    wire.send(released)
    wire.send(datagram(link, link.b, b"other") + released[len(frame):])
    assert udp.received().total() == 0
    assert xdplimit.json("stats eth0")["banned"] == 2


def test_a_change_of_mode_delivers_what_waits(xdplimit, udp, mode):
    policy = LIMIT % "rate: 1/min, queue: 10, max-wait: 1h"
    Service(xdplimit, policy, "--mode", mode)
    assert udp.passes(4) == 1
    xdplimit.attach(policy, "--mode", "native" if mode == "generic" else "generic")
    wait_until(lambda: queue_of(xdplimit)["delivered"] == 3, "they have left")
    assert udp.received().total() == 3
    wait_until(lambda: xdplimit.json("status eth0")["healthy"], "the queue is open again")
    assert (udp.passes(2), queue_of(xdplimit)["waiting"]) == (0, 2)


def test_one_sources_queue_does_not_hold_up_another(link, xdplimit, udp):
    Service(xdplimit, LIMIT % "rate: 1/min, queue: 100, max-wait: 1h")
    assert (udp.passes(500), udp.passes(1, link.b)) == (1, 1)
    assert queue_of(xdplimit)["waiting"] == 60


def test_without_the_service_early_packets_get_the_action(xdplimit, udp, mode):
    policy = LIMIT % "rate: 1/min, queue: 10, max-wait: 1h"
    xdplimit.attach(policy, "--mode", mode)
    assert udp.passes(3) == 1
    assert "xdplimit run" in xdplimit.json("status eth0")["problems"][0]

    service = Service(xdplimit, policy)
    assert udp.passes(3) == 0 and xdplimit.json("status eth0")["healthy"]
    service.stop(signal.SIGKILL)
    assert not xdplimit.json("status eth0")["healthy"]
    assert (udp.passes(3), Udp(udp.link, 9001).passes(3)) == (0, 3)
    assert xdplimit.json("stats eth0")["refused"] == 5
    wait_until(lambda: queue_of(xdplimit)["overflowed"] == 3, "the held packets are written off")

    service = Service(xdplimit, policy)
    assert udp.passes(2) == 0
    service.reload(policy.replace("queue: 10", "queue: 11"))
    assert service.stop() == 0
    assert udp.received().total() == 2
    queue = queue_of(xdplimit)
    assert (queue["delivered"], queue["overflowed"], queue["waiting"]) == (2, 3, 0)
    links = json.loads(xdplimit.host.run("ip -json link").stdout)
    assert [link["ifname"] for link in links] == ["lo", "eth0"]


def test_packets_that_a_stalled_service_misses_are_counted(xdplimit, udp):
    service = Service(xdplimit, LIMIT % "rate: 20000/s, queue: 16000")
    service.process.send_signal(signal.SIGSTOP)
    udp.send(5000)
    service.process.send_signal(signal.SIGCONT)
    wait_until_empty(xdplimit)
    stats, queue = xdplimit.json("stats eth0"), queue_of(xdplimit)
    assert queue["overflowed"] > 0
    assert udp.received().total() == stats["passed"] + queue["delivered"]


def test_a_crowd_of_http_clients_is_served_evenly(link, mode):
    Nginx(link.server)
    Service(Xdplimit(link.server), LIMIT % "count: connections, per: all, rate: 100/s, queue: 400",
            "--mode", mode)
    clients = [link.client.socket() for _ in range(200)]
    waiting, connected = selectors.DefaultSelector(), []
    for client in clients:
        client.setblocking(False)
        client.connect_ex((link.address, 80))
        waiting.register(client, selectors.EVENT_WRITE)
    while waiting.get_map():
        ready = waiting.select(20)
        assert ready
        for key, _ in ready:
            info = key.fileobj.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
            connected.append((time.monotonic(), struct.unpack_from("I", info, 100)[0]))
            waiting.unregister(key.fileobj)
    for client in clients:
        client.settimeout(10)
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 200")
    times, retransmissions = zip(*connected)
    assert 0.008 < statistics.median(b - a for a, b in zip(times, times[1:])) < 0.012
    assert not any(retransmissions[:90])


def test_replay_top_and_the_metrics_tell_the_same_story(link, xdplimit, udp):
    policy = LIMIT % "rate: 50/s, queue: 20, overflow: oldest"
    Service(xdplimit, policy + "\nmetrics: {listen: '127.0.0.1:9464'}")
    tap = link.client.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
    started = time.time()
    udp.send_numbered(30, spread=False)
    sending = time.time() - started
    arrivals = udp.arrivals(21)
    capture = link.client.dir / "burst.pcap"
    frames = [Ether(tap.recv(100)) for _ in range(30)]
    for frame in frames:
        frame.time = 1e9
    wrpcap(str(capture), frames)

    wait_until_empty(xdplimit)
    live = queue_of(xdplimit)
    replayed = xdplimit.json("replay -c", xdplimit.policy_file(policy), capture)["queue"]
    assert (live["delivered"], live["overflowed"]) == (replayed["delivered"], 9) == (20, 9)
    # Replay takes them as sent in one instant, and as released on time.
    assert abs(live["mean_delay_ms"] - replayed["mean_delay_ms"]) < (
        20 + 1000 * (arrivals[-1][1] - started - 0.4 + sending))
    assert xdplimit.json("top eth0")["totals"]["limits"][0]["queue"] == live
    metrics = link.server.run("curl --silent http://127.0.0.1:9464/metrics").stdout
    assert 'limit="a",fate="overflowed"} 9\n' in metrics
