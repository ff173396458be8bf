"""How fast the watcher reads a log, in how much memory, and how soon it bans."""

import json
import random
import re
import statistics
import time
from pathlib import Path

from harness import Lab, Link, Nginx, Service, Xdplimit, wait_until
from harness.prometheus import response, scrape

TRIALS = 20
BURST = 20
POLICY = """
metrics: {listen: 127.0.0.1:9464}
groups: {office: {addresses: [198.51.100.0/24]}}
allow: [office]
watch:
  log: %s
  format: %s
  rules:
    - {name: flood, rate: 100/s, burst: 500, penalty: {ban: 10m}}
    - {name: login, match: {path: [/login, "*.php"]}, rate: 1/min, burst: %d, penalty: {ban: 10m}}
    - {name: scan, match: {status: 4xx}, rate: 1/s, burst: 50, penalty: {ban: 10m}}
    - {name: bots, match: {user-agent: [gptbot, bytespider, ccbot, scrapy]}, rate: 1/s,
       burst: 10, penalty: {ban: 10m}}
    - {name: bare, match: {missing-cookie: sid}, rate: 5/s, burst: 50, penalty: {ban: 10m}}
"""
IMPOSED = 'watch_penalties_total{rule="flood",outcome="imposed"}'
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0"


def report(what, figure, unit, target=""):
    print(f"{what:48} {figure:10,.0f} {unit:4} {target}", flush=True)


def combined(now):
    return (f'%(source)s - - [{time.strftime("%d/%b/%Y:%T +0000", time.gmtime(now))}] '
            '"GET %(uri)s HTTP/1.1" %(status)s 5120 '
            f'"https://example.com/" "{AGENT}" 0.012 "%(cookie)s"')


def json_line(fields):
    return json.dumps(fields, separators=(",", ":")).replace('"%(status)s"', "%(status)s")


def nginx_json(now):
    return json_line({
        "time": time.strftime("%FT%T+00:00", time.gmtime(now)), "remote_addr": "%(source)s",
        "request": "GET %(uri)s HTTP/1.1", "status": "%(status)s", "body_bytes_sent": 5120,
        "http_referer": "https://example.com/", "http_user_agent": AGENT, "request_time": 0.012,
        "http_cookie": "%(cookie)s"})


def caddy(now):
    """Caddy hides cookies, so the rule on them skips these lines."""
    return json_line({
        "level": "info", "ts": now, "logger": "http.log.access", "msg": "handled request",
        "request": {
            "remote_ip": "%(source)s", "remote_port": "41342", "proto": "HTTP/2.0", "method": "GET",
            "host": "example.com", "uri": "%(uri)s",
            "headers": {"User-Agent": [AGENT], "Accept": ["*/*"], "Accept-Encoding": ["gzip, br"],
                        "Referer": ["https://example.com/"], "Cookie": []},
            "tls": {"resumed": False, "version": 772, "cipher_suite": 4865, "proto": "h2",
                    "server_name": "example.com"}},
        "user_id": "", "duration": 0.012, "size": 5120, "status": "%(status)s",
        "resp_headers": {"Server": ["Caddy"], "Content-Type": ["text/html; charset=utf-8"]}})


# Each format's line, and how many of them; the backlog is held in memory.
BACKLOGS = {"combined": (combined, 2000000), "nginx-json": (nginx_json, 1000000),
            "caddy": (caddy, 1000000)}


def write_backlog(path, template, lines):
    """A tenth of the lines are from 100 heavy sources, and the rest from a million others."""
    with open(path, "w") as file:
        for n in range(lines):
            source = n % 1000000 if n % 10 else n % 1000
            print(template % {"source": f"10.{source >> 16}.{source >> 8 & 255}.{source & 255}",
                              "uri": f"/shop/item/{n}?ref=a%20b", "status": 200 if n % 7 else 404,
                              "cookie": "a=b" + "; sid=1" * (n % 2)}, file=file)


def read_backlog(server, log, log_format):
    template, lines = BACKLOGS[log_format]
    service = Service(Xdplimit(server), POLICY % (log, log_format, BURST))
    write_backlog(backlog := log.with_name("backlog"), template(time.time()), lines)
    began = time.monotonic()
    backlog.rename(log)
    wait_until(lambda: scrape(server)["watch_lines_total"] >= lines, "all lines are read")
    took_s = time.monotonic() - began
    worker = Path(f"/proc/{service.worker('watch')}")
    cpu_s = int((worker / "schedstat").read_text().split()[0]) / 1e9
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", (worker / "status").read_text())[1])
    assert scrape(server)["watch_unreadable_lines_total"] == 0
    wait_until(lambda: scrape(server)[IMPOSED] >= 100, "the heavy sources are banned")
    report(f"{log_format}: lines a second, of {log.stat().st_size // lines} bytes",
           lines / took_s, "", "target 200,000")
    report("  for each second of the worker's CPU", lines / cpu_s, "")
    report("  the worker's peak memory", peak_kib / 1024, "MiB")
    service.stop()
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
    print("the log watcher, with five rules and a million sources")
    for log_format in BACKLOGS:
        read_backlog(link.server, log, log_format)
    Service(Xdplimit(link.server), POLICY % (log, "combined", BURST))
    Nginx(link.server, server=f"access_log {log}; return 200 hello;")
    times = [ban_ms(link, f"192.0.2.{100 + trial}") for trial in range(TRIALS)]
    report("from crossing a rule to the ban, median", statistics.median(times), "ms")
    report(f"the same, worst of {TRIALS}", max(times), "ms", "target 1,000")


if __name__ == "__main__":
    with Lab() as lab:
        main(lab)
