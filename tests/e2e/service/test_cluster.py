"""One limit over three nodes, through a real Redis."""

import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import BUILD, ROOT, wait_until
from harness.cluster import Node, Redis, offer

LIMIT = "limits: [{name: a, match: {ports: 9000%s}, scope: cluster, %s}]\n"
SOURCE = LIMIT % ("", "rate: 300/s, burst: 100")
CAP = LIMIT % ("", "per: all, rate: 300/s, burst: 100")
GROUPS = """groups:
  office: {addresses: 198.51.100.0/24}
  tenant: {addresses: 192.0.2.0/24}
  slow:
"""


@pytest.fixture
def redis(lab):
    return Redis(lab.host())


def start(redis, policy, count=3):
    nodes = [Node(redis, n).start(policy) for n in range(count)]
    wait_until(lambda: all(node.status()["nodes"] == count for node in nodes), "all have met")
    return nodes


def rate_of(nodes, rates, seconds):
    passed = offer({node: rate for node, rate in zip(nodes, rates) if rate}, seconds)
    return passed.total()


def test_a_source_gets_one_rate_however_it_is_spread(redis):
    nodes = start(redis, SOURCE)
    assert rate_of(nodes, [1000, 1000, 1000], 10) == pytest.approx(300, rel=0.1)
    assert rate_of(nodes, [2700, 150, 150], 5) == pytest.approx(300, rel=0.1)
    assert rate_of(nodes, [0, 0, 3000], 5) == pytest.approx(300, rel=0.1)
    assert nodes[0].udp.passes(50, nodes[0].link.b) == 50


def test_a_source_below_the_rate_on_every_node_is_still_held(redis):
    nodes = start(redis, GROUPS + LIMIT % (", group: tenant", "per: group, rate: 300/s, burst: 60"))
    assert rate_of(nodes, [250, 250, 250], 4) == pytest.approx(300, rel=0.15)


def test_windows_follow_the_clock_of_redis(redis):
    policy = LIMIT % ("", "per: all, algorithm: fixed-window, rate: 300/s")
    nodes = start(redis, policy, 2)
    ahead = Node(redis, 2)
    ahead.xdplimit.env |= {"LD_PRELOAD": "/usr/$LIB/faketime/libfaketime.so.1",
                           "FAKETIME": "+60.5", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    nodes.append(ahead.start(policy))
    assert "libfaketime" in Path(f"/proc/{ahead.service.process.pid}/maps").read_text()
    time.sleep(1 - time.time() % 1)
    assert rate_of(nodes, [1000, 1000, 1000], 8) == pytest.approx(300, rel=0.2)


def test_without_redis_each_node_keeps_to_its_share_and_then_rejoins(redis):
    both = CAP.replace("}]", "}, {name: b, match: {ports: 9001}, scope: cluster, rate: 5/s}]")
    nodes = start(redis, both + "metrics: {listen: '127.0.0.1:9464'}")
    redis.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not any(node.xdplimit.json("status eth0")["limits"][0]["portion"] == 1
                               for node in nodes), "all are alone")
    wait_until(lambda: "Redis" in " ".join(nodes[0].xdplimit.json("status eth0")["problems"]),
               "status says why")
    assert nodes[0].xdplimit.json("status eth0")["limits"][1]["portion"] == 1
    assert "xdplimit_cluster_joined{interface=\"eth0\"} 0" in nodes[0].link.server.run(
        "curl --silent http://127.0.0.1:9464/metrics").stdout
    nodes[0].xdplimit.run("ban eth0 203.0.113.1")
    nodes[0].xdplimit.attach(nodes[0].xdplimit.run("show eth0").stdout.replace("9001", "9002"))
    for rate in offer(dict.fromkeys(nodes, 1000), 4).values():
        assert rate == pytest.approx(100 + 33 / 4, rel=0.05)

    redis.process.send_signal(signal.SIGCONT)
    wait_until(lambda: all(node.xdplimit.json("status eth0")["healthy"] for node in nodes),
               "all are back")
    wait_until(nodes[1].bans, "a ban from the outage has spread")
    wait_until(lambda: nodes[0].xdplimit.json("status eth0")["limits"][0]["portion"] == 1,
               "the whole rate is back")
    assert rate_of(nodes, [1000, 0, 0], 3) == pytest.approx(300 + 33, rel=0.1)


