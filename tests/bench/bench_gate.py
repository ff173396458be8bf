"""What the gate adds to a request, and how many decisions a second it makes on one core."""

import os
import random
import re
import statistics
import time
from pathlib import Path

from harness import ROOT, Lab, Link, Nginx, Service, Xdplimit, spop
from harness.web import GATE, Client, document_root

RUNS = 5
ADMITTED_TARGET, REFUSED_TARGET, DECISIONS_TARGET = 1.3, 1.5, 250000
BATCH = 64
CHROME = {
    "Host": "shop.example",
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) "
                  "Chrome/140.0.0.0 Safari/537.36",
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "Accept-Encoding": "gzip, deflate, br, zstd", "Accept-Language": "en-GB,en;q=0.9",
    "Upgrade-Insecure-Requests": "1", "Sec-Fetch-Site": "same-origin",
    "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document",
    "Referer": "https://shop.example/", "Cookie": "session=" + "0123456789abcdef" * 8}
ZONES = ("limit_req_status 429; limit_req_zone $binary_remote_addr zone=open:1m rate=1000000r/s;"
         "limit_req_zone $binary_remote_addr zone=shut:1m rate=1r/m;")
# Each is an nginx of its own, so that the first has not even loaded the module.
SITES = {"alone": "", "limit_req": "limit_req zone=open burst=1000000 nodelay;",
         "limit_req refusing": "limit_req zone=shut;", "module": f"xdplimit {GATE};"}

# The example has no limit that could be made to refuse everything.
STRANGERS = "  - {name: strangers, at: gate, per: all, rate: 1/s, action: challenge}\n"


def cpu_ns(pids):
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids)


def spread(values, digits=1):
    return (f"{statistics.median(values):,.{digits}f} "
            f"({min(values):,.{digits}f}-{max(values):,.{digits}f})")


class Bench:
    def __init__(self, lab):
        self.link = Link(lab.host(), lab.host())
        self.xdplimit = Xdplimit(self.link.server)
        os.sched_setaffinity(0, {0})
        text = (ROOT / "examples/website.yaml").read_text()
        self.policy = text.replace("lists/", f"{ROOT}/examples/lists/") + STRANGERS
        self.running = Service(self.xdplimit, self.policy)
        self.service = [self.running.process.pid, self.running.worker("gate")]
        self.ports, self.workers = {}, {}
        for port, (name, directive) in enumerate(SITES.items(), 8000):
            nginx = Nginx(self.link.server, port, ZONES + "error_log /dev/null emerg;",
                          f"access_log off; keepalive_requests 100000000; {directive}"
                          f"root {document_root(self.link.server)};")
            self.ports[name], self.workers[name] = port, nginx.workers()
        os.sched_setaffinity(0, {1})
        self.set("requests", "1M")

    def set(self, limit, amount):
        self.xdplimit.run("set eth0", limit, f"--rate {amount}/s --burst {amount}")

    def cpu_us(self, site, headers, refused):
        pids = self.workers[site] + (self.service if site == "module" else [])
        before_ns = cpu_ns(pids)
        report = self.link.client.run(
            "wrk -t1 -c64 -d1s", *(f"-H '{name}: {value}'" for name, value in headers.items()),
            f"http://{self.link.address}:{self.ports[site]}/index.html").stdout
        used_ns = cpu_ns(pids) - before_ns
        requests = int(re.search(r"(\d+) requests in", report)[1])
        refusals = int((re.search(r"Non-2xx or 3xx responses: (\d+)", report) or "00")[1])
        assert abs(refusals - requests * refused) <= refused and "errors" not in report, report
        return used_ns / requests / 1000

    def compare(self, title, peer, headers, refused, target):
        self.set("strangers", 0 if refused else "1M")
        pairs = [[self.cpu_us(site, headers, refused) for site in (peer, "module")]
                 for _ in range(RUNS)]
        ratios = [ours / theirs for theirs, ours in pairs]
        missed = target and statistics.median(ratios) > target
        print(f"{title}: {spread([ours for _, ours in pairs])} us, against "
              f"{spread([theirs for theirs, _ in pairs])} for {peer}; {spread(ratios, 2)} times"
              + (f", target {target}" if target else "") + " MISSED" * bool(missed))

    def decisions_per_s(self, batches):
        """By the clock. Two batches are in flight, as from two of nginx's workers."""
        agent = self.link.server.socket()
        agent.connect(("127.0.0.1", 8430))
        agent.sendall(spop.hello())
        spop.read_frame(agent)
        answer_bytes = len(spop.ack(1, verdict="admitted")) * BATCH
        start, sent, received = time.monotonic(), 0, 0
        while time.monotonic() < start + 1:
            while sent - received // answer_bytes < 2:
                agent.sendall(batches[sent % len(batches)])
                sent += 1
            assert b"busy" not in (answers := agent.recv(1 << 16))
            received += len(answers)
        agent.close()
        return received / answer_bytes * BATCH / (time.monotonic() - start)

    def latencies_us(self, site, per_s=1000):
        client = Client(self.link.client, self.link.a, self.link.address, self.ports[site])
        client.connect()
        times, start = [], time.monotonic()
        for n in range(per_s):
            while (before := time.monotonic()) < start + n / per_s:
                pass
            client.http.sock.sendall(b"GET /index.html HTTP/1.1\r\nHost: a\r\n\r\n")
            while not (reply := client.http.sock.recv(4096)).endswith(b"the site"):
                assert reply.startswith(b"HTTP/1.1 200"), reply
            times.append(1e6 * (time.monotonic() - before))
        return statistics.median(times), sorted(times)[len(times) * 99 // 100]


def main(bench):
    print("The gate, with website.yaml. nginx and the service share one core; wrk has the other")
    bench.compare("admitted", "alone", {}, False, ADMITTED_TARGET)
    bench.compare("admitted", "limit_req", {}, False, None)
    bench.compare("admitted, with a browser's headers", "alone", CHROME, False, ADMITTED_TARGET)
    bench.compare("refused", "limit_req refusing", {}, True, REFUSED_TARGET)
    bench.compare("refused, with the challenge's page", "limit_req refusing", CHROME, True,
                  REFUSED_TARGET)

    # This peer reports no answers, so to the origin's controller it would be a flood.
    bench.running.reload(bench.policy.replace("adaptive: {}", ""))
    bench.set("requests", "1M")
    bench.set("strangers", "10M")
    batches = [b"".join(spop.question(1, 100 << 24 | random.getrandbits(22),
                                      f"/shop/item/{random.getrandbits(20)}?ref=home", CHROME)
                        for _ in range(BATCH)) for _ in range(1000)]
    rates = [bench.decisions_per_s(batches) for _ in range(RUNS)]
    print(f"decisions a second by the limits, for browsers at 64,000 addresses: "
          f"{spread(rates, 0)}, target {DECISIONS_TARGET:,}"
          + " MISSED" * (statistics.median(rates) < DECISIONS_TARGET))

    runs = [[bench.latencies_us(site) for site in ("alone", "module")] for _ in range(RUNS)]
    for index, name in enumerate(["median", "P99"]):
        print(f"{name} at 1,000 requests a second: {spread([it[0][index] for it in runs], 0)} us "
              f"alone, and {spread([it[1][index] - it[0][index] for it in runs], 0)} us more")


if __name__ == "__main__":
    with Lab() as lab:
        main(Bench(lab))
