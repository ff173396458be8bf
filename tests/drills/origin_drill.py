"""A slow wiki under floods of requests: no limiter, a tuned limit_req, and what `init` prints."""

import argparse
import collections
import concurrent.futures
import ipaddress
import subprocess
import sys
import time

from dokuwiki import CAPACITY, DokuWiki
from drills import percent
from harness import Lab, Link, Nginx, Service, Xdplimit, swarm, wait_until
from harness.lab import run
from harness.origin import PORT, Origin
from harness.web import GATE

LIMITERS = "none", "limit_req", "xdplimit"
WARM_S, FIRST_S, RELEASE_S = 10, 5, 30
HONEST, CROWD = 0.4, 10
NOT_BUSY = 0.8
# A proof takes a tenth of a second of the same CPU, and bots that solve need up to 500 a second.
EASY_CHALLENGE = "challenge: { difficulty: 8 }"

# As one would who knew the capacity, the costly page and the search engine's address. The cap
# queues a second and a half of requests.
ZONES = f"""
    limit_req_status 429;
    geo $is_engine {{ default 0; {swarm.ENGINE} 1; }}
    map $is_engine $capped {{ 0 all; 1 ""; }}
    map $arg_do $costly {{ default ""; diff all; }}
    limit_req_zone $binary_remote_addr zone=clients:10m rate=3r/s;
    limit_req_zone $costly zone=costly:1m rate=1r/s;
    limit_req_zone $capped zone=cap:1m rate={CAPACITY * 9 // 10}r/s;"""
LIMITS = f"""limit_req zone=clients burst=20 nodelay; limit_req zone=costly burst=2 nodelay;
             limit_req zone=cap burst={CAPACITY * 3 // 2};"""
SOCKETS = f"""location /socket {{
    proxy_pass http://127.0.0.1:{PORT}; proxy_http_version 1.1;
    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }}"""

WHO = "old", "new", "machine", "crawler"
NO_SCRIPT = dict(old=0.99, new=0.99, machine=0.95, crawler=0.99)
EVERYONE = dict.fromkeys(WHO, 1)
Drill = collections.namedtuple("Drill", "title targets is_flood", defaults=[True])
DRILLS = {
    "swarm": Drill("One-request addresses", NO_SCRIPT),
    "queries": Drill("Random query strings", NO_SCRIPT),
    "costly": Drill("One costly URL", NO_SCRIPT),
    "fake-crawler": Drill("Fake Googlebots", NO_SCRIPT),
    "solving-costly": Drill("Solving bots, on costly URLs", dict(old=0.99, new=0.95)),
    "shared-passes": Drill("Ten shared passes", dict(old=0.99, new=0.95)),
    "solving": Drill("Solving bots, on ordinary pages", dict(old=0.99)),
    "crowd": Drill("None: a tenfold crowd", EVERYONE, False),
    "deploy": Drill("None: latency doubles", EVERYONE, False),
    "export": Drill("None: a slow export", EVERYONE, False),
    "sockets": Drill("None: 200 WebSockets", EVERYONE, False),
}


