"""The metrics service: what it reports, its worker, its clients, and changes to its address."""

import contextlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import ROOT, Link, Service, Xdplimit, wait_until
from harness.lab import run
from harness.prometheus import Prometheus, connect, get, response, scrape

ALERTS = ROOT / "packaging/prometheus-alerts.yml"
DASHBOARD = ROOT / "packaging/grafana-dashboard.json"
MAX_CONNECTIONS = 128
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"

ORIGIN = "adaptive: {}\ngate: {listen: 127.0.0.1:8430}\n"
LIMITS = """
max-sources: 1000
groups: {vip: {addresses: [198.51.100.1]}}
limits:
  - name: a
    match: {ports: 9000}
    rate: 36/hour
    burst: 10
    tiers: {vip: {rate: 30/min, burst: 70}}
    penalty: {after: 5, within: 1h, ban: 1h, trust: any}
  - {name: w, match: {ports: 9001}, algorithm: fixed-window, rate: 50/10s}
  - name: s
    match: {ports: 9002}
    per: all
    rate: 100/s
    shares: [{name: first, match: {group: vip}, guarantee: 60/s}, {name: rest}]
"""


def policy(listen="127.0.0.1:9464"):
    return LIMITS + f"metrics: {{listen: '{listen}'}}\n"


@pytest.fixture
def server(link):
    return link.server


@pytest.fixture
def service(xdplimit):
    """Once it has answered a scrape, its worker has given up privilege."""
    service = Service(xdplimit, policy())
    scrape(xdplimit.host)
    return service


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.split() for key, value in (line.split(":", 1) for line in lines)}


def descriptors(pid):
    return list(Path(f"/proc/{pid}/fd").iterdir())


