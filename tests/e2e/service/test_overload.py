"""The breaker and backpressure, fed by a real nginx."""

import datetime
import json
import re
import signal

import pytest

from harness import Nginx, Service, Tcp, wait_until
from harness.prometheus import response, scrape

POLICY = """
metrics: {listen: 127.0.0.1:9464}
events: {}
limits:
  - {name: site, match: {ports: [80, 81]}, count: connections, per: all, rate: 100000/s}
watch: {log: %s, %s}
"""
TIMED = """log_format timed '$remote_addr - - [$time_local] "$request" $status 0 "-" "-" '
                            '$request_time "-"';"""


class Site:
    """nginx answers /fail with a 500, and /slow after 100 ms."""

    def __init__(self, link, xdplimit, rule, log_format="timed"):
        self.link, self.xdplimit = link, xdplimit
        Tcp(link, 9000).listen("127.0.0.1")
        log = link.server.dir / "site.log"
        Nginx(link.server, http=TIMED, server=f"""
            access_log {log} {log_format};
            error_log /dev/null;
            location / {{ return 200; }}
            location /fail {{ return 500; }}
            location /slow {{
                proxy_pass http://127.0.0.1:9000;
                proxy_read_timeout 100ms;
                error_page 504 = /;
            }}""")
        self.policy = POLICY % (log, rule)
        self.service = Service(xdplimit, self.policy)

    def get(self, path, count):
        """The statuses of those that could connect."""
        clients = Tcp(self.link).open(count)
        for client in clients:
            client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return [response(client)[0] for client in clients]

    def events(self):
        lines = map(json.loads, self.service.out.read_text().splitlines())
        return [event for event in lines if event["event"] in ("breaker", "backpressure")]

    def reach(self, *states, asking=None):
        """Wait until the events tell that history."""
        def reached():
            if asking:
                self.get(asking, 5)
            return len(self.events()) >= len(states)

        wait_until(reached, f"it is {states[-1]}")
        assert tuple(event["state"] for event in self.events()) == states
        # A state is announced before it is applied; a scrape is answered only after both.
        scrape(self.link.server)

    def is_held(self):
        return "held to" in self.xdplimit.run("status eth0", check=False).stdout

    def metric(self, series):
        return scrape(self.link.server)[series]


def test_a_breaker_opens_tries_fails_tries_and_closes(link, xdplimit):
    site = Site(link, xdplimit, "breaker: {limit: site, errors: 50%, cooldown: 5s, trickle: 10/s}")
    assert site.get("/", 10) + site.get("/fail", 10) == [200] * 10 + [500] * 10
    site.reach("open")
    assert site.metric('breaker_state{limit="site",state="open"}') == 1
    assert site.get("/", 5) == []
    assert "breaker open: of 20 requests, 10 failed" in site.service.log.read_text()

    site.reach("open", "half-open")
    opened, tried = (datetime.datetime.fromisoformat(event["time"]) for event in site.events())
    assert (tried - opened).total_seconds() >= 4.99
    site.reach("open", "half-open", "open", asking="/fail")
    site.reach("open", "half-open", "open", "half-open")
    assert site.metric('breaker_openings_total{limit="site"}') == 2
    assert 1 <= len(site.get("/", 100)) < 20
    site.reach("open", "half-open", "open", "half-open", "closed", asking="/")
    assert site.get("/", 100) == [200] * 100
    assert xdplimit.row("eth0/limits/site") == (100000, 100000)


@pytest.fixture
def tripped(link, xdplimit):
    """Slow answers, none of them an error, have opened the breaker for an hour."""
    site = Site(link, xdplimit, "breaker: {limit: site, slow: 50ms, cooldown: 1h}")
    assert site.get("/slow", 20) == [200] * 20
    site.reach("open")
    assert site.is_held() and site.get("/", 1) == []
    return site


def test_the_rate_returns_when_the_service_is_killed(tripped):
    tripped.service.stop(signal.SIGKILL)
    wait_until(lambda: tripped.get("/", 1), "the throttle has lapsed")
    assert tripped.get("/", 100) == [200] * 100


def test_a_clean_stop_releases_the_limit(tripped):
    assert tripped.service.stop() == 0
    assert tripped.get("/", 100) == [200] * 100


def test_a_breaker_stays_open_across_a_reload_until_its_rule_goes(tripped):
    moved = tripped.policy.replace("limits:",
                                   "limits:\n  - {name: a, match: {ports: 9}, rate: 1/s}")
    tripped.service.reload(moved)
    assert tripped.metric('breaker_state{limit="site",state="open"}') == 1
    assert tripped.get("/", 1) == []
    tripped.service.reload(re.sub(r", breaker: {.*?}", "", moved))
    assert tripped.get("/", 100) == [200] * 100


def test_backpressure_bites_far_below_the_rate_and_lets_go(link, xdplimit):
    site = Site(link, xdplimit, "backpressure: {limit: site, latency: 50ms, floor: 50%}")
    site.reach("holding", asking="/slow")
    assert site.metric('backpressure_ratio{limit="site"}') < 0.001
    assert len(site.get("/", 200)) < 100
    site.reach("holding", "released")
    assert site.metric('backpressure_ratio{limit="site"}') == 1
    assert site.get("/", 200) == [200] * 200


@pytest.mark.parametrize("backlog, waiting", [(100, 20), (4, 5)], ids=["long", "full"])
def test_backpressure_follows_the_accept_queue_of_its_own_ports(link, xdplimit, backlog, waiting):
    ours, other = Tcp(link, 81), Tcp(link, 82)
    other.listen()
    assert len(other.open(50)) == 50
    site = Site(link, xdplimit, "backpressure: {limit: site, accept-queue: 20, floor: 90%}")
    listener = ours.listen()
    listener.listen(backlog)
    for _ in range(waiting):
        assert ours.open(1)
    site.reach("holding")
    assert site.events()[0]["accept_queue"] == 20
    assert site.is_held()
    listener.close()
    site.reach("holding", "released")


def test_a_log_without_times_is_reported(link, xdplimit):
    site = Site(link, xdplimit, "backpressure: {limit: site, latency: 50ms}", "combined")
    site.get("/slow", 5)
    wait_until(lambda: "no request times" in site.service.log.read_text(), "it says so")
