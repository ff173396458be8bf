"""What replay reads: captures of each link type, and access logs."""

import collections
import gzip
import ipaddress
import json
import lzma
import os
import re
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether, Loopback
from scapy.layers.ppp import PPPoE
from scapy.packet import bind_layers
from scapy.utils import PcapNgWriter, rdpcap

from harness import BUILD, wait_until
from harness.lab import ENVIRONMENT, TIMEOUT_S, run, words

DATA = os.environ.get("XDPLIMIT_TEST_DATA")
SAMPLES = sorted(Path(DATA).glob("captures/*")) if DATA else []

A, B, SERVER = "192.0.2.10", "192.0.2.11", "192.0.2.1"
A6, SERVER6 = "2001:db8:a::1", "2001:db8::1"
START_S = 1700000000
ONE_EACH = "--ports all --rate 1/hour --burst 1"
ETHERNET, COOKED, COOKED_V2 = 1, 113, 276
OUTGOING = 4

# scapy knows only this system's number for IPv6, and a sample comes from macOS.
bind_layers(Loopback, IPv6, type=30)


def ether():
    return Ether(src="02:00:00:00:00:02", dst="02:00:00:00:00:01")


def ip(source, destination=None):
    if ":" in source:
        return IPv6(src=source, dst=destination or SERVER6)
    return IP(src=source, dst=destination or SERVER)


def datagram(source, destination=None, size=20, ports=(40000, 9000)):
    return ip(source, destination) / UDP(sport=ports[0], dport=ports[1]) / bytes(size)


def pick(packet, ipv4, ipv6):
    return ipv4 if packet.version == 4 else ipv6


def cooked(packet, kind=0):
    return struct.pack(">HHH8xH", kind, 1, 6, pick(packet, 0x800, 0x86dd)) + bytes(packet)


def cooked_v2(packet, kind=0):
    return struct.pack(">H2xIHBB8x", pick(packet, 0x800, 0x86dd), 2, 1, kind, 6) + bytes(packet)


def loopback(order, ipv6):
    return lambda packet: struct.pack(order + "I", pick(packet, 2, ipv6)) + bytes(packet)


LINKS = {
    "ethernet": (ETHERNET, lambda packet: ether() / packet),
    "qinq": (ETHERNET, lambda packet: ether() / Dot1AD() / Dot1Q() / packet),
    "pppoe": (ETHERNET, lambda packet: ether() / Dot1Q() / PPPoE()
              / struct.pack(">H", pick(packet, 0x21, 0x57)) / bytes(packet)),
    "pppoe-compressed": (ETHERNET, lambda packet: ether() / PPPoE()
                         / bytes([pick(packet, 0x21, 0x57)]) / bytes(packet)),
    "cooked": (COOKED, cooked),
    "cooked-v2": (COOKED_V2, cooked_v2),
    **{f"raw-{number}": (number, bytes) for number in (12, 14, 101, 228, 229)},
    "null-macos": (0, loopback("<", 30)),
    "null-freebsd-big-endian": (0, loopback(">", 28)),
    "loop": (108, loopback(">", 24)),
}


def pcap(frames, link=ETHERNET, times=None, snaplen=262144):
    """A capture whose frames come at `times`, in seconds, or all at once."""
    parts = [struct.pack("<IHH8xII", 0xa1b2c3d4, 2, 4, snaplen, link)]
    for frame, at in zip(map(bytes, frames), times or [0] * len(frames), strict=True):
        when = divmod(START_S * 10**6 + round(at * 10**6), 10**6)
        parts += [struct.pack("<4I", *when, min(len(frame), snaplen), len(frame)), frame[:snaplen]]
    return b"".join(parts)


def log(*requests):
    """An access log of (client, second) pairs."""
    return "".join(
        time.strftime(f'{client} - - [%d/%b/%Y:%T +0000] "GET / HTTP/1.1" 200 5 "-" "curl"\n',
                      time.gmtime(START_S + second))
        for client, second in requests).encode()


