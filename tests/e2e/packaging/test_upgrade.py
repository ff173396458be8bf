"""Upgrades from each release, a newer layout, and the files that later versions must open."""

import contextlib
import json
import re
import struct
import subprocess

import pytest

from harness import BUILD, ROOT, Link, Service, Stream, Tcp, Udp, Xdplimit, wait_until

FIXTURES = ROOT / "tests/fixtures"
POLICY = """
max-sources: 1000
groups: {vip: }
limits:
  - {name: a, match: {ports: 9000}, rate: 1/hour, burst: 10}
  - {name: b, match: {ports: 80}, count: open-connections, max: 5, action: {divert: 8429}}
"""
# Something of every kind that lasts.
BUSY_POLICY = """
max-sources: 1000
groups:
  office: {files: [office.txt]}
  bad: {files: [bad.txt]}
  vip:
  slowed:
allow: [office]
deny: [bad]
limits:
  - {name: bucket, match: {ports: 9000}, rate: 1/hour, burst: 5}
  - {name: sliding, match: {ports: 9001}, algorithm: sliding-window, rate: 5/168h}
  - {name: fixed, match: {ports: 9002}, algorithm: fixed-window, rate: 5/168h}
  - {name: roomy, match: {ports: 9003}, rate: 1/hour, burst: 200000}
  - {name: tuned, match: {ports: 9004}, rate: 1/hour, burst: 10,
     tiers: {vip: {rate: 1/hour, burst: 20}}}
  - {name: bans, match: {ports: 9005}, rate: 1/hour, burst: 2,
     penalty: {after: 3, within: 1m, ban: 1h, trust: any}}
  - {name: joins, match: {ports: 9006}, rate: 1/hour, burst: 2,
     penalty: {after: 3, within: 1m, join: slowed, for: 1h, trust: any}}
  - {name: slow, match: {ports: 9007, group: slowed}, rate: 0/s}
  - {name: open, match: {ports: 80}, count: open-connections, max: 5, action: {divert: 8429}}
"""
# What only that release and later ones can say.
NEWER_LIMITS = {"0.1.0": "", "0.2.0": """\
  - {name: strays, match: {ports: 80, established: false, tcp-flags: {unset: syn}}, rate: 0/s}
"""}
PORTS = {name: 9000 + n for n, name in enumerate(
    ["bucket", "sliding", "fixed", "roomy", "tuned", "bans", "joins", "slow"])}
# The link's own chatter, such as MLD, has none of these.
REASONS = "admitted", "allowed", "limited", "denied", "banned"

PLAIN, FRESH = "192.0.2.10", "192.0.2.11"
ALLOWED, LISTED, BANNED, OFFENDER, MEMBER, VIP = (f"192.0.2.{n}" for n in range(20, 26))
PLAIN6, ALLOWED6, LISTED6, BANNED6, OFFENDER6, MEMBER6 = (f"2001:db8:{n}::1" for n in range(1, 7))

first_release_only = pytest.mark.parametrize("version", ["0.1.0"])
last_release_only = pytest.mark.parametrize("version", ["0.2.0"])
with_and_without_file = pytest.mark.parametrize("with_file", [False, True],
                                                ids=["alone", "with its file"])


