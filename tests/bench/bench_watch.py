"""How fast the watcher reads a log, in how much memory, and how soon it bans."""

import random
import re
import statistics
import time
from pathlib import Path

from harness import Lab, Link, Nginx, Service, Xdplimit, wait_until
from harness.prometheus import response, scrape

LINES = 2000000
TRIALS = 20
BURST = 20
POLICY = """
metrics: {listen: 127.0.0.1:9464}
groups: {office: {addresses: [198.51.100.0/24]}}
allow: [office]
watch:
  log: %s
  rules:
    - {name: flood, rate: 100/s, burst: 500, penalty: {ban: 10m}}
    - {name: login, match: {path: [/login, "*.php"]}, rate: 1/min, burst: %d, penalty: {ban: 10m}}
    - {name: scan, match: {status: 4xx}, rate: 1/s, burst: 50, penalty: {ban: 10m}}
    - {name: bots, match: {user-agent: [gptbot, bytespider, ccbot, scrapy]}, rate: 1/s,
       burst: 10, penalty: {ban: 10m}}
    - {name: bare, match: {missing-cookie: sid}, rate: 5/s, burst: 50, penalty: {ban: 10m}}
"""
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0"


def report(what, figure, unit, target=""):
    print(f"{what:48} {figure:10,.0f} {unit:4} {target}", flush=True)


def write_backlog(path):
    """A tenth of the lines are from 100 heavy sources, and the rest from a million others."""
    now = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime())
    with open(path, "w") as file:
        for n in range(LINES):
            source = n % 1000000 if n % 10 else n % 1000
            file.write(f"10.{source >> 16}.{source >> 8 & 255}.{source & 255} - - [{now}] "
                       f'"GET /shop/item/{n}?ref=a%20b HTTP/1.1" {200 if n % 7 else 404} 5120 '
                       f'"https://example.com/" "{AGENT}" 0.012 "a=b{"; sid=1" * (n % 2)}"\n')


def read_backlog(server, service, log):
    backlog = log.with_name("backlog")
    write_backlog(backlog)
    began = time.monotonic()
    backlog.rename(log)
    wait_until(lambda: scrape(server)["watch_lines_total"] >= LINES, "all lines are read")
    took_s = time.monotonic() - began
    assert scrape(server)['watch_penalties_total{rule="flood",outcome="imposed"}'] >= 100
    status = Path(f"/proc/{service.workers()['watch']}/status").read_text()
    report("lines a second, five rules, a million sources", LINES / took_s, "", "target 200,000")
    report("the worker's peak memory", int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024, "MiB")
    log.unlink()


def ban_ms(link, source):
    """From the request that crosses the rule to the first connection that gets no answer."""
    link.add_client_address(f"{source}/24")
    time.sleep(random.random() / 10)
    for request in range(2000):
        sent = time.monotonic()
        if request == BURST:
            crossed = sent
        with link.client.socket() as client:
            client.settimeout(0.3)
            client.bind((source, 0))
            try:
                client.connect((link.address, 80))
                client.sendall(b"GET /login HTTP/1.0\r\n\r\n")
                response(client)
            except TimeoutError:
                return 1000 * (sent - crossed)
        time.sleep(0.002)
    raise AssertionError("it was never banned")


def main(lab):
    link = Link(lab.host(), lab.host())
    log = link.server.dir / "access.log"
    service = Service(Xdplimit(link.server), POLICY % (log, BURST))
    print("the log watcher")
    read_backlog(link.server, service, log)
    Nginx(link.server, server=f"access_log {log}; return 200 hello;")
    times = [ban_ms(link, f"192.0.2.{100 + trial}") for trial in range(TRIALS)]
    report("from crossing a rule to the ban, median", statistics.median(times), "ms")
    report(f"the same, worst of {TRIALS}", max(times), "ms", "target 1,000")


if __name__ == "__main__":
    with Lab() as lab:
        main(lab)
