"""A change by the service is whole or absent, and confirms nothing."""

import signal
from pathlib import Path

import pytest

from harness import ROOT, Service, wait_until
from harness.lab import run

POLICY = "limits: [{name: a, match: {ports: 9000}, rate: 1/hour, burst: %d}]\n"
LOCKOUT = "groups: {all: {addresses: 0.0.0.0/0}}\ndeny: all\n"
QUEUE = "limits: {name: q, match: {ports: 9000}, algorithm: leaky-bucket, rate: 9/s, queue: 5}"


def test_reload_waits_for_the_result(xdplimit):
    xdplimit.attach(POLICY % 1)
    assert "no 'xdplimit run'" in xdplimit.refuses("reload eth0")
    Service(xdplimit, POLICY % 10)
    xdplimit.policy_file(POLICY % 20 + "metrics: {listen: 127.0.0.1:9464}")
    assert "updated" in xdplimit.run("reload eth0").stderr
    assert xdplimit.row("eth0/limits/a") == (1, 20) and xdplimit.host.listens(9464)


@pytest.mark.parametrize("policy, cause", [
    ("limts: []", "limts"),
    ("limits: {name: a, rate: 1/s, action: {redirect: nosuch0}}", "nosuch0"),
    ("metrics: {listen: 203.0.113.1:9464}", "cannot listen")])
def test_a_reload_that_fails_fails_its_command(xdplimit, policy, cause):
    Service(xdplimit, POLICY % 10)
    xdplimit.policy_file(policy)
    assert cause in xdplimit.refuses("reload eth0")


def test_a_service_that_cannot_start_rolls_the_change_back(link, xdplimit):
    # Only starting the queue shows that it may not open its sockets.
    confined = link.server.dir / "confined"
    confined.write_text(f'#!/bin/sh\nexec setpriv --bounding-set=-net_raw {xdplimit.binary} "$@"')
    confined.chmod(0o755)
    xdplimit.binary = confined
    failing = QUEUE + "\nmetrics: {listen: 127.0.0.1:9464}"
    assert xdplimit.run("run eth0 -c", xdplimit.policy_file(failing), check=False).returncode == 1
    assert xdplimit.state() == (None, set(), {})

    service = Service(xdplimit, POLICY % 10)
    before = xdplimit.state()
    file = xdplimit.policy_file(failing)
    done = xdplimit.run("reload eth0", check=False)
    assert done.returncode == 1 and "AF_XDP" in done.stderr
    assert xdplimit.state() == before and not link.server.listens(9464)
    assert xdplimit.faults() == ""

    service.stop()
    assert xdplimit.run("run eth0 --mode generic -c", file, check=False).returncode == 1
    assert xdplimit.state() == before


def test_a_queue_with_no_tun_device_changes_nothing(xdplimit):
    xdplimit.attach(POLICY % 10)
    hidden = "unshare --mount sh -c 'mount -t tmpfs tmpfs /dev/net && exec \"$@\"' sh"
    assert "/dev/net/tun" in xdplimit.refuses("run eth0 -c", xdplimit.policy_file(QUEUE),
                                              under=hidden)


@pytest.mark.parametrize("how", ["hangup", "restart", "reboot"])
def test_no_signal_or_restart_confirms_a_change(link, xdplimit, udp, how):
    options = "--state-dir", link.server.dir
    service = Service(xdplimit, POLICY % 1000, *options)
    saved = link.server.dir / "eth0.policy"
    before = saved.read_bytes()
    xdplimit.attach(LOCKOUT, "--confirm 3s")
    wait_until(lambda: saved.read_bytes() != before, "the trial is noted")

    for _ in "while it waits", "after it was undone":
        if how == "hangup":
            service.reload()
        else:
            service.stop()
            if how == "reboot":
                xdplimit.run("detach eth0")
            service = Service(xdplimit, LOCKOUT, *options)
        wait_until(lambda: udp.passes(1), "the lockout ends")
    assert "never confirmed" in xdplimit.refuses("reload eth0")
    assert how == "hangup" or "never confirmed" in xdplimit.faults()

    xdplimit.attach(LOCKOUT)
    xdplimit.run("reload eth0")
    assert udp.passes(1) == 0 and xdplimit.faults() == ""


@pytest.mark.parametrize("how", ["logrotate", "signal"])
def test_rotating_the_log_changes_no_policy(link, xdplimit, how):
    log = link.server.dir / "eth0.jsonl"
    service = Service(xdplimit, POLICY % 10 + f"events: {{file: {log}}}")
    xdplimit.run("set eth0 a --burst 77")
    xdplimit.policy_file(LOCKOUT)
    before = xdplimit.state()

    if how == "signal":
        log.rename(log.with_suffix(".jsonl.1"))
        service.process.send_signal(signal.SIGUSR1)
        wait_until(log.exists, "the log is reopened")
    else:
        config = link.server.dir / "logrotate.conf"
        config.write_text((ROOT / "packaging/logrotate.in").read_text()
                          .replace("/var/log/xdplimit", str(log.parent))
                          .replace("@SBINDIR@", str(xdplimit.binary.parent)))
        link.server.run("logrotate --force --state /dev/null", config, env=xdplimit.env)
    xdplimit.run("ban eth0 203.0.113.1")
    wait_until(lambda: "ban_began" in log.read_text(), "the ban is logged")
    assert "started" in log.with_suffix(".jsonl.1").read_text()
    assert xdplimit.state() == before


def test_workers_are_behind_a_seccomp_filter(link, xdplimit):
    service = Service(xdplimit, f"""
metrics: {{listen: 127.0.0.1:9464}}
responder: {{listen: 127.0.0.1:8429}}
watch: {{log: {link.server.dir}/log, rules: {{name: a, rate: 1/s, penalty: {{ban: 1m}}}}}}
cluster: {{name: edge, redis: 127.0.0.1:6379}}
""")
    wait_until(lambda: len(service.workers()) == 5, "the workers run")

    def filters(pid):
        return int(run("awk '/Seccomp_filters/ {print $2}'", Path(f"/proc/{pid}/status")).stdout)

    for pid in service.workers().values():
        wait_until(lambda: filters(pid) == filters(service.process.pid) + 1, "it has its filter")
