"""A slow application behind real web servers, under floods that no limit names."""

import json
import re
import signal
import threading
import time

import pytest

from harness import ROOT, Nginx, Service, origin, proxies, swarm, wait_until
from harness.prometheus import scrape
from harness.web import GATE, Client, document_root, gated_nginx

WORKERS, PAGE_S = 3, 0.12
CAPACITY = WORKERS / PAGE_S
HONEST = "old", "new", "machine"
SITE = f"""location / {{ proxy_pass http://127.0.0.1:{origin.PORT}; }}
           location /lib/ {{ return 200; }}"""
POLICY = f"""adaptive: {{}}
events: {{}}
metrics: {{listen: 127.0.0.1:9464}}
gate: {{listen: {GATE}, spoe: {proxies.SPOE}, challenge: {{difficulty: 8}}}}
"""


class SlowHandler(origin.Handler):
    """It has few workers, and a diff takes five times as long as a page."""

    def do_GET(self):
        if not self.path.startswith("/lib/"):
            with self.server.workers:
                time.sleep(PAGE_S * (5 if "do=diff" in self.path else 1))
        self.answer(200, "the site")


@pytest.fixture
def application(link):
    swarm.route(link)
    server = origin.Origin(link.server)
    server.RequestHandlerClass, server.workers = SlowHandler, threading.Semaphore(WORKERS)
    return server


def start_nginx(link):
    return Nginx(link.server, http=f"xdplimit {GATE}; error_log /dev/null;", server=SITE)


class Flood:
    """Honest clients for 3 s, and then a flood as well."""

    def __init__(self, link, kind):
        self.began = time.monotonic() + 3
        span = dict(began=self.began, ends=self.began + 6)
        self.honest = swarm.start(link, "honest", per_s=0.35 * CAPACITY, **span)
        self.bots = swarm.start(link, "flood", kind=kind, per_s=4 * CAPACITY, **span)

    def served(self, *groups):
        """The share of each, from 3 s into the flood. It waits for the end."""
        records = self.honest()
        return [swarm.share_served(records, who, self.began + 3, float("inf")) for who in groups]


def wait_for_strain(service):
    wait_until(lambda: "the origin is strained" in service.log.read_text(), "it is strained")


def test_what_init_prints_keeps_the_site_up_under_a_swarm(link, xdplimit, application):
    start_nginx(link)
    printed = xdplimit.run("init eth0")
    assert f"'xdplimit {GATE};'" in printed.stdout and f"'xdplimit {GATE};'" in printed.stderr
    service = Service(xdplimit, printed.stdout)
    flood = Flood(link, "queries")
    wait_for_strain(service)
    wait_until(lambda: "the origin is strained" in (done := xdplimit.run(
        "status eth0 --check", check=False)).stdout and done.returncode, "health says so")
    wait_until(lambda: [row["key"] for row in xdplimit.json("top eth0 --by requests")["rows"]][:1]
               == ["others"], "top shows the swarm above the crawler")
    visitors, machines = flood.served(["old", "new"], ["machine"])
    assert visitors >= 0.9 and machines in (1, None)


@pytest.mark.parametrize("kind", ["solving-costly", "shared-passes"])
def test_passes_do_not_buy_the_origin(link, xdplimit, application, kind):
    start_nginx(link)
    service = Service(xdplimit, POLICY)
    flood = Flood(link, kind)
    wait_for_strain(service)
    # Those that wait are asked about again, and the regulars are still known.
    service.reload(POLICY + "limits: [{name: a, match: {ports: 9}, rate: 1/s}]")
    old, everyone = flood.served(["old"], HONEST)
    assert old == 1 and everyone >= 0.85
    metrics = scrape(link.server)
    assert metrics["origin_strained"] == 1 and metrics["origin_shed_total"] > 100
    assert CAPACITY / 3 < metrics["origin_capacity_per_second"] < 2 * CAPACITY
    assert metrics["gate_unchecked_total"] == 0
    events = [json.loads(line) for line in service.out.read_text().splitlines()]
    assert [it["state"] for it in events if it["event"] == "origin"] == ["strained"]