def vouch_for_engine(host):
    """A name server on the host says that ENGINE is a Googlebot."""
    name, reverse = "crawl-1.googlebot.com.", ipaddress.ip_address(swarm.ENGINE).reverse_pointer
    (host.dir / "unbound.conf").write_text(f"""server:
        interface: 127.0.0.1
        username: ""
        chroot: ""
        pidfile: ""
        use-syslog: no
        verbosity: 0
        local-zone: "." static
        local-zone: "64.100.in-addr.arpa." static
        local-data: "{name} A {swarm.ENGINE}"
        local-data: "{reverse}. PTR {name}"
        """)
    host.start("unbound -d -c", host.dir / "unbound.conf", stderr=subprocess.DEVNULL)
    (host.dir / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    run("mount --bind", host.dir / "resolv.conf", "/etc/resolv.conf")
    host.lab.callback(run, "umount /etc/resolv.conf")
    wait_until(lambda: host.listens(53), "unbound listens")


def start_service(host, name):
    xdplimit = Xdplimit(host)
    policy = xdplimit.run("init eth0").stdout
    assert f"\ngate: {{ listen: {GATE} }}" in policy
    if name.startswith("solving") or name == "shared-passes":
        policy = policy.replace(f"listen: {GATE}", f"listen: {GATE}, {EASY_CHALLENGE}")
    vouch_for_engine(host)
    return Service(xdplimit, policy)


def start_happening(link, wiki, name, times, span):
    if DRILLS[name].is_flood:
        return swarm.start(link, "flood", kind=name, per_s=times * CAPACITY, **span)
    if name == "export":
        return swarm.start(link, "linger", target="/doku.php?id=page1&do=export_raw", count=1,
                           **span)
    if name == "sockets":
        Origin(link.server)
        return swarm.start(link, "linger", target="/socket", count=200, is_socket=True, **span)
    if name == "deploy":
        time.sleep(span["began"] - time.monotonic())
        wiki.deploy_slower()
    return list


def seconds_to_release(service, ends):
    def is_well():
        said = [line for line in service.log.read_text().splitlines() if "the origin is" in line]
        return not said or "well again" in said[-1]

    while not is_well() and time.monotonic() < ends + 2 * RELEASE_S:
        time.sleep(0.2)
    return max(0, time.monotonic() - ends)


def perform(name, times, limiter, seconds):
    with Lab() as lab:
        link = Link(lab.host(), lab.host())
        swarm.route(link)
        wiki = DokuWiki(link.server)
        limits = {"limit_req": LIMITS}.get(limiter, "")
        Nginx(link.server, 80, "error_log /dev/null; access_log off;" + {
            "limit_req": ZONES, "xdplimit": f"xdplimit {GATE};"}.get(limiter, ""),
            wiki.site(limits) + SOCKETS)
        service = limiter == "xdplimit" and start_service(link.server, name)
        began = time.monotonic() + WARM_S
        span = dict(began=began, ends=(ends := began + seconds))
        crowd = CROWD if name == "crowd" else 1
        honest = swarm.start(link, "honest", crowd=crowd, **span,
                             per_s=CAPACITY * (2 * HONEST / CROWD if crowd > 1 else HONEST))
        happening = start_happening(link, wiki, name, times, span)
        records, results = honest(), happening()
        since = began + FIRST_S * DRILLS[name].is_flood
        during = [it for it in records if it["at"] >= began]
        refusals = [it["at"] + it["seconds"] for it in during
                    if it["status"] == 429 and it["who"] in ("old", "new")]
        return dict(
            {who: swarm.share_served(records, [who], since, ends) for who in WHO},
            first=swarm.share_served(records, WHO, began, began + FIRST_S),
            challenged=sum(it["challenged"] for it in during), busy=wiki.busy(since, ends),
            others_served=DRILLS[name].is_flood or set(results) <= {101, 200},
            refused_idle=sum(wiki.busy(at - 1, at) < NOT_BUSY for at in refusals),
            release_s=seconds_to_release(service, ends) if service else None)


def misses(drill, it):
    missed = [who for who, least in drill.targets.items()
              if it[who] is not None and it[who] < least]
    return missed + [what for what, is_missed in [
        ("challenged", it["challenged"] and not drill.is_flood),
        ("long requests", not it["others_served"]), ("refused while idle", it["refused_idle"]),
        ("release", it["release_s"] > RELEASE_S)] if is_missed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=DRILLS, nargs="+", default=DRILLS)
    parser.add_argument("--limiters", choices=LIMITERS, nargs="+", default=LIMITERS)
    parser.add_argument("--times", type=int, nargs="+", default=[4, 20], help="the capacity")
    parser.add_argument("--seconds", type=int, default=30, help="of each flood")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    runs = [(name, times, limiter, args.seconds) for name in args.only
            for times in (args.times if DRILLS[name].is_flood else [0])
            for limiter in args.limiters]
    print("| Flood | Limiter | Old visitors | New visitors | Feeds, ACME, git | Crawler "
          "| All, first 5 s | Challenged | Origin busy | Released, s |\n" + "|---" * 10 + "|")
    has_missed = False
    with concurrent.futures.ProcessPoolExecutor(args.jobs) as pool:
        for (name, times, limiter, _), it in zip(runs, pool.map(perform, *zip(*runs))):
            missed = misses(DRILLS[name], it) if limiter == "xdplimit" else []
            has_missed |= bool(missed)
            title = DRILLS[name].title + f", {times} times" * bool(times)
            print("|", " | ".join([
                title if limiter == args.limiters[0] else "", limiter,
                *("" if it[key] is None else percent(it[key]) for key in (*WHO, "first")),
                str(it["challenged"]), f"{it['busy']:.0%}",
                f"{it['release_s']:.0f}" if it["release_s"] and times else ""]),
                "|" + f" MISSED: {', '.join(missed)}" * bool(missed), flush=True)
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
