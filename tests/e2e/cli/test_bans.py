"""ban, unban, bans and group, against real packets."""

import collections
import itertools
import re
import signal

import pytest

from harness import Stream, Udp, wait_until

POLICY = """
groups:
  office: { addresses: [198.51.100.0/24] }
  vip: {}
  bad: { files: [bad.txt] }
allow: [office]
deny: [bad]
limits:
  - name: client
    match: { ports: [9100] }
    rate: 1/hour
    burst: 2
    tiers:
      vip: { rate: 1/hour, burst: 7 }
    penalty: { after: 20, within: 1m, ban: 10m, trust: any }
"""
SSH = {"SSH_CONNECTION": "192.0.2.11 50000 192.0.2.1 22"}
# An IPv4 and an IPv6 source for each place in two lists.
SOURCES = {place: (f"192.0.2.{20 + 2 * n}", f"2001:db8:{n + 1}::1")
           for n, place in enumerate(["old", "new", "both", "neither"])}
# Calls that may change what the kernel enforces, or follow a write to a mapped array.
STEP = re.compile(r"bpf\(BPF_(OBJ_PIN|MAP_(UPDATE|DELETE|FREEZE)|PROG_(BIND|TEST_RUN)|LINK_)|"
                  r"(mkdir|rmdir|rename|unlink|send|munmap|membarrier|clock_nanosleep|exit)\w*\(")
# LeakSanitizer cannot run under strace.
TRACED = {"ASAN_OPTIONS": "detect_leaks=0"}


@pytest.fixture
def write(link):
    def write(name, text):
        path = link.server.dir / name
        path.write_text(text)
        return path
    return write


@pytest.fixture(autouse=True)
def attached(xdplimit, write):
    write("bad.txt", "203.0.113.0/24\n")
    xdplimit.run("attach eth0 -c", write("policy.yaml", POLICY))


def banned(xdplimit):
    return [ban["address"] for ban in xdplimit.json("bans eth0")["bans"]]


def test_a_ban_drops_one_source_until_it_is_lifted(xdplimit, link, udp):
    assert "for 10m" in xdplimit.run("ban eth0", link.a, "--for 10m").stdout
    assert (udp.passes(5), udp.passes(5, link.b)) == (0, 5)
    assert xdplimit.json("stats eth0")["banned"] == 5
    [ban] = xdplimit.json("bans eth0")["bans"]
    assert 500 < ban.pop("seconds_left") <= 600
    assert ban == {"address": link.a, "limit": None, "ports": [], "protocols": []}
    assert xdplimit.json("unban eth0", link.a)["removed"] == 1
    assert udp.passes(5) == 5
    assert not xdplimit.json("unban eth0", link.a)["changed"]


def test_banning_again_replaces_the_expiry(xdplimit, link, udp):
    xdplimit.run("ban eth0", link.a)
    xdplimit.run("ban eth0", link.a, "--for 100ms")
    wait_until(lambda: udp.passes(1), "the ban has ended")
    assert banned(xdplimit) == []


def test_a_ban_with_ports_spares_the_rest(xdplimit, link, udp):
    xdplimit.run("ban eth0", link.a, "--ports 80,8990-9000")
    assert (udp.passes(5), Udp(link, 9001).passes(5)) == (0, 5)
    assert "ports 80,8990-9000" in xdplimit.run("bans eth0").stdout


def test_a_bare_ipv6_address_bans_only_itself(xdplimit, link):
    udp = Udp(link, address=link.add_ipv6("2001:db8::a", "2001:db8::b"))
    xdplimit.run("ban eth0 2001:db8::a")
    assert (udp.passes(3, "2001:db8::a"), udp.passes(3, "2001:db8::b")) == (0, 3)