def promtool_accepts(text):
    done = subprocess.run(["promtool", "check", "metrics"], input=text, text=True,
                          capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_prometheus_counts_the_packets_sent_and_runs_the_dashboard(server, xdplimit, udp):
    service = Service(xdplimit, policy() + ORIGIN)
    prometheus = Prometheus(server)
    assert udp.passes(13) == 10
    wait_until(lambda: prometheus.query("sum(xdplimit_packets_total)") == [13], "it has scraped")
    assert prometheus.query('sum(xdplimit_packets_total{verdict="refused"})') == [3]

    queries = [re.sub(r"\$\w+", ".*", target["expr"].replace("$__rate_interval", "1m"))
               for panel in json.loads(DASHBOARD.read_text())["panels"]
               for target in panel["targets"]]
    service.xdplimit.run("group add eth0 vip 203.0.113.1")
    wait_until(lambda: all(map(prometheus.query, queries)), "every panel has data")


def test_a_scrape_reports_traffic_rates_tables_and_bans(link, server, xdplimit, service, udp):
    assert udp.passes(17) == 10
    xdplimit.run("ban eth0 203.0.113.0/24 --for 1h")
    xdplimit.run("ban eth0 2001:db8::7 --for 1h")
    xdplimit.run("group add eth0 vip 198.51.100.2")
    xdplimit.run("set eth0 s --rate 250/s --burst 300")
    expected = {
        'packets_total{verdict="passed",reason="admitted"}': 10,
        'packets_total{verdict="refused",reason="limited"}': 5,
        'packets_total{verdict="refused",reason="banned"}': 2,
        'packets_total{verdict="queued",reason="queued"}': 0,
        'bytes_total{verdict="refused",reason="limited"}': 5 * 64,
        'limit_packets_total{limit="a",verdict="refused"}': 5,
        'limit_bytes_total{limit="a",verdict="passed"}': 10 * 64,
        'limit_rate_per_second{limit="a",unit="packets"}': 0.01,
        'limit_rate_per_second{limit="a",tier="vip",unit="packets"}': 0.5,
        'limit_rate_per_second{limit="w",unit="packets"}': 5,
        'limit_rate_per_second{limit="s",unit="packets"}': 250,
        'limit_rate_per_second{limit="s",share="first",unit="packets"}': 60,
        'limit_rate_per_second{limit="s",share="rest",unit="packets"}': 0,
        'limit_burst{limit="a",tier="vip",unit="packets"}': 70,
        'limit_burst{limit="w",unit="packets"}': None,
        'table_slots{limit="a"}': xdplimit.json("status eth0")["limits"][0]["table"]["slots"],
        'table_used_slots{limit="a"}': 1,
        'table_lost_slots_total{limit="a"}': 0,
        'penalties_total{limit="a"}': 1,
        'bans{origin="manual"}': 2,
        'bans{origin="penalty"}': 1,
        'group_live_members{group="vip",origin="manual"}': 1,
        'group_live_members{group="vip",origin="penalty"}': 0,
        "change_unconfirmed": 0,
    }
    found = scrape(server)
    assert {series: found.get(series) for series in expected} == expected
    assert not re.search(r"192\.0\.2|203\.0\.113|198\.51|2001:", "".join(found))

    xdplimit.run("unban eth0", link.a)
    assert scrape(server)['bans{origin="penalty"}'] == 0


def test_bans_are_counted_in_steps_until_they_expire(server, xdplimit, service):
    many = server.dir / "many.txt"
    many.write_text("".join(f"198.18.{n >> 7}.{n % 128 * 2}\n" for n in range(20000)))
    xdplimit.run("ban eth0 --for 1h --from", many)
    xdplimit.run("ban eth0 203.0.113.1 --for 1s")
    wait_until(lambda: scrape(server)['bans{origin="manual"}'] == 20000, "the short ban ends")


def test_a_change_that_awaits_confirmation_shows(server, xdplimit, service):
    xdplimit.attach(policy().replace("burst: 10", "burst: 11"), "--confirm 60s")
    wait_until(lambda: scrape(server)["change_unconfirmed"] == 1, "the change shows")
    xdplimit.run("confirm eth0")
    wait_until(lambda: scrape(server)["change_unconfirmed"] == 0, "the confirmation shows")


def test_promtool_accepts_the_metrics_and_all_that_are_named_exist(link, server, xdplimit):
    Link(link.server, link.client, "eth1", "198.51.100")
    Service(xdplimit, LIMITS.replace("groups: {", "groups: {bots: {dns: a.example}, ") + """
  - {name: q, match: {ports: 9003}, algorithm: leaky-bucket, rate: 1/s, queue: 1}
cluster: {name: alone, redis: '127.0.0.1:1'}
notify: {command: 'true'}
""" + ORIGIN + policy().removeprefix(LIMITS))
    text = get(server, "/metrics")[1]
    promtool_accepts(text)
    xdplimit.attach(policy())
    xdplimit.run("attach eth1 --join eth0")
    wait_until(lambda: "ingress=" in get(server, "/metrics")[1], "the join shows")
    joined = get(server, "/metrics")[1]
    promtool_accepts(joined)
    served = set(re.findall(r"^xdplimit_\w+", text + joined, re.MULTILINE))
    for path in ALERTS, DASHBOARD, ROOT / "docs/reference/metrics.md":
        named = set(re.findall(r"xdplimit_\w+", path.read_text()))
        assert named and named <= served, path
    assert named == served, "the manual lists them all"


def test_label_values_are_escaped(lab):
    server, name = lab.host(), 'a"b\\c\udcff'
    Link(server, lab.host())
    server.run("ip link set eth0 down")
    server.run("ip link set eth0 name", Path(name))
    Service(Xdplimit(server), policy(), interface=Path(name))
    text = get(server, "/metrics")[1]
    assert r'xdplimit_change_unconfirmed{interface="a\"b\\c%FF"} 0' in text
    promtool_accepts(text)


def test_alerts_fire_when_they_should_and_only_then():
    run("promtool check rules", ALERTS)
    run("promtool test rules", Path(__file__).with_name("alerts.yml"))


def test_the_worker_has_no_privilege_and_nothing_of_bpf(service):
    pid = service.worker("metrics")
    status = status_of(pid)
    assert status["Uid"] == status["Gid"] == ["65534"] * 4
    assert (status["Groups"], status["NoNewPrivs"]) == ([], ["1"])
    assert [int(status[key][0], 16) for key in ("CapInh", "CapPrm", "CapEff", "CapAmb")] == [0] * 4

    def holds_bpf(pid):
        return ("anon_inode:bpf" in run("ls -l", f"/proc/{pid}/fd", check=False).stdout,
                "anon_inode:bpf" in Path(f"/proc/{pid}/maps").read_text())

    assert holds_bpf(service.process.pid) == (True, True)
    assert holds_bpf(pid) == (False, False)


def test_a_killed_worker_is_replaced_and_no_scrape_is_refused(server, service):
    first = service.worker("metrics")
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: "its worker has ended" in service.log.read_text(), "the host notices")
    assert scrape(server)
    assert service.worker("metrics") != first


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_worker_dies_with_the_host(server, service, number):
    worker = os.pidfd_open(service.worker("metrics"))
    server.lab.callback(os.close, worker)
    service.stop(number)
    assert select.select([worker], [], [], 20)[0]
    wait_until(lambda: not server.listens(9464), "the port is free")


