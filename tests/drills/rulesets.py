"""The best that nftables can do for each example's job, at the same rates.

What needs no conntrack is decided at the ingress hook. SYNs go to synproxy, and are limited only
once their handshake is complete.
"""

SYNPROXY_SYSCTL = "net.netfilter.nf_conntrack_tcp_loose=0"

# Forged packets die before conntrack keeps anything of them; the host's own flows are accepted.
COMMON = """
table ip limiter {{
    set client {{ type ipv4_addr; size 1000000; flags dynamic, timeout; timeout 5s; }}
    set network {{ type ipv4_addr; size 1000000; flags dynamic, timeout; timeout 5s; }}
    set players {{
        type ipv4_addr . inet_service; size 1000000; flags dynamic, timeout; timeout 5s;
    }}
    chain early {{
        type filter hook prerouting priority -450;
        ip frag-off & 0x3fff != 0 limit rate over 1000/second burst 1000 packets drop
        tcp dport {tcp} tcp flags & (syn | ack) == syn notrack
        {early}
    }}
    chain input {{
        type filter hook input priority filter;
        {established}
        ct state established, related accept
        tcp dport {tcp} ct state invalid, untracked synproxy mss 1460 wscale 7 timestamp sack-perm
        ct state invalid drop
        {new}
    }}
    chain output {{
        type filter hook output priority raw;
        {output}
    }}
}}"""


def over(rate, burst=None):
    return f"limit rate over {rate}/second burst {burst or rate} packets"


def ruleset(tcp, early="", established="", new="", output=""):
    return COMMON.format(tcp=tcp, early=early, established=established, new=new, output=output)


def website(rates):
    return ruleset(80, new=f"""
        tcp dport 80 update @client {{ ip saddr {over(20, 100)} }} drop
        tcp dport 80 {over(rates.get("origin", 10000))} drop
        meta l4proto udp {over(10000)} drop""")


def dns(rates):
    """It cannot truncate. Resolvers that have been seen before the cap filled keep their place."""
    return ruleset(53, output="udp sport 53 notrack", early="udp dport 53 notrack", new=f"""
        udp dport 53 update @network {{ ip saddr & 255.255.255.0 {over(200, 400)} }} drop
        udp dport 53 ip saddr @client update @client {{ ip saddr }} accept
        udp dport 53 {over(rates.get("server", 200000))} drop
        udp dport 53 add @client {{ ip saddr }} accept
        meta l4proto udp {over(1000)} drop""")


def game(rates):
    return ruleset(22, established=f"""udp dport 27015 ct state established \\
        update @players {{ ip saddr . udp sport {over(200, 400)} }} drop""", new=f"""
        udp dport 27015 update @client {{ ip saddr {over(20, 100)} }} drop
        meta l4proto udp {over(5000)} drop""")
