"""Made-up traffic to one server, honest and not, as captures. `rng` is a random.Random."""

import dataclasses
import struct

EPOCH = 1_700_000_000
SERVER, SERVER6 = 0xC0000201, 0x20010DB8 << 96 | 1
ICMP, TCP, UDP, GRE = 1, 6, 17, 47
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
# By which a test tells the flood's frames. The limiter reads no Ethernet address.
FLOOD_MAC = b"\2\0\0\0\0\xf1"
CLIENT_TTLS = [*range(44, 62), *range(108, 124)]


@dataclasses.dataclass
class Packet:
    source: int
    protocol: int = UDP
    source_port: int = 0
    port: int = 0
    ttl: int = 60
    flags: int = 0
    seq: int = 0
    payload: bytes = b""
    padding: int = 0  # more of the payload, which is not captured
    fragment: int = 0  # the IPv4 header's flags and offset
    destination: int = None

    def frame(self):
        """(bytes, length on the wire)"""
        body = self.payload
        if self.protocol == TCP and not self.fragment & 0x1FFF:
            body = struct.pack("!HHIIBBH4x", self.source_port, self.port, self.seq % 2**32, 1, 0x50,
                               self.flags, 64240) + body
        elif self.protocol == UDP and not self.fragment & 0x1FFF:
            body = struct.pack("!HHH2x", self.source_port, self.port,
                               8 + len(body) + self.padding) + body
        size = len(body) + self.padding
        if self.source >> 32:
            ip = struct.pack("!HB3xHBB", 0x86DD, 0x60, size, self.protocol, self.ttl) + (
                self.source << 128 | (self.destination or SERVER6)).to_bytes(32, "big")
        else:
            ip = struct.pack("!HBxH2xHBB2xII", 0x800, 0x45, 20 + size, self.fragment, self.ttl,
                             self.protocol, self.source, self.destination or SERVER)
        return bytes(12) + ip + body, 12 + len(ip) + size


