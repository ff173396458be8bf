"""Nothing that is stuck may hold up the ways out of a lockout."""

import signal
import time
from pathlib import Path

import pytest

from harness import Link, Service, wait_until

OPEN = "groups: {vip: {}}\nlimits: [{name: a, match: {ports: 9000}, rate: 1/hour, burst: 1000}]\n"
LOCKOUT = "groups: {all: {addresses: 0.0.0.0/0}}\ndeny: all\n"


def is_writing(process):
    return "pipe_write" in Path(f"/proc/{process.pid}/wchan").read_text()


def hold_lock(xdplimit):
    """Leave a command asleep within the lock, at its write of the rate."""
    trace = xdplimit.host.dir / "trace"
    xdplimit.run("set eth0 a --burst 999", under=f"strace -o {trace} -e bpf")
    calls = trace.read_text().splitlines()
    nth = next(n for n, call in enumerate(calls, 1) if "BPF_MAP_UPDATE_ELEM" in call)
    trace.write_text("")
    xdplimit.host.start(f"strace -o {trace} -e bpf -e inject=bpf:delay_enter=60s:when={nth}",
                        xdplimit.binary, "set eth0 a --burst 998", env=xdplimit.env)
    wait_until(lambda: "BPF_MAP_UPDATE_ELEM" in trace.read_text(), "it holds the lock")


@pytest.mark.parametrize("command", [
    "bans eth0", "show eth0", "status eth0", "stats eth0", "explain eth0 192.0.2.99",
    "group list eth0", "ban eth0 203.0.113.1", "unban eth0 203.0.113.1", "set eth0 a --burst 900",
    "set eth0 nosuch --burst 9", "group add eth0 vip 203.0.113.1", "group reload eth0",
    "attach eth0 --observe"])
def test_a_command_whose_output_is_stuck_holds_nobody_up(link, xdplimit, command):
    feed = link.server.dir / "feed"
    feed.write_text("".join(f"198.18.{n // 256}.{n % 256}\n" for n in range(3000)))
    xdplimit.attach(OPEN)
    xdplimit.run("ban eth0 --from", feed)
    stuck = xdplimit.stuck(command)
    wait_until(lambda: is_writing(stuck), "it is stuck")

    assert xdplimit.json("ban eth0", link.a)["changed"]
    assert xdplimit.json("unban eth0", link.a)["changed"]
    before = xdplimit.hook()
    xdplimit.attach(LOCKOUT, "--confirm 200ms")
    wait_until(lambda: xdplimit.hook() == before, "the change is undone")
    assert xdplimit.json("detach eth0")["changed"]


def test_the_ways_out_go_ahead_of_a_stopped_holder_of_the_lock(link, xdplimit, udp):
    xdplimit.attach(OPEN)
    before = xdplimit.hook()
    xdplimit.run("ban eth0", link.b)
    xdplimit.attach(OPEN.replace("9000", "9001"), "--confirm 3s")
    hold_lock(xdplimit)

    wait_until(lambda: xdplimit.hook() == before, "the change is undone")
    assert xdplimit.json("unban eth0", link.b)["changed"]
    assert udp.passes(5, link.b) == 5
    assert xdplimit.json("bans eth0")["bans"] == []
    assert "holds its lock" in xdplimit.run("ban eth0", link.b, check=False).stderr
    assert xdplimit.json("detach eth0")["changed"]
    assert xdplimit.hook() is None


def test_one_interface_never_blocks_another(lab, link, xdplimit):
    Link(link.server, lab.host(), name="eth1", subnet="198.51.100")
    xdplimit.attach(OPEN)
    hold_lock(xdplimit)
    xdplimit.run("attach eth1")
    assert xdplimit.json("ban eth1 203.0.113.1")["changed"]


def test_an_open_breaker_holds_while_the_lock_is_taken_and_a_reload_hangs(link, xdplimit, udp):
    log, feed = link.server.dir / "access.log", link.server.dir / "feed"
    log.touch()
    feed.write_text("203.0.113.1")
    service = Service(xdplimit, OPEN.replace("{}", f"{{files: {feed}}}") + f"""
watch:
  log: {log}
  rules: {{name: trap, match: {{path: /trap}}, rate: 0/s, penalty: {{ban: 1m}}}}
  breaker: {{limit: a, errors: 50%, cooldown: 1m}}
""")
    now = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime())
    with open(log, "a") as file:
        file.write(f'203.0.113.5 - - [{now}] "GET / HTTP/1.1" 500 5 "-" "-"\n' * 200)
    wait_until(lambda: udp.passes(1) == 0, "the breaker opens")

    hold_lock(xdplimit)
    with open(log, "a") as file:
        file.write(f'203.0.113.5 - - [{now}] "GET /trap HTTP/1.1" 200 5 "-" "-"\n')
    feed.unlink()
    link.server.run("mkfifo", feed)
    service.process.send_signal(signal.SIGHUP)
    deadline = time.monotonic() + 4
    while time.monotonic() < deadline:
        assert udp.passes(1) == 0
    assert service.stop() == 0


def test_the_service_carries_on_with_its_output_stuck(xdplimit, udp):
    file = xdplimit.policy_file(OPEN + "events: {}")
    service = xdplimit.stuck("run eth0 -c", file)
    wait_until(lambda: xdplimit.run("reopen eth0", check=False).returncode == 0, "it serves")
    for burst in 5, 6, 7:
        file.write_text(OPEN.replace("1000", str(burst)) + "events: {}")
        service.send_signal(signal.SIGHUP)
        wait_until(lambda: xdplimit.row("eth0/limits/a") == (1, burst), "it reloads")
    xdplimit.run("ban eth0 203.0.113.1")
    service.terminate()
    assert service.wait(20) == 0
