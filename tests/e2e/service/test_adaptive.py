"""`why` on an interface, its live limits, and the service that sets them."""

import json
import re
import signal
import subprocess
import time

import pytest

from harness import BUILD, Nginx, Service, Tcp, wait_until

FORGED = "--random --sources 16777216"
SYNS, JUNK = f"--syn --port 80 {FORGED}", f"--port 9000 {FORGED}"


@pytest.fixture
def flood(link):
    """Starts one, for half a minute at most. Answers to it go nowhere."""
    link.server.run("ip route add default via", link.a)

    def start(kind, rate=6000):
        sender = link.client.start(BUILD / "tests/e2e/flood", "eth0 --seconds 30 --rate", rate,
                                   kind, stdout=subprocess.DEVNULL)
        wait_until(lambda: f"pid={sender.pid}," in link.client.run("ss --packet -ap").stdout,
                   "the flood has its socket")
        return sender
    return start


def live_limits(xdplimit):
    return xdplimit.json("status eth0")["adaptive"]


def refused_live(xdplimit):
    return sum(limit["refused"] for limit in live_limits(xdplimit))


def test_why_names_a_flood_and_applies_its_limit_to_the_same_program(xdplimit, flood):
    xdplimit.run("attach eth0")
    hook, policy = xdplimit.hook(), xdplimit.run("show eth0").stdout
    assert xdplimit.json("why eth0")["attacks"] == []
    flood(JUNK)
    [attack] = xdplimit.json("why eth0")["attacks"]
    assert attack["description"].startswith("udp packets to 192.0.2.1 port 9000 from 10.0.0.0/8")
    assert live_limits(xdplimit) == []

    assert "applied as adaptive:1" in xdplimit.run("why eth0 --apply --for 4s").stderr
    wait_until(lambda: live_limits(xdplimit)[0]["refused"] > 1000, "it refuses")
    assert "adaptive:1: udp packets" in xdplimit.run("status eth0").stdout
    assert "adaptive:1: udp packets" in xdplimit.run("top eth0").stdout
    assert "\nadaptive:1 " in xdplimit.run("stats eth0").stdout
    [counted] = xdplimit.json("stats eth0")["live_limits"]
    assert counted["name"] == "adaptive:1" and counted["over"] > 1000
    assert (xdplimit.hook(), xdplimit.run("show eth0").stdout) == (hook, policy)
    wait_until(lambda: live_limits(xdplimit) == [], "it expires")
    wait_until(lambda: (rates := xdplimit.json("top eth0")["rates"])["passed"]
               and rates["refused"] == 0, "the whole flood passes")


def test_an_applied_limit_outlasts_a_change_of_policy_until_it_is_withdrawn(xdplimit, flood):
    xdplimit.run("attach eth0")
    flood(SYNS)
    assert "cannot verify" in xdplimit.run("why eth0 --apply").stderr
    xdplimit.run("why eth0 --apply")
    xdplimit.attach("limits: [{name: a, match: {ports: 1}, rate: 1/s}]")
    [limit] = live_limits(xdplimit)
    assert limit["manual"] and limit["action"] == "drop" and limit["expires_in_ms"] > 500000
    assert xdplimit.json("why eth0 --withdraw") == {"changed": True, "withdrawn": 1}
    assert live_limits(xdplimit) == []


def test_the_service_stops_a_forged_flood_and_real_clients_get_in(xdplimit, link, flood):
    link.fill_in_checksums()
    link.client.run("ethtool --offload eth0 gro on")
    link.server.run("ethtool --offload eth0 tx off")
    Nginx(link.server)
    service = Service(xdplimit, "adaptive: {}\nevents:\nmetrics: {listen: 127.0.0.1:9464}")
    hook = xdplimit.hook()
    flood(SYNS)
    wait_until(lambda: refused_live(xdplimit), "it is limited")
    assert live_limits(xdplimit)[0]["action"] == "verify" and xdplimit.hook() == hook
    found = xdplimit.json("why eth0")
    assert [it["reason"] for it in live_limits(xdplimit) + found["attacks"]] == ["unproven"] * 2
    for command in "status eth0", "why eth0":
        assert "asked to prove its source" in xdplimit.run(command).stdout
    assert len(Tcp(link).open(20)) == 20
    scrape = link.server.run("curl --silent --noproxy '*' http://127.0.0.1:9464/metrics").stdout
    assert re.search(r'^xdplimit_adaptive_active{.*"adaptive:1"} 1$', scrape, re.M)
    assert re.search(r'^xdplimit_adaptive_packets_total{.*"adaptive:1"} [1-9]', scrape, re.M)
    wait_until(lambda: '"limit":"adaptive:1"' in service.out.read_text(), "a refusal is logged")
    [began] = [event for event in map(json.loads, service.out.read_text().splitlines())
               if event["event"] == "adaptive_began"]
    assert began["description"].startswith("tcp syn packets to 192.0.2.1 port 80")
    assert xdplimit.faults() == ""


