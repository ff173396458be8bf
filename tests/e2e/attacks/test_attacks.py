"""What the service records as an attack, and what it does not."""

import json
import re
import signal
import threading
import time

import pytest

from harness import ROOT, Service, origin, wait_until
from harness import swarm as wiki
from harness.attacks import (BRIEF, CAP, FORGED, JUNK, SYNS, Hook, attacks, ended, flood, spray,
                             start_flood, swarm)
from harness.prometheus import scrape
from harness.web import gated_nginx

GATE = "gate: {listen: 127.0.0.1:8430}\n"
HOSTILE = b"/%3Cscript%3Ealert(1)%3C/script%3E%1B%5B2J%0A%22%FF$(reboot)"


@pytest.fixture
def hook(link):
    return Hook(link.server)


def test_a_flood_a_pulse_train_a_swarm_and_a_restart(xdplimit, link, hook):
    policy = xdplimit.run("init eth0").stdout + (
        "  - {name: site, at: gate, per: all, rate: 10/s}\n" + GATE + hook.policy +
        "attacks: {quiet: 6s}\nmetrics: {listen: 127.0.0.1:9464}\n")
    service = Service(xdplimit, policy)
    sent = flood(link, JUNK, 3)
    wait_until(lambda: scrape(link.server)['attacks_active{kind="packets"}'], "it is measured")
    assert wait_until(lambda: attacks(xdplimit), "it is listed")[0]["ended"] is None
    ended(xdplimit, 1)
    flood(link, SYNS, 2)
    time.sleep(2.5)
    flood(link, SYNS, 1)
    swarm(link.server, HOSTILE + b"?token=SECRET", 600)
    hook.wait_for(4)
    assert service.stop() == 0
    Service(xdplimit, policy)

    junk, pulses, requests = ended(xdplimit, 3)
    heard = hook.wait_for(6)
    assert sorted(hook.story()) == [(it, n) for it in ("began", "ended") for n in (1, 2, 3)]
    logged = [json.loads(line) for line in service.out.read_text().splitlines()]
    assert [(it["event"], it["id"]) for it in logged if it["event"].startswith("attack_")] == [
        (it["event"], it["id"]) for it in heard]
    assert junk.items() <= heard[1].items() and heard[0]["ended"] is None

    assert junk["description"].startswith("udp packets to 192.0.2.1 port 9000 from 10.0.0.0/8")
    assert junk["victim"] == "192.0.2.1" and 2000 < junk["peak_per_second"] < 6000
    assert 64 <= junk["bits_per_second"] / junk["peak_per_second"] / 8 + 0.1 < 65
    assert sent / 2 < junk["refused"] <= sent
    assert pulses["description"].startswith("tcp syn packets to 192.0.2.1 port 80")
    assert pulses["pulses"] >= 2
    assert junk["refused"] + pulses["refused"] == pytest.approx(
        xdplimit.json("stats eth0")["refused"], abs=600)
    assert requests["kind"] == "requests" and 350 < requests["refused"] < 600
    assert requests["description"] == (
        "requests for /%3Cscript%3Ealert(1)%3C/script%3E%1B[2J%0A%22%FF$(reboot) from many clients")

    text = xdplimit.run("attacks eth0 1").stdout
    assert re.search(r'adaptive:1: \d+ packets met the action "drop". Reason: nothing lis', text)
    assert 'action "busy". Reason: more than 10/s from all' in xdplimit.run("attacks eth0 3").stdout
    stored = [path.read_text() for path in xdplimit.history.glob("eth0.attacks/*")]
    assert len(stored) == 3 and "SECRET" not in "".join(stored) + hook.file.read_text()
    assert "# See 'xdplimit attacks eth0 3'.\n" in xdplimit.run("why eth0").stdout


@pytest.mark.long
def test_an_example_with_no_adaptive_records_one_attack_for_two_limits(xdplimit, link):
    link.server.run("ip route add default via", link.a)
    Service(xdplimit, (ROOT / "examples/game.yaml").read_text() + BRIEF)
    start_flood(link, f"--ack --port 80 {FORGED}", 3, 5000)
    flood(link, JUNK, 3, 10000)
    [attack] = ended(xdplimit, 1)
    assert attack["refused"] == pytest.approx(xdplimit.json("stats eth0")["refused"], rel=0.05)
    assert attack["description"].startswith("udp packets") and attack["peak_per_second"] > 11000
    whole = xdplimit.json("attacks eth0 1")
    assert {(it["limit"], it["action"], it["reason"]) for it in whole["limits"]} >= {
        ("stray-udp", "drop", "more than 5000/s from all sources together"),
        ("stray-tcp", "drop", "more than 2000/s from all sources together")}
    assert {it["description"][:3] for it in whole["signatures"]} == {"udp", "tcp"}
    assert whole["service"]["flood_passed"] > 10000
    curve = whole["timeline"]
    assert sum(curve["offered"]) - sum(curve["passed"]) == attack["refused"]


