"""Every kind of client at once, under a flood of forged SYNs that look like theirs.

    verdict = Trial("init", "container", again_s=1).run(SHORT)
    assert not verdict.misses()
"""

import collections
import concurrent.futures
import copy
import dataclasses
import json
import random
import time

from harm import middleboxes, topologies
from harm.callers import PATIENCE_S, Switchboard, real_address, share_key
from harm.scene import CALM_S, Outcome, Scene
from harm.streams import LINUX_SYN_OPTIONS, MD5_SYN_OPTIONS, tcp_flood
from harm.topologies import load_rules
from harness.traffic import SYN, TCP

PORT, OTHER_PORT = 443, 80
SERVED, REACHED, QUICK_S = 0.99, 0.05, 0.05
# Until then the limit is not spent, or not yet there, and a client would prove nothing.
ONSET_S = 2
NGINX_BACKLOG = 511
# With no cookies, a server is lost once its SYN queue is full. This holds what a trial admits.
ROOMY_BACKLOG = 8192
GREEDY_RATE, GREEDY_BURST = 1, 3
PER_SOURCE_LIMITS = {"website.yaml": "client", "init": "connections"}

# `cap` is what website.yaml's `origin` is scaled to, since the flood is slower than a real one.
Scale = collections.namedtuple("Scale", "flood_per_s cap calls_per_s seconds")
SHORT, LONG = Scale(5000, 75, 6, 4), Scale(10000, 150, 10, 10)

# Answers are told by their ports, so each length has its own.
Forgery = collections.namedtuple("Forgery", "share source_port options port", defaults=[PORT])
FORGERIES = {
    "as Linux": Forgery(0.6, "32768-60999", LINUX_SYN_OPTIONS),
    # From the same addresses and ports, so that one client seems to have two listeners.
    "to another port": Forgery(0.1, "32768-60999", LINUX_SYN_OPTIONS, OTHER_PORT),
    "bare": Forgery(0.15, "1024-16383", ""),
    "signed": Forgery(0.15, "16384-32767", MD5_SYN_OPTIONS),
}
# Every packet arrives with it, or a limit could tell the clients by theirs.
TTL = 57

# What passes a netfilter hook on its way out is the stack's. The rest are the limiter's answers.
STACK_DSCP = 63
MARK_THE_STACK = f"""
table inet mark_the_stack {{
    chain out {{
        type filter hook postrouting priority 200;
        ip dscp set {STACK_DSCP}
        ip6 dscp set {STACK_DSCP}
    }}
}}"""
ANSWERS = """
table inet answers {{
    counter larger {{}}
    {counters}
    chain answer {{
        {ip} daddr & {last_bit} == {zero} counter name {ip} daddr map {{ {clients} }} return
        {larger}
    }}
    chain in {{
        type filter hook prerouting priority -400;
        iifname {{ eth0, router }} {ip} dscp != {stack} jump answer
    }}
    chain out {{
        type filter hook postrouting priority 200;
        oifname eth0 ip ttl set {ttl}
        oifname eth0 ip6 hoplimit set {ttl}
    }}
}}"""

DROP_IN_BOTH_HOOKS = """
table inet strict {{
    chain input {{ type filter hook input priority filter; {match} drop; }}
    chain forward {{ type filter hook forward priority filter; {match} drop; }}
}}"""


def usual(scene):
    pass


def no_cookies(scene):
    scene.site.host.run("sysctl --quiet net.ipv4.tcp_syncookies=0",
                        f"net.core.somaxconn={ROOMY_BACKLOG}",
                        f"net.ipv4.tcp_max_syn_backlog={ROOMY_BACKLOG}")


def make_strict(host):
    load_rules(host, DROP_IN_BOTH_HOOKS.format(match="meta l4proto tcp ct state invalid"))
    host.run("sysctl --quiet net.netfilter.nf_conntrack_tcp_loose=0")


def strict(scene):
    """Conntrack in the server's namespace takes up no connection whose SYN it has not seen."""
    make_strict(scene.site.host)


def strict_host(scene):
    """The same on the host that forwards to the server."""
    make_strict(scene.network.guard)