class Scene:
    """BUSY_POLICY's lists and clients, and the state that they leave in a program."""

    def __init__(self, link):
        self.link = link
        for address in ALLOWED, LISTED, BANNED, OFFENDER, MEMBER, VIP:
            link.add_client_address(f"{address}/24")
        server6 = link.add_ipv6(PLAIN6, ALLOWED6, LISTED6, BANNED6, OFFENDER6, MEMBER6)
        self.udp4 = {name: Udp(link, port) for name, port in PORTS.items()}
        self.udp6 = {name: Udp(link, port, server6) for name, port in PORTS.items()}
        self.tcp = Tcp(link)
        self.listener = self.tcp.listen()
        self.lists = {name: link.server.dir / f"{name}.txt" for name in ("office", "bad")}
        self.lists["office"].write_text(f"{ALLOWED}\n{ALLOWED6}\n")
        self.lists["bad"].write_text(f"{LISTED}\n203.0.113.0/25\n{LISTED6}\n2001:db8:f00::/40\n")

    def udp(self, limit, source):
        return (self.udp6 if ":" in source else self.udp4)[limit]

    def passes(self, limit, source, count):
        return self.udp(limit, source).passes(count, source)

    def fill(self, xdplimit):
        for command in ("set eth0 tuned --burst 15", "set eth0 tuned --tier vip --burst 25",
                        f"ban eth0 {BANNED}", f"ban eth0 {BANNED6} --for 1h --ports 9000-9003",
                        f"group add eth0 bad {MEMBER}", f"group add eth0 bad {MEMBER6} --for 1h",
                        f"group add eth0 vip {VIP}"):
            xdplimit.run(command)
        for source in PLAIN, PLAIN6:
            for limit in "bucket", "sliding", "fixed":
                assert self.passes(limit, source, 8) == 5
        for source in OFFENDER, OFFENDER6:
            assert self.passes("bans", source, 8) == self.passes("joins", source, 8) == 2
        assert self.passes("tuned", PLAIN, 6) == 6
        self.connections = self.tcp.open(3)
        assert len(self.connections) == 3
        self.accepted = {peer[1]: server for server, peer in (
            self.listener.accept() for _ in self.connections)}
        for server in self.accepted.values():
            self.link.server.lab.enter_context(server).settimeout(10)

    @staticmethod
    def fates():
        """(limit, source, the reason for which each of its packets is counted)."""
        for plain, allowed, listed, banned, offender, member in (
                (PLAIN, ALLOWED, LISTED, BANNED, OFFENDER, MEMBER),
                (PLAIN6, ALLOWED6, LISTED6, BANNED6, OFFENDER6, MEMBER6)):
            yield from [("bucket", plain, "limited"), ("sliding", plain, "limited"),
                        ("fixed", plain, "limited"), ("roomy", plain, "admitted"),
                        ("bucket", allowed, "allowed"), ("roomy", listed, "denied"),
                        ("roomy", member, "denied"), ("roomy", banned, "banned"),
                        ("bans", offender, "banned"), ("slow", offender, "limited")]

    @contextlib.contextmanager
    def nothing_lost(self, before, after):
        """Send traffic during the block. These binaries read the state before and after it."""
        flows = {(self.udp(limit, source), source): (limit, reason)
                 for limit, source, reason in self.fates()}
        counted, entries = counters(before), bans_and_members(before)
        groups, left = before.json("group list eth0"), tokens_left(before, "roomy", PLAIN)
        with Stream(flows) as stream:
            yield
            self.check_echoes()

        for flow, (limit, reason) in flows.items():
            sent = stream.sent[flow]
            passed = sent if reason in ("admitted", "allowed") else 0
            assert stream.received[flow] == passed, (limit, flow[1], reason)
            counted[reason] += sent
            if reason in ("admitted", "limited"):
                verdict = "passed" if passed else "refused"
                counted[limit, verdict] += sent
                counted[limit, f"{verdict}_bytes"] += sent * (84 if ":" in flow[1] else 64)
        assert counters(after) == counted
        assert tokens_left(after, "roomy", PLAIN) == left - stream.rounds
        assert bans_and_members(after) == a_little_later(entries)
        if after is not before:
            groups["groups"] = [{"mapped": 0} | group for group in groups["groups"]]
        assert after.json("group list eth0") == groups

    def check_echoes(self):
        """Each connection that was open before still carries data, both ways."""
        for client in self.connections:
            server = self.accepted[client.getsockname()[1]]
            for sender, receiver in (client, server), (server, client):
                sender.sendall(b"x")
                assert receiver.recv(1) == b"x"

    def check_rates(self, xdplimit, live):
        rows = [entry["value"]["burst"] for entry in xdplimit.dump("eth0/limits/tuned")]
        assert rows == ([15, 25] if live else [10, 20])
        assert [self.passes("tuned", source, 30) for source in (FRESH, VIP)] == rows
        # It keeps the tokens that it had, which fit either burst.
        assert self.passes("tuned", PLAIN, 30) == 15 - 6

    def check_connections(self, xdplimit):
        assert open_connections(xdplimit) == 3
        self.connections.pop().close()
        wait_until(lambda: open_connections(xdplimit) == 2, "the close is counted")
        assert len(self.tcp.open(10)) == 3


def counters(xdplimit):
    stats = xdplimit.json("stats eth0")
    return {reason: stats["reasons"][reason] for reason in REASONS} | {
        (limit["name"], key): limit[key] for limit in stats["limits"]
        for key in ("passed", "refused", "passed_bytes", "refused_bytes", "lost", "penalties")}


def bans_and_members(xdplimit):
    found = {("ban", ban["address"]): ban for ban in xdplimit.json("bans eth0")["bans"]}
    for group in xdplimit.json("group list eth0")["groups"]:
        for member in xdplimit.json("group list eth0", group["name"])["members"]:
            found[group["name"], member["address"]] = member
    return found