def test_each_request_gets_its_status(server, service):
    def padded(size):
        return b"GET /metrics HTTP/1.1\r\nX: ".ljust(size - 4, b"x") + b"\r\n\r\n"

    for request, status in [
        (b"GET /metrics?x=1 HTTP/1.0\n\n", 200),
        (b"\r\nGET /metrics HTTP/1.1\r\nEmpty:\r\n\r\n", 200),
        (REQUEST * 2, 200),
        (padded(8192), 200),
        (padded(8193), 431),
        (padded(1 << 22), 431),
        (b"GET /metricsx HTTP/1.1\r\n\r\n", 404),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 999999\r\n\r\n" + bytes(999999), 405),
        (b"GET /metrics HTTP/2.0\r\n\r\n", 400),
        (b"GET /metrics\r\n\r\n", 400),
        (b"GET  HTTP/1.1\r\n\r\n", 400),
        (b"GET /\xff HTTP/1.1\r\n\r\n", 400),
        (b"GET /metrics HTTP/1.1\r\nX: \0\r\n\r\n", 400),
        (b"GET /metrics HTTP/1.1\r\nX: a\rY: b\r\n\r\n", 400),
        (b"GET /metrics HTTP/1.1\r\nX: a\r\n folded\r\n\r\n", 400),
        (b"\r\n\r\n", 400),
    ]:
        client = connect(server)
        client.sendall(request)
        assert response(client)[0] == status, request[:60]

    client = connect(server)
    client.sendall(b"HEAD /metrics HTTP/1.1\r\n\r\n")
    client.shutdown(socket.SHUT_WR)
    assert re.fullmatch(rb"HTTP/1.1 200 OK\r\n(.+\r\n)+\r\n", client.makefile("rb").read())


def test_crowds_neither_stall_a_scrape_nor_grow_the_worker(server, service):
    pid = service.worker("metrics")
    own, before_kib = len(descriptors(pid)), int(status_of(pid)["RssAnon"][0])
    for opening in [b"", REQUEST[:-1], b"x" * 20000, REQUEST] * 2:
        crowd = [connect(server) for _ in range(400)]
        for client in crowd:
            with contextlib.suppress(ConnectionError):
                client.sendall(opening)
        assert scrape(server)
        assert len(descriptors(pid)) <= own + MAX_CONNECTIONS
        if not opening:
            assert select.select([crowd[0], crowd[-1]], [], [], 0)[0] == [crowd[0]]
        for client in crowd:
            client.close()
    assert int(status_of(pid)["RssAnon"][0]) < before_kib + 6144
    assert service.worker("metrics") == pid


def test_a_drip_of_bytes_extends_no_deadline(server, service):
    dripping = {connect(server): b"GET /metrics HTTP/1.1\r\nX: ", connect(server): REQUEST}
    for client, opening in dripping.items():
        client.sendall(opening)

    def all_are_dropped():
        time.sleep(0.1)
        for client in list(dripping):
            try:
                client.send(b"x")
            except ConnectionError:
                del dripping[client]
        return not dripping

    wait_until(all_are_dropped, "both are dropped")


def test_one_answer_serves_all_who_wait(server, service):
    def host_writes():
        io = Path(f"/proc/{service.process.pid}/io").read_text()
        return int(re.search(r"wchar: (\d+)", io)[1])

    before = host_writes()
    service.process.send_signal(signal.SIGSTOP)
    crowd = [connect(server) for _ in range(50)]
    for client in crowd:
        client.sendall(REQUEST)
    assert get(server, "/")[0] == 404
    service.process.send_signal(signal.SIGCONT)
    (status, text), = {response(client) for client in crowd}
    assert status == 200 and len(text) <= host_writes() - before < 2 * len(text)


def test_an_address_that_cannot_be_bound_changes_nothing(server, xdplimit):
    busy = server.socket()
    busy.bind(("127.0.0.2", 9464))
    busy.listen()
    for address in "127.0.0.2:9464", "203.0.113.1:9464":
        assert f"metrics: cannot listen on {address}" in xdplimit.refuses(
            "run eth0 -c", xdplimit.policy_file(policy(address)))

    service = Service(xdplimit, policy())
    before = xdplimit.state()
    service.reload(policy("127.0.0.2:9464").replace("burst: 10", "burst: 11"))
    assert "cannot listen on 127.0.0.2:9464" in service.log.read_text()
    assert xdplimit.state() == before
    assert scrape(server)

    xdplimit.attach(policy("127.0.0.2:9464"))
    wait_until(lambda: "trying again" in service.log.read_text(), "the service has tried")
    busy.close()
    wait_until(lambda: "127.0.0.2:9464" in server.run("ss -lnt").stdout, "it has the port")
    assert scrape(server, address="127.0.0.2")


@pytest.mark.parametrize("by_hangup", [True, False])
def test_the_service_follows_the_policy(server, xdplimit, service, by_hangup):
    change = service.reload if by_hangup else xdplimit.attach

    def listeners():
        return server.run("ss --no-header --listening --tcp --numeric").stdout.split()[3::5]

    worker, early = service.worker("metrics"), connect(server)
    change(policy().replace("name: w", "name: renamed"))
    wait_until(lambda: 'table_slots{limit="renamed"}' in scrape(server), "the new name shows")
    early.sendall(REQUEST)
    assert (response(early)[0], service.workers()) == (200, {"metrics": worker})

    for address, shown in ("0.0.0.0:9464", "0.0.0.0:9464"), ("[::]:9465", "*:9465"):
        change(policy(address))
        wait_until(lambda: listeners() == [shown], f"it listens on {address} alone")
        assert scrape(server, port=int(address[-4:]))
    change(LIMITS)
    wait_until(lambda: not listeners() and not service.workers(), "it has stopped")
    change(policy())
    wait_until(listeners, "it is back")
    assert scrape(server)
