"""When VLAN stripping is turned off, and on again. `make test-drivers` shows why."""

import json
import shutil

import pytest

from harness import Link, wait_until

ANSWERING = "limits: [{name: a, match: {ports: 53, protocol: udp}, rate: 5/s, action: verify}]"
DROPPING = "limits: [{name: a, rate: 5/s}]"
SAID = "eth0: VLAN stripping (rxvlan) is turned off"


def settings(host, device="eth0"):
    """Whether it strips the two kinds of tag."""
    [offloads] = json.loads(host.run("ethtool --json --show-offload", device).stdout)
    return offloads["rx-vlan-offload"]["active"], offloads["rx-vlan-stag-hw-parse"]["active"]


def everything(host, device="eth0"):
    [link] = json.loads(host.run("ip -json link show", device).stdout)
    return host.run("ethtool --show-offload", device).stdout, link.get("altnames")


@pytest.fixture
def server(link):
    """Its eth0 is a port of a bridge, which carries tagged frames for whoever is behind it."""
    link.server.run("ip link add br0 type bridge")
    link.server.run("ip link set eth0 master br0")
    assert settings(link.server) == (True, True)
    return link.server


def test_attach_turns_it_off_and_detach_leaves_no_trace(server, xdplimit):
    before = everything(server)
    assert "would be turned off" in xdplimit.attach(ANSWERING, "--dry-run").stderr
    assert everything(server) == before
    for policy in ANSWERING, ANSWERING, ANSWERING.replace("5/s", "6/s"):
        assert SAID in xdplimit.attach(policy).stderr
        assert settings(server) == (False, False)
    assert xdplimit.faults() == ""
    xdplimit.run("detach eth0")
    assert everything(server) == before


@pytest.mark.parametrize("policy, flags", [(DROPPING, ""), (ANSWERING, "--mode generic"),
                                           (ANSWERING, "--observe")])
def test_it_is_on_while_no_answer_needs_it_off(server, xdplimit, policy, flags):
    xdplimit.attach(ANSWERING)
    assert "VLAN" not in xdplimit.attach(policy, flags).stderr
    assert settings(server) == (True, True) and everything(server)[1] is None


def test_the_service_follows_the_device_into_a_bridge_and_out(link, xdplimit):
    service = xdplimit.start("run eth0 -c", xdplimit.policy_file(ANSWERING))
    assert "attached" in service.stderr.readline()
    assert settings(link.server) == (True, True)
    link.server.run("ip link add br0 type bridge")
    link.server.run("ip link set eth0 master br0")
    wait_until(lambda: settings(link.server) == (False, False), "it is turned off")
    link.server.run("ip link set eth0 nomaster")
    wait_until(lambda: settings(link.server) == (True, True), "it is turned on")


def test_it_is_restored_when_all_else_is_lost(server, xdplimit):
    xdplimit.attach(ANSWERING)
    server.run("ip link set eth0 xdp off")
    shutil.rmtree(xdplimit.pin_root)
    server.run("ip link set eth0 down")
    server.run("ip link set eth0 name wan")
    assert settings(server, "wan") == (False, False)
    xdplimit.run("detach wan")
    assert settings(server, "wan") == (True, True)


def test_an_undo_restores_it(server, xdplimit):
    xdplimit.attach(ANSWERING, "--confirm 1s")
    wait_until(lambda: settings(server) == (True, True) and not xdplimit.hook(), "it is undone")


def test_what_was_off_before_stays_off(server, xdplimit):
    server.run("ethtool --offload eth0 rxvlan off")
    xdplimit.attach(ANSWERING)
    xdplimit.run("detach eth0")
    assert settings(server) == (False, True)


def test_the_operator_has_the_last_word(server, xdplimit):
    xdplimit.attach(ANSWERING)
    server.run("ethtool --offload eth0 rxvlan on")
    for _ in range(2):
        assert xdplimit.faults().startswith("answers: eth0 strips VLAN tags again")
    assert settings(server) == (True, False)
    xdplimit.run("attach eth0")
    assert settings(server) == (False, False) and xdplimit.faults() == ""

    server.run("ethtool --offload eth0 rxvlan on")
    assert xdplimit.faults()
    server.run("ethtool --offload eth0 rxvlan off")
    assert xdplimit.faults() == ""
    xdplimit.run("detach eth0")
    assert settings(server) == (False, True) and everything(server)[1] is None


def test_each_joined_interface_has_its_own(lab, server, xdplimit):
    Link(server, lab.host(), name="eth1", subnet="198.51.100")
    server.run("ip link set eth1 master br0")
    xdplimit.attach(ANSWERING)
    assert SAID.replace("eth0", "eth1") in xdplimit.run("attach eth1 --join eth0").stderr
    xdplimit.run("detach eth0")
    assert settings(server) == (True, True) and settings(server, "eth1") == (False, False)
