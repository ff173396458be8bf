"""nginx over HTTPS, kept-alive visitors and one flood: no limiter, limit_req, and an example."""

import argparse
import collections
import json
import shlex
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from drills import percent
from harness import ROOT, Lab, Link, Nginx, Service, Xdplimit
from harness.figures import p99
from harness.web import GATE, publish, realip
from web_actors import CAPACITY, COST_S, ORIGIN_PORTS

LIMITERS = "none", "limit_req", "xdplimit"
CLIENTS, ENGINE, CDN = "100.64.0.0/10", "203.0.113.129", "100.127.0.1"
CAP = CAPACITY * 9 // 10
SERVED, BUSY = 0.99, 0.85
CRAWLER_PER_S = 2

PROXY = 'proxy_http_version 1.1; proxy_set_header Connection ""; keepalive_requests 1000000;'
# Tuned by one who knows the capacity. nginx has no pass, and no share that lends.
ZONES = f"""
    limit_req_status 429;
    geo $engine {{ default 0; {ENGINE} 1; }}
    map $engine$http_user_agent $robot {{ default ""; ~*^0.*bot $binary_remote_addr; }}
    map $engine$uri $capped {{ default all; ~^1 ""; 0/checkout ""; }}
    map $engine $client {{ 0 $binary_remote_addr; 1 ""; }}
    limit_req_zone $client zone=clients:1m rate=30r/s;
    limit_req_zone $robot zone=robots:1m rate={CRAWLER_PER_S}r/s;
    limit_req_zone $capped zone=cap:1m rate=%dr/s;
    limit_conn_zone $binary_remote_addr zone=hogs:1m;
    limit_req zone=clients burst=300 nodelay;
    limit_req zone=robots burst=10 nodelay;
    limit_req zone=cap burst={CAP // 2} nodelay;
    limit_conn hogs 100;"""