@pytest.fixture
def save(tmp_path):
    def save(content, name="input"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name
    return save


def attempt(*args, stdin=b""):
    return subprocess.run(words(BUILD / "xdplimit", "replay --json --top 1000", *args), input=stdin,
                          env=ENVIRONMENT, capture_output=True, timeout=TIMEOUT_S)


class Replay:
    def __init__(self, *args, **options):
        done = attempt(*args, **options)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        self.packets, self.passed = report["packets"], report["passed"]
        self.notes = "\n".join(report["notes"])
        self.sources = {source["address"]: (source["passed"], source["refused"])
                        for source in report["sources"]}


def refusal(*args, **options):
    done = attempt(*args, ONE_EACH, **options)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (1, b"", 1), done
    return done.stderr.decode()


def tcpdump_count(path):
    return int(run("tcpdump --count -r", path).stdout.split()[0])


def outer_ip(packet):
    for layer in packet.iterpayloads():
        if isinstance(layer, MPLS):
            return None
        if type(layer) in (IP, IPv6):
            return layer
    return None


def is_spared(header):
    """Neighbour discovery, MLD queries and DHCP replies meet no limit."""
    if header.version == 6 and header.nh == 58 and header.hlim == 255:
        return 133 <= bytes(header.payload)[0] <= 137
    if header.version == 6 and header.nh == 0 and header.hlim == 1 and header.payload.nh == 58:
        return bytes(header.payload.payload)[0] == 130 and header.src.startswith("fe80:")
    udp = header.payload
    return isinstance(udp, UDP) and (udp.sport, udp.dport) in ((67, 68), (547, 546))


def model(packets, interval_ns, burst):
    """{source: (passed, refused)} of those that a token bucket on all IP packets refuses."""
    verdicts = collections.defaultdict(lambda: [0, 0])
    full_ns = collections.Counter()
    now_ns = 1
    for packet in packets:
        now_ns = max(now_ns, int(packet.time * 10**9))
        if not (header := outer_ip(packet)):
            continue
        source = header.src
        if header.version == 6:
            source = str(ipaddress.ip_network((source, 64), strict=False))
        refused = False
        if not is_spared(header):
            then_ns = max(full_ns[source], now_ns) + interval_ns
            refused = then_ns - now_ns > burst * interval_ns
            if not refused:
                full_ns[source] = then_ns
        verdicts[source][refused] += 1
    return {source: tuple(counts) for source, counts in verdicts.items() if counts[1]}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_sample_reads_whole_and_agrees_with_a_model(path, save):
    packets = rdpcap(str(path))
    for rate, interval_ns, burst in ("1/hour", 3600 * 10**9, 1), ("5/s", 2 * 10**8, 3):
        policy = save(f"limits: [{{name: a, rate: {rate}, burst: {burst}}}]".encode())
        result = Replay(path, "-c", policy)
        assert result.packets == tcpdump_count(path)
        assert result.sources == model(packets, interval_ns, burst)


@pytest.mark.parametrize("name", LINKS)
def test_each_link_type_gives_the_same_verdicts(name, save):
    link, wrap = LINKS[name]
    packets = [datagram(A), datagram(A6), datagram(A), datagram(B, "198.51.100.1")] * 20
    for n, packet in enumerate(packets):
        packets[n] = packet.copy()
        packets[n].time = START_S + n / 64
    path = save(pcap([wrap(packet) for packet in packets], link, [n / 64 for n in range(80)]))
    limit = "--ports 9000 --rate 5/s --burst 3"
    expected = model(packets, 2 * 10**8, 3)
    assert len(expected) == 3

    result = Replay(path, limit)
    assert (result.packets, result.sources, result.notes) == (80, expected, "")
    del expected[B]
    result = Replay(path, limit, f"--to 192.0.2.0/24,{SERVER6}")
    assert (result.packets, result.sources) == (60, expected)
    assert "kept 60 of 80" in result.notes


@pytest.mark.parametrize("name", ["ethernet", "cooked-v2", "raw-101", "loop"])
def test_a_packet_cut_by_snaplen_counts_at_its_ethernet_wire_length(name, save):
    link, wrap = LINKS[name]
    path = save(pcap([wrap(datagram(A, size=958))] * 9, link, snaplen=60))
    limit = "--ports 9000 --rate 1kB/hour --burst"
    assert Replay(path, limit, "5000B").passed == 5
    result = Replay(path, limit, "4999B")
    assert result.passed == 4
    assert "9 of 9 packets were cut so short" in result.notes


@pytest.mark.parametrize("name", ["ethernet", "cooked", "raw-101", "loop"])
def test_runts_and_giants_are_counted(name, save):
    link, wrap = LINKS[name]
    frame = bytes(wrap(datagram(A)))
    sizes = [*range(len(frame)), 65535, 200000]
    result = Replay(save(pcap([frame[:n].ljust(n, b"\0") for n in sizes], link)), ONE_EACH)
    assert result.packets == len(sizes)
    assert f"1 of {len(sizes)} packets were over 64 kB" in result.notes


def test_time_that_goes_back_is_held(save):
    frames = [ether() / datagram(source) for source in (A, B, B, B)]
    result = Replay(save(pcap(frames, times=[100, 0, 50, 101])), "--ports all --rate 1/s --burst 1")
    assert result.sources == {B: (2, 1)}
    assert "2 of 4 packets went back in time" in result.notes


def conversations(*clients):
    return [packet for client in clients for packet in (
        datagram(client),
        datagram(SERVER6 if ":" in client else SERVER, client, 20, (9000, 40000)))]


@pytest.mark.parametrize("clients, advice", [
    ([A], f"--to {SERVER}"),
    ([f"198.51.100.{n}" for n in range(100)], f"--to {SERVER}"),
    ([A, A6], f"--to {SERVER},{SERVER6}"),
])
def test_a_two_way_capture_gets_advice_that_works(clients, advice, save):
    path = save(pcap([ether() / packet for packet in conversations(*clients)] + [ether() / ARP(
        hwsrc="02:00:00:00:00:02", psrc=A, pdst=SERVER)]))
    assert Replay(path, ONE_EACH).notes.endswith(advice)
    result = Replay(path, ONE_EACH, advice)
    assert result.packets == len(clients)
    assert "both directions" not in result.notes


@pytest.mark.parametrize("link, wrap", [(COOKED, cooked), (COOKED_V2, cooked_v2)])
def test_a_cooked_capture_tells_of_a_single_reply(link, wrap, save):
    frames = [wrap(datagram(A))] * 200 + [wrap(datagram(SERVER, A), OUTGOING)]
    assert Replay(save(pcap(frames, link)), ONE_EACH).notes.endswith(f"--to {SERVER}")


@pytest.fixture(params=["pcap", "pcapng"])
def ten_packets(request, tmp_path):
    frames = [ether() / ip(A) / TCP()] * 10
    if request.param == "pcap":
        return pcap(frames)
    with PcapNgWriter(str(tmp_path / "ng")) as writer:
        writer.write(frames)
    return (tmp_path / "ng").read_bytes()


def test_a_capture_can_come_through_a_pipe(ten_packets):
    result = Replay("-", ONE_EACH, stdin=ten_packets)
    assert (result.sources, result.notes) == ({A: (1, 9)}, "")


@pytest.mark.parametrize("missing", [1, 60])
def test_a_cut_off_capture_gives_results_up_to_the_cut(ten_packets, missing, save):
    result = Replay(save(ten_packets[:-missing]), ONE_EACH)
    assert result.sources == {A: (1, 8)}
    assert "cut off after packet 9" in result.notes


def test_a_damaged_capture_gives_results_up_to_the_damage(ten_packets, save):
    result = Replay(save(ten_packets + b"\xff" * 100), ONE_EACH)
    assert result.packets == 10
    assert "cannot be read after packet 10" in result.notes


def test_captures_are_merged_by_time(save):
    even = save(pcap([ether() / datagram(A)] * 3, times=[0, 2, 4]), "even")
    odd = save(pcap([cooked(datagram(A))] * 4, COOKED, times=[1, 3, 5, 5]), "odd")
    result = Replay(odd, save(b"", "empty"), save(pcap([]), "idle"), even,
                    "--ports all --rate 1/s --burst 1")
    assert result.sources == {A: (6, 1)}


def test_a_capture_of_a_link_replays_to_its_live_counters(link, xdplimit, udp):
    limit = "--ports 9000 --rate 100/s --burst 300"
    path = link.client.dir / "live.pcap"
    xdplimit.run("attach eth0", limit)
    tcpdump = link.client.start("tcpdump -i eth0 -Z root -B 16384 -s 128 -c 2100 -w", path,
                                stderr=subprocess.PIPE)
    assert "listening on" in tcpdump.stderr.readline()
    udp.offer({link.a: 1000, link.b: 50}, seconds=2)
    wait_until(lambda: tcpdump.poll() == 0, "tcpdump has every packet")

    live, result = xdplimit.json("stats eth0"), Replay(path, limit)
    assert result.packets == live["packets"] == 2100
    assert result.passed == pytest.approx(live["passed"], rel=0.01)
    assert list(result.sources) == [link.a]


def upload(source, sizes, mss):
    """A SYN, if there is an `mss` for it to name, and then segments of these sizes."""
    syn = [TCP(sport=50000, dport=443, options=[("MSS", mss)])] if mss else []
    data = [TCP(sport=50000, dport=443, flags="A") / bytes(size) for size in sizes]
    return [ether() / ip(source) / segment for segment in syn + data]


@pytest.mark.parametrize("snaplen", [262144, 128])
@pytest.mark.parametrize("source, mss, size", [(A, 1000, 1000), (A6, 8940, 8940), (A, None, 1460),
                                               (A6, None, 1440)])
def test_merged_records_count_as_the_packets_of_the_wire(source, mss, size, snaplen, save):
    wire = save(pcap(upload(source, [size] * 14 + [7], mss), snaplen=snaplen), "wire")
    merged = save(pcap(upload(source, [7 * size, 7 * size + 7], mss), snaplen=snaplen), "merged")
    for command in (f"replay --ports 443 --rate 1kB/hour --burst {10 * size}B", "suggest"):
        expected, got = (json.loads(run(BUILD / "xdplimit", command, "--json", path).stdout)
                         for path in (wire, merged))
        assert not expected.pop("notes")
        [note] = got.pop("notes")
        assert got == expected
        assert "2 records were merged by GRO or TSO, and count as the 15 packets" in note
        assert ("taken for 1500" in note) == (not mss)


def test_a_capture_of_a_real_upload_has_as_many_packets_as_tcp_sent(link):
    path = link.server.dir / "upload.pcap"
    tcpdump = link.server.start("tcpdump -i eth0 -Q in -Z root -s 128 --immediate-mode -U -w", path,
                                stderr=subprocess.PIPE)
    assert "listening on" in tcpdump.stderr.readline()
    listener, client = link.server.socket(), link.client.socket()
    listener.bind(("", 9000))
    listener.listen()
    client.connect((link.address, 9000))
    with listener.accept()[0] as server:
        for _ in range(50):
            client.sendall(bytes(20000))
            server.recv(20000, socket.MSG_WAITALL)
        info = client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 140)
        [segs_out] = struct.unpack_from("I", info, 136)
        wait_until(lambda: Replay(path, ONE_EACH).packets == segs_out, "the counts agree")
        assert tcpdump_count(path) < segs_out / 2


