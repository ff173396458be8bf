"""What a seed stands for: a topology, services, honest workloads, and none to three floods.

A change to the order or the range of any draw gives every seed a new meaning.
"""

import math
import random

from harm import middleboxes, streams, topologies
from harm.streams import CLIENT_TTLS, ESP, LINUX_SYN_OPTIONS, MD5_SYN_OPTIONS, VECTORS
from harness.traffic import ACK, GRE, ICMP, PSH, RST, SYN, TCP, UDP

SECONDS = 7
LAST_START_S = SECONDS - 3
# Of the scenes, so many have their clients behind a middlebox, and so many a balancer in front.
BEHIND_A_MIDDLEBOX, BALANCED = 0.4, 0.1


class Draw:
    """Casts a scene. `story` then says what was drawn."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.topology = self.rng.choice(topologies.TOPOLOGIES)
        self.story = [f"seed {seed}: {self.topology.__name__}"]
        self.workloads = []
        self.is_calm = True
        self.middlebox = middleboxes.drops_resets if self.chance(0.05) else None
        # The way to the server has its own dice, so more ways change nothing else of a seed.
        way = random.Random(f"the way of {seed}")
        if not self.middlebox and way.random() < BEHIND_A_MIDDLEBOX:
            self.middlebox = way.choice(middleboxes.CLIENTS[1:])
        self.is_balanced = way.random() < BALANCED and self.topology in topologies.BALANCEABLE
        self.lan = None

    def chance(self, share):
        return self.rng.random() < share

    def amount(self, low, high):
        """Small ones are as likely as large ones."""
        return round(math.exp(self.rng.uniform(math.log(low), math.log(high))))

    def inbound_kinds(self):
        """No two have a port in common."""
        rng, amount = self.rng, self.amount
        return {
            "visitors": streams.visitors(amount(20, 1200)),
            "balanced": dict(streams.visitors(amount(20, 600), 80), sources=rng.randint(1, 2)),
            "ssh": streams.logins(amount(5, 30)),
            "sessions": streams.sessions(amount(5, 300), amount(100, 2000), 5432),
            "upload": streams.upload(amount(5, 60), 873),
            "transfer": streams.transfer(amount(5, 30), 8443),
            "resolvers": dict(streams.queries(amount(50, 2500)),
                              sources=rng.choice([0, 0, 5, 200])),
            "askers": streams.askers(amount(20, 2000), rng.choice([123, 3478, 5060])),
            "players": streams.players(amount(4, 100), rng.choice([27015, "27015-27034"]),
                                       ticks=rng.choice([0, 30])),
            "quic": streams.quic(amount(10, 500)),
            "calls": streams.calls(amount(5, 80)),
            "syslog": streams.syslog(amount(1, 200), amount(200, 4000)),
            "traps": streams.traps(amount(5, 500)),
            "sensors": streams.sensors(amount(5, 2000)),
            "vpn": streams.tunnel(amount(200, 3000), rng.choice([1400, "80-1400", 4000]),
                                  answered=rng.choice([1, 2, 50, 100000])),
            "tunnel": streams.ip_tunnel(rng.choice([GRE, ESP]), amount(200, 3000),
                                        answered=rng.choice([0, 1, 10])),
            "pings": streams.pings(amount(20, 1500)),
        }

    def outbound_kinds(self):
        rng, amount = self.rng, self.amount
        return {
            "own lookups": streams.queries(amount(20, 2000)),
            "own time queries": streams.askers(amount(10, 500), 123),
            "own pings": streams.pings(amount(20, 2000)),
            "own requests": streams.visitors(amount(10, 500)),
            "own download": streams.transfer(amount(5, 30), 80),
            "own vpn": streams.tunnel(amount(200, 2000), answered=rng.choice([1, 10])),
        }

    def place(self, scene):
        site = scene.site if self.chance(0.75) else self.rng.choice(scene.network.sites)
        return dict(site=site, version=6 if self.chance(0.2) else 4)

    def timing(self):
        if self.chance(0.4):
            return dict(start_s=0)
        timing = dict(start_s=round(self.rng.uniform(0.5, LAST_START_S), 2))
        if self.chance(0.15):
            timing.update(ramp_s=2)
        elif self.chance(0.15):
            timing.update(pulse_s=1, every_s=2)
        return timing

    def tell(self, name, place, fields):
        address = place["site"].public[place["version"]]
        self.story.append(f"  {name} at {address}: {fields}")

    def lan_for(self, kind, site):
        """Only TCP is signed, and not through NAT. A query may have to come again over TCP."""
        if self.lan and self.lan.signs:
            return self.lan if kind["protocol"] == TCP and not site.own else None
        return self.lan if kind["protocol"] == TCP or kind.get("port") == 53 else None

    def add_clients(self, scene, name, kind):
        place, timing, service = self.place(scene), self.timing(), {}
        if kind["protocol"] in (GRE, ESP) and place["site"].own:
            place["site"] = scene.network.here
        if self.chance(0.3):
            service["start_s"] = max(0, timing["start_s"] - 0.01)
        elif kind["protocol"] == UDP and self.chance(0.1):
            service["start_s"] = timing["start_s"] + 1.5
            self.is_calm = False
        if kind["protocol"] == UDP and self.chance(0.2):
            service["credulous"] = 1
        if kind["protocol"] == UDP and isinstance(kind["port"], int) and self.chance(0.15):
            service["rate"] = round(kind["rate"] * self.rng.uniform(0.7, 3))
            self.is_calm = False
        scene.serve(kind, **place, **service)
        scene.clients(name, kind, lan=self.lan_for(kind, place["site"]), **place, **timing)
        self.workloads.append((name, kind, place))
        self.tell(name, place, {**kind, **timing, "service": service})

    def add_errands(self, scene, name, kind):
        place, timing = self.place(scene), self.timing()
        scene.errands(name, kind, **place, **timing)
        self.tell(name, place, {**kind, **timing})

    def lookalike(self, scene):
        """Aimed at a service, and as like its clients as a blind forger can make it."""
        name, kind, place = self.rng.choice(self.workloads)
        flood = {key: kind[key] for key in ("protocol", "port") if key in kind}
        if kind["protocol"] == TCP:
            flood.update(tcp_flags=self.rng.choice([SYN, SYN, ACK, PSH | ACK, RST, "0-63"]),
                         size=self.rng.choice([0, "0-400"]))
            if self.middlebox and flood["tcp_flags"] == SYN:
                # Or its length would tell it from the clients, and none would need a proof.
                is_signed = "md5_key" in scene.streams[name]
                flood["tcp_options"] = MD5_SYN_OPTIONS if is_signed else LINUX_SYN_OPTIONS
        elif kind["protocol"] == ICMP:
            flood.update(size=64, head="08000000" if place["version"] == 4 else "80000000")
        else:
            flood.update(head=kind.get("first_head", kind.get("head", "")),
                         size=kind.get("size", 0))
            if flood["size"] == 4000 or self.chance(0.3):
                flood.update(size=self.rng.choice([1000, "20-1200"]))
        if self.chance(0.15):
            flood.update(impostor=1, seed=scene.streams[name]["seed"],
                         sources=kind.get("sources") or min(kind.get("clients", 1), 20))
            flood["from"] = scene.streams[name]["from"]
        return f"like {name}", flood, place

    def add_flood(self, scene, number):
        if self.chance(0.5):
            name, kind, place = self.lookalike(scene)
        else:
            name, place = self.rng.choice(sorted(VECTORS)), self.place(scene)
            kind = VECTORS[name]
            if "fragment" in kind or kind["protocol"] == ICMP:
                place["version"] = 4
        kind = {"sources": self.rng.choice([0, 0, 0, 1, 20, 1000]),
                "ttl": self.rng.choice([249, CLIENT_TTLS, "1-255"]), **kind, **self.timing(),
                "rate": self.amount(1000, 8000)}
        if place["site"].public == topologies.FIRST_ROUTED and self.chance(0.3):
            kind["to"] = topologies.ROUTED[place["version"]]
        scene.flood(f"flood {number}, {name}", kind, **place)
        self.is_calm = False
        self.tell(f"flood {number}, {name},", place, kind)

    def cast(self, scene):
        rng = self.rng
        if self.middlebox:
            self.lan = self.middlebox(scene.network)
            self.story.append(f"  clients over TCP: {self.middlebox.__name__}")
        if self.is_balanced:
            scene.network.balance()
            self.story.append("  behind a direct-return balancer")
        for name, kind in rng.sample(sorted(self.inbound_kinds().items()), rng.randint(2, 4)):
            self.add_clients(scene, name, kind)
        for name, kind in rng.sample(sorted(self.outbound_kinds().items()), rng.randint(0, 2)):
            self.add_errands(scene, name, kind)
        for number in range(rng.randint(0, 3)):
            self.add_flood(scene, number + 1)
