"""explain, show, and `set` on tiers, windows and shares."""

import struct

import pytest

from harness import Udp

POLICY = """
groups:
  vip: { addresses: [192.0.2.11] }
  office: { addresses: [198.51.100.0/24] }
allow: [office]
limits:
  - name: client
    match: { ports: [9000] }
    rate: 1/hour
    burst: 10
    tiers:
      vip: { rate: 2/hour, burst: 30 }
  - name: weekly
    match: { ports: [9001], except: [vip] }
    algorithm: sliding-window
    rate: 20/7d
  - name: flows
    match: { ports: [9002] }
    per: flow
    rate: 1MB/s
  - name: origin
    match: { ports: [9003] }
    per: all
    rate: 10/hour
    burst: 80
    shares:
      - { name: paying, match: { group: vip }, guarantee: 5/hour }
      - { name: rest, guarantee: 5/hour }
"""


@pytest.fixture
def attach(xdplimit, link):
    def attach(text):
        path = link.server.dir / "policy.yaml"
        path.write_text(text)
        return xdplimit.json("attach eth0 -c", path)["changed"]
    return attach


@pytest.fixture(autouse=True)
def attached(attach):
    attach(POLICY)


def left(xdplimit, address):
    return [(limit["name"], limit.get("tier") or limit.get("share"), limit["left"])
            for limit in xdplimit.json("explain eth0", address)["limits"]]


def rows(xdplimit, *limits):
    return [(row["value"]["rate"], row["value"]["burst"])
            for limit in limits for row in xdplimit.dump(f"eth0/limits/{limit}")]


def write_row(xdplimit, limit, key, rate, burst):
    xdplimit.bpftool("map update", f"eth0/limits/{limit}", "key", *struct.pack("=I", key),
                     "value", *struct.pack("=QQ", rate, burst))


def test_explain_shows_what_is_left_in_each_bucket_that_applies(xdplimit, link, udp):
    udp.passes(4)
    udp.passes(5, link.b)
    Udp(link, 9001).passes(3)
    Udp(link, 9003).passes(2, link.b)
    assert left(xdplimit, link.a) == [("client", None, 6), ("weekly", None, 17),
                                      ("flows", None, None), ("origin", None, 78),
                                      ("origin", "rest", 10)]
    assert left(xdplimit, link.b) == [("client", "vip", 25), ("flows", None, None),
                                      ("origin", None, 78), ("origin", "paying", 8)]
    text = xdplimit.run("explain eth0", link.b).stdout
    assert "limit client, tier vip: 25 of 30 packets left" in text
    assert "limit flows: no single bucket" in text
    assert udp.passes(50) == 6


def test_explain_shows_groups_and_bans(xdplimit, link):
    assert xdplimit.json("explain eth0", link.a)["standing"] == "ordinary"
    xdplimit.run("ban eth0 192.0.0.0/4 --ports 53 --for 1h")
    xdplimit.run("group add eth0 vip", link.a)
    told = xdplimit.json("explain eth0", link.a)
    assert told["standing"] == "banned"
    assert [(ban["address"], ban["ports"]) for ban in told["bans"]] == [("192.0.0.0/4", ["53"])]
    assert told["groups"] == [{"name": "vip", "listed": False, "live": [
        {"address": link.a, "seconds_left": None, "limit": None}]}]
    assert told["limits"][0]["tier"] == "vip"
    told = xdplimit.json("explain eth0 198.51.100.1")
    assert (told["standing"], told["limits"]) == ("allowed", [])
    assert "nonsense" in xdplimit.refuses("explain eth0 nonsense", status=2)


def test_what_show_prints_attaches_as_unchanged(xdplimit, attach):
    assert not attach(xdplimit.run("show eth0").stdout)


def test_show_includes_live_edits(xdplimit, attach):
    before = xdplimit.run("show eth0").stdout
    xdplimit.run("set eth0 client --tier vip --rate 9/hour")
    assert xdplimit.run("show eth0").stdout == before.replace("2/h", "9/h") != before
    xdplimit.run("set eth0 weekly --rate 50/7d")
    xdplimit.run("set eth0 flows --rate 2MB/s")
    xdplimit.run("set eth0 origin --rate 40/hour --burst 99")
    live = rows(xdplimit, "client", "weekly", "flows", "origin")
    attach(xdplimit.run("show eth0").stdout)
    assert rows(xdplimit, "client", "weekly", "flows", "origin") == live


@pytest.mark.parametrize("limit, key, written, shown", [
    ("client", 0, (5, 0), [(0, 0), (2, 30)]),
    ("client", 1, (2**64 - 1, 2**64 - 1), [(1, 10), (3600000 << 20, 1 << 32)]),
    ("weekly", 0, (2**64 - 1, 7), [(2**40 - 1, 0)]),
    ("flows", 0, (1000, 100), [(1000, 1514)]),
    ("origin", 0, (7, 80), [(7, 80), (5, 10), (2, 10)]),
    ("origin", 0, (0, 0), [(0, 0), (0, 10), (0, 10)]),
])
def test_show_makes_a_legal_policy_of_whatever_bpftool_wrote(xdplimit, attach, limit, key,
                                                             written, shown):
    write_row(xdplimit, limit, key, *written)
    attach(xdplimit.run("show eth0").stdout)
    assert rows(xdplimit, limit) == shown


def test_set_tunes_a_tier_and_a_window(xdplimit, link, udp):
    xdplimit.run("set eth0 client --tier vip --burst 12")
    xdplimit.run("set eth0 weekly --rate 7/7d")
    assert (udp.passes(50), udp.passes(50, link.b), Udp(link, 9001).passes(50)) == (10, 12, 7)


def test_scaled_guarantees_still_fit_the_cap(xdplimit):
    xdplimit.run("set eth0 origin --rate +10%")
    assert rows(xdplimit, "origin") == [(11, 88), (6, 11), (5, 11)]


def test_a_rate_for_a_row_with_no_burst_brings_the_default_burst(xdplimit):
    write_row(xdplimit, "origin", 2, 0, 0)
    xdplimit.run("set eth0 origin --tier rest --rate 4/hour")
    assert rows(xdplimit, "origin")[2] == (4, 8)


def test_set_refuses_what_a_policy_could_not_say(xdplimit):
    for command, status, words in [
        ("weekly --burst 5", 2, "no burst"),
        ("weekly --rate 5/s", 2, "7d"),
        ("origin --rate 9/hour", 2, "guarantees"),
        ("origin --tier rest --rate 6/hour", 2, "guarantees"),
        ("client --tier vpi --burst 5", 1, "vip"),
        ("flows --tier vip --burst 5", 1, "no tiers"),
    ]:
        assert words in xdplimit.refuses("set eth0", command, status=status)
