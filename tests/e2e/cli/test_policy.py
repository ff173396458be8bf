"""Policies from files, and changing them under traffic."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Udp

LIMIT = "{name: %s, match: {ports: %s}, rate: 1/hour, burst: 10}"


def limits(*each):
    return f"limits: [{', '.join(each)}]\n"


def test_limits_that_keep_their_name_keep_their_buckets(link, xdplimit):
    first, second, third = (Udp(link, port) for port in (9001, 9002, 9003))
    xdplimit.attach(limits(LIMIT % ("a", 9001), LIMIT % ("b", 9002), LIMIT % ("c", 9003)))
    assert [udp.passes(6) for udp in (first, second, third)] == [6, 6, 6]

    xdplimit.attach(limits(LIMIT % ("b", 9002)))
    assert [udp.passes(20) for udp in (first, second, third)] == [20, 4, 20]
    assert {pin for pin in xdplimit.pins() if "limits/" in pin} == {"eth0/limits/b"}
    assert xdplimit.json("stats eth0")["limits"][0]["passed"] == 10


def test_two_hundred_changes_lose_nothing_and_grant_nothing(link, xdplimit, udp):
    banned = "192.0.2.12"
    link.add_client_address(f"{banned}/24")

    def policy(n):
        others = [LIMIT % (f"other{n % 7}-{i}", 1000 + n) for i in range(n % 3)]
        others.insert(n % 2, "{name: kept, match: {except: free}, rate: 1/hour, burst: 10}")
        groups = [f"free: {{addresses: {link.b}}}", f"spare: {{addresses: 198.51.100.{n}}}"]
        return (f"max-sources: 1000\ngroups: {{{groups[n % 2]}, {groups[1 - n % 2]}}}\n"
                + limits(*others))

    xdplimit.attach(policy(0))
    xdplimit.run("ban eth0", banned, "--for 1h")
    assert udp.passes(20) == 10
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        flood = pool.submit(udp.offer, dict.fromkeys([link.a, link.b, banned], 500), 240, stop)
        try:
            assert all("updated" in xdplimit.attach(policy(n)).stdout for n in range(1, 201))
        finally:
            stop.set()

    sent = flood.result()
    assert udp.received() == {link.b: sent[link.b]}
    stats = xdplimit.json("stats eth0")
    assert (stats["packets"], stats["banned"]) == (20 + sent.total(), sent[banned])


@pytest.mark.parametrize("policy, cause", [
    ("limits: [{name: a, rat: 1/s}]", 'policy.yaml:1:20: unknown key "rat"'),
    ("groups: {a: {files: missing.txt}}", "missing.txt: No such file"),
    ("limits: [{name: a, rate: 1/s, action: {redirect: eth9}}]", "no interface eth9"),
    ("limits: [{name: a, rate: 1MB/s, burst: 100}]", "could never pass a full frame"),
    ("max-sources: 64M\n" + limits(*(
        f"{{name: a{i}, algorithm: sliding-window, slices: 60, rate: 1/s}}" for i in range(16))),
     "lower max-sources"),
])
def test_a_policy_that_cannot_run_changes_nothing(xdplimit, udp, policy, cause):
    xdplimit.attach(limits(LIMIT % ("a", 9000)))
    assert cause in xdplimit.refuses("attach eth0 -c", xdplimit.policy_file(policy))
    assert udp.passes(20) == 10


def test_a_file_and_limit_flags_do_not_mix(xdplimit):
    assert "not both" in xdplimit.refuses("attach eth0 --rate 1/s -c", xdplimit.policy_file("{}"),
                                          status=2)


def test_deny_spares_the_private_ranges_of_a_file(link, xdplimit, udp):
    link.add_server_address("10.1.1.2/24")
    link.add_client_address("10.1.1.1/24")
    (link.server.dir / "bad.txt").write_text("10.0.0.0/8\n192.0.2.0/24\n")
    done = xdplimit.attach("groups: {bad: {files: bad.txt}}\ndeny: bad")
    assert "10.0.0.0/8" in done.stderr
    assert (udp.passes(5), udp.passes(5, "10.1.1.1")) == (0, 5)
    assert xdplimit.json("stats eth0")["denied"] == 5


def test_a_changed_list_is_a_change_and_a_bare_attach_keeps_the_old(link, xdplimit, udp):
    bad, policy = link.server.dir / "bad.txt", "groups: {bad: {files: bad.txt}}\ndeny: bad"
    bad.write_text(link.a)
    xdplimit.attach(policy)
    assert "unchanged" in xdplimit.attach(policy).stdout
    bad.write_text(link.b)
    assert "updated" in xdplimit.run("attach eth0 --mode generic").stdout
    assert (udp.passes(5, link.a), udp.passes(5, link.b)) == (0, 5)
    assert "updated" in xdplimit.attach(policy).stdout
    assert (udp.passes(5, link.a), udp.passes(5, link.b)) == (5, 0)


def test_the_per_and_allow_flags(link, xdplimit, udp):
    link.add_client_address("192.0.2.12/24")
    xdplimit.run("attach eth0 --ports 9000 --rate 1/hour --burst 10 --per all --allow", link.b)
    assert [udp.passes(6, source) for source in (link.a, "192.0.2.12", link.b)] == [6, 4, 6]


def test_denying_ones_own_ssh_session_draws_a_warning(link, xdplimit):
    env = {"SSH_CONNECTION": f"{link.a} 50000 {link.address} 22"}
    policy = f"groups: {{me: {{addresses: {link.a}}}}}\ndeny: me\n"
    assert "holds your SSH session" in xdplimit.attach(policy, env=env).stderr
    assert xdplimit.attach(policy + "allow: me", env=env).stderr == ""