@pytest.mark.parametrize("given, prefixes", [
    ("192.0.2.9-192.0.2.16", ["192.0.2.9", "192.0.2.10/31", "192.0.2.12/30", "192.0.2.16"]),
    ("255.255.255.253-255.255.255.255", ["255.255.255.253", "255.255.255.254/31"]),
    ("2001:db8::1-2001:db8::3", ["2001:db8::1", "2001:db8::2/127"]),
    ("::/0 0.0.0.0/0 ::/0", ["0.0.0.0/0", "::/0"]),
])
def test_ranges_are_split_into_prefixes(xdplimit, given, prefixes):
    assert xdplimit.json("ban eth0", given)["added"] == len(prefixes)
    assert banned(xdplimit) == prefixes
    assert xdplimit.json("unban eth0", given)["removed"] == len(prefixes)


def test_an_allowed_address_cannot_be_banned(xdplimit, link, udp):
    xdplimit.run("group add eth0 office", link.a)
    for address in "198.51.100.7", link.a:
        assert "allowed group office" in xdplimit.refuses("ban eth0", link.b, address)
    assert banned(xdplimit) == []
    assert "still pass" in xdplimit.run("ban eth0 192.0.2.0/24").stderr
    assert (udp.passes(5), udp.passes(5, link.b)) == (5, 0)


def test_a_file_skips_local_ranges_and_says_what_still_passes(xdplimit, write):
    path = write("list.txt", "# feed\r\n10.1.0.0/16\r\n126.0.0.0/7\r\n198.51.100.7\r\nfe80::1\r\n")
    done = xdplimit.run("ban eth0 192.168.1.1 --from", path)
    assert "skipped 10.1.0.0/16 (and 2 more)" in done.stderr
    assert "198.51.100.7 overlaps the allowed group office" in done.stderr
    assert banned(xdplimit) == ["126.0.0.0/8", "192.168.1.1", "198.51.100.7"]
    assert xdplimit.json("group add eth0 vip --from", path)["skipped"] == 0
    assert xdplimit.json("group add eth0 bad --from", path)["skipped"] == 3


def test_a_long_file_is_taken_whole_or_not_at_all(xdplimit, write):
    def addresses(count):
        return write("many.txt", "".join(f"11.{n >> 16}.{n >> 8 & 255}.{n & 255}\n"
                                         for n in range(count)))

    assert "65536" in xdplimit.refuses("ban eth0 --from", addresses(65537))
    assert banned(xdplimit) == []
    xdplimit.run("ban eth0 --from", addresses(10000))
    assert len(banned(xdplimit)) == 10000
    assert xdplimit.json("unban eth0 11.0.1.0/24")["removed"] == 256


@pytest.mark.parametrize("command", ["ban eth0", "group add eth0 bad"])
def test_the_ssh_session_is_cut_off_only_for_a_time(xdplimit, link, udp, command):
    assert "SSH" in xdplimit.refuses(command, "192.0.2.0/24", env=SSH)
    assert udp.passes(1, link.b) == 1
    assert "SSH" in xdplimit.run(command, "192.0.2.0/24 --for 1m", env=SSH).stderr
    assert udp.passes(1, link.b) == 0


def test_a_ban_that_misses_the_ssh_session_is_quiet(xdplimit, link):
    assert xdplimit.run("ban eth0", link.a, env=SSH).stderr == ""
    assert xdplimit.run("ban eth0", link.b, "--ports 443", env=SSH).stderr == ""


def test_a_ban_under_an_observing_policy_warns(xdplimit, link, udp):
    xdplimit.run("attach eth0 --observe")
    assert "only observes" in xdplimit.run("ban eth0", link.a).stderr
    assert udp.passes(5) == 5


def test_unban_lifts_earned_bans_and_says_what_still_covers_an_address(xdplimit, link):
    Udp(link, 9100).passes(30)
    [ban] = xdplimit.json("bans eth0")["bans"]
    assert (ban["address"], ban["limit"], ban["ports"]) == (link.a, "client", ["9100"])
    xdplimit.run("ban eth0 192.0.0.0/16")
    assert "192.0.0.0/16" in xdplimit.run("unban eth0 192.0.2.0/24").stderr
    assert banned(xdplimit) == ["192.0.0.0/16"]
    assert "group bad" in xdplimit.run("unban eth0 203.0.113.5").stderr


