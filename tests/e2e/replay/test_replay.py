"""`replay`: its results, patterns, comparison and page."""

import json
import os
import pty
import re
import resource
import signal
import struct
import subprocess
from html.parser import HTMLParser
from ipaddress import ip_address

import pytest
from scapy.all import IP, UDP, Ether, wrpcap

from harness import BUILD, ROOT

A, B = "192.0.2.1", "192.0.2.2"
MAC = "02:00:00:00:00:01"
EPOCH = 1_700_000_040  # 2023-11-14T22:14:00Z
HOSTILE = "<img src=x onerror=alert(1)><script>'\"&amp;<!--"


def replay(*args, status=0, under=(), **options):
    options.setdefault("stderr", subprocess.PIPE)
    done = subprocess.run([*under, BUILD / "xdplimit", "replay", *args], text=True, timeout=120,
                          errors="replace", stdout=subprocess.PIPE, **options)
    assert done.returncode == status, done
    return done


def report(*args):
    return json.loads(replay(*args, "--json").stdout)


def write_capture(path, arrivals):
    """Each arrival is (seconds, source), and becomes a UDP datagram to port 53."""
    udp = struct.pack("!4H", 1024, 53, 8, 0)
    with open(path, "wb") as file:
        file.write(struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
        for seconds, source in arrivals:
            address = ip_address(source).packed
            ip = (struct.pack("!BxH4xBB2x4s4x", 0x45, 28, 64, 17, address) if len(address) == 4
                  else struct.pack("!B3xHBB16s16x", 0x60, 8, 17, 64, address))
            whole, micros = divmod(round(seconds * 1e6), 10**6)
            file.write(struct.pack("=4I", EPOCH + whole, micros, len(ip) + 8, len(ip) + 8))
            file.write(ip + udp)
    return path


def log_line(source, path="/"):
    return f'{source} - - [14/Nov/2023:22:14:00 +0000] "GET {path} HTTP/1.1" 200 1\n'


@pytest.fixture
def scene(tmp_path):
    """The arguments that replay some arrivals through one limit."""
    def arguments(limit, arrivals=None, rest=""):
        (tmp_path / "policy.yaml").write_text(f"{rest}\nlimits: [{{name: a, {limit}}}]")
        files = [] if arrivals is None else [write_capture(tmp_path / "in.pcap", arrivals)]
        return [*files, "-c", tmp_path / "policy.yaml"]
    return arguments


def sources(result):
    return [(it["address"], it["passed"], it["refused"]) for it in result["sources"]]


def test_the_most_refused_come_first(scene):
    args = scene("rate: 10/s", [(0, A)] * 15 + [(0, B)] * 10 + [(1, A)] * 11 +
                 [(1, f"2001:db8::{i:x}") for i in range(40)])
    result = report(*args)
    assert (result["packets"], result["passed"], result["refused"]) == (76, 40, 36)
    assert (result["limits"][0]["passed"], result["limits"][0]["refused"]) == (40, 36)
    assert sources(result) == [("2001:db8::/64", 10, 30), (A, 20, 6)]
    assert result["sources_exact"]
    text = replay(*args, "--top", "1").stdout
    assert re.search(r"^2001:db8::/64 +10 +30$", text, re.M) and A not in text


def test_the_timeline_keeps_every_packet_as_it_widens(scene):
    result = report(*scene("rate: 1/s", [(i * 100, A) for i in range(1000) for _ in "ab"]))
    line = result["timeline"]
    expected = [0] * len(line["passed"])
    for i in range(1000):
        expected[((EPOCH + i * 100) * 1000 - line["start_ms"]) // line["bin_ms"]] += 1
    assert line["passed"] == expected and line["offered"] == [2 * n for n in expected]


def test_a_late_heavy_source_is_found_among_too_many(scene):
    crowd = [(0, 0x0A000000 + i) for i in range(400_000)]
    crowd[-5000::10] = [(0, A)] * 500
    result = report(*scene("per: all, rate: 0/s, burst: 0", crowd))
    assert sources(result)[0] == (A, 0, 500)
    assert not result["sources_exact"] and "too many sources" in result["notes"][-1]


def test_it_says_how_it_treats_verify_and_established(tmp_path):
    policy, capture = tmp_path / "policy.yaml", tmp_path / "both.pcap"
    policy.write_text("limits: [{name: a, match: {established: false}, rate: 0/s, action: verify}]")
    ours, sent = "198.51.100.1", IP(src="198.51.100.1", dst=A) / UDP(sport=5000, dport=53)
    answers = [IP(src=source, dst=ours) / UDP(sport=53, dport=5000) for source in (A, B, B)]
    wrpcap(str(capture), [Ether(src=MAC, dst=MAC) / packet for packet in [sent, *answers]])
    blind, seeing = report("-c", policy, capture), report("-c", policy, capture, "--to", ours)
    assert blind["refused"] == 0 and "every packet counts as established" in str(blind["notes"])
    assert (seeing["passed"], seeing["refused"]) == (1, 2)
    assert "limit a verifies" in str(seeing["notes"]) and "established" not in str(seeing["notes"])


@pytest.mark.parametrize("penalty, kind, group", [("ban: 2s", "ban", None),
                                                  ("join: slow, for: 2s", "join", "slow")])
def test_a_penalty_is_reported_after_it_has_expired(scene, penalty, kind, group):
    # B is refused in the instant of A's penalty, but too few times for its own.
    arrivals = [(0, A)] * 9 + [(0, B)] * 2 + [(60, A)] * 4 + [(600, B)]
    args = scene(f"rate: 1/s, penalty: {{after: 3, within: 1s, {penalty}, trust: any}}", arrivals,
                 "groups: {slow: {}}")
    assert report(*args)["penalised"] == [
        {"address": A, "limit": "a", "penalty": kind, "group": group, "for": "2s",
         "first": "2023-11-14T22:14:00Z", "times": 2}]
    assert re.search(f"^{A} +a +{kind} ", replay(*args).stdout, re.M)


@pytest.mark.parametrize("keys, refused, delivered, overflowed, mean_ms, max_ms", [
    ("queue: 100", 0, 49, 0, 2500, 4900),
    ("queue: 20", 29, 20, 0, 1050, 2000),
    ("queue: 20, overflow: oldest", 0, 20, 29, 1050, 2000),
    ("queue: 100, max-wait: 1s", 39, 10, 0, 550, 1000),
])
def test_each_source_waits_in_its_own_queue(scene, keys, refused, delivered, overflowed, mean_ms,
                                            max_ms):
    arrivals = [(0, 0x0A000000 + i) for _ in range(50) for i in range(100)]
    result = report(*scene(f"algorithm: leaky-bucket, rate: 10/s, {keys}", arrivals))
    assert (result["passed"], result["refused"]) == (100, 100 * refused)
    assert result["queued"] == 100 * (delivered + overflowed)
    assert result["queue"] == pytest.approx(
        {"delivered": 100 * delivered, "overflowed": 100 * overflowed, "mean_delay_ms": mean_ms,
         "max_delay_ms": max_ms}, abs=0.01)
    assert [n for n in result["timeline"]["passed"] if n] == [100] * (delivered + 1)


def test_the_rest_move_up_when_the_oldest_is_displaced(scene):
    # A's places are at 1 s and 2 s. B takes the second, and then moves up to the first.
    result = report(*scene("per: all, algorithm: leaky-bucket, rate: 1/s, queue: 2, "
                           "overflow: oldest", [(0, A)] * 3 + [(0.25, B), (0.5, B)]))
    assert sources(result) == [(A, 1, 2)]
    assert result["queue"] == pytest.approx(
        {"delivered": 2, "overflowed": 2, "mean_delay_ms": 1125, "max_delay_ms": 1500}, abs=0.01)


@pytest.mark.parametrize("pattern, per_second", [
    ("steady", [200] * 5),
    ("Steady,rate=7/s,duration=2s,sources=3", [21, 21]),
    ("spike", [50, 50, 525, 50, 50]),
    ("edge,duration=5s", [100, 100, 100, 100, 0]),
    ("ramp,duration=3s", [50, 150, 250]),
])
def test_a_pattern_has_its_shape(pattern, per_second):
    line = report("--pattern", pattern, "--rate", "100/s")["timeline"]
    step, offered = 1000 // line["bin_ms"], line["offered"]
    assert [sum(offered[i:i + step]) for i in range(0, len(offered), step)] == per_second


@pytest.mark.parametrize("limit", [
    "match: {protocol: udp, ports: 53}, rate: 100/s",
    "match: {ports: 443}, count: requests, rate: 100/min, burst: 100",
    "rate: 151400B/s",
])
def test_a_pattern_meets_the_first_limit(scene, limit):
    result = report("--pattern", "steady", *scene(limit))
    assert result["packets"] == 1000 and result["passed"] in (599, 600)


def test_the_algorithms_differ_at_an_edge(tmp_path):
    page = tmp_path / "page.html"
    result = report("--pattern", "edge", "--rate", "100/s", "--compare", "--html", page)
    assert [(it["algorithm"], it["passed"], it["refused"], it["bin_peak"], it["period_peak"],
             round(it["max_delay_ms"])) for it in result["algorithms"]] == [
        ("token-bucket", 119, 81, 10, 119, 0), ("leaky-bucket", 120, 80, 1, 100, 1000),
        ("fixed-window", 200, 0, 10, 200, 0), ("sliding-window", 100, 100, 10, 100, 0)]
    assert (ROOT / "docs/reference/algorithms.svg").read_text() in page.read_text()


def test_a_comparison_shares_its_bins_and_says_what_it_left_out(scene):
    result = report("--compare", *scene(
        "per: all, rate: 10/s, shares: [{name: b, match: {ports: 53}}, {name: c}]", [(0, A)] * 50))
    assert [it["passed"] for it in result["algorithms"]] == [10, 11, 10, 10]
    assert len({str(it["timeline"]["offered"]) for it in result["algorithms"]}) == 1
    assert "without tiers, shares or penalty" in result["notes"][-1]


def test_a_long_comparison_shows_one_peak(scene):
    text = replay("--compare", *scene("rate: 1/s", [(0, A), (3000, A)])).stdout
    assert re.findall(r"PEAK/\w+", text) == ["PEAK/10s"]


def test_an_empty_capture_has_an_empty_report(scene, tmp_path):
    for extra in [], ["--compare"]:
        assert report(*scene("rate: 1/s", []), "--html", tmp_path / "page", *extra)["packets"] == 0


def test_a_log_needs_no_ports_but_is_told_of_the_wrong_ones():
    log = log_line(A) * 3
    assert re.search(f"^{A} +1 +2$", replay("-", "--rate", "1/min", input=log).stdout, re.M)
    assert "no packet matched" in replay("-", "--rate=1/min", "--ports=443", input=log).stderr


@pytest.mark.parametrize("line, status, cause", [
    ("--rate 1/s", 2, "or --pattern"),
    ("in.pcap", 2, "give a policy"),
    ("in.pcap --rate 1/s", 2, "--ports is required"),
    ("in.pcap --rate 1/s --pattern edge", 2, "takes no files"),
    ("in.pcap --rate 1/s --top many", 2, "--top"),
    ("in.pcap --rate 1/s --to 192.0.2.1,nowhere", 2, "--to"),
    ("in.pcap --rate 1/s --html ./in.pcap", 2, "overwrite an input"),
    ("in.pcap --rate 1/s --html no/page", 1, "No such file"),
    ("in.pcap --rate 1/s --html .", 1, "not a regular file"),
    ("--rate 1/s --pattern wave", 2, "steady, spike, edge or ramp"),
    ("--rate 1/s --pattern edge,rate", 2, "rate=R"),
    ("--rate 1/s --pattern edge --port 0", 2, "--port"),
    ("--rate 1/s --pattern edge,duration=1s", 2, "no packets"),
    ("--rate 1/s --pattern steady,sources=1G", 2, "sources must be"),
    ("--rate 1/s --pattern steady,rate=1G/s,duration=365d", 2, "the most is 100000000"),
    ("--rate 1/2ms --pattern steady --compare", 1, "at least 10ms"),
])
def test_bad_input_gets_one_line(tmp_path, line, status, cause):
    write_capture(tmp_path / "in.pcap", [(0, A)])
    done = replay(*line.split(), status=status, cwd=tmp_path)
    assert done.stdout == "" and done.stderr.count("\n") == 1 and cause in done.stderr
    assert os.listdir(tmp_path) == ["in.pcap"]


def test_without_privilege_it_says_so():
    done = replay("--pattern", "edge", "--rate", "1/s", status=1,
                  under=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert "needs root" in done.stderr


def test_only_a_terminal_gets_a_progress_bar():
    args = "--pattern", "steady", "--rate", "1000/s"
    screen, terminal = pty.openpty()
    replay(*args, stderr=terminal)
    os.close(terminal)
    assert re.search(rb"\[#+ +\] +41%  4096 packets", os.read(screen, 4096))
    os.close(screen)
    assert replay(*args).stderr == ""


def test_a_page_that_cannot_be_finished_leaves_the_old_one(tmp_path):
    def allow_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    page = tmp_path / "page.html"
    page.write_text("old")
    done = replay("--pattern", "edge", "--rate", "1/s", "--html", page, status=1,
                  preexec_fn=allow_small_files)
    assert "File too large" in done.stderr
    assert list(tmp_path.iterdir()) == [page] and page.read_text() == "old"


class Dom(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_no_input_becomes_markup(lab, tmp_path):
    log, policy = tmp_path / os.fsdecode(HOSTILE.encode() + b"\xff.log"), tmp_path / HOSTILE
    log.write_text(log_line(A, HOSTILE.replace('"', r'\"')) * 3 + log_line(HOSTILE) + HOSTILE)
    (tmp_path / f"{HOSTILE}.txt").write_text(B)
    policy.write_text(json.dumps({"groups": {"g": {"files": [f"{HOSTILE}.txt"]}}, "deny": ["g"],
                                  "limits": [{"name": "a", "rate": "1/min"}]}))
    result = report(log, "-c", policy, "--html", tmp_path / "page.html")
    assert any(HOSTILE in note for note in result["notes"])
    dom = Dom(lab.host().run("chromium --headless --no-sandbox --disable-gpu --dump-dom",
                             f"--user-data-dir={tmp_path}/profile",
                             f"file://{tmp_path}/page.html").stdout)
    assert dom.tags == set("html head meta style title body h1 h2 p b pre svg rect path g text "
                           "table tbody tr th td".split())
    assert not dom.attributes & {"src", "href", "onerror"}
    assert dom.text.count(HOSTILE) == 3 and A in dom.text


def test_nat64_clients_of_a_log_have_a_bucket_each(scene, tmp_path):
    log = tmp_path / "access.log"
    clients = [f"64:ff9b::192.0.2.{n}" for n in range(1, 101)] * 3 + [A] * 4
    log.write_text("".join(map(log_line, clients)))
    result = report(log, *scene("rate: 5/min, burst: 5"))
    assert (result["passed"], result["refused"]) == (302, 2)
    assert sources(result) == [(A, 5, 2)]
