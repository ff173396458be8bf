"""The event log: what it says, and readers that do not keep up."""

import datetime
import ipaddress
import json
import os

import pytest

from harness import Service, wait_until
from harness.lab import run

POLICY = """
events: {file: events.log}
groups: {vip: {}}
limits:
  - {name: a, match: {ports: 9000}, rate: 1/hour, burst: 2,
     penalty: {after: 3, within: 1m, ban: 1h, trust: any}}
"""


@pytest.fixture
def log(link):
    return link.server.dir / "events.log"


def parse(text):
    return [json.loads(line) for line in text[:text.rfind("\n") + 1].splitlines()]


def wait_for(log, event, **fields):
    def found():
        return [it for it in parse(log.read_text())
                if it["event"] == event and all(it[key] == fields[key] for key in fields)]
    wait_until(found, f"{event} {fields} is logged")
    return found()[0]


def ban_crowd(xdplimit, count):
    path = xdplimit.host.dir / "crowd.txt"
    first = ipaddress.ip_address("11.0.0.0")
    path.write_text("".join(f"{first + 2 * i}\n" for i in range(count)))
    xdplimit.run("ban eth0 --from", path)


def accounted_for(events):
    return sum(it["count"] if it["event"] == "dropped" else it["event"] == "ban_began"
               for it in events)


def test_bans_and_members_begin_change_and_end(xdplimit, log):
    Service(xdplimit, POLICY)
    xdplimit.run("ban eth0 203.0.113.0/24 --ports 443")
    began = wait_for(log, "ban_began")
    time = datetime.datetime.fromisoformat(began.pop("time"))
    assert abs(time - datetime.datetime.now(datetime.timezone.utc)).total_seconds() < 60
    assert began == {"interface": "eth0", "event": "ban_began", "address": "203.0.113.0/24",
                     "until": None, "limit": None, "protocols": ["tcp", "udp"], "ports": ["443"]}
    xdplimit.run("ban eth0 203.0.113.0/24 --ports 443 --for 2s")
    assert wait_for(log, "ban_changed")["until"]
    xdplimit.run("group add eth0 vip 2001:db8::1")
    wait_for(log, "member_began", group="vip")
    xdplimit.run("group remove eth0 vip 2001:db8::1")
    wait_for(log, "member_ended", group="vip", cause="lifted")
    wait_for(log, "ban_ended", cause="expired")
    assert len(parse(log.read_text())) == 6


def test_refusals_and_the_ban_that_they_earn_name_their_limit(xdplimit, link, udp, log):
    Service(xdplimit, POLICY)
    udp.send(6)
    wait_for(log, "ban_began", address=link.a, limit="a")
    wait_for(log, "refused", reason="limited", limit="a", source=link.a,
             protocol="udp", port=9000, bytes=64)
    wait_for(log, "refused", reason="banned", limit=None)


def test_a_policy_change_says_what_changed_whoever_made_it(xdplimit, log):
    policy = "events: {file: events.log}\nlimits: [{name: same, rate: 9/s}, %s]"
    service = Service(xdplimit, policy % "{name: a, rate: 1/s}, {name: b, rate: 1/s}")
    xdplimit.attach(policy % "{name: b, rate: 2/s}, {name: c, rate: 1/s}")
    wait_for(log, "policy_changed", limits_added=["c"], limits_removed=["a"],
             limits_changed=["b"], lists_changed=False)
    service.reload(policy % "{name: b, rate: 2/s}" + "\ngroups: {g: {addresses: 11.0.0.1}}")
    wait_for(log, "policy_changed", limits_removed=["c"], limits_changed=[], lists_changed=True)


def test_each_group_reload_that_changes_the_lists_is_a_policy_change(xdplimit, log):
    def changes():
        return [it for it in parse(log.read_text()) if it["event"] == "policy_changed"]

    path = log.parent / "bad.txt"
    path.write_text("11.0.0.1\n")
    service = Service(xdplimit, POLICY.replace("vip: {}", "bad: {files: [bad.txt]}"))
    for count, address in enumerate(["11.0.0.2", "11.0.0.1"], 1):
        path.write_text(f"{address}\n")
        xdplimit.run("group reload eth0")
        wait_until(lambda: len(changes()) >= count, "the reload is logged")
    xdplimit.run("group reload eth0")
    service.stop()
    assert [(it["lists_changed"], it["limits_added"], it["limits_removed"], it["limits_changed"])
            for it in changes()] == [(True, [], [], [])] * 2


def test_standard_output_gets_events_only_and_the_last_ones_too(xdplimit):
    service = Service(xdplimit, "events: {}")
    xdplimit.run("ban eth0 203.0.113.1")
    assert service.stop() == 0
    assert [it["event"] for it in parse(service.out.read_text())] == [
        "started", "ban_began", "stopped"]


def test_a_hangup_reopens_the_file(xdplimit, log):
    service = Service(xdplimit, POLICY)
    rotated = log.rename(log.with_suffix(".1"))
    service.reload()
    xdplimit.run("ban eth0 203.0.113.1")
    wait_for(log, "ban_began")
    assert [it["event"] for it in parse(rotated.read_text())] == ["started"]


def test_a_file_that_cannot_be_opened_attaches_nothing(xdplimit):
    policy = xdplimit.policy_file("events: {file: nowhere/events.log}")
    assert "nowhere/events.log" in xdplimit.refuses("run eth0 -c", policy)


def test_a_file_loses_nothing_of_a_burst(xdplimit, log):
    service = Service(xdplimit, POLICY)
    ban_crowd(xdplimit, 20000)
    service.stop()
    assert log.read_text().count("ban_began") == 20000


def test_a_stuck_reader_costs_only_events_and_learns_how_many(xdplimit, lab, log):
    os.mkfifo(log)
    service = Service(xdplimit, POLICY, "--state-dir", log.parent)
    ban_crowd(xdplimit, 20000)
    wait_until(lambda: (log.parent / "eth0.jsonl").read_text().count("address") == 20000,
               "the loop has seen every ban")
    service.reload()
    reader = lab.enter_context(open(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb", 0))
    events = []

    def drained():
        chunk = reader.read(1 << 20) or b""
        assert chunk.endswith(b"\n") or not chunk
        events.extend(parse(chunk.decode()))
        return events[-1]["event"] == "dropped"
    wait_until(drained, "the drops are reported")
    assert events[-1]["count"] > 10000
    assert accounted_for(events) == 20000


def test_a_full_disk_tears_no_line(xdplimit, log):
    disk = log.parent / "disk"
    disk.mkdir()
    run("mount -t tmpfs -o size=16k tmpfs", disk)
    log = disk / "events.log"
    service = Service(xdplimit, "events: {file: disk/events.log}")
    ban_crowd(xdplimit, 500)
    wait_until(lambda: "cannot write" in service.log.read_text(), "the disk is full")
    run("mount -o remount,size=1m", disk)
    wait_until(lambda: accounted_for(parse(log.read_text())) == 500, "the rest is written")
    assert service.log.read_text().count("cannot write") == 1
