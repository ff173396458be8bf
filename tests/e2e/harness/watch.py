"""A service that watches a log, and the requests and lines that it is given."""

import json
import time

from .lab import wait_until
from .prometheus import response, scrape
from .service import Service

TRAP = "{name: trap, match: {path: /trap}, rate: 0/s, penalty: {ban: 10m}}"


class Watch:
    def __init__(self, xdplimit, log, *rules, rest="", log_format=None):
        self.xdplimit = xdplimit
        self.head = f"{rest}\nmetrics: {{listen: 127.0.0.1:9464}}\nevents: {{}}\n"
        self.log, self.log_format = log, log_format
        self.service = Service(xdplimit, self.policy(*rules))

    def policy(self, *rules):
        named = f"format: {json.dumps(self.log_format)}, " if self.log_format else ""
        return self.head + f"watch: {{log: {self.log}, {named}rules: [{', '.join(rules)}]}}"

    def metric(self, name):
        return scrape(self.xdplimit.host)[f"watch_{name}"]

    def penalties(self, outcome="imposed", rule="trap"):
        return self.metric(f'penalties_total{{rule="{rule}",outcome="{outcome}"}}')

    def wait_for(self, count, outcome="imposed", rule="trap"):
        wait_until(lambda: self.penalties(outcome, rule) >= count, f"{count} are {outcome}")
        assert self.penalties(outcome, rule) == count

    def wait_for_lines(self, count):
        wait_until(lambda: self.metric("lines_total") >= count, f"{count} lines are read")

    def verdicts(self):
        """The rule that earned each ban."""
        return {ban["address"]: ban["limit"] for ban in self.xdplimit.json("bans eth0")["bans"]}

    def bans(self):
        return set(self.verdicts())

    def event(self, name):
        def found():
            lines = self.service.out.read_text().split("\n")[:-1]
            return [json.loads(line) for line in lines if f'"{name}"' in line]

        wait_until(found, f"{name} is logged")
        return found()[0]


def connect(link, source, port=80, timeout_s=10):
    client = link.client.socket()
    client.settimeout(timeout_s)
    client.bind((source, 0))
    client.connect((link.address, port))
    return client


def get(link, source, target="/", headers="", port=80):
    client = connect(link, source, port)
    client.sendall(f"GET {target} HTTP/1.0\r\n{headers}\r\n".encode("latin-1"))
    return response(client)[0]


def line(client, path="/trap", time_s=None):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(time_s))
    return f'{client} - - [{stamp}] "GET {path} HTTP/1.1" 200 5 "-" "-"\n'


def append(log, *lines):
    with open(log, "a") as file:
        file.write("".join(lines))
