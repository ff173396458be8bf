"""Whatever the policy asks for and is not happening is named, with its remedy."""

import signal
import time

import pytest

from harness import Link, Service, Tcp, Udp, Xdplimit, wait_until
from harness.prometheus import scrape

PENALTY = "penalty: {after: 5, within: 1s, ban: 1m}"
TRAP = "{name: trap, match: {path: /trap}, rate: 0/s, penalty: {ban: 10m}}"


def is_foreseen(xdplimit, policy, cause, *args, interface="eth0"):
    """`attach` warns, in a dry run too, and `status --check` fails with the same words."""
    file = xdplimit.policy_file(policy)
    said = [xdplimit.run("attach", interface, "-c", file, *args, dry).stderr
            for dry in ("--dry-run", "")]
    assert xdplimit.run("status", interface).returncode == 0
    return all(cause in text for text in (*said, xdplimit.faults(interface)))


def test_check_fails_unless_something_is_attached(xdplimit):
    assert xdplimit.run("status --check", check=False).returncode == 1
    assert "not attached" in xdplimit.faults()
    xdplimit.run("attach eth0")
    assert "healthy" in xdplimit.run("status --check").stdout


@pytest.mark.parametrize("policy, lost", [
    ("metrics: {listen: 127.0.0.1:9464}", "serves the metrics"),
    ("events: {}", "writes the event log"),
    ("responder: {listen: 127.0.0.1:8429}", "diverted clients time out"),
    (f"watch: {{log: /etc/hostname, rules: {TRAP}}}", "watches the access log"),
    ("limits: {name: q, algorithm: leaky-bucket, rate: 9/s, queue: 5}", "holds its queue")])
def test_a_service_that_is_missing_or_killed(xdplimit, policy, lost):
    assert is_foreseen(xdplimit, policy, lost)
    service = Service(xdplimit, policy)
    assert xdplimit.faults() == ""
    service.stop(signal.SIGKILL)
    assert "systemctl start xdplimit@eth0" in xdplimit.faults()


def test_a_service_that_is_stopped(xdplimit):
    service = Service(xdplimit, "events: {}")
    service.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "stopped or stuck" in xdplimit.faults(), "it is missed")
    assert "does not answer" in xdplimit.refuses("reload eth0")
    service.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not xdplimit.faults(), "it is back")


def test_a_service_that_cannot_start_after_an_attach(link, xdplimit):
    Service(xdplimit, "limits: []")
    taken = Tcp(link, 9464).listen("127.0.0.1")
    xdplimit.attach("metrics: {listen: 127.0.0.1:9464}")
    wait_until(lambda: "cannot listen" in xdplimit.faults(), "it is named")
    taken.close()
    wait_until(lambda: not xdplimit.faults(), "it starts")


def test_a_bridge_that_bridges(lab, link, xdplimit):
    Link(link.server, lab.host(), name="eth1", subnet="198.51.100")
    link.server.run("ip link add br0 up type bridge")
    link.server.run("ip link set eth0 master br0")
    xdplimit.run("attach br0")
    assert xdplimit.faults("br0") == ""
    link.server.run("ip link set eth1 master br0")
    assert is_foreseen(xdplimit, "limits: []", "attach to the port", interface="br0")


def test_a_redirect_that_cannot_transmit(lab, link, xdplimit):
    peer = Link(link.server, lab.host(), name="eth1", subnet="198.51.100")
    policy = "limits: {name: a, rate: 0/s, action: {redirect: eth1}}"
    assert is_foreseen(xdplimit, policy, "eth1 cannot transmit")
    Xdplimit(peer.client).run("attach eth1")
    assert xdplimit.faults() == ""
    link.server.run("ip link set eth1 down")
    assert "bring it up" in xdplimit.faults()
    peer.recreate()
    assert "eth1 has been recreated; run 'xdplimit attach eth0'" in xdplimit.faults()


def test_a_divert_with_no_listener(link, xdplimit):
    policy = "limits: {name: a, count: connections, rate: 0/s, action: {divert: 8429}}"
    assert is_foreseen(xdplimit, policy, "nothing listens on port 8429")
    Tcp(link, 8429).listen()
    assert xdplimit.faults() == ""


def test_a_penalty_that_waits_for_handshakes_on_udp(link, xdplimit):
    Udp(link, 53)
    policy = f"limits: {{name: a, match: {{ports: 53}}, rate: 5/s, {PENALTY}}}"
    assert is_foreseen(xdplimit, policy, "can never fire")
    xdplimit.attach(policy.replace("ban: 1m", "ban: 1m, trust: any"))
    assert xdplimit.faults() == ""


@pytest.mark.parametrize("rest, cause", [
    (f"count: connections, rate: 5/s, {PENALTY}", "can never fire"),
    ("count: open-connections, max: 5", "counts no open connection")])
def test_handshakes_that_are_forwarded(link, xdplimit, rest, cause):
    link.server.run("sysctl -w net.ipv4.ip_forward=1")
    assert is_foreseen(xdplimit, f"limits: {{name: a, match: {{ports: 80}}, {rest}}}", cause)
    Tcp(link).listen()
    assert xdplimit.faults() == ""


def test_generic_mode_warns_that_it_turns_offloads_off(link, xdplimit):
    link.server.run("ethtool -K eth0 gro on")
    assert "turns off its GRO" in xdplimit.run("attach eth0 --mode generic").stderr
    assert xdplimit.run("attach eth0 --observe").stderr == ""


def lines(client, count=1, path="/trap"):
    """They get their time when they are written, which is long after they are collected."""
    return "".join(f'{client} - - [NOW] "GET {path} HTTP/1.1" 200 5 "-" "agent {n}"\n'
                   for n in range(count))


@pytest.mark.parametrize("text, cause, banned", [
    ('{"remote_addr": "203.0.113.1"}\n', "can read none", 0),
    (lines("192.0.2.1"), "this host's own address", 0),
    (lines("172.17.0.2"), "may be a proxy's", 1),
    (lines("203.0.113.1", 50, "/") + lines("203.0.113.1"), "like a proxy", 1)],
    ids=["format", "own address", "private", "crowd"])
def test_a_watcher_that_is_not_doing_its_job(link, xdplimit, text, cause, banned):
    (log := link.server.dir / "access.log").touch()
    Service(xdplimit, f"metrics: {{listen: 127.0.0.1:9464}}\nwatch: {{log: {log}, rules: {TRAP}}}")
    assert xdplimit.faults() == "" and scrape(link.server)["healthy"] == 1
    log.write_text(text.replace("NOW", time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime())))
    wait_until(lambda: cause in xdplimit.faults(), "it is named")
    wait_until(lambda: len(xdplimit.json("bans eth0")["bans"]) >= banned, "it has banned")
    metrics = scrape(link.server)
    assert (metrics["healthy"], metrics['faults{check="watch"}']) == (0, 1)
    assert len(xdplimit.json("bans eth0")["bans"]) == banned


@pytest.mark.parametrize("name, cause", [("*.log", "not as a pattern"), ("a.log", "waiting")])
def test_a_watcher_with_no_file(link, xdplimit, name, cause):
    Service(xdplimit, f"watch: {{log: '{link.server.dir}/{name}', rules: {TRAP}}}")
    assert cause in xdplimit.faults()
    (link.server.dir / name).touch()
    wait_until(lambda: not xdplimit.faults(), "it reads")
