"""Kinds of honest traffic and of floods, as fields of `struct stream` in stream.h."""

from harness.traffic import ACK, FIN, GRE, ICMP, PSH, RST, SYN, TCP, UDP, URG

ESP, ICMPV6 = 50, 58
PATIENCE_S = 3
GAME_PORT, VPN_PORT, CLOSED_PORT = 27015, 1194, 9999
ANY_PORT, EPHEMERAL, CLIENT_TTLS = "1-65535", "32768-60999", "44-123"
MORE_FRAGMENTS, SECOND_FRAGMENT = 0x2000, 185

QUERY = "xxxx01000001000000000000" + "08" + "ll" * 8 + b"\7example\3org\0\0\1\0\1".hex()
LINUX_SYN_OPTIONS = "020405b4" "0402" "080axxxxxxxx00000000" "01" "030307"
MD5_SYN_OPTIONS = "0101" "1312" + "xx" * 16 + "020405b4" "0101" "0402" "01" "030307"
# Version 1, a connection ID of eight bytes, no token, and the length that fills 1,200 bytes.
INITIAL = "c30000000108" + "xx" * 8 + "0000449e"


def once(per_s):
    """Each client sends one message, and waits for its answer."""
    return dict(rate=per_s, messages=1, clients=round(per_s * PATIENCE_S))


def visitors(per_s, port=443):
    return dict(protocol=TCP, port=port, size=400, **once(per_s))


def logins(per_s):
    return visitors(per_s, 22)


def sessions(clients, per_s, port=443):
    """Connections that stay open."""
    return dict(protocol=TCP, port=port, size=200, clients=clients, rate=per_s)


def upload(mbit, port=443):
    return dict(protocol=TCP, port=port, size=12500, rate=10 * mbit, answered=0)


def transfer(mbit, port=443):
    """As much in each direction."""
    return dict(upload(mbit, port), answered=1)


def queries(per_s):
    return dict(protocol=UDP, port=53, head=QUERY, **once(per_s))


def askers(per_s, port):
    """As of a time server, or the first packets of a VPN or a game."""
    return dict(protocol=UDP, port=port, size="48-148", **once(per_s))


def players(clients, port=GAME_PORT, ticks=0):
    """Each sends 30 ticks a second, and if `ticks` is given, makes way after so many."""
    return dict(protocol=UDP, port=port, size="40-120", clients=clients, rate=30 * clients,
                messages=ticks)


def quic(per_s):
    """Each sends its Initial until that is answered, and then three more packets."""
    return dict(protocol=UDP, port=443, size=1200, first_head=INITIAL, head="43", messages=4,
                clients=per_s, rate=4 * per_s)


def calls(count):
    """One-way RTP from one carrier, at 50 packets a second each."""
    return dict(protocol=UDP, port=f"16384-{16383 + count}", size=172, head="8000", sources=1,
                ttl=57, clients=count, rate=50 * count, answered=0)


def syslog(hosts, per_s):
    return dict(protocol=UDP, port=514, size="90-300", head=b"<134>1 2027-01-02T".hex(), ttl=63,
                clients=hosts, rate=per_s, answered=0)


def traps(per_s):
    """Each of many devices reports once, from the port on which it answers SNMP."""
    return dict(protocol=UDP, source_port=161, port=162, size="90-200", head="3082", answered=0,
                **once(per_s))


def sensors(per_s):
    """Each of many devices reports once."""
    return dict(protocol=UDP, port=5683, size="30-90", answered=0, **once(per_s))


def tunnel(per_s, size=1400, answered=2):
    """A VPN's one peer. What it carries decides how often it is answered."""
    return dict(protocol=UDP, port=VPN_PORT, size=size, head="48000001", rate=per_s,
                answered=answered)


def ip_tunnel(protocol, per_s, answered=2):
    return dict(protocol=protocol, size="100-1300", head="00000800", rate=per_s, answered=answered)


def pings(per_s):
    return dict(protocol=ICMP, size=64, clients=20, rate=per_s)


def tcp_flood(flags, port=443):
    return dict(protocol=TCP, port=port, tcp_flags=flags)


def junk(port, size=1000):
    return dict(protocol=UDP, port=port, size=size)


def reflection(source_port, size, head=""):
    return dict(protocol=UDP, source_port=source_port, port=EPHEMERAL, size=size, head=head,
                sources=5000, ttl=CLIENT_TTLS)


# None of these is of any use to a host that serves TCP port 443.
VECTORS = {
    "syn": tcp_flood(SYN),
    "ntp": reflection(123, 440, "d700032a"),
    "ack": tcp_flood(ACK),
    "dns answers": reflection(53, "900-1400", "xxxx8180"),
    "closed port": junk(CLOSED_PORT, 64),
    "syn-ack": dict(tcp_flood(SYN | ACK, EPHEMERAL), source_port=80),
    "ssdp": reflection(1900, "280-340", b"HTTP/1.1 200 OK".hex()),
    "gre": dict(protocol=GRE, size=540, head="00000800"),
    "memcached": reflection(11211, 1400, "00000000"),
    "rst": tcp_flood(RST),
    "esp": dict(protocol=ESP, size="100-1300"),
    "cldap": reflection(389, 1200, "3084"),
    "fragments": dict(junk(EPHEMERAL, 1200), fragment=SECOND_FRAGMENT),
    "first fragments": dict(reflection(53, 1400), fragment=MORE_FRAGMENTS),
    "xmas": tcp_flood(FIN | PSH | URG, ANY_PORT),
    "udp to any port": junk(ANY_PORT, "20-1200"),
    "syn to any port": tcp_flood(SYN, ANY_PORT),
    "any flags to any port": tcp_flood("0-63", ANY_PORT),
    "echo replies": dict(protocol=ICMP, size=64, head="00000000"),
    "echo requests": dict(protocol=ICMP, size=64, head="08000000"),
}
RANDOM_SUBDOMAINS = dict(protocol=UDP, port=53, head=QUERY)
INITIALS = dict(protocol=UDP, port=443, size=1200, head=INITIAL, ttl=CLIENT_TTLS)
