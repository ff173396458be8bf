"""Sites, their visitors and floods, drawn from a seed, and the logs that they would leave."""

import collections
import heapq
import json
import math
import random
import time

START_S = 1_700_000_000
GIVE_UP_S = 10
Request = collections.namedtuple("Request", "at client method uri headers cost is_flood")

SYSTEMS = ["Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "X11; Linux x86_64",
           "Linux; Android 10; K"]
ROBOTS = ["Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
          "FreshRSS/1.24.3 (Linux; https://freshrss.org)", "git/2.39.5", "curl/7.88.1"]
TOOLS = ["Mozilla/5.0 (compatible; GrabBot/1.2; +https://grab.example/bot)", "Go-http-client/1.1",
         "python-requests/2.31.0", ""]
# Each has a page, the costly pages with their methods, and a feed. "#" is a page's name.
APPLICATIONS = {
    "dokuwiki": ("/doku.php?id=#", ["GET /doku.php?id=#&do=diff&rev=@",
                                    "GET /doku.php?do=search&q=@",
                                    "POST /doku.php?id=#&do=login"], "/feed.php"),
    "mediawiki": ("/wiki/#", ["GET /w/index.php?title=#&action=history&offset=@",
                              "GET /wiki/Special:WhatLinksHere/#", "POST /w/api.php"],
                  "/w/index.php?title=Special:RecentChanges&feed=atom"),
    "shop": ("/products/#", ["GET /catalog?colour=#&size=@&sort=price", "GET /search?q=@",
                             "POST /cart/add"], "/sitemap.xml"),
    "forge": ("/team/#", ["GET /team/#/blame/@/main.c", "GET /team/#/archive/@.tar.gz",
                          "GET /git/?p=#;a=snapshot;h=@"], "/team/news.rss"),
}
TARGETS = ["costly pages", "two kinds of costly page", "one costly URL", "random parameters",
           "a new parameter", "random paths", "ordinary pages"]
SENDERS = ["browsers", "old browsers", "a tool", "bare headers", "a few networks"]


def word(rng):
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz0123456789", k=rng.randint(5, 10)))


def address(rng):
    if rng.random() < 0.2:
        return f"2001:db8:{rng.getrandbits(16):x}:{rng.getrandbits(16):x}::1"
    return f"{rng.randint(11, 99)}." + ".".join(str(rng.randint(1, 254)) for _ in range(3))


def browser(rng, versions=range(134, 141)):
    version, system = rng.choice(versions), rng.choice(SYSTEMS)
    agent = rng.choices([f"AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0.0.0 "
                         "Safari/537.36", f"Gecko/20100101 Firefox/{version}.0"], [4, 1])[0]
    return {"User-Agent": f"Mozilla/5.0 ({system}) {agent}", "Accept": "*/*",
            "Accept-Encoding": "gzip", "Accept-Language": "en", "Sec-Fetch-Mode": "navigate"}


def arrivals(rng, per_s, start, end):
    while (start := start + rng.expovariate(per_s)) < end:
        yield start


