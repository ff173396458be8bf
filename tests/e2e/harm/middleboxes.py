"""Clients as they are found on the internet: behind firewalls and proxies, or with TCP-MD5.

Each function of CLIENTS takes a Network and returns a Lan. Its addresses lie among the forged
ones, so no limit can tell them by their prefix. The middlebox is the host `outside`.
"""

import dataclasses
import subprocess

from harm.topologies import EVERYWHERE, ip, load_rules, route
from harness import BUILD, Host

MD5_KEY = "peers"

DROPS_RESETS = """
table inet drops_resets {{
    chain forward {{
        type filter hook forward priority filter;
        iifname {lan} tcp flags rst drop
    }}
}}"""

DROPS_EARLY_ACKS = """
table inet drops_early_acks {{
    set open4 {{ type ipv4_addr . inet_service; size 1000000; flags dynamic; }}
    set open6 {{ type ipv6_addr . inet_service; size 1000000; flags dynamic; }}
    chain inbound {{
        tcp flags & (syn | ack) == syn | ack add @open4 {{ ip daddr . tcp dport }}
        tcp flags & (syn | ack) == syn | ack add @open6 {{ ip6 daddr . tcp dport }}
        tcp flags & rst == 0 ip daddr . tcp dport != @open4 drop
        tcp flags & rst == 0 ip6 daddr . tcp dport != @open6 drop
    }}
    chain forward {{
        type filter hook forward priority filter;
        oifname {lan} jump inbound
    }}
}}"""

# Floods start on this host too. They have a DSCP.
SYNPROXY = """
table inet proxy {{
    chain early {{
        type filter hook prerouting priority raw;
        iifname {lan} tcp flags & (syn | ack) == syn notrack
    }}
    chain floods {{
        type filter hook output priority raw;
        ip dscp != 0 notrack
        ip6 dscp != 0 notrack
    }}
    chain forward {{
        type filter hook forward priority filter;
        iifname {lan} meta l4proto tcp ct state invalid, untracked \\
            synproxy mss 1440 wscale 7 timestamp sack-perm
        iifname {lan} meta l4proto tcp ct state invalid drop
    }}
}}"""


@dataclasses.dataclass
class Lan:
    host: Host
    prefixes: dict  # by IP version
    signs: bool = False  # its segments, with MD5_KEY


def new_lan(network):
    """With no way out yet. Its SYNs are sent again after 1, 3 and 7 s, as by most stacks."""
    # network_pick() in stream.h leaves these prefixes free of other real hosts.
    network.lans += 1
    lan = Lan(network.host(), {4: f"{64 + 5 * network.lans}.255.0.0/16",
                               6: f"2a0{2 * network.lans:x}:ff00::/24"})
    lan.host.run("sysctl --quiet --ignore net.ipv4.tcp_syn_linear_timeouts=0")
    ip(lan.host, *(f"route add local {prefix} dev lo" for prefix in lan.prefixes.values()))
    network.outside.run("sysctl --quiet net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
    return lan


def behind_rules(network, rules=""):
    lan = new_lan(network)
    near, far = network.cable(network.outside, lan.host)
    name = f"lan{network.cables}"
    route(lan.host, EVERYWHERE, near)
    # In that table, since there `outside` has all of the internet's addresses for its own.
    ip(network.outside, *(f"route add {lan.prefixes[v]} via {far[v]} table local" for v in (4, 6)))
    if rules:
        load_rules(network.outside, rules.format(lan=name))
    return lan


def plain(network):
    return behind_rules(network)


def drops_resets(network):
    return behind_rules(network, DROPS_RESETS)


def drops_early_acks(network):
    """It passes nothing to a client before the SYN-ACK."""
    return behind_rules(network, DROPS_EARLY_ACKS)


def renumbers(network):
    """See renumber.c."""
    lan = new_lan(network)
    lan.host.run("sysctl --quiet net.ipv4.tcp_sack=0")
    box = lan.host.start("nice -n -5", BUILD / "tests/e2e/harm/renumber", "tun0", lan.host.netns,
                         network.outside.netns, stdout=subprocess.PIPE)
    assert box.stdout.readline() == "ready\n"
    for host, prefixes, table in ((lan.host, EVERYWHERE, "main"),
                                  (network.outside, lan.prefixes, "local")):
        ip(host, "link set tun0 addrgenmode none", "link set tun0 txqueuelen 30000 up",
           *(f"route add {prefix} dev tun0 table {table}" for prefix in prefixes.values()))
    return lan


def synproxy(network):
    network.outside.run("sysctl --quiet net.netfilter.nf_conntrack_tcp_loose=0")
    return behind_rules(network, SYNPROXY)


def md5(network):
    """As a BGP peer. The signature covers the addresses, so it cannot pass through NAT."""
    return dataclasses.replace(behind_rules(network), signs=True)


CLIENTS = [plain, drops_resets, drops_early_acks, renumbers, synproxy, md5]
