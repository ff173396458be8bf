"""website.yaml's limits on connections in nftables, written to be as cheap as nftables allows.

The lists, bans and rates are at the ingress hook, so a refused packet meets neither the IP stack
nor conntrack, and one interval map answers for all three lists. Only `ct count`, and what must
follow it, waits for prerouting. The table is `inet` because both hooks share a set.

It does less than xdplimit: a SYN that a later limit refuses stays charged to the earlier ones, none
is verified, private sources are not spared, and strays and fragments meet no limit.
"""

import json
import re

from harness import ROOT

WEBSITE = ROOT / "examples/website.yaml"
LIFTED_CAP = 1000000
PORTS = "{ 80, 443 }"
SYN = "tcp flags & (syn | ack) == syn"
QUIC_INITIAL = "meta l4proto udp @th,64,8 & 0xf0 == 0xc0 @th,72,32 1"
# A packet with this mark has passed the rates, and a connection with it is in its handshake.
MARK = 1

# The keys of a source and of its network.
FAMILIES = {
    4: ("ip saddr", "ip saddr & 255.255.255.0"),
    6: ("ip6 saddr & ffff:ffff:ffff:ffff::", "ip6 saddr & ffff:ffff:ffff::"),
}

TABLE = """
table inet website {{
    counter denied {{}}
    counter banned {{}}
    counter client {{}}
    counter hogs {{}}
    counter network {{}}
    counter origin {{}}
    counter admitted {{}}
    chain deny {{ counter name denied drop; }}
    {families}
    chain ingress {{
        type filter hook ingress device eth0 priority 0;
        meta nfproto ipv4 goto lists4
        meta nfproto ipv6 goto lists6
    }}
    chain origin {{
        limit rate over {cap}/second burst {cap} packets counter name origin drop
        counter name admitted accept
    }}
    chain prerouting {{
        type filter hook prerouting priority mangle;
        meta mark {MARK} meta nfproto ipv4 goto hogs4
        meta mark {MARK} goto hogs6
        ct mark {MARK} ct status assured ct mark set 0 jump handshake
    }}
    chain handshake {{
        jump handshake4
        jump handshake6
    }}
}}
"""

# A bucket is kept for as long as it takes to fill.
FAMILY = """
    set client{v} {{ {dynamic} timeout {client_s}s; }}
    set crawler{v} {{ {dynamic} timeout {client_s}s; }}
    set network{v} {{ {dynamic} timeout {network_s}s; }}
    set hogs{v} {{ type ipv{v}_addr; size 1000000; flags dynamic; }}
    set handshakes{v} {{ {dynamic} timeout {client_s}s; }}
    set proven{v} {{ {dynamic} timeout {client_s}s; }}
    set strikes{v} {{ {dynamic} timeout {within_s}s; }}
    set banned{v} {{ {dynamic} timeout {ban}; }}
    map lists{v} {{ type ipv{v}_addr : verdict; flags interval; elements = {{ {listed} }} }}

    chain lists{v} {{
        {address} vmap @lists{v}
        th dport {PORTS} goto web{v}
    }}
    chain web{v} {{
        {source} @banned{v} counter name banned drop
        {SYN} goto client{v}
        {QUIC_INITIAL} goto client{v}
    }}
    chain client{v} {{
        update @client{v} {{ {source} {client_limit} }} goto refuse{v}
        goto network{v}
    }}
    chain crawler_web{v} {{
        th dport != {PORTS} accept
        {source} @banned{v} counter name banned drop
        {SYN} goto crawler{v}
        {QUIC_INITIAL} goto crawler{v}
    }}
    chain crawler{v} {{
        update @crawler{v} {{ {source} {crawler_limit} }} goto refuse{v}
        goto network{v}
    }}
    chain network{v} {{
        update @network{v} {{ {network} {network_limit} }} counter name network drop
        meta mark set {MARK} accept
    }}
    chain hogs{v} {{
        meta l4proto tcp ct mark set {MARK} \\
            add @hogs{v} {{ {source} ct count over {hogs[burst]} }} counter name hogs drop
        goto origin
    }}

    # As in xdplimit, a refusal is a strike only once the source's completed handshakes alone have
    # drained three quarters of a bucket. So forged SYNs ban nobody.
    chain handshake{v} {{
        update @handshakes{v} {{ {source} {handshake_limit} }} update @proven{v} {{ {source} }}
    }}
    chain refuse{v} {{
        {source} @proven{v} update @strikes{v} {{ {source} {strike_limit} }} \\
            add @banned{v} {{ {source} }}
        counter name client drop
    }}
"""


def over(rate, burst):
    return f"limit rate over {rate}/second burst {burst} packets"


def listed(policy):
    """Every entry of the example's three groups, with its verdict."""
    lists = ROOT / "examples/lists"
    office = re.search(r"office: { addresses: \[(.*)\]", policy)[1].replace('"', "").split(", ")
    blocked = re.sub("#.*", "", (lists / "blocked.txt").read_text()).split()
    crawlers = [prefix for entry in json.loads((lists / "crawlers.json").read_text())["prefixes"]
                for prefix in entry.values()]
    return [(entry, verdict) for entries, verdict in
            [(office, "accept"), (blocked, "goto deny"), (crawlers, "goto crawler_web{v}")]
            for entry in entries]


def ruleset(xdplimit):
    """Its numbers and lists are read from the example, so that the two cannot drift apart."""
    policy = WEBSITE.read_text()
    limits = {limit["name"]: limit for limit in xdplimit.json("check", WEBSITE)["limits"]}
    on_connections = {name for name, limit in limits.items() if "connections" in limit["count"]}
    assert on_connections == {"origin", "client", "hogs", "network"}, "the example has changed"
    assert all(limit["period_ms"] == 1000 for limit in limits.values()), "a rate is not a second's"
    client, network = limits["client"], limits["network"]
    tier = re.search(r"crawlers: { rate: (\d+)/s, burst: (\d+) }", policy).groups()
    after, within_s, ban = re.search(r"after: (\d+), within: (\d+)s, ban: (\w+)", policy).groups()
    families = [FAMILY.format(
        v=v, address=source.split(" &")[0], source=source, network=prefix, hogs=limits["hogs"],
        PORTS=PORTS, SYN=SYN, QUIC_INITIAL=QUIC_INITIAL, MARK=MARK, within_s=within_s, ban=ban,
        dynamic=f"type ipv{v}_addr; size 1000000; flags dynamic, timeout;",
        listed=", ".join(f"{entry} : {verdict.format(v=v)}" for entry, verdict in listed(policy)
                         if (":" in entry) == (v == 6)),
        client_s=-(-client["burst"] // client["rate"]),
        network_s=-(-network["burst"] // network["rate"]),
        client_limit=over(client["rate"], client["burst"]),
        crawler_limit=over(*tier),
        network_limit=over(network["rate"], network["burst"]),
        handshake_limit=over(client["rate"], client["burst"] * 3 // 4),
        strike_limit=over(int(after) // int(within_s), after),
    ) for v, (source, prefix) in FAMILIES.items()]
    return TABLE.format(families="".join(families), cap=LIFTED_CAP, MARK=MARK)
