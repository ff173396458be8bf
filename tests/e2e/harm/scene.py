"""One run of honest traffic and floods through a topology, and what came of each.

    with Scene(router, seconds=8) as scene:
        scene.clients("web", visitors(50))
        scene.flood("syn", VECTORS["syn"], rate=5000)
        outcome = scene.play("init")
"""

import dataclasses
import json
import shlex
import signal
import subprocess

from harm.middleboxes import MD5_KEY
from harm.streams import CLIENT_TTLS, EPHEMERAL, ICMPV6
from harm.topologies import INTERNET, Network
from harness import BUILD, ROOT, Lab, Service, Xdplimit
from harness.traffic import ICMP, TCP, UDP

# What starts suddenly does so after this long, when the service has seen some calm.
CALM_S = 3
ANY_ADDRESS = {4: "0.0.0.0", 6: "::"}
ALLOWED_LOSS = 0.01


@dataclasses.dataclass
class Tally:
    """Of one stream, in messages or packets: [(sent, arrived)] by the end of each second."""
    totals: list

    @property
    def sent(self):
        return self.totals[-1][0]

    def share(self, after_s=0):
        """That was served, or for a flood that the limiter let through."""
        sent, arrived = (end - start for start, end in zip(self.totals[after_s], self.totals[-1]))
        assert sent, "nothing was sent"
        return arrived / sent

    def __str__(self):
        steps = (f"{now[1] - then[1]:.0f}/{now[0] - then[0]:.0f}"
                 for then, now in zip(self.totals, self.totals[1:]))
        return f"{self.share():.1%}: " + " ".join(steps)


@dataclasses.dataclass
class Outcome:
    honest: dict
    floods: dict
    faults: set  # of health, at any time
    refused: int = 0
    account: str = ""  # the limiter's own

    def __str__(self):
        lines = [f"{name} served {tally}" for name, tally in self.honest.items()]
        lines += [f"{name} passed {tally}" for name, tally in self.floods.items()]
        return "\n".join([*lines, *self.faults, self.account])

    def harmed(self):
        return [name for name, tally in self.honest.items() if tally.share() < 1 - ALLOWED_LOSS]

    def assert_served(self):
        assert not self.harmed(), f"harmed: {self.harmed()}\n{self}"

    def assert_untouched(self):
        self.assert_served()
        assert (self.refused, self.faults) == (0, set()), f"refused {self.refused}\n{self}"

    def flood(self):
        """All floods together."""
        return Tally([tuple(map(sum, zip(*second)))
                      for second in zip(*(tally.totals for tally in self.floods.values()))])

    def assert_stopped(self, share=0.05, after_s=0):
        passed = self.flood().share(after_s)
        assert passed <= share, f"{passed:.1%} got through\n{self}"


def shipped(example):
    return ROOT / "examples" / example


def start_limiter(host, policy):
    """`policy` is "init", or the name of an example. Returns the Service."""
    xdplimit = Xdplimit(host)
    if policy == "init":
        text = xdplimit.run("init eth0").stdout
    else:
        text = shipped(policy).read_text()
        (host.dir / "lists").symlink_to(shipped("lists"))
    # Or its sockops program would stay, and a cgroup has room for only 64.
    host.lab.callback(xdplimit.run, "detach eth0", check=False)
    return Service(xdplimit, text)


def health_faults(xdplimit):
    """But for those of the examples that want a web server, its log, or a resolver."""
    return [fault for fault in xdplimit.faults().splitlines()
            if not fault.startswith(("gate:", "watch:", "dns:"))]