def debt(redis, key):
    script = """'return tostring((struct.unpack("<d", redis.call("GET", KEYS[1]) or "00000000")))'
             """
    return round(float(redis.call("eval", script, 1, f"xdplimit:{{edge}}:{key}")[0]))


def test_counts_add_up_and_a_retry_counts_nothing(redis):
    first, second = start(redis, LIMIT % ("", "per: all, rate: 1/day, burst: 1000"), 2)
    first.udp.send(100)
    wait_until(lambda: debt(redis, "a/:all") == 100, "the first has reported")
    # Redis goes on counting, but its answers to one node are lost.
    redis.host.run("ip route add blackhole", first.uplink.a)
    first.udp.send(10)
    wait_until(lambda: not first.joined(), "the node has given up")
    redis.host.run("ip route delete blackhole", first.uplink.a)
    wait_until(first.joined, "the node is back")
    before = debt(redis, "a/:all")
    second.udp.send(50)
    # The first node's ten, if Redis has yet to count them, may come after it has rejoined.
    wait_until(lambda: debt(redis, "a/:all") in (before + 50, 160), "the second has reported")
    assert before in (100, 110)


def test_the_same_request_twice_counts_once(redis):
    start(redis, CAP, 1)
    script = (ROOT / "loader/service/cluster/sync.lua").read_text()
    server = redis.host.socket(socket.AF_UNIX)
    server.connect(str(redis.socket))

    def call(epoch):
        words = [b"EVAL", script.encode(), b"10", *(b"%d" % n for n in range(9)),
                 b"xdplimit:{edge}:x", b"node", b"1", b"0", epoch, b"0", b"64", b"", b"", b"",
                 struct.pack("<5d", 7, 1, 1e9, 100, 0)]
        server.sendall(b"*%d\r\n" % len(words)
                       + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))
        return server.recv(1000).split(b"\r\n")[2]

    epoch = call(b"")
    assert call(epoch) == call(epoch) == epoch
    assert debt(redis, "x") == 7


def test_a_dead_nodes_share_returns_and_every_key_expires(redis):
    nodes = start(redis, CAP)
    nodes[0].xdplimit.run("ban eth0 203.0.113.1")
    offer(dict.fromkeys(nodes, 1000), 1)
    keys = redis.call("keys *")
    assert keys and all(redis.call("pttl", key) != ["-1"] for key in keys)
    nodes.pop().service.stop(signal.SIGKILL)
    assert rate_of(nodes, [1000, 1000], 4) == pytest.approx(300, rel=0.15)
    wait_until(lambda: nodes[0].status()["nodes"] == 2, "the node is forgotten")


def test_forged_sources_cause_no_traffic_to_redis(redis):
    # At this rate, no key that is made expires before it is seen.
    [node] = start(redis, LIMIT % ("", "rate: 1/hour, burst: 100"), 1)
    node.link.client.run(BUILD / "tests/e2e/flood", "eth0 --seconds 1 --rate 5000 --sources 1e6")
    node.udp.send(50)
    wait_until(lambda: redis.call("keys *a/:*"), "the heavy source is reported")
    assert redis.call("keys *a/:*") == [f"xdplimit:{{edge}}:a/:{node.link.a}"]


def test_nodes_whose_shared_limits_differ_are_named(redis):
    first, second = start(redis, SOURCE, 2)
    odd = Node(redis, 2).start(SOURCE.replace("300/s", "100/s"))
    wait_until(lambda: "limit a is 100/s, burst 100" in first.xdplimit.faults(), "it is noticed")
    assert first.xdplimit.faults().count("cluster:") == 1
    assert f"(node {odd.status()['node']}), and 300/s" in first.xdplimit.faults()
    odd.xdplimit.run("set eth0 a --rate 300/s --burst 100")
    wait_until(lambda: not any(node.xdplimit.faults() for node in (first, second, odd)),
               "they agree")
    odd.service.reload(odd.xdplimit.run("show eth0").stdout.replace("cluster\n", "node\n"))
    wait_until(lambda: "limit a is not shared on" in second.xdplimit.faults(), "it is missed")