def test_a_long_datagram_is_pointed_out(save):
    result = Replay(save(pcap([ether() / datagram(A, size=n) for n in (1472, 1473)])), ONE_EACH)
    assert result.packets == 2 and "1 UDP records are over 1500 bytes" in result.notes


def test_two_snap_lengths_get_advice_that_works(save, tmp_path):
    parts = [save(pcap([ether() / datagram(A)], snaplen=n), str(n)) for n in (65535, 262144)]
    both, converted = tmp_path / "both.pcapng", tmp_path / "converted.pcap"
    run("mergecap -I none -w", both, *parts)
    run(re.search("'(editcap .*?) IN OUT'", refusal(both))[1], both, converted)
    assert Replay(converted, ONE_EACH).sources == {A: (1, 1)}


def test_a_capture_may_be_compressed(ten_packets, save):
    assert Replay(save(gzip.compress(ten_packets)), ONE_EACH).sources == {A: (1, 9)}


@pytest.mark.parametrize("content, cause", [
    (b"", "input is empty"),
    (pcap([], link=105), "link type is 802.11"),
    (pcap([])[:10], "truncated"),
    (lzma.compress(pcap([])), "xzcat"),
    (gzip.compress(log((A, 0)) * 9)[:-9], "cut short"),
    (log((A, 0)).decode().encode("utf-16"), "iconv"),
    (b"2023/11/14 22:13:20 [error] 7#7: no such file\n", "nor an access log"),
], ids=["empty", "wifi", "header", "xz", "cut-gzip", "utf-16", "error-log"])
def test_a_file_that_cannot_be_used_is_refused(content, cause, save):
    assert cause in refusal(save(content))


