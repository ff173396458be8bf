"""Several interfaces on one policy: `attach --join`, and `run` with more than one."""

import shutil
import signal
import socket

import pytest

from harness import Link, Service, Tcp, Udp, wait_until
from harness.prometheus import scrape

POLICY = "limits: [{name: a, match: {ports: 9000}, rate: 1/hour, burst: 10}]\n"
WIDER = POLICY.replace("10}", "30}")
METRICS = "metrics: {listen: 127.0.0.1:9464}\n"
DIVERT = """
responder: {listen: 127.0.0.1:8429}
limits: {name: a, match: {ports: 80}, count: connections, rate: 0/s, action: {divert: 8429}}
"""


@pytest.fixture
def second(link):
    """eth1, between the same two hosts. The source `link.a` can come in by either."""
    link.server.run("sysctl -q net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0")
    return Link(link.server, link.client, "eth1", "198.51.100")


@pytest.fixture
def udp1(second):
    return Udp(second)


@pytest.fixture
def joined(xdplimit, second):
    xdplimit.attach(POLICY)
    xdplimit.run("attach eth1 --join eth0")


def both_run_one_program(xdplimit):
    hooks = [xdplimit.hook(name) for name in ("eth0", "eth1")]
    return all(hooks) and hooks[0][1] == hooks[1][1]


def by_interface(xdplimit, name="eth0"):
    return {each["name"]: (each["passed"], each["refused"])
            for each in xdplimit.json("stats", name)["interfaces"]}


def test_a_source_that_is_split_gets_its_rate_once(link, xdplimit, udp, udp1, mode):
    xdplimit.attach(POLICY)
    assert udp.passes(2) == 2
    assert xdplimit.json("attach eth1 --join eth0 --mode", mode)["mode"] == mode
    assert (xdplimit.hook()[0], xdplimit.hook("eth1")[0]) == ("native", mode)
    assert (udp.passes(4), udp1.passes(9, link.a), udp.passes(3)) == (4, 4, 0)

    for name in "eth0", "eth1":
        stats = xdplimit.json("stats", name)
        assert (stats["passed"], stats["refused"]) == (10, 8)
        assert by_interface(xdplimit, name) == {"eth0": (4, 3), "eth1": (4, 5)}
        assert not xdplimit.faults(name)
    assert xdplimit.json("status eth1")["joined"] == ["eth0"]
    assert not xdplimit.json("attach eth1 --join eth0")["changed"]


@pytest.mark.parametrize("name", ["eth0", "eth1"])
def test_a_change_that_names_either_acts_on_both(link, xdplimit, udp, udp1, joined, name):
    xdplimit.run("ban", name, link.b)
    assert (udp.passes(3, link.b), udp1.passes(3, link.b)) == (0, 0)
    assert udp.passes(15) == 10
    xdplimit.run("attach", name, "-c", xdplimit.policy_file(WIDER))
    assert both_run_one_program(xdplimit)
    assert (udp.passes(10), udp1.passes(15, link.a)) == (10, 10)
    xdplimit.write_row(1, 35, f"{name}/limits/a")
    assert (udp1.passes(3, link.a), udp.passes(3)) == (3, 2)
    assert by_interface(xdplimit) == {"eth0": (22, 9), "eth1": (13, 8)}


@pytest.mark.parametrize("way", ["detach {}", "ip link set {} xdp off", "ip link delete {}"])
@pytest.mark.parametrize("gone, stays", [("eth0", "eth1"), ("eth1", "eth0")])
def test_removing_either_leaves_the_other(link, xdplimit, udp, udp1, joined, way, gone, stays):
    rest = udp if stays == "eth0" else udp1
    assert rest.passes(4) == 4
    (xdplimit if way.startswith("detach") else link.server).run(way.format(gone))
    assert rest.passes(10) == 6
    assert bool(xdplimit.faults(stays)) != way.startswith("detach")

    xdplimit.run("attach", stays, "-c", xdplimit.policy_file(WIDER))
    assert rest.passes(30) == 20
    assert "delete" in way or not xdplimit.hook(gone)
    xdplimit.run("detach", gone)
    assert not xdplimit.faults(stays)
    xdplimit.run("detach", stays)
    assert not xdplimit.pins()


def test_attach_puts_back_one_that_was_taken_off(link, xdplimit, udp, udp1, joined):
    link.server.run("ip link set eth1 xdp off")
    assert "eth1 is not protected: it was taken off the hook" in xdplimit.faults()
    xdplimit.attach(WIDER)
    xdplimit.run("attach eth1")
    assert both_run_one_program(xdplimit) and not xdplimit.faults()
    assert (udp.passes(20), udp1.passes(20, link.a)) == (20, 10)