def test_a_limit_is_renewed_only_by_a_living_service_while_its_flood_lasts(xdplimit, flood):
    def left_ms():
        return [limit["expires_in_ms"] for limit in live_limits(xdplimit)]

    service = Service(xdplimit, "adaptive: {}")
    first = flood(SYNS)
    wait_until(left_ms, "it is limited")
    flood(JUNK)
    wait_until(lambda: len(left_ms()) == 2, "both are limited")
    first.kill()
    time.sleep(5)
    wait_until(lambda: left_ms()[0] < 12000, "the first runs down")
    wait_until(lambda: left_ms()[1] > 18000, "the second is renewed")
    assert left_ms()[0] < 10000
    service.stop(signal.SIGKILL)
    wait_until(lambda: left_ms()[1] < 17000, "the second runs down")
    assert "none is limited" in xdplimit.faults()


def test_a_flood_is_not_learned(xdplimit, flood):
    Service(xdplimit, "adaptive: {observe: true}")
    flood(f"--query --port 53 {FORGED}", 100)
    wait_until(lambda: xdplimit.json("why eth0")["usual_per_second"], "it has a baseline")
    flood(JUNK)
    wait_until(lambda: refused_live(xdplimit) > 15000, "it goes on")
    found = xdplimit.json("why eth0")
    assert found["usual_per_second"] < 130 and len(found["attacks"]) == 1
    assert live_limits(xdplimit)[0]["observe"] and xdplimit.json("stats eth0")["refused"] == 0


def test_junk_that_grows_in_stages_does_not_become_usual(xdplimit, flood):
    Service(xdplimit, "adaptive: {}")
    flood(JUNK, 150)
    wait_until(lambda: xdplimit.json("why eth0")["usual_per_second"], "it has a baseline")
    flood(JUNK, 2000)
    wait_until(lambda: live_limits(xdplimit), "it is limited")


@pytest.mark.parametrize("kind", [JUNK, "--port 9000 --source 198.51.100.7"],
                         ids=["no baseline", "a one-way stream"])
def test_what_may_be_honest_is_reported_and_not_limited(xdplimit, link, flood, kind):
    link.server.start("python3 -c", "'import socket, time; s = socket.socket(type=2); "
                      "s.bind((\"\", 9000)); time.sleep(60)'")
    wait_until(lambda: ":9000" in link.server.run("ss -lun").stdout, "it listens")
    sender = kind == JUNK and flood(kind)
    service = Service(xdplimit, "adaptive: {}")
    if not sender:
        wait_until(lambda: xdplimit.json("why eth0")["usual_per_second"] == 0, "it has a baseline")
        flood(kind)
    wait_until(lambda: xdplimit.json("status eth0")["surge"], "it is reported")
    assert "surge, not limited for lack of evidence" in xdplimit.run("status eth0").stdout
    assert "port 9000" in service.log.read_text()
    assert live_limits(xdplimit) == [] and xdplimit.faults() == ""
    assert all(attack["reason"] is None and attack["may_refuse_clients"]
               for attack in xdplimit.json("why eth0")["attacks"])
    assert xdplimit.json("stats eth0")["refused"] == 0


def test_an_allowed_source_is_no_flood(xdplimit, flood):
    xdplimit.attach("groups: {a: {addresses: [10.0.0.0/8]}}\nallow: a")
    flood(JUNK)
    assert xdplimit.json("why eth0")["attacks"] == []
    assert xdplimit.json("stats eth0")["reasons"]["allowed"] > 1000


