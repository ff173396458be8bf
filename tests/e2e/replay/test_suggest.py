"""`suggest`, held to its promise by replaying what it prints."""

import ipaddress
import json
import math
import os
import random
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness import BUILD

DATA = os.environ.get("XDPLIMIT_TEST_DATA")
SAMPLES = sorted([*Path(DATA).glob("captures/*"), *Path(DATA).glob("logs/*")]) if DATA else []
START = 1_700_000_000
SERVER = "192.0.2.1"
FLOODER = "203.0.113.66"
SYN, ACK = 0x02, 0x10


def run(*args, **options):
    return subprocess.run([BUILD / "xdplimit", *args], text=True, capture_output=True, timeout=60,
                          **options)


def output(*args, **options):
    done = run(*args, **options)
    assert done.returncode == 0, done
    return done.stdout


def suggest(*args):
    return json.loads(output("suggest", "--json", *args))


def refused(path, policy):
    report = json.loads(output("replay", path, "-c", "/dev/stdin", "--json", "--top", "10000",
                               input=policy))
    return {source["address"] for source in report["sources"] if source["refused"]}


def outliers(path, *args):
    """Check that replay refuses just the sources that were named, and few enough; return them."""
    found = suggest(path, "--top", "10000", *args)
    named = {source["address"] for source in found["heaviest"] if source["outlier"]}
    assert refused(path, output("suggest", path, *args)) == named
    assert len(named) == found["outliers"]
    assert found["sources"] - len(named) >= math.ceil(found["sources"] * found["spare"] / 100)
    return named


def fails(*args, status=1, **options):
    done = run("suggest", *args, **options)
    assert (done.returncode, done.stdout) == (status, ""), done
    return done.stderr.splitlines()[-1]


def client(number):
    return str(ipaddress.ip_address("198.18.0.1") + number)


def write_log(folder, visits):
    path = folder / "access.log"
    with path.open("w") as log:
        for at, source in sorted(visits):
            stamp = time.strftime("%d/%b/%Y:%H:%M:%S", time.gmtime(START + at))
            print(f'{source} - - [{stamp} +0000] "GET / HTTP/1.1" 200 5', file=log)
    return path


def tcp(source, flags=ACK, port=443, source_port=50000, to=SERVER):
    ends = ipaddress.ip_address(source).packed + ipaddress.ip_address(to).packed
    return (bytes(12) + struct.pack("!HBxH4xBB2x", 0x0800, 0x45, 40, 64, 6) + ends
            + struct.pack("!HH8xBB6x", source_port, port, 0x50, flags))


def write_capture(folder, frames):
    path = folder / "traffic.pcap"
    with path.open("wb") as capture:
        capture.write(struct.pack("<IHH8xII", 0xa1b2c3d4, 2, 4, 65535, 1))
        for at, frame in sorted(frames):
            seconds, us = divmod(round(at * 1e6), 10**6)
            capture.write(struct.pack("<4I", START + seconds, us, len(frame), len(frame)) + frame)
    return path


def browsing(clients):
    rng = random.Random(1)
    return [(start + rng.randrange(3), client(n)) for n in range(clients)
            for start in [rng.randrange(600)] for _ in range(rng.randint(1, 15))]


def sessions(clients):
    """Those who open the most connections are not those who send the most packets."""
    rng = random.Random(2)
    return [(start + rng.random(), tcp(client(n), flags))
            for n in range(clients) for start in [rng.uniform(0, 60)]
            for flags in [SYN] * rng.randint(1, 12) + [ACK] * rng.randint(1, 90)]


