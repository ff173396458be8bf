"""The places where a limiter may stand. Each has the internet in front of the guarded host's eth0.

Each function of TOPOLOGIES takes a Network, and returns the Site that it adds behind eth0.
"""

import dataclasses
import shlex

from harness import Host, Link, wait_until
from harness.link import CLIENT_MAC
from harness.traffic import TCP

# By IP version. Clients and forgers both draw from all of it: see network_pick() in stream.h.
INTERNET = {4: "64.0.0.0/3", 6: "2a00::/12"}
HALF_OF_THE_INTERNET = {4: "64.0.0.0/4", 6: "2a00::/13"}
EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
BALANCER = "10.0.0.6"
GUARD = {4: "192.0.2.1", 6: "2001:db8::1"}
GATEWAY = {4: "192.0.2.10", 6: "2001:db8::10"}
NEIGHBOUR = {4: "192.0.2.20", 6: "2001:db8::20"}
NEIGHBOUR_MAC = "02:00:00:00:00:20"
ROUTED = {4: "198.51.100.0/24", 6: "2001:db8:100::/64"}
FIRST_ROUTED = {4: "198.51.100.10", 6: "2001:db8:100::10"}
SECOND_ROUTED = {4: "203.0.113.10", 6: "2001:db8:113::10"}
ROUTER_MAC = "02:00:00:00:00:30"
VXLAN_PORT = 4789

NOBODY_IS_THERE = f"""
table inet internet {{
    chain forged {{
        type filter hook prerouting priority raw;
        ip daddr {INTERNET[4]} ip daddr & 0.0.0.1 != 0.0.0.0 drop
        ip6 daddr {INTERNET[6]} ip6 daddr & ::1 != :: drop
    }}
}}"""

BALANCER_FORWARDS_NOTHING_BACK = f"""
table netdev balancer {{
    chain inbound {{
        type filter hook ingress device eth0 priority filter;
        ether daddr {CLIENT_MAC} meta l4proto {{ tcp, udp }} drop
    }}
}}"""

FIREWALL = """
table inet site {
    chain inbound {
        type filter hook input priority filter; policy drop;
        ct state established,related accept
        meta l4proto != tcp meta l4proto != udp accept
    }
}"""

NAT = """
table inet site {
    chain inbound {
        type nat hook prerouting priority dstnat;
    }
    chain outbound {
        type nat hook postrouting priority srcnat;
        oifname eth0 masquerade
    }
}"""


@dataclasses.dataclass
class Site:
    """Where services run. Addresses are by IP version."""
    host: Host
    public: dict
    own: dict = None  # if NAT hides it
    doorkeeper: Host = None  # whose rules must name each port that is served

    def publish(self, version, protocol, ports):
        if not self.doorkeeper:
            return
        verdict = "accept"
        if self.own:
            verdict = f"dnat {'ip' if version == 4 else 'ip6'} to {self.own[version]}"
        self.doorkeeper.run("nft add rule inet site inbound iifname eth0",
                            f"meta nfproto ipv{version}",
                            "tcp" if protocol == TCP else "udp", "dport", ports, verdict)


def load_rules(host, text):
    path = host.dir / "rules.nft"
    path.write_text(text)
    host.run("nft --file", path)


def ip(host, *commands):
    path = host.dir / "commands.ip"
    path.write_text("\n".join(commands) + "\n")
    host.run("ip -batch", path)


def route(host, destinations, gateways):
    ip(host, *(f"route replace {destinations[v]} via {gateways[v]}" for v in (4, 6)))


def wait_until_up(host, name):
    wait_until(lambda: "LOWER_UP" in (state := host.run("ip link show", name).stdout)
               and "state DOWN" not in state, f"{name} is up")