def test_bans_and_members_survive_a_policy_change(xdplimit, link, udp, write):
    xdplimit.run("ban eth0", link.a)
    xdplimit.run("group add eth0 vip", link.b, "--for 1h")
    xdplimit.run("attach eth0 -c", write("policy.yaml", POLICY.replace("burst: 7", "burst: 9")))
    assert (udp.passes(5), Udp(link, 9100).passes(12, link.b)) == (0, 9)


def test_members_go_with_their_group(xdplimit, link, write):
    xdplimit.run("group add eth0 vip", link.b)
    xdplimit.run("attach eth0 --ports 53 --rate 1/s")
    xdplimit.run("attach eth0 -c", write("policy.yaml", POLICY))
    assert xdplimit.json("group list eth0 vip")["members"] == []


def test_live_members_are_listed_and_removed(xdplimit, link, udp):
    xdplimit.run("group add eth0 bad", link.a)
    assert udp.passes(5) == 0
    assert banned(xdplimit) == []
    assert xdplimit.json("group list eth0")["groups"][2] == {
        "name": "bad", "listed": 1, "live": 1, "mapped": 0, "role": "deny"}
    assert link.a in xdplimit.run("group list eth0 bad").stdout
    assert xdplimit.json("group remove eth0 vip", link.a)["removed"] == 0
    assert xdplimit.run("group remove eth0 bad", link.a).stderr == ""
    assert udp.passes(5) == 5
    assert "the policy lists" in xdplimit.run("group remove eth0 bad 203.0.113.5").stderr


def test_an_empty_group_name_lifts_no_ban(xdplimit, link, udp):
    xdplimit.run("ban eth0", link.a)
    assert "no group named" in xdplimit.refuses("group remove eth0 ''", link.a)
    assert udp.passes(5) == 0


def test_reload_rereads_the_lists_and_nothing_else(xdplimit, link, udp, write):
    xdplimit.run("set eth0 client --burst 4")
    assert not xdplimit.json("group reload eth0")["changed"]
    write("bad.txt", "<html>Not found</html>\n")
    assert "bad.txt" in xdplimit.refuses("group reload eth0")
    write("bad.txt", f"{link.b}\n10.0.0.0/8\n")
    done = xdplimit.run("group reload eth0", env=SSH)
    assert "updated" in done.stdout and "10.0.0.0/8" in done.stderr and "SSH" in done.stderr
    assert (udp.passes(5, link.b), Udp(link, 9100).passes(9)) == (0, 4)


class Lists:
    """Two versions of the denied list, and packets that show which one is enforced."""

    def __init__(self, link, write):
        self.write_file = write
        for ipv4, _ in SOURCES.values():
            link.add_client_address(f"{ipv4}/24")
        server6 = link.add_ipv6(*(ipv6 for _, ipv6 in SOURCES.values()))
        self.ports = Udp(link), Udp(link, address=server6)

    def write(self, version, padding=0):
        """The padding sorts first and cannot be merged, so it moves the entries that matter."""
        others = (f"2001:db7:{n >> 16:x}:{n & 0xffff:x}::1" if n % 4 == 3
                  else f"11.{n >> 15}.{n >> 7 & 255}.{2 * n & 255}" for n in range(padding))
        self.write_file("bad.txt", "\n".join([*SOURCES[version], *SOURCES["both"], *others]))

    def flows(self, *places):
        return [flow for place in places for flow in zip(self.ports, SOURCES[place])]

    def enforced(self):
        """The version that every source meets. A mixture fails the test."""
        for udp, source in self.flows(*SOURCES):
            udp.send(1, source)
        passed = {source for udp in self.ports for source in udp.received()}
        for version, other in ("old", "new"), ("new", "old"):
            if passed == {*SOURCES[other], *SOURCES["neither"]}:
                return version
        raise AssertionError(f"neither list lets just these through: {sorted(passed)}")


@pytest.fixture
def lists(xdplimit, link, write, attached):
    lists = Lists(link, write)
    lists.write("old")
    xdplimit.attach(POLICY)
    return lists


def listed(xdplimit):
    return xdplimit.json("group list eth0 bad")["listed"]


