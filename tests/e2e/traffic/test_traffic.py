"""Real packets through a real link."""

import time

import pytest

from harness import Link, Nginx, Udp, Xdplimit

HEADERS = 14 + 20 + 8
CURL = "curl --disable --silent --max-time 20"


def test_a_flood_gets_its_rate_while_a_neighbour_loses_nothing(link, xdplimit, udp, mode):
    xdplimit.run(f"attach eth0 --ports 9000 --rate 100/s --burst 200 --mode {mode}")
    assert xdplimit.hook()[0] == mode

    start = time.monotonic()
    sent = udp.offer({link.a: 5000, link.b: 50}, seconds=3)
    elapsed = time.monotonic() - start
    received = udp.received()

    assert sent == {link.a: 15000, link.b: 150}
    # A busy machine may stretch the three seconds, and the flood earns for as long as they last.
    assert 0.98 * 500 <= received[link.a] <= 1.02 * (200 + 100 * elapsed)
    assert received[link.b] == 150

    stats = xdplimit.json("stats eth0")
    passed, refused = received.total(), sent.total() - received.total()
    assert stats.items() >= {"packets": sent.total(), "passed": passed, "refused": refused,
                             "queued": 0, "denied": 0, "banned": 0}.items()
    [limit] = stats["limits"]
    assert limit.items() >= {"name": "default", "passed": passed, "refused": refused,
                             "would_refuse": 0}.items()


def test_with_no_limit_everything_passes_and_is_counted(xdplimit, udp):
    xdplimit.run("attach eth0")
    assert udp.passes(300) == 300
    stats = xdplimit.json("stats eth0")
    assert (stats["packets"], stats["passed"], stats["limits"]) == (300, 300, [])


@pytest.mark.parametrize("match, passes", [
    ("--ports 9000", 0),
    ("--ports 53,8990-9010", 0),
    ("--ports all", 0),
    ("--ports 9000 --protocol udp", 0),
    ("--ports 9001", 20),
    ("--ports 9000 --protocol tcp", 20),
])
def test_only_matching_packets_are_limited(xdplimit, udp, match, passes):
    xdplimit.run("attach eth0 --rate 0/s --burst 0", match)
    assert udp.passes(20) == passes


def test_observing_counts_but_refuses_nothing(xdplimit, udp):
    xdplimit.run("attach eth0 --ports 9000 --rate 1/hour --burst 10 --observe")
    assert udp.passes(50) == 50
    stats = xdplimit.json("stats eth0")
    assert (stats["refused"], stats["limits"][0]["would_refuse"]) == (0, 40)


def test_ipv6_sources_share_a_bucket_by_their_64(link, xdplimit, mode):
    first, sibling, stranger = "2001:db8:0:1::a", "2001:db8:0:1::b", "2001:db8:0:2::a"
    udp = Udp(link, address=link.add_ipv6(first, sibling, stranger))
    xdplimit.run(f"attach eth0 --ports 9000 --rate 1/hour --burst 10 --mode {mode}")
    assert [udp.passes(8, source) for source in (first, sibling, stranger)] == [8, 2, 8]


def test_jumbo_frames_are_charged_in_full(lab, mode):
    link = Link(lab.host(), lab.host(), mtu=9000)
    xdplimit = Xdplimit(link.server)
    xdplimit.run("attach eth0 --ports all --count bytes --rate 8bit/s --burst 20000 --mode", mode)
    assert Udp(link).passes(3, size=9000 - HEADERS) == 2
    cpus = xdplimit.dump("eth0/counters")[0]["values"]
    assert sum(cpu["value"]["passed"]["admitted"]["bytes"] for cpu in cpus) == 18000


def test_fragmented_datagrams_are_limited_by_their_first_fragment(xdplimit, udp, mode):
    xdplimit.run(f"attach eth0 --ports 9000 --rate 1/hour --burst 5 --mode {mode}")
    assert udp.passes(8, size=4000) == 5


def test_a_connection_limit_spares_open_connections_and_other_clients(link, xdplimit, mode):
    nginx = Nginx(link.server)
    url = f"http://{link.address}/"
    xdplimit.run("attach eth0 --ports 80 --count connections --rate 1/hour --burst 2 --mode", mode)

    for _ in range(2):
        assert link.client.run(CURL, "--interface", link.a, f"{url}[1-50]").stdout == "hello" * 50
    third = link.client.run(CURL, "--connect-timeout 0.5 --interface", link.a, url, check=False)
    assert (third.returncode, third.stdout) == (28, "")
    assert link.client.run(CURL, "--interface", link.b, url).stdout == "hello"

    assert nginx.access_log.read_text().count(link.a) == 100
    [limit] = xdplimit.json("stats eth0")["limits"]
    assert limit["passed"] == 3 and limit["refused"] >= 1
