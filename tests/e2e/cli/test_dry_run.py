"""Knowing what would change, and what did."""

import json

import pytest

from harness import ROOT

POLICY = """
groups: {bad: {files: bad.txt}}
deny: bad
limits:
  - {name: same, match: {ports: 1}, rate: 5/s}
  - {name: tuned, match: {ports: 2}, rate: %d/s}
"""


@pytest.fixture
def bad(link):
    (path := link.server.dir / "bad.txt").write_text("203.0.113.1")
    return path


def dry_run(xdplimit, policy, *args):
    before = xdplimit.state()
    report = json.loads(xdplimit.attach(policy, "--dry-run --json", *args).stdout)
    assert xdplimit.state() == before
    return report


def test_a_dry_run_tells_what_attach_then_does(xdplimit, bad):
    def both(policy, *args):
        report = dry_run(xdplimit, policy, *args)
        real = json.loads(xdplimit.attach(policy, "--json", *args).stdout)
        assert (report["changed"], report["rates_reset"]) == (real["changed"], real["rates_reset"])
        return report

    assert both(POLICY % 5)["diff"].startswith("+ groups:")
    assert not both(POLICY % 5)["changed"]
    diff = both(POLICY % 6)["diff"]
    assert "-     rate: 5/s" in diff and "+     rate: 6/s" in diff and "same" not in diff
    bad.write_text("203.0.113.2")
    assert both(POLICY % 6)["lists_changed"]
    xdplimit.run("set eth0 same --rate 9/s")
    assert both(POLICY % 6)["rates_reset"] == ["same"]
    assert both(POLICY % 6, "--mode generic")["changed"]
    assert "would be updated" in xdplimit.attach(POLICY % 7, "--dry-run").stdout


def test_a_dry_run_goes_through_the_verifier_and_makes_no_pin(link, xdplimit, bad):
    trace = link.server.dir / "trace"
    xdplimit.attach(POLICY % 5, "--dry-run", under=f"strace -o {trace} -e bpf")
    assert 'prog_name="xdplimit"' in trace.read_text()
    assert not xdplimit.pin_root.exists()
    file = xdplimit.policy_file("limits: {name: a, rate: 1/s, action: {redirect: nosuch0}}")
    assert "nosuch0" in xdplimit.refuses("attach eth0 --dry-run -c", file)


def test_changed_is_true_only_if_something_did(xdplimit, bad):
    xdplimit.attach(POLICY % 5)
    for command in ("ban eth0 203.0.113.9", "ban eth0 203.0.113.9 --ports 80",
                    "group add eth0 bad 203.0.113.9", "set eth0 same --rate 9/s"):
        assert [xdplimit.json(command)["changed"] for _ in range(2)] == [True, False], command


def test_shortening_a_ban_is_said_aloud(xdplimit):
    xdplimit.run("attach eth0")
    xdplimit.run("ban eth0 203.0.113.9")
    said = xdplimit.run("ban eth0 203.0.113.9 --for 1m").stderr
    assert "shortens the ban on 203.0.113.9 from forever to 1m" in said
    assert xdplimit.run("ban eth0 203.0.113.9 --for 1h").stderr == ""


def test_unban_with_ports_lifts_only_that_ban(link, xdplimit, udp):
    xdplimit.attach("limits: {name: a, match: {ports: 9000}, rate: 0/s,"
                    " penalty: {after: 1, within: 1s, ban: 1h, trust: any}}")
    udp.send(1)
    for ports in "", "--ports 22", "--ports 9000":
        xdplimit.run("ban eth0", link.a, ports)
    done = xdplimit.run("unban eth0", link.a, "--ports 9000 --manual")
    assert "lifted 1 ban" in done.stdout and "still banned" in done.stderr
    assert xdplimit.json("unban eth0", link.a, "--ports all")["removed"] == 1
    left = [(ban["limit"], ban["ports"]) for ban in xdplimit.json("bans eth0")["bans"]]
    assert left == [(None, ["22"]), ("a", ["9000"])]


def test_check_reports_a_bad_file_as_json(xdplimit):
    file = xdplimit.host.dir / "bad.yaml"
    for text in b"limts: []", b"groups: {g: {files: '\xc3\xa9'}}", b"\xff\xfe\xff":
        file.write_bytes(text)
        done = xdplimit.run("check --json", file, check=False)
        report = json.loads(done.stdout)
        assert (done.returncode, report["valid"]) == (1, False) and report["error"] in done.stderr


def test_set_offers_the_scaling_that_a_cap_needs(xdplimit):
    xdplimit.run("attach eth0 -c", ROOT / "examples/sale-day.yaml")
    offer = xdplimit.refuses("set eth0 shop --rate 90/s", status=2).split()[-1]
    assert xdplimit.json("set eth0 shop --rate", offer)["rate"] == 90


def test_what_show_prints_of_a_large_policy_is_accepted(xdplimit):
    addresses = ",".join(f"1.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in range(0, 180000, 2))
    xdplimit.attach(f"groups: {{g: {{addresses: [{addresses}]}}}}")
    shown = xdplimit.run("show eth0").stdout
    assert len(shown) > 1 << 20
    assert "unchanged" in xdplimit.attach(shown).stdout


def test_a_lack_of_memory_is_a_message(xdplimit):
    runs = [xdplimit.run("replay --ports 80 --rate 5/s --pattern steady,sources=9999,duration=1s",
                         under=f"prlimit --as={mebibytes << 20}", check=False)
            for mebibytes in range(16, 80, 4)]
    assert "xdplimit: out of memory\n" in [done.stderr for done in runs]
    for done in runs:
        assert done.returncode == 0 or (done.returncode in (1, 127) and done.stderr), done