def a_little_later(entries):
    """What bans_and_members() may give up to two minutes later."""
    return {key: entry | {"seconds_left": (left := entry["seconds_left"])
                          and pytest.approx(left - 60, abs=61)}
            for key, entry in entries.items()}


def tokens_left(xdplimit, limit, source):
    return {it["name"]: it["left"]
            for it in xdplimit.json("explain eth0", source)["limits"]}[limit]


def open_connections(xdplimit):
    return {it["name"]: it["open"] for it in xdplimit.json("status eth0")["limits"]}["open"]


def includes(new, old):
    """Whether a report says all that an older one did. It may have gained keys."""
    if isinstance(old, dict):
        return all(key in new and includes(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def file_option(xdplimit, with_file):
    return ("-c", xdplimit.host.dir / "policy.yaml") if with_file else ()


@pytest.fixture(params=["0.1.0", "0.2.0"])
def version(request):
    return request.param


@pytest.fixture
def released(link, version):
    return Xdplimit.released(link.server, version)


@pytest.fixture
def scene(link, released, version, mode):
    scene = Scene(link)
    released.attach(BUSY_POLICY + NEWER_LIMITS[version], "--mode", mode)
    scene.fill(released)
    return scene


@with_and_without_file
def test_an_upgrade_under_traffic_loses_nothing(xdplimit, released, scene, mode, with_file):
    hook = released.hook()
    if not with_file:
        for path in scene.lists.values():
            path.unlink()
    with scene.nothing_lost(released, xdplimit):
        done = xdplimit.run("attach eth0 --json", *file_option(xdplimit, with_file))
    scene.check_rates(xdplimit, live=not with_file)
    scene.check_connections(xdplimit)

    assert "restart" not in done.stderr and "start full" not in done.stderr
    assert json.loads(done.stdout)["changed"]
    assert xdplimit.hook()[0] == mode and xdplimit.hook() != hook
    Tcp(scene.link, 8429).listen()
    assert xdplimit.json("status eth0")["healthy"]
    assert not xdplimit.json("attach eth0", *file_option(xdplimit, with_file))["changed"]


@last_release_only
def test_why_reads_the_last_release_and_applies_nothing_to_it(xdplimit, released):
    released.attach(POLICY)
    assert xdplimit.json("why eth0")["attacks"] == []
    assert "'xdplimit attach' upgrades it" in xdplimit.refuses("why eth0 --apply")


@last_release_only
def test_a_limit_that_an_operator_applied_stays(link, xdplimit, released):
    released.run("attach eth0")
    link.client.start(BUILD / "tests/e2e/flood", "eth0 --seconds 30 --rate 5000 --random",
                      "--sources 65536", stdout=subprocess.DEVNULL)
    wait_until(lambda: released.json("why eth0 --apply")["attacks"], "it is applied")
    [old] = released.json("status eth0")["adaptive"]
    xdplimit.run("attach eth0")
    [new] = xdplimit.json("status eth0")["adaptive"]
    assert (new["description"], new["rate"], new["reason"]) == (
        old["description"], old["rate"], "manual")
    assert new["refused"] >= old["refused"]
    wait_until(lambda: xdplimit.json("status eth0")["adaptive"][0]["refused"]
               > new["refused"] + 1000, "it goes on refusing")


def test_bans_and_members_of_the_release_can_be_lifted_after_an_upgrade(xdplimit, scene):
    xdplimit.run("attach eth0")
    assert xdplimit.json("unban eth0 0.0.0.0/0 ::/0")["removed"] == 4
    for group in "bad", "slowed":
        assert xdplimit.json("group remove eth0", group, "0.0.0.0/0 ::/0")["removed"] == 2
    for source in BANNED, BANNED6, MEMBER, MEMBER6:
        assert scene.passes("roomy", source, 3) == 3
    assert scene.passes("slow", OFFENDER, 3) == 3


@first_release_only
def test_only_attach_and_detach_take_the_first_layout(link, xdplimit, released, scene):
    before = released.state()
    for command in ("status eth0", "show eth0", "stats eth0", "top eth0 --json", "why eth0",
                    "capture eth0 -w /dev/null",
                    "set eth0 tuned --burst 5", f"explain eth0 {PLAIN}",
                    f"ban eth0 {PLAIN}", f"unban eth0 {BANNED}", "bans eth0", "reload eth0",
                    f"group add eth0 vip {PLAIN}", "group list eth0", "group reload eth0"):
        assert "'xdplimit attach eth0' upgrades it" in xdplimit.refuses(command), command
    assert xdplimit.json("attach eth0 --dry-run")["changed"]
    assert released.state() == before
    xdplimit.run("detach eth0")
    assert xdplimit.state() == (None, set(), {})
    assert link.server.run("tc filter show dev eth0 ingress").stdout == ""


def test_an_upgrade_that_fails_leaves_the_release_running(link, xdplimit, released, scene):
    before = released.state()
    # This qdisc has no place for the filter that `established` needs, which is found out late.
    link.server.run("tc qdisc delete dev eth0 clsact")
    link.server.run("tc qdisc add dev eth0 ingress")
    policy = BUSY_POLICY + "  - {name: strays, match: {established: false}, rate: 1M/s}\n"
    with scene.nothing_lost(released, released):
        assert "ingress qdisc" in xdplimit.refuses("attach eth0 -c", xdplimit.policy_file(policy))
    assert released.hook() == before[0]
    scene.check_connections(released)


@last_release_only
def test_reports_read_the_released_program(xdplimit, released, scene):
    before = released.state()
    Tcp(scene.link, 8429).listen()
    for report in ("status eth0", "group list eth0", f"explain eth0 {PLAIN}",
                   *(f"explain eth0 {source}" for source in (ALLOWED, LISTED, LISTED6, VIP))):
        new, old = xdplimit.json(report), released.json(report)
        assert includes(new, old), f"{report}\n{new}\n{old}"
    assert xdplimit.run("show eth0").stdout == released.run("show eth0").stdout
    assert counters(xdplimit) == counters(released)
    entries = bans_and_members(released)
    assert bans_and_members(xdplimit) == a_little_later(entries)
    with Stream([(scene.udp("roomy", PLAIN), PLAIN)]):
        top = xdplimit.json("top eth0")
    assert top["bans"] == 4 and top["rates"]["passed"] > 0
    assert top["sources"][0]["address"] == PLAIN
    assert xdplimit.state() == before


@last_release_only
def test_edits_act_on_the_released_program(xdplimit, released, scene):
    hook = released.hook()
    xdplimit.run("set eth0 tuned --burst 12")
    assert scene.passes("tuned", FRESH, 30) == 12
    for source in FRESH, PLAIN6:
        for add, remove in [("ban eth0", "unban eth0"),
                            ("group add eth0 bad", "group remove eth0 bad")]:
            xdplimit.run(add, source)
            assert scene.passes("roomy", source, 3) == 0
            assert source in (address for _, address in bans_and_members(released))
            assert xdplimit.json(remove, source)["removed"] == 1
            assert scene.passes("roomy", source, 3) == 3
    assert xdplimit.json("unban eth0", BANNED, OFFENDER)["removed"] == 2
    assert scene.passes("roomy", BANNED, 3) == 3
    assert [ban["address"] for ban in released.json("bans eth0")["bans"]] == [
        BANNED6, "2001:db8:5::/64"]
    assert xdplimit.hook() == hook


@last_release_only
def test_group_reload_works_on_the_released_program(xdplimit, released, scene):
    scene.lists["bad"].write_text(f"{LISTED}\n198.51.100.0/25\n{LISTED6}\n2001:db8:e00::/40\n")
    with scene.nothing_lost(released, xdplimit):
        assert xdplimit.json("group reload eth0")["changed"]
    scene.check_rates(xdplimit, live=True)
    scene.check_connections(xdplimit)

    scene.lists["bad"].write_text(f"{FRESH}\n{PLAIN6}\n")
    assert xdplimit.json("group reload eth0")["changed"]
    assert [scene.passes("roomy", source, 3) for source in (FRESH, PLAIN6, LISTED, LISTED6)] == [
        0, 0, 3, 3]
    assert not xdplimit.json("group reload eth0")["changed"]


@with_and_without_file
def test_an_unconfirmed_upgrade_returns_to_the_release(xdplimit, released, scene, with_file):
    hook = released.hook()
    # The traffic ends before the deadline, from which everything passes until the timer has acted.
    with scene.nothing_lost(released, xdplimit):
        done = xdplimit.json("attach eth0 --confirm 4s", *file_option(xdplimit, with_file))
    assert done["changed"] and done["confirm_within_ms"]
    counted, entries = counters(xdplimit), bans_and_members(xdplimit)
    wait_until(lambda: released.hook() == hook, "the upgrade is undone")
    with Tcp(scene.link, 8429).listen():
        assert released.json("status eth0")["healthy"]
    assert counters(released) == counted
    assert bans_and_members(released) == a_little_later(entries)
    with scene.nothing_lost(released, released):
        pass
    scene.check_rates(released, live=True)
    scene.check_connections(released)

    with scene.nothing_lost(released, xdplimit):
        assert xdplimit.json("attach eth0")["changed"]


def test_going_back_to_a_release_takes_a_detach(link, xdplimit, released, udp, mode):
    released.attach(POLICY, "--mode", mode)
    xdplimit.run("attach eth0")
    for command in "attach eth0", "status eth0", "ban eth0 192.0.2.7":
        line = released.refuses(command)
        assert "has layout 3" in line and "xdplimit detach eth0" in line, command
    assert udp.passes(20) == 10
    xdplimit.run("detach eth0")
    assert released.state() == (None, set(), {})
    assert link.server.run("tc filter show dev eth0 ingress").stdout == ""
    released.attach(POLICY, "--mode", mode)
    assert udp.passes(20) == 10


@pytest.mark.parametrize("reboot", [False, True], ids=["restart", "reboot"])
def test_the_state_file_of_the_release_opens(link, xdplimit, released, mode, reboot):
    scene, options = Scene(link), ("--mode", mode, "--state-dir", link.server.dir)
    service = Service(released, BUSY_POLICY, *options)
    scene.fill(released)
    entries = bans_and_members(released)
    assert service.stop() == 0
    if reboot:
        released.run("detach eth0")

    service = Service(xdplimit, BUSY_POLICY, *options)
    assert ("restored 9 of 9" in service.log.read_text()) == reboot
    assert bans_and_members(xdplimit) == a_little_later(entries)
    for limit, source, reason in scene.fates():
        if reason in ("banned", "denied"):
            assert scene.passes(limit, source, 1) == 0, source
    assert [path.name for path in link.server.dir.glob("eth0.jsonl*")] == ["eth0.jsonl"]


@last_release_only
def test_the_last_good_policy_and_the_pass_key_of_the_release_open(link, xdplimit, released):
    scene, state = Scene(link), link.server.dir / "state"
    service = Service(released, BUSY_POLICY + "gate: {listen: '127.0.0.1:8430'}", "--state-dir",
                      state)
    shown = released.run("show eth0").stdout
    wait_until((state / "eth0.pass-key").exists, "the key is stored")
    key = (state / "eth0.pass-key").read_bytes()
    assert service.stop() == 0
    released.run("detach eth0")
    for path in scene.lists.values():
        path.unlink()

    service = Service(xdplimit, "limits: [", "--state-dir", state)
    assert xdplimit.run("show eth0").stdout == shown
    assert [scene.passes("bucket", source, 8) for source in (PLAIN, LISTED6, ALLOWED)] == [5, 0, 8]
    assert service.stop() == 0
    assert (state / "eth0.pass-key").read_bytes() == key


@first_release_only
@with_and_without_file
def test_a_policy_of_only_fragments_is_upgraded(xdplimit, released, udp, mode, with_file):
    released.attach("{limits: [], fragments: {rate: 0/s}}", "--mode", mode)
    # The release has no fragment bucket under this policy.
    assert udp.passes(3, size=2000) == 3
    shown = released.run("show eth0").stdout
    assert xdplimit.json("attach eth0", *file_option(xdplimit, with_file))["changed"]
    assert xdplimit.run("show eth0").stdout == shown
    assert xdplimit.json("stats eth0")["passed"] == 6
    assert (udp.passes(3), udp.passes(3, size=2000)) == (3, 0)
    assert xdplimit.json("stats eth0")["reasons"]["fragment_flood"] == 3


@with_and_without_file
def test_an_upgrade_says_to_restart_the_released_service(link, xdplimit, released, udp, mode,
                                                         with_file):
    service = Service(released, POLICY, "--mode", mode)
    released.run("ban eth0", link.b)
    assert udp.passes(6) == 6
    done = xdplimit.run("attach eth0", *file_option(xdplimit, with_file))
    hook = xdplimit.hook()
    assert udp.passes(2) == 2

    service.stop()
    assert xdplimit.hook() == hook
    Service(xdplimit, POLICY)
    assert (udp.passes(6), udp.passes(6, link.b)) == (2, 0)
    assert "restart" in done.stderr
    assert "restart" not in xdplimit.attach(POLICY.replace("max: 5", "max: 6")).stderr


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
