"""Real servers and honest clients under one flood each: no limiter, nftables, and an example."""

import argparse
import collections
import os
import statistics
import sys

import rulesets
from actors import PATIENCE_S, SECONDS, SERVER
from harness import Lab
from harness.figures import p99
from stage import FORGED, LEAD_S, Stage

FLOOD_PER_S = 120000
CUSTOMER, RESOLVER, NAT_ADDRESS = "100.95.0.1", "100.95.1.1", "100.96.0.1"
GAME_PORT = 27015
LIMITERS = "none", "nftables", "xdplimit"
OLD, NEW, OWN = ("http_old", "unbound", "players"), ("http_new", "dns_new"), ("shell", "errands")
SERVED, REACHED, LEAST_RATIO = 0.99, 0.05, 50
LEGEND = f"""
The targets are {SERVED:.0%} served and {REACHED:.0%} reached. A flood hurts if fewer are served.
Another task takes 60% of the server's core. The flood starts {LEAD_S} s before the clients, who run
for {SECONDS} s and give up after {PATIENCE_S} s. Every request and every forged packet counts."""


def visitors(stage):
    stage.start_actors(stage.client, ["http_old", dict(first="100.64.0.1")],
                       ["http_new", dict(first="100.65.0.1", per_s=25)])
    stage.start_actors(stage.inside, ["http_new", dict(first="172.16.0.1", per_s=25)])


def customer(stage):
    stage.start_actors(stage.client, ["http_old", dict(first=CUSTOMER + "!")],
                       ["http_new", dict(first=CUSTOMER + "!", per_s=15)])


def firewalled_customer(stage):
    """NAT answers nothing that is not its clients'."""
    stage.client.run("nft insert rule ip router outbound ip saddr 172.16.0.0/12 snat to",
                     NAT_ADDRESS)
    stage.client.run("ip route add blackhole", NAT_ADDRESS)
    stage.start_actors(stage.inside, ["http_old", dict(first="172.16.0.1")],
                       ["http_new", dict(first="172.17.0.1", per_s=15)])


def resolvers(stage):
    stage.start_unbound(RESOLVER)
    stage.start_actors(stage.client, ["dns_new", dict(first="100.65.0.1", per_s=50)])


def players(stage):
    stage.client.run("nft insert rule ip router outbound ip saddr 172.16.0.0/12 snat to",
                     NAT_ADDRESS)
    stage.client.run("ip route add blackhole", NAT_ADDRESS)
    stage.start_actors(stage.inside, ["players", dict(port=GAME_PORT)])


def game_server(stage):
    stage.start_actors(stage.server, ["echo", dict(address=SERVER, udp=[GAME_PORT])])
    stage.cast.pop()


Site = collections.namedtuple("Site", "example start ruleset queries")
WEBSITE = Site("website.yaml", Stage.start_nginx, rulesets.website, 0)
DNS = Site("dns.yaml", Stage.start_nsd, rulesets.dns, 600)
GAME = Site("game.yaml", game_server, rulesets.game, 0)

# `meets` is the rate of the limit that the flood runs into, once `rates` have scaled the example.
Drill = collections.namedtuple("Drill", "title site clients flood meets rates", defaults=[{}])
RANDOM = f"--source {FORGED} --sources 16777216"
DRILLS = {
    "syn": Drill("SYNs from random sources", WEBSITE, visitors, f"--syn --port 80 {RANDOM}", 2000,
                 {"origin": 2000}),
    "customer": Drill("SYNs as one customer", WEBSITE, firewalled_customer,
                      f"--syn --port 80 --source {NAT_ADDRESS}", 20),
    "twice": Drill("The same, sent twice, and the customer answers", WEBSITE, customer,
                   f"--syn --port 80 --source {CUSTOMER} --again 2000", 20),
    "ack": Drill("ACKs and RSTs", WEBSITE, visitors, f"--ack --port 80 {RANDOM}", 2000),
    "queries": Drill("DNS queries from random sources", DNS, resolvers,
                     f"--query --port 53 {RANDOM}", 2000, {"server": 2000}),
    "resolver": Drill("DNS queries as one resolver", DNS, resolvers,
                      f"--query --port 53 --source {RESOLVER}", 200),
    "reflected": Drill("Reflected UDP and fragments", DNS, resolvers, f"--reflected {RANDOM}",
                       2000),
    "players": Drill("An abuser behind the players' NAT", GAME, players,
                     f"--port {GAME_PORT} --source {NAT_ADDRESS}", 20),
}


