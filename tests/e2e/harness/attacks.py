"""Floods, swarms, and a hook that writes down what it hears."""

import json
import os
import shutil
import socket
import subprocess
import time

from .lab import BUILD, ROOT, TIMEOUT_S, wait_until

FORGED = "--random --sources 16777216"
SYNS, JUNK = f"--syn --port 80 {FORGED}", f"--port 9000 {FORGED}"
BRIEF = "attacks: {quiet: 2s}\n"
CAP = "limits: [{name: cap, match: {protocol: udp}, per: all, rate: 100/s}]\n"


def start_flood(link, kind, seconds=30, rate=3000):
    return link.client.start(BUILD / "tests/e2e/flood", "eth0 --seconds", seconds, "--rate", rate,
                             kind, stdout=subprocess.PIPE)


def flood(link, kind, seconds, rate=3000):
    """Returns how many packets were sent."""
    return int(start_flood(link, kind, seconds, rate).communicate(timeout=TIMEOUT_S)[0])


def swarm(host, target, count, per_s=150, clients=250):
    """Asks the gate as a web server would, for that many clients in turn."""
    with host.socket() as gate, gate.makefile("rb") as answers:
        gate.settimeout(TIMEOUT_S)
        gate.connect(("127.0.0.1", 8430))
        start = time.monotonic()
        for i in range(count):
            time.sleep(max(0, start + i / per_s - time.monotonic()))
            gate.sendall(b"GET /check HTTP/1.1\r\nHost: gate\r\nCookie: session=SECRET\r\n"
                         b"X-Forwarded-For: 203.0.113.%d\r\nX-Forwarded-Uri: %s\r\n\r\n"
                         % (i % clients + 1, target))
            head = b"".join(iter(answers.readline, b"\r\n")).lower()
            answers.read(int((head.partition(b"content-length:")[2] or b"0").split()[0]))


def spray(host, addresses, until, per_s=3000):
    """Datagrams to those addresses in turn, until the condition holds."""
    sender = host.socket(socket.AF_INET6 if ":" in addresses[0] else socket.AF_INET,
                         socket.SOCK_DGRAM)
    start, sent = time.monotonic(), 0

    def step():
        nonlocal sent
        while sent < (time.monotonic() - start) * per_s:
            sender.sendto(b"x", (addresses[sent % len(addresses)], 9000))
            sent += 1
        return until()

    return wait_until(step, "the datagrams have had their effect")


def shared_folder(host, name):
    """One in which any user may write."""
    (folder := host.dir / name).mkdir()
    folder.chmod(0o1777)
    return folder


def install(host, name):
    """The checkout may be closed to other users."""
    return shutil.copy(ROOT / "examples/notify" / name, host.dir)


def attacks(xdplimit, *args):
    return xdplimit.json("attacks eth0", *args)["attacks"]


def ended(xdplimit, count):
    def listed():
        time.sleep(0.1)
        found = attacks(xdplimit)
        return len(found) >= count and all(it["ended"] for it in found) and found
    return wait_until(listed, f"{count} attacks have ended")


class Hook:
    def __init__(self, host):
        self.file = shared_folder(host, "hook") / "heard"
        self.policy = f"notify: {{command: [tee, -a, {self.file}]}}\n"

    def heard(self, prefix="attack_"):
        lines = self.file.read_text().split("\n")[:-1] if self.file.exists() else []
        return [it for it in map(json.loads, lines) if it["event"].startswith(prefix)]

    def story(self):
        return [(it["event"].removeprefix("attack_"), it["id"]) for it in self.heard()]

    def wait_for(self, count, prefix="attack_"):
        wait_until(lambda: len(self.heard(prefix)) >= count, f"the hook has heard {count} events")
        return self.heard(prefix)


def timestamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


def plant(xdplimit, number, age_s=3600, **fields):
    """Writes a record, as an earlier service would have."""
    then = time.time() - age_s
    record = {"id": number, "kind": "packets", "began": timestamp(then - 3),
              "last_seen": timestamp(then), "ended": timestamp(then), "quiet_ms": 45000,
              "victim": "192.0.2.1", "peak_per_second": 900, "refused": 2400, "pulses": 1,
              "signatures": [{"description": "udp packets", "peak_per_second": 900}],
              "timeline": {"bin_ms": 1000, "offered": [900] * 3, "passed": [100] * 3}, **fields}
    path = xdplimit.history / f"eth0.attacks/{number}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record))
    os.utime(path, (then, then))
    return path
