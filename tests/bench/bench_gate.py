"""How many decisions a second the gate makes on one core, and what it adds to a request."""

import os
import re
import statistics
import time
from pathlib import Path

from harness import ROOT, Lab, Link, Service, Xdplimit
from harness.web import Client, gated_nginx

RUNS = 5
TARGET_PER_S = 30000
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0"
SCRIPT = """
request = function()
  return wrk.format("GET", "/auth", {
    ["X-Forwarded-For"] = string.format("100.64.%%d.%%d", math.random(255), math.random(255)),
    ["X-Forwarded-Uri"] = "/shop/item/" .. math.random(1000) .. "?ref=home",
    ["X-Forwarded-Host"] = "shop.example", ["X-Forwarded-Method"] = "GET",
    ["User-Agent"] = "%s", ["Accept"] = "text/html,*/*;q=0.8",
    ["Cookie"] = "session=" .. string.rep("0123456789abcdef", 8)})
end""" % AGENT


def decisions_per_s(host, worker):
    """By the clock, and by the worker's own CPU time."""
    def used_ns():
        return int(Path(f"/proc/{worker}/schedstat").read_text().split()[0])

    (script := host.dir / "requests.lua").write_text(SCRIPT)
    before_ns = used_ns()
    report = host.run("taskset -c 1 wrk -t1 -c64 -d2s -s", script, "http://127.0.0.1:8430").stdout
    assert "Non-2xx" not in report and "errors" not in report, report
    return (float(re.search(r"Requests/sec:\s*(\S+)", report)[1]),
            int(re.search(r"(\d+) requests in", report)[1]) / (used_ns() - before_ns) * 1e9)


def p99_us(client, path, per_s=TARGET_PER_S // 10):
    times, start = [], time.monotonic()
    for n in range(2 * per_s):
        while time.monotonic() < start + n / per_s:
            pass
        before = time.monotonic()
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: a\r\nUser-Agent: {AGENT}\r\n\r\n".encode())
        while not (reply := client.recv(4096)).endswith(b"the site"):
            assert reply.startswith(b"HTTP/1.1 200"), reply
        times.append(time.monotonic() - before)
    return 1e6 * sorted(times)[len(times) * 99 // 100]


def spread(values):
    return f"{statistics.median(values):,.0f} ({min(values):,.0f}-{max(values):,.0f})"


def main(lab):
    link = Link(lab.host(), lab.host())
    xdplimit = Xdplimit(link.server)
    os.sched_setaffinity(0, {0})
    text = (ROOT / "examples/website.yaml").read_text().replace("lists/", f"{ROOT}/examples/lists/")
    worker = Service(xdplimit, text).worker("gate")
    for limit in "requests", "strangers":
        xdplimit.run("set eth0", limit, "--rate 1M/s --burst 1M")
    gated_nginx(link.server, "access_log off; keepalive_requests 1000000;"
                "location /gated { try_files /index.html =404; }"
                "location /free { auth_request off; try_files /index.html =404; }")
    os.sched_setaffinity(0, {1})

    print("The gate, with website.yaml; it and nginx share one core")
    rates, capacities = zip(*(decisions_per_s(link.server, worker) for _ in range(RUNS)))
    print(f"decisions a second: {spread(rates)}, target {TARGET_PER_S:,}; "
          f"for each second of its CPU {spread(capacities)}")
    client = Client(link.client, link.a, link.address)
    client.connect()
    pairs = [[p99_us(client.http.sock, path) for path in ("/free", "/gated")] for _ in range(RUNS)]
    print(f"P99 through nginx at {TARGET_PER_S // 10:,}/s: "
          f"{spread([free for free, _ in pairs])} us, "
          f"and {spread([gated - free for free, gated in pairs])} us more with the gate, "
          "target 500")


if __name__ == "__main__":
    with Lab() as lab:
        main(lab)
