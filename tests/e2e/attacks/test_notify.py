"""How the notify command is run, and what it hears of health."""

import json
import re
import time
from pathlib import Path

import pytest

from harness import ROOT, Service, wait_until
from harness.attacks import CAP, JUNK, Hook, plant, shared_folder, start_flood, timestamp
from harness.lab import run
from harness.prometheus import scrape

METRICS = "metrics: {listen: 127.0.0.1:9464}\n"
UNHEALTHY = "limits: [{name: a, count: connections, rate: 1/s, action: {divert: 8429}}]\n"


def notify(*command, **keys):
    return f"notify: {json.dumps({'command': [*map(str, command)], **keys})}\n"


def owe_ends(xdplimit, count):
    """The next service has that many events to send as soon as it starts."""
    for number in range(1, count + 1):
        plant(xdplimit, number, ended=None)


def as_the_unit_does(host):
    unit = (ROOT / "packaging/xdplimit@.service.in").read_text()
    lines = " ".join(re.findall("^CapabilityBoundingSet=.*", unit, re.M))
    kept = "".join(f",+{name.lower()}" for name in re.findall(r"CAP_(\w+)", lines))
    host.enter += f" setpriv --no-new-privs --bounding-set -all{kept}"


def is_gone(pid):
    status = Path(f"/proc/{pid}/stat")
    return not status.exists() or ") Z " in run("cat", status, check=False).stdout


@pytest.mark.parametrize("user", ["nobody", "daemon"])
def test_it_runs_as_its_user_with_no_privilege_and_no_shell(xdplimit, link, user):
    folder = shared_folder(link.server, "out")
    (secret := link.server.dir / "secret").write_text("hush")
    secret.chmod(0o400)
    run("chown daemon", secret)
    script = """import json, os, sys
json.dump({"argv": sys.argv[2:], "input": open("/dev/stdin").read(), "env": dict(os.environ),
           "fds": os.listdir("/proc/self/fd"), "status": open("/proc/self/status").read(),
           "reads": os.access(sys.argv[2], os.R_OK)}, open(sys.argv[1] + "/draft", "w"))
os.rename(sys.argv[1] + "/draft", sys.argv[1] + "/seen")"""
    words = [str(secret), "$(id); *", "", "a b", "'"]
    owe_ends(xdplimit, 1)
    as_the_unit_does(link.server)
    Service(xdplimit, notify("/usr/bin/python3", "-c", script, folder, *words,
                             **({} if user == "nobody" else {"user": user})))
    wait_until((folder / "seen").exists, "it has run")
    seen = json.loads((folder / "seen").read_text())
    status = {line.split(":")[0]: line.split()[1:] for line in seen["status"].splitlines()}
    assert seen["argv"] == words and seen["reads"] == (user == "daemon")
    assert seen["input"].count("\n") == 1 and json.loads(seen["input"])["event"] == "attack_ended"
    assert set(seen["env"]) == {"PATH", "LANG", "USER", "HOME"} and len(seen["fds"]) == 4
    assert status["Uid"] == run("id -u", user).stdout.split() * 4
    assert status["Groups"] == run("id -G", user).stdout.split() and status["NoNewPrivs"] == ["1"]
    assert not any(int(status[key][0], 16) for key in ("CapPrm", "CapEff", "CapAmb", "SigBlk"))


def test_one_that_hangs_is_ended_with_its_children_and_holds_nothing_up(xdplimit, link):
    pids = shared_folder(link.server, "out") / "pids"
    script = f"trap '' TERM; exec >&- 2>&-; sleep 50 & echo $$ $! >>{pids}; wait"
    owe_ends(xdplimit, 3)
    as_the_unit_does(link.server)
    service = Service(xdplimit, notify("sh", "-c", script, timeout="1s"))
    wait_until(lambda: "took too long" in xdplimit.faults(), "it is a fault")
    assert "stuck" not in xdplimit.faults()
    wait_until(lambda: len(pids.read_text().split()) == 6, "the later events are sent")
    service.stop()

    owe_ends(xdplimit, 2)
    service = Service(xdplimit, notify("sh", "-c", script, timeout="60s"))
    wait_until(lambda: len(pids.read_text().split()) == 8, "it runs again")
    xdplimit.run("reload eth0")
    began = time.monotonic()
    assert service.stop() == 0 and time.monotonic() - began < 20
    wait_until(lambda: all(map(is_gone, pids.read_text().split())), "all have ended")

    hook = Hook(link.server)
    Service(xdplimit, hook.policy)
    assert [it["id"] for it in hook.wait_for(1)] == [2], "what was waiting is sent after a restart"


