"""The store of attacks, and the command that reads it."""

import json
import os
import re

import pytest

from harness import Link, Service, wait_until
from harness.attacks import (BRIEF, CAP, JUNK, Hook, attacks, ended, flood, plant, start_flood)
from harness.browser import Browser
from harness.lab import run

DAY_S = 86400
HOSTILE = "<script>document.title = 'run'</script><img src=x>\x1b[2J\n\u202e\x9b&amp;"
PLAIN = "<script>document.title = 'run'</script><img src=x>?[2J??????&amp;"


def test_an_attack_that_a_dead_service_left_open_is_ended_once(xdplimit, link):
    hook = Hook(link.server)
    plant(xdplimit, 7, ended=None)
    plant(xdplimit, 8, age_s=-DAY_S, ended=None)  # the clock was set back by the boot
    assert [(bool(it["ended"]), it["interrupted"]) for it in attacks(xdplimit)] == [
        (True, True), (False, False)]
    assert "may have lasted longer" in xdplimit.run("attacks eth0 7").stdout

    service = Service(xdplimit, CAP + hook.policy)
    assert all(it["interrupted"] for it in hook.wait_for(2) + ended(xdplimit, 2))
    service.stop()
    Service(xdplimit, CAP + hook.policy)
    start_flood(link, JUNK)
    hook.wait_for(3)
    assert hook.story() == [("ended", 7), ("ended", 8), ("began", 9)]


def test_the_store_is_bounded_in_number_and_age(xdplimit):
    for number in range(1, 1011):
        plant(xdplimit, number, age_s=2000 - number)
    Service(xdplimit, CAP).stop()
    assert [it["id"] for it in attacks(xdplimit)] == list(range(11, 1011))
    plant(xdplimit, 11, age_s=366 * DAY_S)
    plant(xdplimit, 12, age_s=364 * DAY_S)
    Service(xdplimit, CAP)
    wait_until(lambda: attacks(xdplimit)[0]["id"] == 12, "the old one is removed")


def test_damage_costs_only_the_damaged_records(xdplimit, link):
    whole = plant(xdplimit, 1).read_bytes()
    for number, text in enumerate([b"", whole[:90], bytes(4096), b"[]", whole, b"[" * 2000000], 2):
        plant(xdplimit, number).write_bytes(text)
    plant(xdplimit, 8, timeline={"bin_ms": 0})
    plant(xdplimit, 9, timeline={"bin_ms": 1000, "offered": [1] * 361})
    plant(xdplimit, 10, began="yesterday")
    os.mkfifo(xdplimit.history / "eth0.attacks/11.json")
    (xdplimit.history / "eth0.attacks/12.json").mkdir()
    plant(xdplimit, 13, limits=[{"limit": 5, "refused": -1}] * 99, service=3, refused="many",
          timeline={"bin_ms": 1 << 34, "offered": [2 ** 63 - 1] * 360, "passed": "none"})
    for name in "eth0.unsent", "eth0.unhealthy":
        (xdplimit.history / name).write_text("[1, [")

    Service(xdplimit, CAP + Hook(link.server).policy)
    start_flood(link, JUNK)
    wait_until(lambda: [it["id"] for it in attacks(xdplimit)] == [1, 13, 14], "a new one is listed")
    assert xdplimit.run("attacks").stderr.count("is damaged; it is left out") == 11
    assert "3.json is damaged" in xdplimit.refuses("attacks eth0 3")
    xdplimit.run("attacks eth0 13 --html", link.server.dir / "page.html")
    assert xdplimit.faults() == ""


@pytest.mark.long
def test_a_full_store_holds_nothing_up_and_is_written_when_there_is_room(xdplimit, link, lab):
    hook = Hook(link.server)
    xdplimit.history.mkdir()
    run("mount -t tmpfs -o size=4k tmpfs", xdplimit.history)
    (filler := xdplimit.history / "filler").write_bytes(bytes(4096))
    service = Service(xdplimit, CAP + BRIEF + hook.policy)
    flood(link, JUNK, 1.5)
    hook.wait_for(2)
    assert attacks(xdplimit) == [] and xdplimit.faults() == ""
    assert service.log.read_text().count("No space left on device") == 1
    filler.unlink()
    assert ended(xdplimit, 1)[0].items() <= hook.heard()[1].items()


