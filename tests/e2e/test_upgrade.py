"""Another version's binary, a newer layout, and the files that every later version must open."""

import json
import re
import struct

import pytest

from harness import ROOT, Link, Xdplimit

FIXTURES = ROOT / "tests/fixtures"
POLICY = """
max-sources: 1000
groups: {vip: }
limits:
  - {name: a, match: {ports: 9000}, rate: 1/hour, burst: 10}
  - {name: b, match: {ports: 80}, count: open-connections, max: 5, action: {divert: 8429}}
"""


def another_version(xdplimit):
    """A copy of the binary in which only the version differs, and that version."""
    ours = xdplimit.run("--version").stdout.split()[1]
    theirs = "9" + ours[1:]
    other = Xdplimit(xdplimit.host)
    other.binary = xdplimit.host.dir / "xdplimit"
    # The compiler may store a short string in pieces, of which the first has four bytes or more.
    # Symbol versions, such as LIBBPF_0.1.0, must stay.
    other.binary.write_bytes(re.sub(rb"(?<![A-Z]_)" + re.escape(ours[:4].encode()),
                                    theirs[:4].encode(), xdplimit.binary.read_bytes()))
    other.binary.chmod(0o755)
    return other, theirs


@pytest.mark.parametrize("with_file", [False, True], ids=["alone", "with its file"])
def test_another_version_takes_over_the_state(link, xdplimit, udp, mode, with_file):
    other, version = another_version(xdplimit)
    xdplimit.attach(POLICY, "--mode", mode)
    xdplimit.run("set eth0 a --burst 15")
    xdplimit.run("ban eth0", link.b)
    xdplimit.run("group add eth0 vip 203.0.113.4")
    assert udp.passes(6) == 6
    reports = "stats eth0", "bans eth0", "group list eth0"
    before, hook = [xdplimit.run(report).stdout for report in reports], xdplimit.hook()

    assert other.json("status eth0")["version"] != version
    file = ("-c", xdplimit.policy_file(POLICY)) if with_file else ()
    assert other.json("attach eth0", *file)["changed"]
    assert other.json("status eth0")["version"] == version
    assert other.hook()[0] == mode and other.hook() != hook
    assert [other.run(report).stdout for report in reports] == before
    assert other.row("eth0/limits/a") == (1, 10 if with_file else 15)
    assert udp.passes(20) == (15 - 6)
    assert udp.passes(5, link.b) == 0
    assert not other.json("attach eth0")["changed"]

    assert xdplimit.json("attach eth0")["changed"]
    assert udp.passes(5) == 0


def raise_layout(xdplimit):
    """Make the attached program's manifest a later version's, and return its layout."""
    def bpftool(*args):
        return json.loads(xdplimit.host.run("bpftool --json map", *args).stdout)

    [manifest] = [map_id for map_id in xdplimit.bpftool("prog show", "eth0/program")["map_ids"]
                  if bpftool("show id", map_id)["name"] == "manifest"]
    value = bytes(int(byte, 16) for byte in bpftool("dump id", manifest)[0]["value"])
    layout = struct.unpack_from("=I", value)[0] + 1
    # Nothing after the number keeps its meaning.
    bpftool("update id", manifest, "key 0 0 0 0 value",
            *struct.pack("=I", layout).ljust(len(value), b"\xff"))
    return layout


@pytest.mark.parametrize("on_the_hook", [True, False])
def test_a_newer_layout_is_refused_by_all_but_detach(link, xdplimit, udp, on_the_hook):
    xdplimit.attach(POLICY)
    layout = raise_layout(xdplimit)
    if not on_the_hook:
        link.server.run("ip link set eth0 xdp off")
    path = xdplimit.policy_file(POLICY)
    for command in ("attach eth0", f"attach eth0 -c {path}", f"run eth0 -c {path}", "confirm eth0",
                    "status eth0", "show eth0", "set eth0 a --burst 5", "stats eth0",
                    "top eth0 --json", "explain eth0 192.0.2.7", "ban eth0 192.0.2.7",
                    "unban eth0 192.0.2.7", "bans eth0", "group add eth0 vip 192.0.2.7",
                    "group remove eth0 vip 192.0.2.7", "group list eth0", "group reload eth0"):
        line = xdplimit.refuses(command)
        assert f"has layout {layout}" in line and "xdplimit detach eth0" in line, command
    overview = xdplimit.run("status", check=False)
    assert f"has layout {layout}" in overview.stdout + overview.stderr
    assert udp.passes(20) == (10 if on_the_hook else 20)

    xdplimit.run("detach eth0")
    assert xdplimit.state() == (None, set(), {})
    assert link.server.run("tc filter show dev eth0 ingress").stdout == ""
    xdplimit.attach(POLICY)
    assert udp.passes(20) == 10


def keys(text):
    return set(re.findall(r"([a-z][\w-]*):\s", text))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("policy-*.yaml")), ids=lambda path: path.name)
def test_a_released_versions_policy_opens_and_round_trips(lab, link, xdplimit, path):
    Link(link.server, lab.host(), name="scrub0", subnet="172.16.0")
    xdplimit.run("attach eth0 -c", path)
    shown = xdplimit.run("show eth0").stdout
    assert keys(path.read_text()) - keys(shown) == set()
    assert not xdplimit.json("attach eth0 -c", xdplimit.policy_file(shown))["changed"]
    xdplimit.run("detach eth0")
    xdplimit.attach(shown)
    assert xdplimit.run("show eth0").stdout == shown