class Site:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.application = rng.choice(list(APPLICATIONS))
        self.page, self.costly, self.feed = APPLICATIONS[self.application]
        self.names = [word(rng) for _ in range(rng.choice([30, 300, 3000]))]
        self.popularity = [math.log(rank + 2) for rank in range(len(self.names))]
        self.page_s = rng.uniform(0.02, 0.2)
        self.costly_s = {it: self.page_s * rng.uniform(2, 20) for it in self.costly}
        self.costly_part = rng.choice([0.001, 0.003, 0.01])
        self.robot_part = rng.uniform(0.02, 0.2)
        self.parts = rng.choice([0, 2, 5, 10])
        self.pages_per_s = rng.uniform(2, 8)
        self.workers = math.ceil(self.pages_per_s * self.page_s / rng.uniform(0.15, 0.5))
        self.format = rng.choice(["caddy", "nginx", "combined"])
        self.calm_s, self.flood_s = rng.randint(90, 240), rng.randint(15, 30)
        self.target = rng.choice(TARGETS)
        # A combined log shows too few headers to tell that some are missing.
        self.senders = rng.choice([it for it in SENDERS
                                   if it != "bare headers" or self.format != "combined"])
        self.overload = rng.choice([2, 4, 4, 20])
        self.victims = rng.sample(self.costly, 2)
        self.one_url = self.fill(rng, self.victims[0])
        self.tool, self.parameter = rng.choice(TOOLS), word(rng)
        self.networks = [f"{rng.randint(11, 99)}.{rng.randint(0, 255)}"
                         for _ in range(rng.randint(1, 5))]

    def __str__(self):
        return (f"{self.application} in a {self.format} log: {self.target} from {self.senders}, "
                f"{self.overload} times its capacity")

    def fill(self, rng, template):
        name = rng.choices(self.names, cum_weights=self.popularity)[0]
        return template.replace("#", name).replace("@", word(rng))

    def honest_page(self, rng):
        if rng.random() < self.costly_part:
            kind = rng.choice(self.costly)
            return *self.fill(rng, kind).split(), self.costly_s[kind]
        uri = self.fill(rng, self.page) if rng.random() < 0.85 else "/"
        if rng.random() < 0.05:
            uri += "&?"["?" not in uri] + rng.choice(["utm_source=news", f"fbclid={word(rng)}"])
        return "GET", uri, self.page_s

    def visit(self, rng, at, page=None):
        client, headers = address(rng), browser(rng)
        for _ in range(1 if page else rng.randint(1, 3)):
            method, uri, cost = page or self.honest_page(rng)
            yield Request(at, client, method, uri, headers, cost, False)
            headers = headers | {"Referer": f"https://site.example{uri}", "Cookie": "s=1"}
            for part in range(rng.randint(0, 2 * self.parts)):
                yield Request(at + 0.3, client, "GET",
                              f"/static/{part}.{['css', 'js', 'png'][part % 3]}", headers, 0, False)
            at += rng.uniform(1, 8)

    def honest(self, rng, start, end, times=1):
        per_s = times * self.pages_per_s
        for at in arrivals(rng, per_s * (1 - self.robot_part) / 2, start - 10, end):
            yield from (it for it in self.visit(rng, at) if start <= it.at < end)
        for at in arrivals(rng, per_s * self.robot_part, start, end):
            robot = rng.randrange(len(ROBOTS))
            uri = rng.choice([self.feed, "/robots.txt", self.fill(rng, self.page)])
            yield Request(at, f"198.51.100.{robot + 1}", "GET", uri,
                          {"User-Agent": ROBOTS[robot], "Accept": "*/*"}, self.page_s, False)

    def flood_page(self, rng):
        page = self.fill(rng, self.page)
        joined = page + "&?"["?" not in page]
        kind = rng.choice(self.victims) if self.target.startswith("two") else self.victims[0]
        if "costly" in self.target:
            line = self.one_url if self.target == "one costly URL" else self.fill(rng, kind)
            return *line.split(), self.costly_s[kind]
        return "GET", {"random parameters": f"{joined}{word(rng)}={word(rng)}",
                       "a new parameter": f"{joined}{self.parameter}={word(rng)}",
                       "random paths": f"/{word(rng)}", "ordinary pages": page}[self.target], \
            self.page_s

    def flood_sender(self, rng):
        client, headers = address(rng), browser(rng)
        if self.senders == "old browsers":
            headers = browser(rng, range(88, 94))
        elif self.senders == "a tool":
            headers = {"User-Agent": self.tool, "Accept-Encoding": "gzip"}
        elif self.senders == "bare headers":
            headers = {"User-Agent": headers["User-Agent"]}
        elif self.senders == "a few networks":
            client = f"{rng.choice(self.networks)}.{rng.randint(0, 255)}.{rng.randint(1, 254)}"
        return client, headers

    def flood(self, rng, start, end):
        mean_s = sum(self.flood_page(rng)[2] for _ in range(20)) / 20
        per_s = min(max(self.overload * self.workers / mean_s, 3), 400)
        for at in arrivals(rng, per_s, start, end):
            (client, headers), (method, uri, cost) = self.flood_sender(rng), self.flood_page(rng)
            yield Request(at, client, method, uri, headers, cost, True)

    def flooded(self, rng, calm_s):
        end = calm_s + self.flood_s
        return [*self.honest(rng, 0, end), *self.flood(rng, calm_s, end)]

    def answers(self, rng, requests):
        """(request, status, seconds), each with a time of its own, from a queue for the workers."""
        free, last_ms = [0] * self.workers, -1
        for request in sorted(requests, key=lambda it: it.at):
            last_ms = max(round(request.at * 1000), last_ms + 1)
            request = request._replace(at=last_ms / 1000,
                                       cost=request.cost * rng.lognormvariate(0, 0.4))
            if not request.cost:
                yield request, 200, 0
            elif free[0] > request.at + GIVE_UP_S:
                yield request, 502, 0.001
            else:
                done = max(heapq.heappop(free), request.at) + request.cost
                heapq.heappush(free, done)
                yield request, 200, done - request.at

    @property
    def log_format(self):
        if self.format != "nginx":
            return self.format
        return ('$remote_addr $msec "$request" $status $request_time "$http_user_agent" '
                '"$http_referer" "$http_accept_language" "$http_sec_fetch_mode"')

    def line(self, request, status, seconds, form=None):
        at, headers, form = START_S + request.at, request.headers, form or self.format
        line = f'"{request.method} {request.uri} HTTP/1.1" {status}'

        def quoted(*names):
            return " ".join(f'"{headers.get(name) or "-"}"' for name in names)

        if form == "caddy":
            sent = {"remote_ip": request.client, "method": request.method, "host": "site.example",
                    "uri": request.uri,
                    "headers": {name: [value] for name, value in headers.items() if value}}
            return json.dumps(dict(ts=round(at, 3), status=status, duration=seconds, request=sent))
        if form == "nginx":
            return (f"{request.client} {at:.3f} {line} {seconds:.3f} "
                    + quoted("User-Agent", "Referer", "Accept-Language", "Sec-Fetch-Mode"))
        stamp = time.strftime("%d/%b/%Y:%T +0000", time.gmtime(at))
        return f"{request.client} - - [{stamp}] {line} 5 {quoted('Referer', 'User-Agent')}"

    def write_log(self, path, rng, requests, form=None):
        """Returns the requests, with the times and costs that they came to have."""
        answers = list(self.answers(rng, requests))
        path.write_text("".join(self.line(*it, form) + "\n" for it in answers))
        return [it[0] for it in answers]
