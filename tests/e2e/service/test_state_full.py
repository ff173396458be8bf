"""A state directory that fills up or stalls. Once it works again, all that was missed is saved."""

import contextlib
from pathlib import Path

import pytest

from harness import Service, wait_until
from harness.lab import run

POLICY = "limits: [{name: a, match: {ports: 9000}, rate: 1/hour, burst: %d}]\n"


@pytest.fixture
def state(lab, link):
    directory = link.server.dir / "state"
    directory.mkdir()
    run("mount -t tmpfs -o size=256k tmpfs", directory)
    return directory


def fill(state):
    with contextlib.suppress(OSError), open(state / "ballast", "wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))


@pytest.mark.parametrize("stops_at_once", [False, True], ids=["running", "stopping"])
def test_the_last_good_policy_is_saved_once_there_is_room(xdplimit, udp, state, stops_at_once):
    service = Service(xdplimit, POLICY % 3, "--state-dir", state)
    fill(state)
    service.reload(POLICY % 7)
    assert "eth0.policy: No space left" in xdplimit.faults()
    (state / "ballast").unlink()
    if stops_at_once:
        service.stop()
    else:
        wait_until(lambda: not xdplimit.faults(), "it is saved")
        service.process.kill()
        service.process.wait()
    assert service.log.read_text().count("eth0.policy: No space left") == 1

    xdplimit.run("detach eth0")
    Service(xdplimit, "limits: [", "--state-dir", state)
    assert udp.passes(20) == 7


def test_the_pass_key_is_saved_once_there_is_room(link, xdplimit, state):
    service = Service(xdplimit, POLICY % 3, "--state-dir", state)
    fill(state)
    service.reload(POLICY % 3 + "gate: {listen: '127.0.0.1:8430'}")
    wait_until(lambda: "eth0.pass-key: No space left" in xdplimit.faults(), "health says so")
    (state / "ballast").unlink()
    wait_until(lambda: "No space left" not in xdplimit.faults(), "all is saved")
    assert len((state / "eth0.pass-key").read_bytes()) == 32
    assert service.log.read_text().count("eth0.pass-key: No space left") == 1


def test_a_stalled_write_of_the_pass_key_does_not_hold_up_the_service(link, xdplimit, udp, state):
    service = Service(xdplimit, POLICY % 3, "--state-dir", state)
    pid, draft = service.process.pid, state / "eth0.pass-key.new"
    stall = link.server.start("strace -qqq -f -o /dev/null -e inject=fsync:delay_enter=600s",
                              "-P", draft, "-p", pid)
    wait_until(lambda: f"TracerPid:\t{stall.pid}" in Path(f"/proc/{pid}/status").read_text(),
               "it is traced")
    gate = "gate: {listen: '127.0.0.1:8430'}"
    service.reload(POLICY % 3 + gate)
    wait_until(draft.exists, "the write has begun")
    service.reload(POLICY % 2 + gate)
    assert udp.passes(5) == 2 and draft.exists()
    stall.kill()
    wait_until((state / "eth0.pass-key").exists, "the key is stored")