def test_reload_leaves_the_program_on_the_hook(xdplimit, lists, mode):
    xdplimit.attach(POLICY, "--mode", mode)
    before = xdplimit.state()
    for version in "new", "old", "new":
        lists.write(version)
        assert xdplimit.json("group reload eth0")["changed"]
        assert lists.enforced() == version
        assert xdplimit.state() == before


def test_reloaded_lists_are_the_ones_that_attach_keeps(xdplimit, lists):
    lists.write("new")
    xdplimit.run("group reload eth0")
    assert not xdplimit.json("attach eth0 -c", xdplimit.policy_file(POLICY))["changed"]
    lists.write("old")
    assert not xdplimit.json("attach eth0")["changed"]
    assert lists.enforced() == "new"
    assert xdplimit.json("attach eth0 -c", xdplimit.policy_file(POLICY))["changed"]
    assert lists.enforced() == "old"


def test_every_packet_meets_the_old_lists_or_the_new(xdplimit, lists, mode):
    xdplimit.attach(POLICY, "--mode", mode)
    with Stream(lists.flows(*SOURCES)) as stream:
        for version, padding in [("new", 5000), ("old", 0), ("new", 1), ("old", 20000)] * 5:
            lists.write(version, padding)
            assert xdplimit.json("group reload eth0")["changed"]
    for flow in lists.flows("both"):
        assert stream.received[flow] == 0
    for flow in lists.flows("neither"):
        assert stream.received[flow] == stream.sent[flow]
    for flow in lists.flows("old", "new"):
        assert 0 < stream.received[flow] < stream.sent[flow]
    assert xdplimit.json("stats eth0")["denied"] == stream.sent.total() - stream.received.total()


def test_a_list_grows_and_shrinks_in_place(xdplimit, lists, write):
    def standing(address):
        return xdplimit.json("explain eth0", address)["standing"]

    three = "\n".join([*SOURCES["both"], SOURCES["old"][0]])
    write("bad.txt", three)
    xdplimit.run("detach eth0")
    xdplimit.attach(POLICY)
    hook = xdplimit.hook()
    assert listed(xdplimit) == 3

    with Stream(lists.flows("both", "neither")) as stream:
        lists.write("new", 200_000 - 4)
        xdplimit.run("group reload eth0")
    assert (listed(xdplimit), lists.enforced()) == (200_000, "new")
    assert (standing("11.6.0.0"), standing("11.6.0.1")) == ("denied", "ordinary")
    assert stream.received == {flow: stream.rounds for flow in lists.flows("neither")}

    with Stream(lists.flows("both", "neither")) as stream:
        write("bad.txt", three)
        xdplimit.run("group reload eth0")
    assert (listed(xdplimit), standing("11.6.0.0")) == (3, "ordinary")
    assert [udp.passes(1, source) for udp, source in lists.flows("old", "new")] == [0, 1, 1, 1]
    assert stream.received == {flow: stream.rounds for flow in lists.flows("neither")}
    assert xdplimit.hook() == hook


def steps_of_reload(xdplimit):
    """Reload, and return (system call, nth use) for the start and end of each run of a STEP."""
    trace = xdplimit.host.dir / "trace"
    xdplimit.run("group reload eth0", under=f"strace -o {trace}", env=TRACED)
    uses, steps = collections.Counter(), []
    for line in trace.read_text().splitlines():
        name = line.split("(")[0]
        uses[name] += 1
        if step := STEP.match(line):
            steps.append((step[0], (name, uses[name])))
    runs = [[call for _, call in run] for _, run in itertools.groupby(steps, lambda it: it[0])]
    return [call for run in runs for call in dict.fromkeys(run[:4] + run[-1:])]


def test_a_killed_reload_leaves_the_old_lists_or_the_new(xdplimit, lists):
    def start_over():
        lists.write("old")
        xdplimit.run("group reload eth0")
        lists.write("new", 1000)

    # The first reload may do work that later ones are spared.
    lists.write("new", 1000)
    xdplimit.run("group reload eth0")
    start_over()
    outcomes = set()
    for name, use in steps_of_reload(xdplimit):
        point = f"killed before {name} number {use}"
        start_over()
        done = xdplimit.run("group reload eth0", check=False, env=TRACED,
                            under=f"strace -o /dev/null -e inject={name}:signal=KILL:when={use}")
        # The allocator's calls vary, so a run may finish before it reaches the point.
        assert done.returncode in (0, -signal.SIGKILL), point
        version = lists.enforced()
        if done.returncode:
            outcomes.add(version)
        assert xdplimit.json("explain eth0", SOURCES[version][0])["standing"] == "denied", point
        xdplimit.run("group reload eth0")
        assert (lists.enforced(), listed(xdplimit)) == ("new", 1004), point
    assert outcomes == {"old", "new"}