def test_top_ranks_by_each_field(xdplimit, flood):
    xdplimit.attach("limits: [{name: a, match: {ports: 80}, per: all, rate: 0/s}]")
    flood("--syn --port 80 --source 198.51.100.7", 4000)
    flood("--reflected " + FORGED, 1000)
    for key, first in [("prefix", "198.51.100.0/24"), ("port", "tcp/80"), ("length", "40"),
                       ("destination", "192.0.2.1"), ("source-port", "udp(/53|/123)?")]:
        row = xdplimit.json("top eth0 --by", key)["rows"][0]
        assert re.fullmatch(first, row["key"])
        assert (row["rates"]["refused"] > 1000) == (key != "source-port")


def comments(path):
    fields = subprocess.run(["tshark", "-r", path, "-Tfields", "-eframe.comment", "-eip.ttl"],
                            text=True, capture_output=True, check=True)
    return fields.stdout.splitlines()


def test_a_capture_has_the_verdicts_at_a_bounded_rate(xdplimit, link, flood):
    xdplimit.attach("limits: [{name: a, match: {ports: 80}, per: all, rate: 0/s, action: reset}]")
    flood(SYNS, 200)
    flood(JUNK)
    path = link.server.dir / "out.pcapng"
    xdplimit.run("capture eth0 --for 1s -w", path)
    assert set(comments(path)) == {"passed: unmatched\t249", "refused: limited by a\t249"}
    assert len(comments(path)) <= 2100 and path.stat().st_mode & 0o777 == 0o600
    for choice in "--refused", "--limit a":
        xdplimit.run("capture eth0 --for 1s -w", path, choice)
        lines = link.server.run("tcpdump -n -r", path).stdout.splitlines()
        assert len(lines) > 50 and all("192.0.2.1.80: Flags [S]" in line for line in lines)
    assert "no limit named" in xdplimit.refuses("capture eth0 --limit b -w", path)
    for bad in "/no/such", "/dev/full":
        assert "cannot write" in xdplimit.refuses("capture eth0 -w", bad)


def test_one_capture_runs_at_a_time_and_a_killed_one_leaves_nothing(xdplimit, link):
    xdplimit.run("attach eth0")
    first = xdplimit.start("capture eth0 -w /dev/null")
    assert "capturing" in first.stderr.readline()
    path = link.server.dir / "out.pcapng"
    assert "another capture" in xdplimit.refuses("capture eth0 -w", path) and not path.exists()
    first.kill()
    wait_until(lambda: not xdplimit.run("capture eth0 --for 1ms -w", path, check=False).returncode,
               "another can start")


def test_init_describes_the_host_and_spares_its_user(xdplimit, link):
    link.server.start("python3 -c", "'import socket, time; s = [socket.create_server(a) for a in "
                      "[(\"\", 80), (\"\", 2222), (\"127.0.0.1\", 5432)]]; "
                      "u = [socket.socket(type=2) for _ in range(2)]; u[0].bind((\"\", 53)); "
                      "u[1].bind((\"\", 51820)); time.sleep(60)'")
    wait_until(lambda: ":51820" in link.server.run("ss -lun").stdout, "it listens")
    session = {"SSH_CONNECTION": f"{link.a} 50000 {link.address} 2222"}
    for forwards, names in (0, []), (1, ["forwarded"]):
        link.server.run(f"sysctl --quiet net.ipv4.ip_forward={forwards}")
        text = xdplimit.run("init eth0", env=session).stdout
        assert xdplimit.run("check", xdplimit.policy_file(text)).stderr == ""
        assert "SSH" not in xdplimit.attach(text, env=session).stderr
        assert [limit["name"] for limit in xdplimit.json("status eth0")["limits"]] == [
            "connections", "queries", "datagrams", *names, "ping"]
    assert "tcp, ports: [80] }" in text and "udp, ports: [51820]," in text
    assert "[1-21, 23-2221, 2223-65535]" in text and f'["{link.a}"]' in text
    assert "adaptive: {}" in xdplimit.run("show eth0").stdout


def test_why_names_a_limit_of_the_policy_that_holds_the_flood(link, xdplimit, flood):
    xdplimit.run("attach eth0 --ports 9000 --rate 100/s")
    assert "Meanwhile" not in xdplimit.run("why eth0").stdout
    flood("--port 9000", rate=2000)
    assert re.search(r"^# Meanwhile the policy's limit default refused \d{3}",
                     xdplimit.run("why eth0").stdout, re.M)