class Stage:
    """`where` is "host", "container" or "cdn"."""

    def __init__(self, lab, where):
        self.link = link = Link(lab.host(), lab.host())
        self.server, self.client, self.site = link.server, link.client, link.address
        self.server.run("ip route add default via", link.a)
        for prefix in CLIENTS, ENGINE:
            self.client.run("ip route add local", prefix, "dev lo")
        self.home, self.gate, self.proxy = self.server, GATE, None
        if where == "container":
            inner = publish(self.server, {80: 80, 443: 443}, proxy=True)
            self.home, self.gate = inner.client, f"{inner.address}:8430"
        if where == "cdn":
            self.site = self.proxy = CDN
            # Or else h2load would send from the proxy's own address.
            self.client.run("ip route add local", CDN, "dev lo src", link.a)
            Nginx(self.client, 443,
                  f"access_log off; upstream site {{ server {link.address}:443; keepalive 512; }}",
                  f"""{PROXY} location / {{ proxy_pass https://site; proxy_bind {CDN}; }}
                  proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;""", "h2")
        self.xdplimit = Xdplimit(self.server)

    def start_nginx(self, limiter, uncapped_per_s):
        zones = ZONES % (CAP - uncapped_per_s) * (limiter == "limit_req")
        self.log = Nginx(self.home, 443, f"""
            {realip(self.proxy) if self.proxy else ""} {zones}
            error_log /dev/null;
            upstream origin {{ server 127.0.0.1:{ORIGIN_PORTS[0]}; keepalive 256; }}
            log_format timed '$remote_addr - - [$time_local] "$request" $status 0 '
                             '"-" "-" $request_time "-"';""", f"""
            listen 80 backlog=4096;
            access_log timed.log timed;
            {f"xdplimit {self.gate};" * (limiter == "xdplimit")}
            {PROXY} location / {{ proxy_pass http://origin; }}""", "h2").dir / "timed.log"

    def run_example(self, name, cap):
        """Only its cap is scaled, if it has one, and its addresses and paths are filled in."""
        text = (ROOT / "examples" / name).read_text().replace("lists/", f"{ROOT}/examples/lists/")
        text = text.replace(GATE, f"{self.gate}, trusted: 172.17.0.0/16")
        Service(self.xdplimit, text.replace("/var/log/nginx/shop.log", str(self.log)))
        for limit in self.xdplimit.json("status eth0")["limits"]:
            if limit["name"] == cap:
                self.xdplimit.run("set eth0", cap, f"--rate {CAP / limit['rate'] - 1:+.0%}",
                                  "--burst", limit["burst"] * CAP // limit["rate"])
        if self.proxy:
            self.xdplimit.run("group add eth0 cdn", self.proxy)

    def actor(self, host, name, **options):
        process = host.start("nice -n", 0 if name in ("crowd", "slowloris") else -10,
                             sys.executable,
                             Path(__file__).with_name("web_actors.py"), name,
                             shlex.quote(json.dumps(options)), stdout=subprocess.PIPE,
                             env={"PYTHONPATH": str(ROOT / "tests/e2e")})
        assert process.stdout.readline() == "ready\n", name
        return process

    def flood(self, name, **options):
        if name == "h2load":
            self.client.start(f"h2load -c1 -m128 -D30 https://{self.site}/",
                              stdout=subprocess.DEVNULL)
        else:
            self.actor(self.client, name, site=self.site,
                       **{"first": "100.96.0.1", **options}).send_signal(signal.SIGUSR1)


Drill = collections.namedtuple("Drill", "title flood where visitors example cap lead_s", defaults=[
    "host", dict(first="100.64.0.1", count=10, per_s=20, newcomers=2), "website.yaml",
    None, 1])
HTTP2 = dict(name="h2load")
BOTS = dict(name="crowd", count=2000, per_s=4 * CAPACITY)
DRILLS = {
    "sale": Drill("Four times capacity; the checkout",
                  dict(name="crowd", count=400, per_s=4 * CAPACITY),
                  visitors=dict(first="100.64.0.1", count=20, per_s=20, path="/checkout"),
                  example="sale-day.yaml", cap="shop"),
    "http2": Drill("A flood in one HTTP/2 connection", HTTP2),
    "bots": Drill("2,000 bots at a human rate", BOTS),
    "slowloris": Drill("Slowloris from 60 addresses",
                       dict(name="slowloris", count=60, each=200), lead_s=12),
    "crawler": Drill("A greedy crawler; a search engine",
                     dict(name="crowd", first="100.96.0.1!", count=60, per_s=600,
                          agent="Googlebot"),
                     visitors=dict(first=ENGINE + "!", count=10, per_s=40, agent="Googlebot")),
    "http2-dnat": Drill("HTTP/2, in a container", HTTP2, "container"),
    "bots-dnat": Drill("Bots, in a container", BOTS, "container"),
    "http2-cdn": Drill("HTTP/2, behind a CDN", HTTP2, "cdn"),
    "bots-cdn": Drill("Bots, behind a CDN", BOTS, "cdn"),
}


def perform(drill, limiter):
    with Lab() as lab:
        stage = Stage(lab, drill.where)
        origin = stage.actor(stage.home, "origin")
        is_uncapped = "path" in drill.visitors or "agent" in drill.visitors
        stage.start_nginx(limiter, drill.visitors["per_s"] * is_uncapped)
        if limiter == "xdplimit":
            stage.run_example(drill.example, drill.cap)
        visitors = stage.actor(stage.client, "visitors", site=stage.site, **drill.visitors)
        stage.flood(**drill.flood)
        time.sleep(drill.lead_s)
        for process in origin, visitors:
            process.send_signal(signal.SIGUSR1)
        times = json.loads(visitors.stdout.readline())["times"]
        if limiter == "xdplimit":
            assert CDN not in [ban["address"] for ban in stage.xdplimit.json("bans eth0")["bans"]]
        return {"served": 1 - times.count(None) / len(times), "p99_ms": 1000 * p99(times),
                **json.loads(origin.stdout.readline())}


def meets(name, figures):
    if name == "sale" and (figures["p99_ms"] > 2000 * COST_S or figures["busy"] < BUSY):
        return False
    return figures["served"] >= SERVED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=DRILLS, nargs="+", default=DRILLS)
    parser.add_argument("--limiters", choices=LIMITERS, nargs="+", default=LIMITERS)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3)
    args = parser.parse_args()
    print("| Flood | Limiter | Visitors served | P99, ms | Flood served, a second | Origin busy |\n"
          + "|---" * 6 + "|")
    missed = False
    for name in args.only:
        for limiter in args.limiters:
            results = [perform(DRILLS[name], limiter) for _ in range(args.rounds)]
            it = {key: statistics.median(result[key] for result in results) for key in results[0]}
            misses = limiter == "xdplimit" and not meets(name, it)
            missed |= misses
            print("|", " | ".join([
                DRILLS[name].title if limiter == args.limiters[0] else "",
                DRILLS[name].example if limiter == "xdplimit" else limiter, percent(it["served"]),
                "failed" if it["p99_ms"] == float("inf") else f"{it['p99_ms']:,.0f}",
                f"{it['flood_per_s']:.0f}", f"{it['busy']:.0%}"]),
                "|" + " MISSED" * misses, flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
