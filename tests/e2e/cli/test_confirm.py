"""Changes that undo themselves."""

import os
import shutil
import signal
from pathlib import Path

from harness import wait_until

OLD = "limits: [{name: old, rate: 1/hour, burst: 10}]"
LOCKOUT = "groups: {all: {addresses: [0.0.0.0/0, '::/0']}}\ndeny: all"


def timers(xdplimit):
    """The processes that this test's attach commands left behind."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str(xdplimit.host.dir).encode() in (process / "environ").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_an_unconfirmed_change_undoes_itself(xdplimit, udp, mode):
    xdplimit.attach(OLD, "--mode", mode)
    xdplimit.run("set eth0 old --burst 12")
    assert udp.passes(6) == 6
    before = xdplimit.state()

    assert "confirm eth0" in xdplimit.attach(LOCKOUT, "--confirm 2s").stdout
    assert udp.passes(6) == 0
    wait_until(lambda: not timers(xdplimit), "the timer has run")
    assert xdplimit.state() == before
    assert udp.passes(20) == 6
    assert "no change is waiting" in xdplimit.refuses("confirm eth0")


def test_a_confirmed_change_stays(xdplimit, udp):
    xdplimit.attach(OLD)
    xdplimit.attach(LOCKOUT, "--confirm 1h")
    assert not xdplimit.json("status eth0")["healthy"]
    xdplimit.run("confirm eth0")
    wait_until(lambda: not timers(xdplimit), "the timer has gone")
    assert xdplimit.json("status eth0")["healthy"]
    assert "eth0/previous" not in xdplimit.pins()
    assert udp.passes(6) == 0


def test_an_unconfirmed_first_attach_is_undone_by_detaching(xdplimit):
    xdplimit.attach(LOCKOUT, "--confirm 100ms")
    wait_until(lambda: not timers(xdplimit), "the timer has run")
    assert xdplimit.state() == (None, set(), {})


def test_a_run_of_unconfirmed_changes_returns_to_the_last_confirmed(xdplimit, udp):
    xdplimit.attach(OLD)
    assert udp.passes(6) == 6
    before = xdplimit.state()
    xdplimit.attach("limits: [{name: first, rate: 5/s}]", "--confirm 1h")
    xdplimit.attach("limits: [{name: second, rate: 5/s}]", "--confirm 2s")
    assert xdplimit.json("attach eth0 --observe")["confirm_within_ms"] > 0
    wait_until(lambda: not timers(xdplimit), "the timers have run")
    assert xdplimit.state() == before
    assert udp.passes(6) == 4
    assert xdplimit.json("stats eth0")["limits"][0]["passed"] == 10


def test_without_its_timer_an_overdue_policy_passes_everything(xdplimit, udp):
    xdplimit.attach(OLD)
    before = xdplimit.state()
    xdplimit.attach(LOCKOUT, "--confirm 2s")
    [timer] = timers(xdplimit)
    os.kill(timer, signal.SIGKILL)
    wait_until(lambda: udp.passes(50) == 50, "the deadline has gone by")

    assert xdplimit.json("stats eth0")["reasons"]["unconfirmed"] >= 50
    assert xdplimit.state() == before


def test_a_plain_attach_or_a_detach_ends_the_wait(xdplimit):
    xdplimit.attach(OLD)
    xdplimit.attach(LOCKOUT, "--confirm 1h")
    assert "confirm" not in xdplimit.attach(LOCKOUT).stdout
    wait_until(lambda: not timers(xdplimit), "the timer has gone")
    xdplimit.attach(OLD, "--confirm 1h")
    xdplimit.run("detach eth0")
    wait_until(lambda: not timers(xdplimit), "the timer has gone")
    assert xdplimit.state() == (None, set(), {})


def test_a_change_of_mode_is_undone(xdplimit):
    xdplimit.attach(OLD, "--mode generic")
    before = xdplimit.state()
    xdplimit.run("attach eth0 --mode native --confirm 2s")
    assert xdplimit.hook()[0] == "native"
    wait_until(lambda: not timers(xdplimit), "the timer has run")
    assert xdplimit.state() == before


def test_a_change_of_lists_alone_is_undone(link, xdplimit, udp):
    (bad := link.server.dir / "bad.txt").write_text(link.b)
    xdplimit.attach(policy := "groups: {bad: {files: bad.txt}}\ndeny: bad")
    bad.write_text(link.a)
    xdplimit.attach(policy, "--confirm 2s")
    assert udp.passes(5) == 0
    wait_until(lambda: not timers(xdplimit), "the timer has run")
    assert udp.passes(5) == 5


def test_an_undo_needs_no_pins(xdplimit):
    xdplimit.attach(OLD)
    before = xdplimit.state()
    xdplimit.attach(LOCKOUT, "--confirm 2s")
    shutil.rmtree(xdplimit.pin_root)
    wait_until(lambda: not timers(xdplimit), "the timer has run")
    assert xdplimit.state() == before


def test_what_was_taken_off_unconfirmed_does_not_come_back(link, xdplimit, udp):
    xdplimit.attach(OLD)
    xdplimit.attach(LOCKOUT, "--confirm 1h")
    link.server.run("ip link set eth0 xdp off")
    xdplimit.run("attach eth0")
    assert udp.passes(20) == 10
    wait_until(lambda: not timers(xdplimit), "the timer has gone")