def perform(drill, limiter):
    os.sched_setaffinity(0, {1})
    with Lab() as lab:
        stage = Stage(lab)
        drill.site.start(stage)
        if limiter == "nftables":
            stage.load_rules(stage.server, drill.site.ruleset(drill.rates))
            stage.server.run("sysctl --quiet", rulesets.SYNPROXY_SYSCTL)
        elif limiter == "xdplimit":
            stage.attach_example(drill.site.example, drill.rates)
        stage.start_napi_thread()
        drill.clients(stage)
        stage.start_actors(stage.client, ["shell", dict(source="100.94.0.1")])
        stage.start_actors(stage.server, ["errands", {}])
        return stage.run(drill.flood, FLOOD_PER_S, drill.site.queries)


def times_of(result, actors):
    return [seconds for actor in actors for seconds in result.times.get(actor, [])]


def served(result, actors):
    times = times_of(result, actors)
    return sum(seconds is not None for seconds in times) / len(times) if times else None


def p99_ms(result):
    return 1000 * p99(times_of(result, OLD + NEW))


def median(values):
    return None if None in values else statistics.median(values)


def percent(part):
    return "" if part is None else f"{part:.1%}".replace("100.0", "100")


def marked(text, is_missed):
    return f"{text} (MISSED)" if is_missed else text


def title_of(drill, per_s, is_hurt):
    notes = [f"{per_s / 1000:.0f}k/s"]
    notes += [f"`{name}` cut to {rate:,}/s" for name, rate in drill.rates.items()]
    if not is_hurt:
        notes.append("does not hurt the unprotected server")
    return f"{drill.title} ({'; '.join(notes)})"


def report(drill, limiter, results):
    """Prints a row of medians. Returns whether it meets the targets, which only xdplimit has."""
    shares = [median([served(result, actors) for result in results]) for actors in (OLD, NEW, OWN)]
    slowest, reached, cpu, per_s = (median([figure(result) for result in results]) for figure in (
        p99_ms, lambda it: it.reached, lambda it: it.cpu, lambda it: it.flood_per_s))
    too_few = [share is not None and share < SERVED for share in shares]
    too_much, too_weak = reached > REACHED, per_s < LEAST_RATIO * drill.meets
    is_ours = limiter == "xdplimit"
    title = title_of(drill, per_s, any(too_few)) if limiter == "none" else ""
    if is_ours and too_weak:
        title = marked(f"Too weak a flood, {per_s / 1000:.0f}k/s", True)
    print("|", " | ".join([
        title, drill.site.example if is_ours else limiter,
        *(marked(percent(share), is_ours and few) for share, few in zip(shares, too_few)),
        "failed" if slowest == float("inf") else f"{slowest:,.0f}",
        marked(percent(reached), is_ours and too_much), f"{cpu:.0%}"]), "|", flush=True)
    return not (is_ours and (any(too_few) or too_much or too_weak))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=DRILLS, nargs="+", default=DRILLS)
    parser.add_argument("--limiters", choices=LIMITERS, nargs="+", default=LIMITERS)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3)
    args = parser.parse_args()
    print("| Flood | Limiter | Old clients | New clients | Host's own | P99, ms "
          "| Reached the stack | Receive CPU |\n" + "|---" * 8 + "|")
    met = True
    for drill in map(DRILLS.get, args.only):
        for limiter in args.limiters:
            results = [perform(drill, limiter) for _ in range(args.rounds)]
            met &= report(drill, limiter, results)
    print(LEGEND)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