@pytest.mark.parametrize("given", [False, True], ids=["default", "given"])
def test_the_store_is_in_the_state_directory_or_else_in_var_lib(xdplimit, link, given):
    (private := link.server.dir / "var-lib").mkdir()
    script = f'mount --bind {private} /var/lib && exec "$@"'
    link.server.enter += f" unshare --mount sh -c '{script}' -"
    del xdplimit.env["XDPLIMIT_HISTORY_DIR"]
    args = ["--state-dir /var/lib/other"] if given else []
    Service(xdplimit, CAP, *args)
    start_flood(link, JUNK)
    path = private / ("other" if given else "xdplimit") / "eth0.attacks/1.json"
    wait_until(path.exists, "it is saved")
    assert path.stat().st_mode & 0o777 == 0o600 and len(list(private.iterdir())) == 1
    assert [it["interface"] for it in xdplimit.json("attacks", *args)["attacks"]] == ["eth0"]


def test_mistakes_are_named(xdplimit, link):
    assert xdplimit.json("attacks") == xdplimit.json("attacks eth0") == {"attacks": []}
    assert f"No attack on eth0 is recorded in {xdplimit.history}" in xdplimit.run(
        "attacks eth0").stdout
    assert "last attack" not in xdplimit.attach(CAP).stdout + xdplimit.run("why eth0").stdout
    plant(xdplimit, 1)
    for command, status, cause in [
            ("attacks eth9", 1, "eth9 is not an interface"),
            ("attacks ../eth0", 2, "cannot be the name"),
            ("attacks eth0 2", 1, "no attack 2 on eth0"),
            ("attacks eth0 ../1", 2, "not an attack's ID"),
            ("attacks eth0 --html page.html", 2, "for one attack"),
            ("attacks eth0 1 --html /no/such", 1, "cannot write /no/such"),
            ("attacks --state-dir /no/such", 1, "cannot read /no/such")]:
        assert cause in xdplimit.refuses(command, status=status)
    link.server.run("ip link delete eth0")
    assert len(attacks(xdplimit)) == 1


def test_joined_interfaces_share_their_attacks(xdplimit, link):
    Link(link.server, link.client, "eth1", "198.51.100")
    plant(xdplimit, 1)
    assert xdplimit.json("attacks eth1") == {"attacks": []}
    xdplimit.attach(CAP)
    xdplimit.run("attach eth1 --join eth0")
    assert xdplimit.json("attacks eth1")["attacks"] == attacks(xdplimit) != []
    assert xdplimit.json("attacks eth1 1")["interface"] == "eth0"


def test_the_terminal_shows_the_curve(xdplimit):
    plant(xdplimit, 1, timeline={"bin_ms": 1000, "offered": [1000, 0, 500, 0] * 17,
                                 "passed": [200, 0, 200, 0] * 17})
    rows = dict(re.findall(r"^ +(\d+) \|(.*)$", xdplimit.run("attacks eth0 1").stdout, re.M))
    assert (rows["1000"], rows["500"], rows["200"]) == (
        (":   " * 17).strip(), (": " * 34).strip(), ("# " * 34).strip())


def test_text_stays_text_in_the_terminal_and_the_page_fits_a_phone(xdplimit, link):
    plant(xdplimit, 1, signatures=[{"description": HOSTILE + "x" * 300}],
          limits=[{"limit": "a", "action": "<b>", "reason": HOSTILE, "refused": 5}],
          service={"faults": [{"check": "a", "message": HOSTILE}]})
    xdplimit.run("attach eth0")
    page = link.server.dir / "page.html"
    for command in "attacks", "why eth0", f"attacks eth0 1 --html {page}":
        text = xdplimit.run(command).stdout
        assert PLAIN + "x" * 300 in text and re.fullmatch("[ -~\n]*", text)
    assert PLAIN in json.dumps(xdplimit.json("attacks eth0 1"))

    browser = Browser(link.server)
    browser.open(f"file://{page}")
    browser.wait_for("How the service fared")
    assert browser.evaluate("document.body.innerText").count(PLAIN) == 3
    assert browser.evaluate("document.querySelectorAll('script, img, b').length") == 0
    for width in 1200, 360:
        browser.set_width(width, mobile=width < 600)
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        [scale] = json.loads(browser.evaluate(
            "JSON.stringify([...document.querySelectorAll('svg')].filter(it => it.clientWidth)"
            ".map(it => it.getScreenCTM().a))"))
        assert scale > 0.8, "its labels can be read"
