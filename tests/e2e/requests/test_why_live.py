"""`why IF` names a flood of requests, and `adaptive` applies its limit."""

import concurrent.futures
import itertools
import json
import os
import threading
import time
from pathlib import Path

from harness import Nginx, Service, spop, wait_until
from harness.origin import Handler, Origin
from harness.web import BROWSER, GATE, Client, realip, solve

DISTINCT = int(os.environ.get("DISTINCT_REQUESTS", 400_000))
PAGE_S, USUAL_PER_S = 0.02, 20
GRABBER = BROWSER | {"User-Agent": "Mozilla/5.0 GrabBot/1.0"}
POLICY = f"""
gate: {{listen: {GATE}, challenge: {{difficulty: 1}}}}
events: {{file: '-'}}
limits: [{{name: door, at: gate, match: {{path: /door}}, rate: 0/s, action: challenge}}]
"""


class OneWorker(Handler):
    busy = threading.Lock()

    def do_GET(self):
        with self.busy:
            time.sleep(PAGE_S)
        self.answer(200, "a page")


class Wiki:
    """Each request comes from a new address, by way of a proxy."""

    def __init__(self, link):
        self.link, self.numbers = link, itertools.count()
        Origin(link.server).RequestHandlerClass = OneWorker
        Nginx(link.server, 80, realip(link.a),
              f"xdplimit {GATE}; location / {{ proxy_pass http://127.0.0.1:9000; }}")
        self.pool = link.server.lab.enter_context(concurrent.futures.ThreadPoolExecutor(200))
        self.clients = threading.local()

    def ask(self, target, headers):
        if not hasattr(self.clients, "own"):
            self.clients.own = Client(self.link.client, self.link.a, self.link.address)
        number = next(self.numbers) * 40503 % (80 << 16)
        address = f"{11 + (number * 7919) % 80}.{number >> 8 & 255}.{number & 255}.7"
        return self.clients.own.ask(target, headers | {"X-Forwarded-For": address})

    def second(self, *streams):
        """Each stream is a list of (target, headers). Returns their replies to come."""
        began, replies = time.monotonic(), [[] for _ in streams]
        for at, index, request in sorted(((n / len(it), i, request) for i, it in enumerate(streams)
                                          for n, request in enumerate(it)), key=lambda it: it[0]):
            time.sleep(max(began + at - time.monotonic(), 0))
            replies[index].append(self.pool.submit(self.ask, *request))
        time.sleep(max(began + 1 - time.monotonic(), 0))
        return replies

    def pages(self, count, headers=BROWSER, passes=None):
        return [(f"/wiki?id=page{n % 7}",
                 headers | ({"Cookie": next(passes)} if passes else {}))
                for n in range(count)]

    def learn(self):
        for _ in range(10):
            self.second(self.pages(USUAL_PER_S))


def ask_why_during(xdplimit, traffic):
    """Keeps the traffic going until a flood of requests is named."""
    for _ in range(15):
        why = xdplimit.start("why eth0 --json")
        traffic()
        while why.poll() is None:
            traffic()
        found = json.loads(why.communicate()[0])
        if named := [it for it in found["attacks"] if "requests_per_second" in it]:
            return found, named
    raise AssertionError(f"no flood is named: {found}")


def favours_visitors(seconds):
    """With no limit applied, both kinds are served alike, at about 40%."""
    visitors, bots = ([reply.done() and reply.result().status == 200
                       for it in seconds for reply in it[kind]] for kind in range(2))
    return sum(visitors) >= 0.85 * len(visitors) and sum(bots) < 0.6 * len(bots)


def test_a_flood_with_passes_is_named_and_under_strain_goes_last(xdplimit, link):
    service = Service(xdplimit, POLICY)
    wiki = Wiki(link)
    visitors_passes, bots_passes = (
        itertools.cycle([solve(wiki.ask("/door", BROWSER).text) for _ in range(count)])
        for count in (150, 550))
    # So that those requests are not taken for the usual ones.
    service.stop()
    service = Service(xdplimit, POLICY + "adaptive: {}")
    wiki.learn()
    calm = xdplimit.run("why eth0").stdout
    assert "are usual" in calm and "No attack is seen" in calm

    def second():
        return wiki.second(wiki.pages(10, passes=visitors_passes),
                           wiki.pages(120, GRABBER, bots_passes))

    _, [attack] = ask_why_during(xdplimit, second)
    assert "grabbot" in attack["description"]
    assert attack["applied"] and attack["rest_share"] == 0
    wait_until(lambda: '"request_flood"' in service.out.read_text(), "an event names it")
    # What was admitted before the strain takes a few seconds to drain.
    seconds = [second() for _ in range(3)]
    while not favours_visitors(seconds[-3:]):
        assert len(seconds) < 20, "visitors are served no better than the flood"
        seconds.append(second())

    found, _ = ask_why_during(xdplimit, second)
    service.reload(found["policy"])
    _, [attack] = ask_why_during(xdplimit, second)
    assert not attack["applied"]
    assert [wiki.ask(*it).status for it in wiki.pages(40, GRABBER)].count(429) > 20
    assert wiki.ask("/wiki?id=page1", BROWSER).status == 200
    wait_until(lambda: not xdplimit.json("why eth0")["attacks"], "the flood is over")


def resident_kib(service):
    return sum(int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
               for pid in (service.process.pid, *service.workers().values()))


def test_the_services_memory_does_not_grow_with_distinct_requests(xdplimit, link, resolv_conf):
    service = Service(xdplimit, f"gate: {{listen: {GATE}}}\nadaptive: {{}}\n"
                                "groups: {search: {dns: googlebot.example}}\n"
                                "limits: [{name: a, at: gate, match: {query: q}, rate: 5/s}]")
    agent = link.server.socket()
    agent.connect(("127.0.0.1", 8430))
    agent.sendall(spop.hello())
    spop.read_frame(agent)
    frame = spop.question(1, "1.2.3.4", "/p########?q=1&########=1", GRABBER)
    head, rest = frame.split(bytes([1, 2, 3, 4]))
    template = b"%b".join(it.replace(b"%", b"%%").replace(b"#" * 8, b"%08x") for it in (head, rest))

    def drain():
        while agent.recv(1 << 20):
            pass

    (reader := threading.Thread(target=drain)).start()
    peaks = [resident_kib(service)]
    for first in range(0, DISTINCT, 1000):
        agent.sendall(b"".join(template % ((n + (11 << 24)).to_bytes(4, "big"), n, n)
                               for n in range(first, first + 1000)))
        if (first + 1000) % (DISTINCT // 4) == 0:
            peaks.append(resident_kib(service))
    agent.shutdown(1)
    reader.join()
    print(f"\nKiB at the start, and after each quarter of {DISTINCT:,} requests: {peaks}")
    # Every table is of a fixed size, and they are touched as they fill.
    assert peaks[-1] < peaks[0] + 64 * 1024
