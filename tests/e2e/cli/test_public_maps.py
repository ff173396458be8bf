"""What bpftool can do beyond rates: fill a group, and see who is being limited."""

import ipaddress
import struct

import pytest

from harness import Udp

POLICY = """
groups:
  bad: {map: true}
  good: {map: true, addresses: 203.0.113.0/24}
deny: bad
allow: good
limits:
- {name: other, match: {ports: 9001}, rate: 1/hour, burst: 10}
- {name: web, match: {ports: 9000}, rate: 1/hour, burst: 10}
"""


@pytest.fixture(autouse=True)
def attached(xdplimit):
    xdplimit.attach(POLICY)


def address_bytes(text):
    return list(ipaddress.IPv6Address(text if ":" in text else f"::ffff:{text}").packed)


def key(prefix):
    network = ipaddress.ip_network(prefix)
    return [*struct.pack("=I", network.prefixlen + 128 - network.max_prefixlen),
            *address_bytes(str(network.network_address))]


def put(xdplimit, group, prefix, value=1):
    xdplimit.bpftool("map update", f"eth0/groups/{group}", "key", *key(prefix),
                     "value", *struct.pack("=I", value))


def test_bpftool_denies_and_releases_an_address(link, xdplimit, udp):
    put(xdplimit, "bad", link.a)
    assert (udp.passes(3), udp.passes(3, link.b)) == (0, 3)
    assert xdplimit.json("stats eth0")["denied"] == 3
    assert "group bad: listed in its map" in xdplimit.run("explain eth0", link.a).stdout
    assert xdplimit.json("group list eth0")["groups"][0]["mapped"] == 1
    assert xdplimit.dump("eth0/groups/bad") == [
        {"key": {"prefix_length": 128, "address": {"bytes": address_bytes(link.a)}}, "value": 1},
        {"key": {"prefix_length": 96, "address": {"bytes": address_bytes("0.0.0.0")}}, "value": 0}]
    xdplimit.bpftool("map delete", "eth0/groups/bad", "key", *key(link.a))
    assert udp.passes(3) == 3


def test_the_longest_prefix_decides_and_zero_is_no_member(link, xdplimit, udp):
    put(xdplimit, "bad", "192.0.2.0/24")
    put(xdplimit, "bad", link.b, 0)
    assert (udp.passes(3), udp.passes(3, link.b)) == (0, 3)


def test_a_map_holds_ipv6(link, xdplimit):
    inside, outside = "2001:db8:1::7", "2001:db8:2::7"
    udp = Udp(link, address=link.add_ipv6(inside, outside))
    put(xdplimit, "bad", "2001:db8:1::/48")
    assert (udp.passes(3, inside), udp.passes(3, outside)) == (0, 3)


@pytest.mark.parametrize("prefix", ["::/0", "::/8"])
def test_an_ipv6_prefix_does_not_cover_ipv4(link, xdplimit, udp, prefix):
    put(xdplimit, "bad", prefix)
    assert udp.passes(3) == 3
    assert "group bad" not in xdplimit.run("explain eth0", link.a).stdout
    xdplimit.run("status eth0 --check")

    xdplimit.bpftool("map delete", "eth0/groups/bad", "key", *key("0.0.0.0/0"))
    status = xdplimit.run("status eth0 --check", check=False)
    assert status.returncode and "group bad: an IPv6 prefix" in status.stdout
    put(xdplimit, "bad", "0.0.0.0/0", 0)
    xdplimit.run("status eth0 --check")


def test_a_map_can_hold_all_of_ipv4(xdplimit, udp):
    put(xdplimit, "bad", "0.0.0.0/0")
    assert udp.passes(3) == 0
    assert xdplimit.json("group list eth0")["groups"][0]["mapped"] == 1
    xdplimit.run("status eth0 --check")


def test_a_member_of_an_allowed_map_is_neither_limited_nor_banned(link, xdplimit, udp):
    put(xdplimit, "good", link.a)
    assert udp.passes(30) == 30
    assert "good" in xdplimit.run("ban eth0", link.a, check=False).stderr
    assert udp.passes(30) == 30


def test_members_last_as_long_as_the_group_has_its_map(link, xdplimit, udp):
    put(xdplimit, "bad", link.a)
    xdplimit.attach(POLICY.replace("groups:", "groups:\n  first: {map: true}"))
    assert udp.passes(3) == 0
    xdplimit.attach(POLICY.replace("bad: {map: true}", "bad:"))
    assert udp.passes(3) == 3
    assert {pin for pin in xdplimit.pins() if "groups/" in pin} == {"eth0/groups/good"}
    xdplimit.run("detach eth0")
    assert not xdplimit.pins()


def test_bpftool_shows_the_counters_of_a_limit_by_its_name(xdplimit, udp):
    udp.passes(25)
    keys = {row["value"]["name"]: row["value"]["counters_key"]
            for row in xdplimit.dump("eth0/limit_names")}
    rows = xdplimit.dump("eth0/limit_counters")
    counted = {name: [sum(cpu["value"][verdict]["packets"] for cpu in rows[keys[name]]["values"])
                      for verdict in ("passed", "refused")] for name in ("web", "other")}
    assert counted == {"web": [10, 15], "other": [0, 0]}


def test_bpftool_shows_who_is_being_limited(link, xdplimit, udp):
    assert (udp.passes(25), udp.passes(5, link.b)) == (10, 5)
    [row] = xdplimit.dump("eth0/refused_sources")
    assert row["key"] == {"bytes": address_bytes(link.a)}
    value = row["value"]
    assert (value["limit"], value["reason"]) == ("web", "REASON_limited")
    assert (value["passed"], value["refused"]) == (10, 15)