def test_inputs_that_make_no_sense_are_refused(save, tmp_path):
    capture, text = save(pcap([]), "capture"), save(log((A, 0)), "log")
    assert "No such file" in refusal(capture, tmp_path / "missing")
    assert "Is a directory" in refusal(tmp_path)
    assert "nor an access log" in refusal("/dev/zero")
    assert "not both" in refusal(capture, text)
    assert "not both" in refusal(text, capture)
    assert "--to needs" in refusal(text, "--to", SERVER)
    assert "only once" in refusal("- -")


@pytest.mark.parametrize("count", ["packets", "connections", "requests"])
def test_a_log_line_counts_under_every_unit_on_its_port(count):
    text = log((A, 0), (A6, 0)) * 3
    limit = f"--ports 443 --count {count} --rate 1/hour --burst 2"
    result = Replay("- --port 443", limit, stdin=text)
    assert result.sources == {A: (2, 1), "2001:db8:a::/64": (2, 1)}
    assert "one packet, connection and request to port 443" in result.notes
    assert Replay("- --port 80", limit, stdin=text).passed == 6


def test_log_lines_are_put_in_order_and_spread_over_their_second(save):
    paths = [save(log((A, 2), (A, 1), (A, 0), (A, 1)) * 5, name) for name in ("a", "b")]
    assert Replay(*paths, "--ports 80 --rate 21/s --burst 1").passed == 40
    assert Replay(*paths, "--ports 80 --rate 11/s --burst 1").sources == {A: (30, 10)}


def test_unreadable_lines_are_counted_and_the_first_is_named(save):
    line = log((A, 0))
    # The end of an overlong line must not be read as a line of its own, wherever it is split.
    overlong = [line[:-2].ljust(size, b"x") + log((B, 0)) for size in range(65530, 65540)]
    result = Replay(save(b"".join([b"\xef\xbb\xbf", line.replace(b"\n", b"\r\n"), b"\r\n",
                                   b"\0\xff\n", *overlong, b"junk\n", line[:-1]])), ONE_EACH)
    assert (result.packets, result.sources) == (12, {A: (1, 11)})
    assert "skipped 2 unreadable lines; the first is line 3" in result.notes


@pytest.mark.parametrize("path", sorted(Path(DATA).glob("logs/*")) if DATA else [],
                         ids=lambda path: path.name)
def test_a_sample_log_reads_whole(path):
    clients = collections.Counter(re.findall(r"^\S+", path.read_text(), re.MULTILINE))
    result = Replay(path, "--ports 80 --rate 1/7d --burst 50")
    assert result.packets == clients.total()
    assert result.sources == {client: (50, count - 50)
                              for client, count in clients.items() if count > 50}
    assert "unreadable" not in result.notes