def write_capture(path, honest, flood=()):
    """Each is a list of (seconds, frame, length)."""
    marked = [(at, frame[:6] + FLOOD_MAC + frame[12:], length) for at, frame, length in flood]
    with open(path, "wb") as file:
        file.write(struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for seconds, frame, length in sorted([*honest, *marked]):
            whole, micros = divmod(round(seconds * 1e6), 10**6)
            file.write(struct.pack("=4I", EPOCH + whole, micros, len(frame), length) + frame)
    return path


def read_capture(path):
    """[(frame, length)], of a pcap file in this machine's byte order."""
    data, at, frames = path.read_bytes(), 24, []
    while at < len(data):
        saved, length = struct.unpack_from("=2I", data, at + 8)
        frames.append((data[at + 16:at + 16 + saved], length))
        at += 16 + saved
    return frames


def anyone(rng, ipv6=False):
    return 1 << 125 | rng.getrandbits(124) if ipv6 else rng.randrange(1 << 24, 224 << 24)


def client(rng, ipv6=False, **fields):
    return Packet(anyone(rng, ipv6), source_port=rng.randrange(32768, 61000),
                  ttl=rng.choice(CLIENT_TTLS), seq=rng.getrandbits(32), **fields)


def web_syn(rng, ipv6=False):
    return client(rng, ipv6, protocol=TCP, port=rng.choice([80, 443, 443]), flags=SYN,
                  padding=rng.choice([12, 20, 24]))


def dns_query(rng, ipv6=False):
    label = bytes(rng.choices(b"abcdefghijklmnop", k=rng.randint(3, 20)))
    return client(rng, ipv6, port=53, payload=rng.randbytes(2) + b"\1\0\0\1" + bytes(6)
                  + bytes([len(label)]) + label + b"\7example\3org\0\0\1\0\1")


def game_tick(rng, ipv6=False):
    return client(rng, ipv6, port=27015, payload=rng.randbytes(rng.randint(32, 120)))


def visit(rng, first):
    """What a client sends, from its first packet on."""
    packets = [first]
    if first.protocol == TCP:
        for n in range(rng.randint(4, 14)):
            size = rng.randint(80, 600) * (n % 4 == 1)
            packets.append(dataclasses.replace(
                first, flags=ACK | PSH * bool(size), seq=first.seq + 1 + 300 * n,
                payload=b"\x17\3\3"[:size] + rng.randbytes(min(size, 29)), padding=size))
        packets[-1].flags |= FIN
    return packets


def visitors(rng, kinds, per_s, seconds, start=0):
    return [(at + 0.02 * n, *packet.frame())
            for at in (start + rng.random() * seconds for _ in range(int(per_s * seconds)))
            for n, packet in enumerate(visit(rng, rng.choice(kinds)(rng, rng.random() < 0.15)))]


def stream(first, per_s, seconds, start=0):
    """One side of a bulk transfer, caught after its handshake."""
    return [(start + n / per_s,
             *dataclasses.replace(first, seq=first.seq + n * first.padding).frame())
            for n in range(per_s * seconds)]


def some(rng, low, high):
    """Draws from one value, a few, or a narrow range."""
    first = rng.randint(low, high)
    values = rng.choice([[first], [first], [rng.randint(low, high) for _ in range(3)],
                         range(first, min(high, first + (high - low) // 8) + 1)])
    return lambda: rng.choice(values)


def network(rng, ipv6):
    bits = 128 - rng.choice([32, 48, 64]) if ipv6 else 32 - rng.choice([8, 16, 24, 32])
    first = anyone(rng, ipv6) >> bits << bits
    return lambda: first | rng.getrandbits(bits)


def lookalike(rng, kind, ipv6):
    """(the field that differs, a maker of packets that are otherwise a client's first)"""
    first = kind(rng)
    field = rng.choice(["ttl", "padding", "source_port", "source",
                        "flags" if first.protocol == TCP else "payload"])
    mark, offset, flags = rng.randbytes(rng.randint(2, 8)), rng.randrange(12), rng.choice(
        [SYN | FIN, SYN | URG, SYN | PSH, 0, FIN | PSH | URG, SYN | ACK])
    draw = {"ttl": some(rng, 130, 255), "padding": some(rng, 200, 1300),
            "source_port": some(rng, 1, 30000), "source": network(rng, ipv6),
            "flags": lambda: flags}.get(field)

    def make():
        packet = kind(rng, ipv6)
        setattr(packet, field, draw() if draw else
                packet.payload[:offset] + mark + packet.payload[offset + len(mark):])
        return packet
    return field, make


def stranger(rng, ipv6):
    """Each field is fixed, narrow or random, by chance."""
    def field(low, high):
        return some(rng, low, high) if rng.random() < 0.6 else lambda: rng.randint(low, high)

    protocol = rng.choice([UDP, UDP, UDP, TCP, TCP] + [ICMP, GRE] * (not ipv6))
    source = network(rng, ipv6) if rng.random() < 0.25 and protocol != GRE else (
        lambda: anyone(rng, ipv6))
    ports, ttl, padding = [field(1, 65535), field(1, 65535)], field(1, 255), field(0, 1300)
    flags = rng.choice([[SYN], [ACK], [RST], [SYN | ACK], [ACK, RST, ACK | RST], [FIN | ACK]])
    fragments = [0x2000, 185, 0x2000 | 370] if protocol == UDP and rng.random() < 0.2 else [0]
    head = rng.randbytes(rng.choice([0, 0, 4, 16]))
    return f"protocol {protocol}", lambda: Packet(
        source(), protocol, ports[0](), ports[1](), ttl(), rng.choice(flags), rng.getrandbits(32),
        (head + rng.randbytes(32))[:32], padding(), rng.choice(fragments))


def floods(rng, kinds, per_s, seconds):
    """One to three at once, each for at least half of the time. Returns (names, packets)."""
    names, packets = [], []
    for _ in range(rng.choice([1, 1, 2, 3])):
        ipv6, start = rng.random() < 0.2, rng.random() * seconds / 2
        name, make = (lookalike(rng, rng.choice(kinds), ipv6) if rng.random() < 0.5
                      else stranger(rng, ipv6))
        names.append(name)
        packets += [(rng.uniform(start, seconds), *make().frame())
                    for _ in range(int(per_s * rng.uniform(1, 4) * (seconds - start)))]
    return names, packets