def test_open_connections_are_still_counted_after_one_is_detached(xdplimit, second):
    xdplimit.attach("limits: {name: a, match: {ports: 80}, count: open-connections, max: 3}")
    xdplimit.run("attach eth1 --join eth0")
    xdplimit.run("detach eth0")
    server = second.server.socket()
    server.bind(("", 80))
    server.listen()
    second.client.socket().connect((second.address, 80))
    wait_until(lambda: xdplimit.json("status eth1")["limits"][0]["open"] == 1, "it is counted")


def test_a_flow_may_be_answered_through_the_other(link, xdplimit, second):
    link.client.run("sysctl -q", *(f"net.ipv4.conf.{name}.rp_filter=0" for name in ("all", "eth1")))
    link.server.run("sysctl -q net.ipv4.conf.eth0.rp_filter=0")
    link.server.run("ip route add", link.a, "via", second.a)
    xdplimit.attach("limits: {name: a, match: {ports: 9000, established: false}, rate: 1/hour}")
    xdplimit.run("attach eth1 --join eth0")
    server, client = (host.socket(socket.AF_INET, socket.SOCK_DGRAM)
                      for host in (link.server, link.client))
    server.settimeout(5)
    client.settimeout(5)
    server.bind((link.address, 9000))
    client.bind((link.a, 9000))
    for _ in range(5):
        server.sendto(b"?", (link.a, 9000))
        client.sendto(client.recv(1), (link.address, 9000))
        assert server.recv(1) == b"?"
    assert xdplimit.json("stats eth0")["refused"] == 0


def test_a_renamed_interface_stays_joined(link, xdplimit, joined):
    link.server.run("ip link set eth1 down")
    link.server.run("ip link set eth1 name wan")
    xdplimit.attach(WIDER)
    assert xdplimit.hook("wan") == xdplimit.hook()
    assert {pin for pin in xdplimit.pins() if "/" not in pin} == {"eth0", "wan"}


def test_lost_pins_come_back_for_both(xdplimit, joined):
    pins = xdplimit.pins()
    shutil.rmtree(xdplimit.pin_root)
    assert not xdplimit.faults("eth1")
    assert xdplimit.pins() == pins


def test_an_unconfirmed_change_is_undone_on_both(xdplimit, joined):
    before = xdplimit.hook(), xdplimit.hook("eth1")
    xdplimit.run("attach eth1 --mode generic --confirm 1s -c", xdplimit.policy_file(WIDER))
    wait_until(lambda: (xdplimit.hook(), xdplimit.hook("eth1")) == before, "it is undone")


def test_a_trial_is_undone_on_the_one_that_stays(xdplimit, joined):
    before = xdplimit.hook("eth1")
    xdplimit.attach(WIDER, "--confirm 2s")
    xdplimit.run("detach eth0")
    wait_until(lambda: xdplimit.hook("eth1") == before, "it is undone")
    assert not xdplimit.hook()


def test_an_unconfirmed_join_is_undone(xdplimit, second):
    xdplimit.attach(POLICY)
    before = xdplimit.state()
    xdplimit.run("attach eth1 --join eth0 --confirm 1s")
    wait_until(lambda: not xdplimit.hook("eth1"), "it is undone")
    xdplimit.run("status eth0")
    wait_until(lambda: xdplimit.state() == before, "nothing is left")


def test_a_change_that_was_killed_halfway_is_made_whole(link, xdplimit, joined):
    old = xdplimit.pin_root.parent / "old"
    link.server.run("bpftool prog pin id", xdplimit.hook()[1], old)
    xdplimit.attach(WIDER)
    link.server.run("ip -force link set eth1 xdpdrv pinned", old)
    assert not both_run_one_program(xdplimit)
    assert not xdplimit.faults()
    assert both_run_one_program(xdplimit)


def test_a_join_that_cannot_be_changes_nothing(link, xdplimit, second):
    assert "not attached" in xdplimit.refuses("attach eth1 --join eth0")
    xdplimit.attach(POLICY)
    link.server.run("ip link add br0 type bridge")
    for command, status, why in [
        ("attach eth1 --join eth9", 1, "eth9: no such interface"),
        ("attach eth9 --join eth0", 1, "eth9: no such interface"),
        ("attach eth1 --join eth1", 2, "another interface"),
        ("attach eth1 --join eth0 --rate 5/s", 2, "takes that interface's policy"),
        ("attach eth1 --join eth0 --chain", 1, "hook"),
        ("run a b c d e f g h i -c policy.yaml", 2, "at most 8"),
        ("attach br0 --join eth0 --mode native", 1, "br0"),
    ]:
        assert why in xdplimit.refuses(command, status=status)
    before = xdplimit.state()
    assert "eth1: would be joined" in xdplimit.run("attach eth1 --join eth0 --dry-run").stdout
    assert (xdplimit.state(), xdplimit.hook("eth1")) == (before, None)

    xdplimit.run("attach eth1 --rate 5/s --ports 80")
    assert "a policy of its own" in xdplimit.refuses("attach eth1 --join eth0")
    xdplimit.run("detach eth1")
    xdplimit.attach("limits: {name: q, algorithm: leaky-bucket, rate: 100/s, queue: 10}")
    assert "a queue serves one interface" in xdplimit.refuses("attach eth1 --join eth0")