class Scene(Lab):
    def __init__(self, topology, seconds):
        super().__init__()
        self.seconds = seconds
        self.streams, self.services, self.cues = {}, {}, {}
        self.service = None
        try:
            self.network = Network(self)
            self.site = topology(self.network)
        except BaseException:
            self.close()
            raise

    def _add(self, name, role, host, version, fields):
        assert name not in self.streams
        if version == 6 and fields["protocol"] == ICMP:
            fields["protocol"] = ICMPV6
        self.streams[name] = {"role": role, "host": host.netns, "seed": len(self.streams),
                              "stop_s": self.seconds, **fields}

    def _listen(self, host, version, kind, **fields):
        """The first to ask for a port decides how it is served."""
        protocol, port = kind["protocol"], kind.get("port", 0)
        if protocol == ICMP:
            return
        if (protocol, port) == (UDP, 53):
            fields["credulous"] = 1
            self._listen(host, version, dict(protocol=TCP, port=53), start_s=fields["start_s"],
                         to=fields["to"])
        self.services.setdefault((host, version, protocol, port), {
            "role": "service", "host": host.netns, "protocol": protocol, "port": port, **fields})

    def serve(self, kind, site=None, version=4, start_s=0, **fields):
        """Only needed for a service that starts late, is slow, or answers junk."""
        site = site or self.site
        self._listen(site.host, version, kind, start_s=start_s,
                     to=(site.own or ANY_ADDRESS)[version], **fields)
        if "port" in kind:
            for protocol in {kind["protocol"], *[TCP] * (kind["port"] == 53)}:
                site.publish(version, protocol, kind["port"])

    def clients(self, name, kind, site=None, version=4, lan=None, **fields):
        """On the internet, or in a Lan of middleboxes.py, with a service for them at the site."""
        site = site or self.site
        self.serve(kind, site, version)
        host, sources = (lan.host, lan.prefixes) if lan else (self.network.outside, INTERNET)
        if lan and lan.signs:
            fields["md5_key"] = MD5_KEY
            self.services[site.host, version, TCP, kind["port"]].update(
                {"md5_key": MD5_KEY, "from": sources[version]})
        self._add(name, "workload", host, version, {
            "from": sources[version], "to": site.public[version], "ttl": CLIENT_TTLS, **kind,
            **fields})

    def errands(self, name, kind, site=None, version=4, **fields):
        """The site's own requests, to servers on the internet."""
        site = site or self.site
        self._listen(self.network.outside, version, kind, start_s=0, to=ANY_ADDRESS[version])
        self._add(name, "workload", site.host, version, {
            "from": (site.own or site.public)[version], "to": INTERNET[version], **kind, **fields})

    def flood(self, name, kind, site=None, version=4, **fields):
        self._add(name, "flood", self.network.outside, version, {
            "from": INTERNET[version], "to": (site or self.site).public[version], "ttl": 249,
            "source_port": EPHEMERAL, "start_s": CALM_S, **kind, **fields})

    def at(self, second, action):
        """The traffic waits for it."""
        self.cues[second] = action

    def _start_player(self):
        pauses = [{"role": "pause", "start_s": second} for second in self.cues]
        arguments = [",".join(f"{key}={value}" for key, value in stream.items())
                     for stream in (*self.streams.values(), *self.services.values(), *pauses)]
        player = self.network.outside.start(
            "nice -n -5", BUILD / "tests/e2e/harm/play", self.network.guard.netns, "eth0",
            shlex.join(arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        line = player.stdout.readline()
        assert line == "ready\n", line
        return player

    def _tallies(self, role, seconds):
        tallies = {}
        for n, (name, stream) in enumerate(self.streams.items()):
            if stream["role"] == role:
                unit = stream["size"] if (role, stream["protocol"]) == ("workload", TCP) else 1
                totals = [(second[n][0] / unit, second[n][1] / unit) for second in seconds]
                tallies[name] = Tally([(0, 0), *totals])
        return tallies

    def play(self, policy):
        """Under "init", an example, or None for no limiter."""
        player = self._start_player()
        if policy:
            self.service = start_limiter(self.network.guard, policy)
        player.send_signal(signal.SIGUSR1)
        seconds, faults, account = [], set(), ""
        for line in player.stdout:
            if line == "ready\n":
                self.cues.pop(min(self.cues))()
                player.send_signal(signal.SIGUSR1)
                continue
            assert line.startswith("["), line
            seconds.append(json.loads(line))
            if policy and len(seconds) <= self.seconds:
                faults.update(health_faults(self.service.xdplimit))
            if policy and len(seconds) == self.seconds - 1:
                account = self.service.xdplimit.run("status eth0").stdout
        assert player.wait() == 0
        outcome = Outcome(self._tallies("workload", seconds), self._tallies("flood", seconds),
                          faults)
        if policy:
            outcome.refused = self.service.xdplimit.json("stats eth0")["refused"]
            outcome.account = (account + self.service.xdplimit.run("stats eth0").stdout
                               + self.service.log.read_text())
        return outcome