def check_that_a_swarm_is_shed_and_a_regular_is_not(link, service):
    regular = Client(link.client, link.a, link.address)
    assert regular.admitted(10, "/doku.php?id=page1") == 10
    began = time.monotonic() + 1
    swarm.start(link, "flood", kind="swarm", per_s=4 * CAPACITY, began=began, ends=began + 60)
    wait_for_strain(service)
    wait_until(lambda: (it := scrape(link.server))["origin_in_flight"] < 3 * WORKERS
               and it['gate_answers_total{answer="challenge"}'] > 100, "its queue is short")
    assert regular.admitted(5, "/doku.php?id=page1") == 5


def test_haproxy_holds_requests_too(link, xdplimit, application):
    service = Service(xdplimit, POLICY)
    proxies.haproxy(link.server, "")
    check_that_a_swarm_is_shed_and_a_regular_is_not(link, service)


def test_behind_caddy_it_learns_from_the_log(link, xdplimit, application):
    log = link.server.dir / "access.json"
    log.touch()
    service = Service(xdplimit, POLICY + f"watch: {{log: {log}, format: caddy}}")
    proxies.caddy(link.server, f"""log {{
            output file {log}
        }}
        reverse_proxy 127.0.0.1:{origin.PORT}""")
    check_that_a_swarm_is_shed_and_a_regular_is_not(link, service)


def test_a_share_goes_first_and_needs_no_pass(link, xdplimit, application):
    start_nginx(link)
    service = Service(xdplimit, POLICY + """limits:
        - {name: site, at: gate, per: all, rate: 10k/s, shares: [
           {name: checkout, match: {path: /checkout}, guarantee: 100/s},
           {name: rest, guarantee: 1k/s}]}""")
    began = time.monotonic()
    swarm.start(link, "flood", kind="swarm", per_s=4 * CAPACITY, began=began, ends=began + 60)
    wait_for_strain(service)
    assert [Client(link.client, f"100.64.1.{n}", link.address).ask("/checkout").status
            for n in range(1, 9)] == [200] * 8
    # The share that takes the rest is the flood's, and spares nobody the challenge.
    assert scrape(link.server)['gate_answers_total{answer="challenge"}'] > 50


def test_backpressure_leaves_the_origin_to_the_gate(link, xdplimit, application):
    start_nginx(link)
    service = Service(xdplimit, POLICY + """limits: [{name: site, at: gate, per: all, rate: 10k/s}]
watch: {backpressure: {limit: site, latency: 150ms, floor: 1%}}""")
    flood = Flood(link, "swarm")
    wait_for_strain(service)
    assert flood.served(["old"]) == [1]
    assert scrape(link.server)['backpressure_ratio{limit="site"}'] == 1


def test_held_requests_pass_when_the_service_dies(link, xdplimit, application):
    start_nginx(link)
    service = Service(xdplimit, POLICY)
    application.workers = threading.Semaphore(0)
    statuses = swarm.start(link, "linger", target="/poll", count=300, began=0, ends=0)
    wait_until(lambda: scrape(link.server)["origin_waiting"], "some are held")
    service.stop(signal.SIGKILL)
    application.workers.release(300)
    assert statuses() == [200] * 300


def test_website_yaml_serves_a_large_page_to_any_phone(link, xdplimit):
    gated_nginx(link.server)
    (document_root(link.server) / "a.png").touch()
    Service(xdplimit, (ROOT / "examples/website.yaml").read_text().replace(
        "lists/", f"{ROOT}/examples/lists/"))
    urls = link.client.dir / "urls"
    urls.write_text("".join(f"http://{link.address}/{n}.png\n" for n in range(1000)))
    out = link.client.run("h2load --h1 -n 3000 -c 6 -H 'User-Agent: Android; CUBOT X30' -i",
                          urls).stdout
    assert re.search(r"status codes: 3000 2xx", out), out
    assert xdplimit.json("bans eth0")["bans"] == []


def test_init_leaves_the_gate_out_where_nothing_could_ask(link, xdplimit):
    assert "gate" not in xdplimit.run("init eth0").stdout
    listener = link.server.socket()
    listener.bind(("", 80))
    listener.listen()
    assert "\n# gate: " in xdplimit.run("init eth0").stdout