def test_bad_input_changes_nothing(xdplimit):
    for command, status, words in [
        ("ban eth0", 2, "give an address"),
        ("ban eth0 192.0.2.10 nonsense", 2, "nonsense"),
        ("ban eth0 192.0.2.10 --for soon", 2, "--for"),
        ("ban eth0 192.0.2.10 --ports 70000", 2, "--ports"),
        ("ban eth0 192.0.2.10 --from /nonexistent", 1, "/nonexistent"),
        ("group add eth0 vpi 192.0.2.10", 1, "vip"),
        ("group ad eth0 vip 192.0.2.10", 2, "add"),
        ("group remove eth0 vip 192.0.2.10 --for 1h", 2, "usage"),
        ("group reload eth0 bad", 2, "usage"),
    ]:
        assert words in xdplimit.refuses(command, status=status)
    assert banned(xdplimit) == []


def test_a_nat64_address_is_banned_as_the_ipv4_one_that_it_holds(xdplimit, link, udp):
    assert xdplimit.json(f"ban eth0 64:ff9b::{link.a}", link.a)["added"] == 1
    assert (banned(xdplimit), udp.passes(1)) == ([link.a], 0)
    explained = xdplimit.json(f"explain eth0 64:ff9b::{link.a}")
    assert (explained["address"], explained["standing"]) == (link.a, "banned")
    assert "allowed group office" in xdplimit.refuses("ban eth0 64:ff9b::198.51.100.7")


@pytest.mark.parametrize("add, remove", [("ban eth0", "unban eth0"),
                                         ("group add eth0 bad", "group remove eth0 bad")])
def test_a_nat64_address_is_lifted_in_both_its_forms(xdplimit, link, udp, write, add, remove):
    address = f"64:ff9b::{link.a}"
    assert xdplimit.json(add, address, "--from", write("list.txt", address))["added"] == 2
    assert udp.passes(1) == 0
    assert xdplimit.json(remove, address)["removed"] == 2
    assert xdplimit.json("explain eth0", address)["standing"] == "ordinary"


def test_nat64_prefixes_and_list_files_stay_ipv6(xdplimit, link, udp, write):
    write("bad.txt", f"64:ff9b::{link.b}\n")
    xdplimit.run("group reload eth0")
    xdplimit.run("ban eth0 64:ff9b::/96 64:ff9b::2-64:ff9b::3")
    assert banned(xdplimit) == ["64:ff9b::/96", "64:ff9b::2/127"]
    assert (udp.passes(1), udp.passes(1, link.b)) == (1, 1)
    for address, standing in [(link.a, "ordinary"), (f"64:ff9b::{link.a}", "banned"),
                              (f"64:ff9b::{link.b}", "denied")]:
        assert xdplimit.json("explain eth0", address)["standing"] == standing


@pytest.mark.parametrize("target", ["192.0.2.0/24", "64:ff9b::192.0.2.11", "64:ff9b::/96"])
def test_an_ssh_session_through_nat64_is_guarded_in_both_its_forms(xdplimit, write, target):
    ssh = {"SSH_CONNECTION": "64:ff9b::c000:20b 50000 2001:db8::1 22"}
    assert "SSH session (192.0.2.11 " in xdplimit.refuses("ban eth0", target, env=ssh)
    write("bad.txt", target)
    assert "SSH" in xdplimit.run("group reload eth0", env=ssh).stderr
    policy = f"groups: {{bad: {{addresses: '{target}'}}}}\ndeny: bad"
    assert "SSH" in xdplimit.attach(policy, env=ssh).stderr