def test_health_covers_each_device(link, xdplimit):
    Link(link.server, link.client, "eth1", "198.51.100", mtu=3000)
    link.server.run("ip link add br0 type bridge")
    link.server.run("ip link add left master br0 type veth peer right")
    link.server.run("ip link set right master br0")
    xdplimit.attach("limits: {name: a, match: {ports: 9000}, rate: 2kB/s}")
    assert not xdplimit.faults()
    xdplimit.run("attach eth1 --join eth0")
    xdplimit.run("attach br0 --join eth0")
    assert "at least 3014" in xdplimit.faults() and "br0 is a bridge" in xdplimit.faults()


def test_one_service_serves_both(link, xdplimit, second):
    service = Service(xdplimit, DIVERT + METRICS, "eth1")
    for each in link, second:
        each.fill_in_checksums()
        assert Tcp(each).answer() == 429
    assert xdplimit.json("status eth1")["service"] and not xdplimit.faults("eth1")
    assert "another 'xdplimit run'" in xdplimit.refuses("run eth1 -c", xdplimit.policy_file(POLICY))
    found = scrape(link.server)
    for name in "eth0", "eth1":
        assert found[f'joined_packets_total{{ingress="{name}",verdict="passed"}}'] > 0

    xdplimit.run("detach eth0")
    wait_until(lambda: xdplimit.json("status eth1")["service"], "it goes on with eth1")
    xdplimit.policy_file(DIVERT.replace("name: a", "name: b"))
    xdplimit.run("reload eth1")
    assert xdplimit.json("status eth1")["limits"][0]["name"] == "b"
    assert Tcp(second).answer() == 429 and not xdplimit.hook()
    xdplimit.run("detach eth1")
    assert service.process.wait(60) == 0


@pytest.mark.parametrize("names", ["eth0", "eth1", "eth0 eth1"])
def test_the_service_restores_those_that_are_recreated(link, xdplimit, udp, second, udp1, names):
    Service(xdplimit, POLICY, "eth1")
    assert udp.passes(4) == 4
    lost = [each for each in (second, link) if each.name in names]
    for each in lost:
        link.server.run("ip link delete", each.name)
    for each in lost:
        each.recreate()
        wait_until(lambda: xdplimit.hook(each.name), "it is attached again")
    wait_until(lambda: both_run_one_program(xdplimit), "both are attached")
    assert (udp.passes(3), udp1.passes(9, link.a)) == (3, 3)


@pytest.mark.parametrize("first, other", [("eth0", "eth1"), ("eth1", "eth0")])
def test_an_interface_that_is_late_at_boot_is_joined_when_it_comes(link, xdplimit, first, other):
    Service(xdplimit, POLICY, other, "--mode generic", interface=first)
    assert xdplimit.hook()[0] == "generic"
    assert "eth1 is joined, but there is no such interface" in xdplimit.faults()
    Link(link.server, link.client, "eth1", "198.51.100")
    wait_until(lambda: both_run_one_program(xdplimit), "it is attached")
    assert not xdplimit.faults()


@pytest.mark.parametrize("gone, stays", [("eth0", "eth1"), ("eth1", "eth0")])
def test_a_restart_after_a_crash_serves_only_what_stays(link, xdplimit, second, gone, stays):
    xdplimit.env["RUNTIME_DIRECTORY"] = str(link.server.dir)
    service = Service(xdplimit, POLICY, "eth1")
    xdplimit.run("detach", gone)
    service.stop(signal.SIGKILL)
    service = Service(xdplimit, POLICY, "eth1")
    assert not xdplimit.hook(gone) and xdplimit.json("status", stays)["service"]
    service.stop()
    Service(xdplimit, POLICY, "eth1")
    assert both_run_one_program(xdplimit)


def test_a_start_takes_up_the_state_that_a_joined_interface_kept(link, xdplimit, udp, joined):
    xdplimit.run("ban eth0", link.b)
    xdplimit.run("detach eth0")
    Service(xdplimit, POLICY, "eth1")
    assert both_run_one_program(xdplimit) and udp.passes(3, link.b) == 0
