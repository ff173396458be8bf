"""The frames of bench_policies.py: the floods of tests/e2e/flood.c, and honest traffic.

The driver in rivals.bpf.c writes the source address, and draws the bits that `random` marks.
"""

import collections
import ipaddress
import socket
import struct

SERVER = {4: "192.0.2.1", 6: "2001:db8::1"}
ETHERNET = bytes.fromhex("020000000001 020000000002")
SHORTEST_FRAME = 60
KINDS = 4
FLOOD_TTL = 249
# Of the connections and flows that are open, and the lowest of a flood's.
CLIENT_PORT = 0x8000
GAME_PORT = 27015
# Its service starts after `init` has run, so no limit names it.
LATE_PORT = 5683
ANY_PORT, ANY_WORD = 0x7fff, 0xffffffff
SYN, RST, ACK = 2, 4, 16
LINUX_SYN_OPTIONS = bytes.fromhex("020405b4 0402 080a0000000100000000 01 030307")
TIMESTAMPS = bytes.fromhex("0101 080a0000000100000001")
REFLECTED_BYTES = 472
MORE_FRAGMENTS, LATER_FRAGMENT = (0, 1), (185, 0)

Traffic = collections.namedtuple("Traffic", "random frames")


def scatter(n):
    """As in traffic.h."""
    n = (n ^ n >> 16) * 0x7feb352d & ANY_WORD
    n = (n ^ n >> 15) * 0x846ca68b & ANY_WORD
    return n ^ n >> 16


def source(version, n):
    """The address that the driver gives to source `n` of a bounded set."""
    if version == 4:
        return str(ipaddress.IPv4Address(0x20000000 | scatter(n + 1) & 0x1fffffff))
    network = (0x240 + n % 5 * 0x20) << 52 | scatter(n) << 20 | scatter(~n & ANY_WORD) >> 12
    return str(ipaddress.IPv6Address(network << 64 | 1))


def frame(version, protocol, payload, fragment=(0, 0)):
    offset, more = fragment
    server = ipaddress.ip_address(SERVER[version]).packed
    if version == 4:
        header = struct.pack("!HBxHHHBB6x", 0x0800, 0x45, 20 + len(payload), 1, more << 13 | offset,
                             FLOOD_TTL, protocol)
    else:
        if any(fragment):
            # It takes the place of the payload's end, so that all kinds have one length.
            payload = struct.pack("!BxHI", protocol, offset << 3 | more, 1) + payload[:-8]
            protocol = socket.IPPROTO_FRAGMENT
        header = struct.pack("!HB3xHBB15xB", 0x86dd, 0x60, len(payload), protocol, FLOOD_TTL, 1)
    return (ETHERNET + header + server + payload).ljust(SHORTEST_FRAME, b"\0")


def traffic(version, frames, random=b""):
    """`random` starts at the transport header."""
    before = 14 + {4: 20, 6: 40}[version]
    return Traffic(bytes(before) + random, (frames * KINDS)[:KINDS])


def segment(version, port, flags, options=b""):
    header = struct.pack("!HHIIBBH4x", CLIENT_PORT, port, 1, bool(flags & ACK),
                         (20 + len(options)) << 2, flags, 64240)
    return frame(version, socket.IPPROTO_TCP, header + options)


def datagram(version, port, payload, source_port=CLIENT_PORT, fragment=(0, 0)):
    header = struct.pack("!4H", source_port, port, 8 + len(payload), 1)
    return frame(version, socket.IPPROTO_UDP, header + payload, fragment)


def syns(version, port=443, options=b""):
    """No two are alike, or one would be taken for a retransmission."""
    return traffic(version, [segment(version, port, SYN, options)],
                   struct.pack("!H2xI", ANY_PORT, ANY_WORD))


def linux_syns(version):
    return syns(version, options=LINUX_SYN_OPTIONS)


def stray_acks(version):
    return traffic(version, [segment(version, 443, flags) for flags in (RST, RST | ACK, ACK, ACK)],
                   struct.pack("!H2xII", ANY_PORT, ANY_WORD, ANY_WORD))


def open_acks(version):
    return traffic(version, [segment(version, 443, ACK, TIMESTAMPS)])


def udp(version, port=9000):
    return traffic(version, [datagram(version, port, bytes(18))], struct.pack("!H", ANY_PORT))


def late_udp(version):
    return udp(version, LATE_PORT)


def game_junk(version):
    return udp(version, GAME_PORT)


def game_ticks(version):
    return traffic(version, [datagram(version, GAME_PORT, bytes(32))])


def queries(version):
    """For random names under example.org."""
    query = struct.pack("!6H", 0, 0, 1, 0, 0, 0) + b"\7ppppppp\7example\3org\0\0\1\0\1"
    return traffic(version, [datagram(version, 53, query)],
                   struct.pack("!H6xH11x", ANY_PORT, 0xffff) + b"\7" * 7)


def reflected(version):
    """Large answers to random ports: whole ones, first fragments and later ones."""
    kinds = (53, (0, 0)), (123, MORE_FRAGMENTS), (53, LATER_FRAGMENT), (123, (0, 0))
    frames = [datagram(version, CLIENT_PORT, bytes(REFLECTED_BYTES), *kind) for kind in kinds]
    # In IPv6, a fragment has its offset where a whole datagram has its port.
    return traffic(version, frames, struct.pack("!2xH", ANY_PORT) * (version == 4))


def pings(version):
    protocol, echo = {4: (socket.IPPROTO_ICMP, 8), 6: (socket.IPPROTO_ICMPV6, 128)}[version]
    return traffic(version, [frame(version, protocol, bytes([echo]) + bytes(63))],
                   struct.pack("!4xI", ANY_WORD))
