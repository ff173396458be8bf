"""Bans and group members across a reboot, for which a detach stands in."""

import json
import signal
from pathlib import Path

import pytest

from harness import ROOT, Service, wait_until

POLICY = """
groups: {vip: {}}
limits:
  - {name: a, match: {ports: 9000}, rate: 1/hour, burst: 2,
     penalty: {after: 3, within: 1m, ban: 1h, trust: any}}
"""
FIXTURE = (ROOT / "tests/fixtures/state-1.jsonl").read_text()


@pytest.fixture
def file(link):
    (link.server.dir / "state").mkdir()
    return link.server.dir / "state/eth0.jsonl"


@pytest.fixture
def serve(xdplimit, file):
    return lambda: Service(xdplimit, POLICY, "--state-dir", file.parent)


def bans(xdplimit):
    return {ban.pop("address"): ban for ban in xdplimit.json("bans eth0")["bans"]}


def members(xdplimit):
    return {it.pop("address"): it for it in xdplimit.json("group list eth0 vip")["members"]}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_marks_of_every_kind_survive_a_reboot(xdplimit, link, udp, file, serve, number):
    service = serve()
    udp.send(10)
    xdplimit.run("ban eth0 2001:db8::/48")
    xdplimit.run("ban eth0 203.0.113.1 --for 10m --ports 80,8000-8100")
    xdplimit.run("group add eth0 vip 203.0.113.2")
    xdplimit.run("group add eth0 vip 203.0.113.3 --for 1h")
    before = bans(xdplimit) | members(xdplimit)
    if number == signal.SIGKILL:
        wait_until(lambda: file.read_text().count("address") == 5, "the marks are saved")
    service.stop(number)
    xdplimit.run("detach eth0")
    udp.received()

    assert "restored 5 of 5" in serve().log.read_text()
    after = bans(xdplimit) | members(xdplimit)
    for address, mark in before.items():
        left = mark["seconds_left"]
        assert after[address] == mark | {"seconds_left": left and pytest.approx(left - 30, abs=30)}
    assert after[link.a]["limit"] == "a"
    assert (udp.passes(2), udp.passes(2, link.b)) == (0, 2)
    assert set(file.parent.iterdir()) == {file, file.with_suffix(".policy")}


def test_an_unban_while_the_service_is_down_stands(xdplimit, file, serve):
    file.write_text(FIXTURE)
    serve().stop(signal.SIGKILL)
    assert xdplimit.json("unban eth0 198.51.100.0/24")["removed"] == 1
    serve()
    assert "198.51.100.0/24" not in bans(xdplimit)
    assert "198.51.100.0/24" not in file.read_text()


@pytest.mark.parametrize("text", [FIXTURE, "\ufeff" + FIXTURE.replace("\n", "\r\n\r\n")],
                         ids=["clean", "edited"])
def test_a_file_of_version_1_opens(xdplimit, file, serve, text):
    file.write_text(text)
    assert "restored 5 of 7" in serve().log.read_text()
    found = bans(xdplimit)
    assert list(found) == ["198.51.100.0/24", "203.0.113.2", "203.0.113.3", "2001:db8:0:7::/64"]
    assert found["203.0.113.2"]["ports"] == ["443", "8000-8100"]
    assert found["203.0.113.3"]["protocols"] == ["icmp", "253"]
    assert list(members(xdplimit)) == ["203.0.113.4"]
    assert json.loads(file.read_text().splitlines()[0])["version"] == 1


def test_a_ban_made_since_the_boot_keeps_its_expiry(xdplimit, file, serve):
    file.write_text(FIXTURE)
    xdplimit.attach(POLICY)
    xdplimit.run("ban eth0 198.51.100.0/24 --for 10m")
    serve()
    assert len(bans(xdplimit)) == 4
    assert bans(xdplimit)["198.51.100.0/24"]["seconds_left"] <= 600


def test_a_clock_that_is_behind_does_not_lengthen_a_ban(xdplimit, file, serve):
    file.write_text(FIXTURE.replace("2025-", "2090-"))
    serve()
    assert 500 < bans(xdplimit)["203.0.113.1"]["seconds_left"] <= 600


@pytest.mark.parametrize("text, complaint", [
    ("", ":1: not the start"),
    ("\0" * 5000, ":1: not a line of JSON"),
    ('{"version": 2}\n', ":1: version 2 is from a newer"),
    (FIXTURE[:-20], ":8: not a line of JSON"),
    ("".join(FIXTURE.splitlines(True)[:-1]), "there are fewer"),
    (FIXTURE.replace('"count":7', '"count":6'), "there are more"),
    (FIXTURE.replace("2100-", "9999-"), ':4: "until"'),
    (FIXTURE.replace('"a"', '"a\\n"'), ':4: "limit"'),
], ids=range(8))
def test_a_file_that_cannot_be_used_is_kept_aside(xdplimit, udp, file, serve, text, complaint):
    file.write_text(text)
    log = serve().log.read_text()
    [aside] = file.parent.glob("eth0.jsonl.*")
    assert complaint in log and str(aside) in log
    assert aside.read_text() == text
    assert bans(xdplimit) == {}
    assert udp.passes(3) == 2


def test_a_failed_save_keeps_the_old_file_and_is_tried_again(xdplimit, file, serve):
    service = serve()
    before = file.read_text()
    obstacle = file.with_name("eth0.jsonl.new")
    obstacle.mkdir()
    xdplimit.run("ban eth0 203.0.113.1")
    wait_until(lambda: "cannot write" in service.log.read_text(), "the save has failed")
    assert file.read_text() == before
    obstacle.rmdir()
    wait_until(lambda: "203.0.113.1" in file.read_text(), "the ban is saved")


def test_a_ban_outlives_a_boot_with_the_clock_years_behind(link, xdplimit, file, serve):
    service = serve()
    xdplimit.run("ban eth0 203.0.113.1 --for 30d")
    service.stop()
    clock, env = link.server.dir / "clock", xdplimit.env
    [library] = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")

    for corrected in False, True:
        xdplimit.run("detach eth0")
        clock.write_text("-3650d")
        xdplimit.env = {**env, "LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(clock),
                        "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
        service = serve()
        xdplimit.env = env
        if corrected:
            before = file.read_text()
            clock.write_text("+0d")
            wait_until(lambda: file.read_text() != before, "the step is saved")
        service.stop(signal.SIGKILL)
        xdplimit.run("detach eth0")
        service = serve()
        assert bans(xdplimit)["203.0.113.1"]["seconds_left"] > 29 * 86400
        service.stop()
