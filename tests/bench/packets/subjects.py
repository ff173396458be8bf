"""The programs that bench_policies.py times, each attached to a server as a user would do it."""

import collections
import json
import resource
import shlex
import socket
import struct

from harness import ROOT, Link, Service, Xdplimit
from harness.memory import MIB, locked_bytes
from packets import frames
from packets.frames import GAME_PORT, LATE_PORT

FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
GATEWAY_IPV6 = "2001:db8::a"
# They hold the driver's bounded sets of sources.
CLIENT_NETWORKS = "32.0.0.0/3", "2400::/6", "2800::/5"
TCP_PORTS, UDP_PORTS = (53, 80, 443), (53,)
# The driver is faster than any link. At the default, most of a flood would get no answer.
UNCAPPED_ANSWERS = "\nanswers: 1000M/s\n"


class Server:
    """A host with listeners, and a route to every source."""

    def __init__(self, lab):
        self.link = link = Link(lab.host(), lab.host())
        self.host = link.server
        link.add_ipv6(GATEWAY_IPV6)
        for gateway in link.a, GATEWAY_IPV6:
            self.host.run("ip route add default via", gateway)
        self.ifindex = json.loads(self.host.run("ip -json link show eth0").stdout)[0]["ifindex"]
        self.tcp = {port: self.bound(socket.SOCK_STREAM, port) for port in TCP_PORTS}
        self.udp = {port: self.bound(socket.SOCK_DGRAM, port) for port in UDP_PORTS}
        for listener in self.tcp.values():
            listener.listen(4096)

    def bound(self, kind, port):
        sock = self.host.socket(socket.AF_INET6, kind)
        sock.bind(("::", port))
        sock.settimeout(10)
        return sock

    def speak(self):
        """A server that is in use has lately sent from each of its addresses."""
        for gateway in f"::ffff:{self.link.a}", GATEWAY_IPV6:
            self.udp[53].sendto(b"x", (gateway, 9))

    def open_flows(self, protocol, version, count):
        client = self.link.client
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        client.run("sysctl --quiet net.ipv6.ip_nonlocal_bind=1")
        for network in CLIENT_NETWORKS:
            client.run("ip route add local", network, "dev lo")
        for n in range(count):
            kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
            sock = client.socket(FAMILIES[version], kind)
            sock.settimeout(10)
            sock.bind((frames.source(version, n), frames.CLIENT_PORT))
            sock.connect((frames.SERVER[version], 443 if protocol == "tcp" else GAME_PORT))
            sock.send(b"x")
            if protocol == "tcp":
                peer = self.host.lab.enter_context(self.tcp[443].accept()[0])
                peer.send(peer.recv(1))
            else:
                self.udp[GAME_PORT].sendto(*self.udp[GAME_PORT].recvfrom(1))
            sock.recv(1)


class Limiter(Server):
    def __init__(self, lab, row, binary):
        super().__init__(lab)
        self.xdplimit = Xdplimit(self.host)
        self.xdplimit.binary = binary
        if row.policy in ("game.yaml", "init", "init+run"):
            self.udp[GAME_PORT] = self.bound(socket.SOCK_DGRAM, GAME_PORT)
        self.prepare()
        lab.callback(self.xdplimit.run, "detach eth0")
        if row.policy.startswith("--"):
            self.xdplimit.run("attach eth0 --mode native", row.policy)
        elif row.policy.endswith("+run"):
            text = self.policy_text(row.policy.removesuffix("+run"))
            lab.callback(Service(self.xdplimit, text).stop)
        else:
            self.xdplimit.attach(self.policy_text(row.policy), "--mode native")
        self.bound(socket.SOCK_DGRAM, LATE_PORT)
        self.raise_rates(row.raised)
        self.program = self.xdplimit.hook()[1]
        self.speak()

    def prepare(self):
        """What happens on the host before the attach."""

    def policy_text(self, name):
        """A binary in the build folder of another checkout gets that checkout's examples."""
        if name == "init":
            return self.xdplimit.run("init eth0").stdout + UNCAPPED_ANSWERS
        examples = self.xdplimit.binary.parents[1] / "examples"
        if not examples.is_dir():
            examples = ROOT / "examples"
        (self.host.dir / "lists").symlink_to(examples / "lists")
        return (examples / name).read_text() + UNCAPPED_ANSWERS

    def raise_rates(self, names):
        limits = {limit["name"]: limit for limit in self.xdplimit.json("status eth0")["limits"]}
        for name in names:
            if limits[name]["count"] == "bytes":
                self.xdplimit.run("set eth0", name, "--rate 1000Gbit/s --burst 1GB")
            else:
                self.xdplimit.run("set eth0", name, "--rate 1000M/s --burst 100M")

    def counters(self):
        stats = self.xdplimit.json("stats eth0")
        return collections.Counter(packets=stats["packets"], refused=stats["refused"],
                                   **(stats["reasons"] | stats["details"]))

    def sizes(self):
        tables = [f"{limit['name']} {limit['table']['slots']:,}"
                  for limit in self.xdplimit.json("status eth0")["limits"]]
        return f"{locked_bytes(self.xdplimit) / MIB:.0f} MiB locked; slots: {', '.join(tables)}"


class XdpFilter(Server):
    """Debian's, with only the feature that the row needs, and no dispatcher before it."""

    def __init__(self, lab, row, binary):
        super().__init__(lab)
        self.run("xdp-filter load --features udp eth0")
        self.run(row.policy)
        self.program = Xdplimit(self.host).hook()[1]

    def run(self, command):
        script = f"mount --bind {self.host.bpffs} /sys/fs/bpf; {command}"
        return self.host.run("unshare --mount sh -ec", shlex.quote(script),
                             env={"LIBXDP_SKIP_DISPATCHER": "1"}).stdout

    def counters(self):
        dump = self.host.run("bpftool --json map dump pinned",
                             self.host.bpffs / "xdp-filter/xdp_stats_map").stdout
        verdicts = {name: sum(struct.unpack_from("=Q", bytes(int(it, 16) for it in cpu["value"]))[0]
                              for cpu in entry["values"])
                    for name, entry in zip(("XDP_ABORTED", "XDP_DROP", "XDP_PASS"),
                                           json.loads(dump))}
        return collections.Counter(packets=sum(verdicts.values()), **verdicts)

    def sizes(self):
        return "an array of 65,536 ports"


def subject_of(lab, row, binary):
    kind = XdpFilter if row.policy.startswith("xdp-filter") else Limiter
    return kind(lab, row, binary)