class SlowHandler(origin.Handler):
    """It has one worker, which serves 25 requests a second."""

    worker = threading.Lock()

    def do_GET(self):
        with self.worker:
            time.sleep(0 if self.path.endswith(".png") else 0.04)
        self.answer(200, "a page")


@pytest.mark.long
def test_a_night_under_init_as_it_is_printed(xdplimit, link, hook):
    """With a real nginx, pulses of 2 s in 27, and the default quiet time."""
    link.server.run("ip route add default via", link.a)
    wiki.route(link)
    origin.Origin(link.server).RequestHandlerClass = SlowHandler
    gated_nginx(link.server, f"location ~ . {{ proxy_pass http://127.0.0.1:{origin.PORT}; }}")
    policy = xdplimit.run("init eth0").stdout + hook.policy
    service = Service(xdplimit, policy)
    flood(link, JUNK, 5)
    hook.wait_for(2)
    for pause_s in 25, 25, 0:
        flood(link, SYNS, 2, 8000)
        time.sleep(pause_s)
    began, ends = time.monotonic() + 15, time.monotonic() + 30
    wiki.start(link, "honest", per_s=8, began=began, ends=ends)
    wiki.start(link, "flood", kind="costly", per_s=120, began=began, ends=ends)()
    assert service.stop() == 0
    Service(xdplimit, policy)

    hook.wait_for(6)
    junk, pulses, requests = ended(xdplimit, 3)
    assert sorted(hook.story()) == [(it, n) for it in ("began", "ended") for n in (1, 2, 3)]
    assert (junk["pulses"], pulses["pulses"], pulses["description"][:7]) == (1, 3, "tcp syn")
    assert "do=diff" in requests["description"] and requests["victim"] == link.address
    whole = xdplimit.json("attacks eth0 3")
    assert whole["limits"][0]["action"] == "shed" and whole["service"]["latency_ms"] >= 40


def test_a_few_clients_over_their_limits_are_no_attack_and_many_are(xdplimit, link):
    Service(xdplimit, GATE + "limits: [{name: a, rate: 5/s}, {name: b, at: gate, rate: 1/min}]")
    start_flood(link, "--sources 3", 3)
    swarm(link.server, b"/", 600, per_s=200, clients=3)
    time.sleep(1.2)
    assert all(it["refused"] > 500 for it in xdplimit.json("stats eth0")["limits"])
    assert attacks(xdplimit) == [] and not xdplimit.history.exists()

    start_flood(link, "--sources 30")
    swarm(link.server, b"/", 400, per_s=200, clients=30)
    wait_until(lambda: len(attacks(xdplimit)) == 2, "both are listed")


@pytest.mark.long
def test_each_victim_has_its_own_attack_and_a_prefix_has_one(xdplimit, link, hook):
    Service(xdplimit, CAP + hook.policy)
    link.add_ipv6("2001:db8::10")
    link.client.run("ip route add 203.0.113.0/24 via", link.address)
    spray(link.client, ["203.0.113.5", "203.0.113.200"], lambda: len(hook.heard()) >= 2)
    spray(link.client, [f"203.0.113.{n}" for n in range(64, 128)], lambda: len(hook.heard()) >= 3)
    spray(link.client, ["2001:db8::1"], lambda: len(hook.heard()) >= 4)
    assert [it["victim"] for it in hook.heard()] == [
        "203.0.113.5", "203.0.113.200", "203.0.113.64/26", "2001:db8::1"]


@pytest.mark.long
def test_an_attack_goes_on_across_a_reload_and_a_crash(xdplimit, link, hook):
    policy = CAP + hook.policy + "attacks: {quiet: 4s}\n"
    service = Service(xdplimit, policy)
    sender = start_flood(link, JUNK)
    hook.wait_for(1)
    [first] = wait_until(lambda: attacks(xdplimit), "it is saved")
    service.reload(policy.replace("100/s", "200/s"))
    service.stop(signal.SIGKILL)
    Service(xdplimit, policy.replace("4s", "6s"))
    wait_until(lambda: attacks(xdplimit)[0]["refused"] > first["refused"], "it goes on")
    sender.kill()
    [attack] = ended(xdplimit, 1)
    hook.wait_for(2)
    assert hook.story() == [("began", 1), ("ended", 1)]
    assert attack["began"] == first["began"] and not attack["interrupted"]
