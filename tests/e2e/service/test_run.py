"""The service's life: starting, reloading and stopping."""

import signal

import pytest

from harness import Service

POLICY = "limits: [{name: a, match: {ports: 9000}, rate: 1/hour, burst: %d}]\n"


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_the_limiter_outlives_the_service(xdplimit, udp, number, status):
    service = Service(xdplimit, POLICY % 10)
    assert udp.passes(6) == 6
    assert xdplimit.json("status eth0")["service"]
    assert service.stop(number) == status
    assert not xdplimit.json("status eth0")["service"]
    assert udp.passes(6) == 4
    assert service.out.read_text() == ""


def test_a_hangup_rereads_the_policy_and_its_lists(link, xdplimit, udp):
    bad = link.server.dir / "bad.txt"
    bad.write_text(link.b)
    service = Service(xdplimit, POLICY % 10)
    service.reload(POLICY % 20 + "groups: {bad: {files: bad.txt}}\ndeny: bad")
    assert (udp.passes(15), udp.passes(5, link.b)) == (15, 0)
    bad.write_text(link.a)
    service.reload()
    assert (udp.passes(5), udp.passes(5, link.b)) == (0, 5)


def test_a_bad_file_keeps_the_running_policy(xdplimit, udp):
    service = Service(xdplimit, POLICY % 10)
    before = xdplimit.state()
    service.reload("limts: []")
    assert 'policy.yaml:1:1: unknown key "limts"' in service.log.read_text()
    assert xdplimit.state() == before
    assert udp.passes(20) == 10


def test_a_detach_ends_the_service_cleanly(xdplimit):
    service = Service(xdplimit, POLICY % 10)
    xdplimit.run("detach eth0")
    assert service.process.wait(20) == 0
    assert xdplimit.state() == (None, set(), {})


def test_an_interface_has_one_service(xdplimit):
    Service(xdplimit, POLICY % 10)
    assert "another" in xdplimit.refuses("run eth0 -c", xdplimit.policy_file(POLICY % 5))


def test_run_needs_a_good_file(xdplimit):
    assert "-c FILE" in xdplimit.refuses("run eth0", status=2)
    bad = xdplimit.policy_file("metrics: {listen: 'localhost:80'}")
    assert "policy.yaml:1:19" in xdplimit.refuses("run eth0 -c", bad)