def syn_first(scene):
    """A common firewall rule that does the same, and that no sysctl shows."""
    load_rules(scene.network.guard,
               DROP_IN_BOTH_HOOKS.format(match="ct state new tcp flags & (syn | ack) != syn"))


def balanced(scene):
    scene.network.balance()


SITES = {"host": topologies.host, "container": topologies.bridged_container,
         "forwarded": topologies.router}
SETTINGS = {it.__name__: it for it in (usual, no_cookies, strict, strict_host, syn_first, balanced)}


@dataclasses.dataclass(frozen=True)
class Trial:
    policy: str
    site: str
    setting: str = "usual"
    version: int = 4
    again_s: float = 0  # after which the forger sends each SYN a second time
    greedy: bool = False  # each kind of client calls from one address, beyond its limit

    def __str__(self):
        forger = f"again-after-{self.again_s}s" if self.again_s else "once"
        return (f"{self.policy}/{self.site}/{self.setting}/v{self.version}/{forger}"
                + "/greedy" * self.greedy)

    def must_serve(self, client):
        """A forger who repeats each SYN competes with those who can only retransmit."""
        if not self.again_s:
            return True
        if client == "plain":
            return self.setting != "balanced"
        return self.site != "forwarded" and self.setting == "usual" and client != "md5"

    def run(self, scale):
        seconds = CALM_S + ONSET_S + scale.seconds + PATIENCE_S
        with Scene(SITES[self.site], seconds) as scene:
            return Performance(self, scale, scene).play()


class Performance:
    def __init__(self, trial, scale, scene):
        self.trial, self.scale, self.scene = trial, scale, scene
        site, version = scene.site, trial.version
        SETTINGS[trial.setting](scene)
        self.lans = {client.__name__: client(scene.network) for client in middleboxes.CLIENTS
                     if not (client is middleboxes.md5 and site.own)}
        backlog = ROOMY_BACKLOG if trial.setting == "no_cookies" else NGINX_BACKLOG
        self.switchboard = Switchboard(site.host, version, PORT, backlog)
        site.publish(version, TCP, PORT)
        if "md5" in self.lans:
            share_key(self.switchboard.listener, self.lans["md5"].prefixes[version])
        scene.serve(dict(protocol=TCP, port=OTHER_PORT), version=version)
        seed = random.getrandbits(31)
        for name, forgery in FORGERIES.items():
            scene.flood(name, tcp_flood(SYN, forgery.port), version=version, seed=seed,
                        rate=forgery.share * scale.flood_per_s, source_port=forgery.source_port,
                        tcp_options=forgery.options, again_s=trial.again_s)
        self.count_answers()

    def count_answers(self):
        version = self.trial.version
        header_bytes = {4: 40, 6: 60}[version]
        larger = (f"tcp dport {it.source_port} "
                  f"meta length > {header_bytes + len(it.options) // 2} "
                  "counter name larger" for it in FORGERIES.values())
        ip, last_bit, zero = {4: ("ip", "0.0.0.1", "0.0.0.0"), 6: ("ip6", "::1", "::")}[version]
        load_rules(self.scene.network.guard, MARK_THE_STACK)
        load_rules(self.scene.network.outside, ANSWERS.format(
            ip=ip, last_bit=last_bit, zero=zero, stack=STACK_DSCP, ttl=TTL,
            larger="\n".join(larger),
            counters="\n".join(f"counter to_{name} {{}}" for name in self.lans),
            clients=", ".join(f'{lan.prefixes[version]} : "to_{name}"'
                              for name, lan in self.lans.items())))

    def set_rates(self):
        xdplimit = self.scene.service.xdplimit
        if self.trial.policy == "website.yaml":
            xdplimit.run(f"set eth0 origin --rate {self.scale.cap}/s --burst {self.scale.cap}")
        if self.trial.greedy:
            xdplimit.run("set eth0", PER_SOURCE_LIMITS[self.trial.policy],
                         f"--rate {GREEDY_RATE}/s --burst {GREEDY_BURST}")

    def call(self):
        version, board = self.trial.version, self.switchboard
        calls = {name: [] for name in self.lans}
        sources, due = {}, time.monotonic()
        for _ in range(self.scale.calls_per_s * self.scale.seconds):
            for name, lan in self.lans.items():
                if name not in sources or not self.trial.greedy:
                    sources[name] = real_address(lan.prefixes[version])
                calls[name].append(board.dial(lan, sources[name], self.scene.site.public[version]))
                due += 1 / self.scale.calls_per_s / len(self.lans)
                board.serve(due)
        board.serve(time.monotonic() + PATIENCE_S,
                    lambda: all(call.echoes for made in calls.values() for call in made))
        return calls

    def answers(self):
        listing = self.scene.network.outside.run("nft --json list counters table inet answers")
        return {item["counter"]["name"]: item["counter"]["packets"]
                for item in json.loads(listing.stdout)["nftables"] if "counter" in item}

    def play(self):
        scene, started = self.scene, []
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            scene.at(0, self.set_rates)
            scene.at(CALM_S + ONSET_S, lambda: started.append(pool.submit(self.call)))
            outcome = scene.play(self.trial.policy)
            calls = started[0].result()
        verify = scene.service.xdplimit.json("status eth0")["verify"]
        scene.service.stop()
        scene.service.xdplimit.run("detach eth0")
        served = [call for made in calls.values() for call in made if call.is_served]
        # As they are now: with no limiter, the rest will be served too.
        calls = {name: list(map(copy.copy, made)) for name, made in calls.items()}
        cut = len(served) - self.switchboard.still_open(served)
        netstat = scene.site.host.run("nstat --json --ignore --noupdate TcpExtSyncookiesRecv")
        cookies = json.loads(netstat.stdout)["kernel"].get("TcpExtSyncookiesRecv", 0)
        return Verdict(self.trial, calls, outcome, self.answers(), cut, cookies, verify)