class Network:
    def __init__(self, lab):
        self.lab, self.cables, self.lans = lab, 0, 0
        self.guard, self.outside = self.host(), self.host()
        link = Link(self.guard, self.outside)
        link.add_server_address(f"{GUARD[6]}/64")
        link.add_client_address(f"{GATEWAY[6]}/64")
        # As on a wire. And a veth takes frames from XDP only while it has a NAPI of its own.
        for host in self.guard, self.outside:
            host.run("ethtool --offload eth0 gro on tx off")
        ip(self.outside, *(f"route add local {it} dev lo" for it in (*INTERNET.values(), BALANCER)))
        load_rules(self.outside, NOBODY_IS_THERE)
        route(self.guard, EVERYWHERE, GATEWAY)
        self.here = Site(self.guard, GUARD)
        self.sites = [self.here]  # besides the one that the topology returns

    def host(self):
        host = self.lab.host()
        host.run("sysctl --quiet net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0",
                 "net.ipv4.ip_forward=0 net.ipv6.conf.default.accept_dad=0",
                 shlex.quote("net.ipv4.ping_group_range=0 0"))
        return host

    def cable(self, near, far):
        """Returns the addresses of its two ends."""
        self.cables += 1
        link = Link(near, far, name=f"lan{self.cables}", subnet=f"172.31.{self.cables}")
        ends = [{4: link.address, 6: f"fd00:{self.cables}::1"},
                {4: link.a, 6: f"fd00:{self.cables}::10"}]
        link.add_server_address(f"{ends[0][6]}/64")
        link.add_client_address(f"{ends[1][6]}/64")
        return ends

    def behind(self):
        """A host that the guarded one forwards to, and its addresses."""
        host = self.host()
        near, far = self.cable(self.guard, host)
        self.guard.run("sysctl --quiet net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
        route(host, EVERYWHERE, near)
        return host, far

    def routed(self, addresses, networks):
        host, far = self.behind()
        ip(host, *(f"address add {addresses[v]} dev lo" for v in (4, 6)))
        route(self.guard, networks, far)
        route(self.outside, networks, GUARD)
        return Site(host, addresses)

    def bypass(self, host, destinations):
        """What the host sends there no longer leaves through eth0."""
        route(host, destinations, self.cable(host, self.outside)[1])

    def balance(self):
        """Packets come from a direct-return balancer's MAC address, and leave for a router's."""
        ip(self.outside, f"link add link eth0 name router address {ROUTER_MAC} type macvlan",
           "link set router addrgenmode none", "link set router up",
           "address add 192.0.2.30/32 dev router")
        ip(self.guard, *(f"neighbour replace {address} lladdr {ROUTER_MAC} dev eth0"
                         for address in GATEWAY.values()))
        load_rules(self.outside, BALANCER_FORWARDS_NOTHING_BACK)

    def neighbour(self, host):
        """Makes a site of a host whose own eth0 is on the guarded one's segment."""
        take_addresses(host, "eth0", NEIGHBOUR)
        ip(self.outside, *(f"neighbour replace {address} lladdr {NEIGHBOUR_MAC} dev eth0"
                           for address in NEIGHBOUR.values()))
        return Site(host, NEIGHBOUR)


def take_addresses(host, name, addresses):
    ip(host, f"link set {name} up", f"address add {addresses[4]}/24 dev {name}",
       f"address add {addresses[6]}/64 dev {name} nodad")
    wait_until_up(host, name)
    route(host, EVERYWHERE, GATEWAY)


def host(network):
    return network.here


def firewalled_host(network):
    """Its closed ports are silent, and conntrack follows the open ones."""
    load_rules(network.guard, FIREWALL)
    network.here.doorkeeper = network.guard
    return network.here


def redirecting_host(network):
    """No socket is bound to the address that clients ask for."""
    own = {4: "172.28.0.1", 6: "fd28::1"}
    ip(network.guard, *(f"address add {address} dev lo" for address in own.values()))
    load_rules(network.guard, NAT)
    return Site(network.guard, GUARD, own, network.guard)


def hidden_filter(network):
    """A router on which another tc filter takes every packet that leaves."""
    network.guard.run("tc qdisc add dev eth0 clsact")
    network.guard.run("tc filter add dev eth0 egress priority 1 bpf bytecode '1,6 0 0 1,'",
                      "flowid 1:1")
    return router(network)


def second_uplink(network):
    network.bypass(network.guard, EVERYWHERE)
    return network.here


def two_uplinks(network):
    """Half of the clients are answered through each."""
    network.bypass(network.guard, HALF_OF_THE_INTERNET)
    return network.here


def router(network):
    """The site answers for all of ROUTED."""
    site = network.routed(FIRST_ROUTED, ROUTED)
    ip(site.host, *(f"route add local {it} dev lo" for it in ROUTED.values()))
    return site


def direct_return(network):
    site = network.routed(SECOND_ROUTED, SECOND_ROUTED)
    network.bypass(site.host, EVERYWHERE)
    return site


def router_with_second_uplink(network):
    network.bypass(network.guard, EVERYWHERE)
    return router(network)


def router_with_some_direct_return(network):
    """One server answers through it, and the other does not."""
    network.sites.append(router(network))
    return direct_return(network)


def one_of_two_routers(network):
    """The site is multihomed, and answers half of its clients through the other router."""
    site = router(network)
    network.bypass(site.host, HALF_OF_THE_INTERNET)
    return site


def bridge_port(network):
    """A guest of a hypervisor, which has its own address on the bridge and does not route."""
    guest = network.host()
    ip(network.guard, "link add br0 type bridge mcast_snooping 0", "address flush dev eth0",
       "link set eth0 master br0",
       f"link add tap0 type veth peer name eth0 address {NEIGHBOUR_MAC} netns {guest.netns}",
       "link set tap0 master br0 up", "link set br0 address 02:00:00:00:00:01")
    site = network.neighbour(guest)
    wait_until_up(network.guard, "tap0")
    take_addresses(network.guard, "br0", GUARD)
    return site


def macvlan(network):
    guest = network.host()
    ip(network.guard, f"link add link eth0 name eth0 address {NEIGHBOUR_MAC} netns {guest.netns} "
       "type macvlan mode bridge")
    return network.neighbour(guest)


def container(network):
    """Behind NAT, with no proxy that listens on the host."""
    host, own = network.behind()
    load_rules(network.guard, NAT)
    return Site(host, GUARD, own, network.guard)


def bridged_container(network):
    """As Docker makes it: on a bridge, with its ports published by DNAT."""
    guest = network.host()
    near, own = ({4: f"172.17.0.{n}", 6: f"fd17::{n}"} for n in (1, 2))
    ip(network.guard, "link add docker0 type bridge mcast_snooping 0",
       f"link add veth0 type veth peer name eth0 netns {guest.netns}",
       "link set veth0 master docker0 up")
    for host, name, addresses in (network.guard, "docker0", near), (guest, "eth0", own):
        ip(host, f"link set {name} up", f"address add {addresses[4]}/24 dev {name}",
           f"address add {addresses[6]}/64 dev {name} nodad")
    wait_until_up(network.guard, "docker0")
    route(guest, EVERYWHERE, near)
    network.guard.run("sysctl --quiet net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
    load_rules(network.guard, NAT)
    return Site(guest, GUARD, own, network.guard)


def vxlan(network):
    """The limiter sees only the tunnel."""
    inner = [{4: f"172.30.0.{n}", 6: f"fd30::{n}"} for n in (1, 10)]
    for host, peer, own in (network.guard, GATEWAY, inner[0]), (network.outside, GUARD, inner[1]):
        ip(host, f"link add vx0 type vxlan id 7 remote {peer[4]} dstport {VXLAN_PORT} dev eth0",
           "link set vx0 up", f"address add {own[4]}/24 dev vx0",
           f"address add {own[6]}/64 dev vx0 nodad")
    for version in 4, 6:
        network.guard.run(f"ip -{version} rule add from {inner[0][version]} table 7")
        network.guard.run(f"ip route add default via {inner[1][version]} table 7")
    return Site(network.guard, inner[0])


TOPOLOGIES = [host, firewalled_host, redirecting_host, second_uplink, two_uplinks, router,
              hidden_filter, direct_return, router_with_second_uplink,
              router_with_some_direct_return, one_of_two_routers, bridge_port, macvlan, container,
              vxlan]
# In these, all that leaves by eth0 goes by the guarded host's own routes and neighbours.
BALANCEABLE = [host, firewalled_host, redirecting_host, router, container]