def test_a_log_gives_a_request_limit_that_refuses_its_flooder(tmp_path):
    log = write_log(tmp_path, browsing(1200) + [(n // 50, FLOODER) for n in range(3000)])
    assert outliers(log) == {FLOODER}
    text = output("suggest", log)
    assert FLOODER in text and "at: gate" in text
    assert "count: requests" in text and "count: connections" not in text
    output("check", "/dev/stdin", input=text)
    assert output("suggest", "-", input=log.read_text()) == text


@pytest.mark.parametrize("fractions", [False, True], ids=["seconds", "milliseconds"])
def test_a_policy_from_a_log_refuses_none_of_its_requests_at_their_true_times(tmp_path, fractions):
    # Spread over their seconds, the bunched ones seem to come at an even 50/s.
    visits = browsing(50) + [(at, FLOODER) for at in (0.999, 1.001) for _ in range(50)]
    exact = tmp_path / "exact.log"
    exact.write_text("".join(f"{START + at:.3f} {source}\n" for at, source in visits))
    own = "--log-format", "$msec $remote_addr"
    found = suggest(exact, *own) if fractions else suggest(write_log(tmp_path, visits))
    assert [(it["rate"], it["burst"]) for it in found["limits"]] == [
        ("10/s", 100 if fractions else 81 + 20)]
    report = json.loads(output("replay", exact, *own, "-c", "/dev/stdin", "--json",
                               input=found["policy"]))
    assert (report["limits"][0]["passed"], report["refused"]) == (len(visits), 0)


def test_this_hosts_own_requests_raise_no_rate(tmp_path):
    alone = suggest(write_log(tmp_path, browsing(50)))
    found = suggest(write_log(tmp_path, browsing(50) + [(0, "127.0.0.1"), (0, "::1")] * 500))
    assert found["policy"] == alone["policy"] and "loopback" in str(found["notes"])


def test_a_syn_flooder_is_found_behind_a_source_with_more_packets(tmp_path):
    flood = [(n / 200, tcp(FLOODER, SYN)) for n in range(600)]
    upload = [(n / 1000, tcp(client(0))) for n in range(1000)]
    capture = write_capture(tmp_path, sessions(150) + flood + upload)
    assert [limit["name"] for limit in suggest(capture)["limits"]] == ["packets", "connections"]
    assert outliers(capture, "--spare", "99") == {FLOODER}
    assert outliers(capture, "--spare", "98.5") == {FLOODER, client(0)}


@pytest.mark.parametrize("spare", ["50", "90%", "100"])
def test_the_promise_holds_for_all_limits_together(tmp_path, spare):
    named = outliers(write_capture(tmp_path, sessions(200)), "--spare", spare)
    assert bool(named) == (spare != "100")


def test_the_rate_is_the_lowest_that_suits_and_the_burst_is_exact(tmp_path):
    # 100 in 0.99 s need 96 at 5/s, which is over ten seconds' worth, and 91 at 10/s.
    capture = write_capture(tmp_path, [(n / 100, tcp(FLOODER)) for n in range(100)])
    found = suggest(capture)
    assert [(limit["rate"], limit["burst"]) for limit in found["limits"]] == [("10/s", 91)]
    assert refused(capture, found["policy"]) == set()
    assert refused(capture, found["policy"].replace("91", "90")) == {FLOODER}


def test_percentiles_are_over_sources(tmp_path):
    log = write_log(tmp_path, [(i % 2, client(n)) for n in range(100) for i in range(n + 1)])
    figures = suggest(log)["limits"][0]["distribution"]
    assert figures["total"] == {"p50": 50, "p90": 90, "p99": 99, "p99.9": 100, "max": 100}
    assert figures["busiest_second"] == {"p50": 25, "p90": 45, "p99": 50, "p99.9": 50, "max": 50}


def test_an_ipv6_source_is_a_64(tmp_path):
    log = write_log(tmp_path, browsing(100) + [(0, f"2001:db8::{n + 1:x}") for n in range(500)])
    assert outliers(log, "--spare", "99") == {"2001:db8::/64"}


def test_few_sources_are_told_what_the_share_comes_to(tmp_path):
    log = write_log(tmp_path, browsing(29) + [(0, FLOODER)] * 500)
    text = output("suggest", log)
    assert "comes to 30 of 30" in text and "--spare 96.66 " in text and FLOODER in text
    assert outliers(log, "--spare", "96.66") == {FLOODER}


def test_service_ports_leave_out_ssh_replies_and_scans(tmp_path):
    others = [tcp(client(1), port=22), tcp(client(2), SYN, port=40000), tcp(client(3), port=80),
              tcp(SERVER, port=50000, source_port=443, to=client(4))] * 100
    others += [tcp(FLOODER, SYN, port=port) for port in range(1000, 1100)]
    capture = write_capture(tmp_path, sessions(20) + list(enumerate(others)))
    assert suggest(capture)["ports"] == ["80", "443", "40000"]
    assert suggest(capture, "--ports", "22")["counted"] == 100
    assert "also SSH" in output("suggest", capture, "--ports", "all")
    assert "those ports" in fails(capture, "--ports", "25")


def test_a_capture_of_only_ssh_never_becomes_all_ports(tmp_path):
    assert "--ports" in fails(write_capture(tmp_path, [(0, tcp(FLOODER, SYN, port=22))]))


def test_a_log_goes_to_its_port(tmp_path):
    log = write_log(tmp_path, browsing(3))
    assert suggest(log, "--port", "8080")["ports"] == ["8080"]
    assert "with --port" in fails(log, "--ports", "8080")


def test_packets_that_no_rate_would_pass_are_pointed_out(tmp_path):
    stub = tcp(FLOODER)[:16] + struct.pack("!H", 22) + tcp(FLOODER)[18:36]
    found = suggest(write_capture(tmp_path, sessions(3) + [(0, stub)]))
    assert any("1 packet would be refused whatever" in note for note in found["notes"])


@pytest.mark.parametrize("spare", ["", "0", "-1", "100.1", "nan", "1e1", "0x10", "99,9", "9%%"])
def test_a_bad_share_is_misuse(spare):
    assert "--spare" in fails("/dev/null", "--spare", spare, status=2)


def test_empty_input_gives_no_policy(tmp_path):
    assert fails("-", input="").startswith("xdplimit: ")
    assert "no traffic" in fails(write_capture(tmp_path, []))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_the_promise_holds_on_a_sample(path):
    for args in ["--spare", "99.9"], ["--spare", "50"], ["--spare", "50", "--ports", "all"]:
        if run("suggest", path, *args).returncode:
            assert path.parent.name == "captures" and "port" in fails(path, *args)
        else:
            outliers(path, *args)