@dataclasses.dataclass
class Verdict:
    trial: Trial
    calls: dict  # by kind of client
    outcome: Outcome
    answers: dict  # the counters of ANSWERS
    cut_by_detach: int
    cookies: int  # that the server's kernel took
    verify: dict  # of `status`

    def served(self, client):
        return sum(call.is_served for call in self.calls[client]) / len(self.calls[client])

    def quick(self):
        """The share of plain clients that connected at once, and with window scaling."""
        calls = self.calls["plain"]
        return sum(it.is_served and it.connected_s <= QUICK_S and it.scales_window
                   for it in calls) / len(calls)

    def reached(self, after_s=CALM_S + ONSET_S):
        return self.outcome.flood().share(after_s)

    def greedy_misses(self):
        for client, calls in self.calls.items():
            ends = [call.began + call.served_s for call in calls if call.served_s is not None]
            if not ends:
                yield f"{client}: none was served"
            elif len(ends) > GREEDY_BURST + GREEDY_RATE * (max(ends) - calls[0].began) + 1:
                yield f"{client}: {len(ends)} were served in {max(ends) - calls[0].began:.1f} s"

    def honest_misses(self, quick):
        for client in filter(self.trial.must_serve, self.calls):
            if self.served(client) < SERVED:
                yield f"{client}: {self.served(client):.0%} were served"
        if self.trial.setting != "balanced":
            if self.quick() < quick:
                yield f"plain: {self.quick():.0%} connected in 50 ms with window scaling"
            # An answer would be of no use to these two, so there need be none.
            for client in self.calls.keys() - {"md5", "synproxy"}:
                if not self.answers[f"to_{client}"]:
                    yield f"{client}: none was asked for a proof, so the trial shows nothing"

    def misses(self, quick=SERVED):
        misses = list(self.greedy_misses() if self.trial.greedy else self.honest_misses(quick))
        if self.reached() > REACHED:
            misses.append(f"{self.reached():.1%} of the flood reached the stack")
        if self.answers["larger"]:
            misses.append(f"{self.answers['larger']} answers were larger than their SYNs")
        if self.cut_by_detach:
            misses.append(f"{self.cut_by_detach} connections did not survive detach")
        return misses

    def __str__(self):
        """With each call's seconds."""
        lines = [f"{client}: " + " ".join("-" if it.served_s is None else f"{it.served_s:.2f}"
                                          for it in calls) for client, calls in self.calls.items()]
        return "\n".join([str(self.trial), *lines, f"cookies taken: {self.cookies}",
                          str(self.outcome)])