@pytest.mark.parametrize("policy, cause", [
    (notify("/no/such"), "/no/such: nobody cannot run it: No such file"),
    (notify("true", user="no-such"), "there is no user named no-such"),
    (notify("sh", "-c", r"printf 'a\033[2J\nb'; head -c 9999999 /dev/zero; exit 3"),
     "it exited with 3: a?[2J b"),
], ids=["missing", "no user", "fails"])
def test_a_command_that_fails_is_a_fault_and_the_policy_runs(xdplimit, policy, cause):
    owe_ends(xdplimit, "exit" in policy)
    service = Service(xdplimit, CAP + policy)
    wait_until(lambda: cause in xdplimit.faults(), "it is a fault")
    assert xdplimit.hook() and service.log.read_text().count(cause) == 1
    service.reload(CAP + notify("true"))
    wait_until(lambda: xdplimit.faults() == "", "it is mended")


def test_a_script_with_no_interpreter_line_gets_no_shell(xdplimit, link):
    (script := link.server.dir / "script").write_text("exit 0\n")
    script.chmod(0o755)
    owe_ends(xdplimit, 1)
    Service(xdplimit, notify("./script"))
    wait_until(lambda: "Exec format error" in xdplimit.faults(), "it is a fault")


def test_events_are_sent_in_order_at_a_bounded_rate(xdplimit, link):
    hook = Hook(link.server)
    xdplimit.history.mkdir()
    (xdplimit.history / "eth0.unsent").write_text(json.dumps([
        {"time": timestamp(time.time() - 3600 * (n == 40)), "event": "attack_ended", "id": n}
        for n in range(100)]))
    began = time.monotonic()
    Service(xdplimit, hook.policy + METRICS)
    hook.wait_for(20)
    time.sleep(1)
    heard = [it["id"] for it in hook.heard()]
    assert len(heard) <= 20 + (time.monotonic() - began) / 6
    assert heard[:20] == [n for n in range(36, 57) if n != 40]
    assert scrape(link.server)['notify_events_total{outcome="dropped"}'] == 37


@pytest.mark.long
def test_it_hears_health_fail_and_recover_once_across_a_restart(xdplimit, link):
    hook = Hook(link.server)
    service = Service(xdplimit, UNHEALTHY + hook.policy + "events:\n")
    [failed] = hook.wait_for(1, "health_")
    assert failed["event"] == "health_failed" and failed["checks"] == ["divert"]
    assert "divert: " + failed["faults"][0]["message"] == xdplimit.faults()
    service.stop()
    (listener := link.server.socket()).bind(("", 8429))
    listener.listen()
    Service(xdplimit, UNHEALTHY + hook.policy + "events:\n")
    assert [(it["event"], it["checks"]) for it in hook.wait_for(2, "health_")] == [
        ("health_failed", ["divert"]), ("health_recovered", ["divert"])]
    wait_until(lambda: service.out.read_text().count('"event":"health_') == 2, "both are logged")


@pytest.mark.long
def test_it_hears_of_growth_once_if_it_asks(xdplimit, link):
    hook = Hook(link.server)
    Service(xdplimit, CAP + hook.policy.replace("]}", "], again-above: 2Mbit/s}"))
    start_flood(link, JUNK, rate=1000)
    assert hook.wait_for(1)[0]["bits_per_second"] < 2e6
    start_flood(link, JUNK, rate=8000)
    assert hook.wait_for(2)[1]["bits_per_second"] >= 2e6
    time.sleep(1.5)
    assert hook.story() == [("began", 1), ("grew", 1)]


@pytest.mark.parametrize("section, cause", [
    ("{}", '"command" is missing'),
    ("{command: []}", "cannot be an empty list"),
    ("{command: /bin/tell me}", "write it as a list"),
    ("{command: [curl -d@- x]}", "write it as a list"),
    ("{command: [a], user: root}", "cannot run as root"),
    ("{command: [a], user: 0}", "the name of a user"),
    ("{command: [a], timeout: 2m}", "from 1ms to 1m"),
    ("{command: [a], again-above: 5/s}", "a bit rate"),
    ("{command: [a, %s]}" % ("x, " * 256), "at most 255 arguments"),
    ("{command: [a, %s]}" % (("x" * 2000 + ", ") * 5), "8192 bytes"),
], ids=lambda it: it[:30])
def test_a_bad_section_is_refused(xdplimit, section, cause):
    assert cause in xdplimit.refuses("check", xdplimit.policy_file(f"notify: {section}"))
