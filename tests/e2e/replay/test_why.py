"""`why FILE`, judged by replaying the policy that it prints."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, traffic
from harness.lab import run
from harness.traffic import (ACK, FLOOD_MAC, SYN, TCP, Packet, anyone, dns_query, game_tick,
                             read_capture, stream, visitors, web_syn, write_capture)

SEEDS = int(os.environ.get("WHY_SEEDS", 20))
FIRST_SEED = int(os.environ.get("WHY_FIRST_SEED", 0))
SECONDS = 5
DATA = os.environ.get("XDPLIMIT_TEST_DATA")
REAL = {"http-browsing.pcap": web_syn, "http-sessions.pcap": web_syn, "tls.pcap": web_syn,
        "dns-udp.pcap": dns_query}


def xdplimit(*args, **options):
    return run(BUILD / "xdplimit", *args, **options)


def why(*args):
    return json.loads(xdplimit("why --json", *args).stdout)


def refused_shares(folder, capture, policy):
    """(of the flood, of the rest)"""
    (folder / "found.yaml").write_text(policy)
    xdplimit("replay -c", folder / "found.yaml", capture, "--passed", folder / "passed.pcap",
             "--refused", folder / "refused.pcap")
    passed, refused = ([frame[6:12] == FLOOD_MAC for frame, _ in read_capture(folder / name)]
                       for name in ("passed.pcap", "refused.pcap"))
    return tuple(refused.count(kind) / (refused.count(kind) + passed.count(kind))
                 for kind in (True, False))


def honest_halves(rng, seed):
    """(name, kinds of client, the baseline, other traffic of the same kind)"""
    if DATA and seed % 3 == 0:
        name = rng.choice(sorted(REAL))
        frames = read_capture(Path(DATA) / "captures" / name)
        halves = frames[:len(frames) // 2], frames[len(frames) // 2:]
        return name, [REAL[name]], *([(SECONDS * n / len(half), *frame)
                                      for n, frame in enumerate(half)] for half in halves)
    kinds = rng.sample([web_syn, dns_query, game_tick], rng.randint(1, 3))
    per_s = rng.choice([20, 60, 200])
    return ("+".join(kind.__name__ for kind in kinds), kinds,
            visitors(rng, kinds, per_s, 2 * SECONDS),
            visitors(rng, kinds, per_s * rng.uniform(0.5, 2), SECONDS))


def test_random_floods_are_refused_and_the_rest_passes(tmp_path):
    misses = []
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
        rng = random.Random(seed)
        site, kinds, usual, honest = honest_halves(rng, seed)
        names, flood = traffic.floods(rng, kinds, rng.choice([500, 1000, 2000]), SECONDS)
        capture = write_capture(tmp_path / "now.pcap", honest, flood)
        found = why(capture, "--baseline", write_capture(tmp_path / "usual.pcap", usual))
        of_flood, of_rest = refused_shares(tmp_path, capture, found["policy"])
        if of_flood < 0.95 or of_rest > 0.01:
            misses.append(f"seed {seed}: {names} over {site}: refused {of_flood:.1%} of the flood "
                          f"and {of_rest:.1%} of the rest")
    print(f"{SEEDS - len(misses)} of {SEEDS}", *misses, sep="\n")
    assert len(misses) <= SEEDS // 20


def two_floods(rng):
    ntp = [Packet(anyone(rng), source_port=123, port=rng.randrange(1024, 65536),
                  ttl=rng.randint(40, 60), payload=b"\xd7\0\3\x2a" + rng.randbytes(28), padding=408)
           for _ in range(10000)]
    syns = [Packet(anyone(rng), TCP, rng.randrange(1024, 65536), 443, 249, SYN)
            for _ in range(5000)]
    return [(rng.random() * SECONDS, *packet.frame()) for packet in ntp + syns]


@pytest.mark.parametrize("with_baseline", [True, False])
def test_two_floods_are_named_each_with_its_limit(tmp_path, with_baseline):
    rng = random.Random(1)
    usual = write_capture(tmp_path / "usual.pcap", visitors(rng, [web_syn], 20, SECONDS))
    capture = write_capture(tmp_path / "now.pcap", visitors(rng, [web_syn], 20, SECONDS),
                            two_floods(rng))
    args = [capture, *["--baseline", usual] * with_baseline]
    found = why(*args)
    assert [attack["description"] for attack in found["attacks"]] == [
        "udp packets to 192.0.2.1 from many addresses port 123, length 468, TTL 40-60, "
        "payload d700032a",
        "tcp syn packets to 192.0.2.1 port 443 from many addresses, length 40, TTL 249"]
    assert [attack["packets_per_second"] for attack in found["attacks"]] == pytest.approx(
        [2000, 1000], rel=0.2)
    assert found["policy"].count("action: verify") == 1 and not found["surge"]
    text = xdplimit("why", *args).stdout
    assert ("is a guess" in text) != with_baseline
    of_flood, of_rest = refused_shares(tmp_path, capture, text)
    assert of_flood > 0.95 and of_rest == 0


@pytest.mark.parametrize("kind", [web_syn, dns_query, game_tick])
@pytest.mark.parametrize("times", [10, 60])
def test_a_crowd_is_a_surge(tmp_path, kind, times):
    rng = random.Random(times)
    usual = write_capture(tmp_path / "usual.pcap", visitors(rng, [kind], 40, SECONDS))
    capture = write_capture(tmp_path / "now.pcap", visitors(rng, [kind], 40 * times, 2))
    found = why(capture, "--baseline", usual)
    assert found["surge"] and found["attacks"] == [] and found["policy"] == "limits: []\n"
    assert "There is a surge" in xdplimit("why", capture, "--baseline", usual).stdout
    assert why(capture)["attacks"] == []


def test_pulses_and_a_short_capture_are_timed_by_their_own_pace(tmp_path):
    rng = random.Random(5)
    packets = [Packet(anyone(rng), source_port=123, port=rng.randrange(65536)).frame()
               for _ in range(3000)]
    for times, per_s in ([n / 1500 + 54 * (n >= 1500) for n in range(3000)], 1500), (
            [n / 1e5 for n in range(3000)], 1e5):
        capture = write_capture(tmp_path / "a.pcap", [(at, *it) for at, it in zip(times, packets)])
        [attack] = why(capture)["attacks"]
        assert attack["packets_per_second"] == pytest.approx(per_s, rel=0.1)


def test_syns_like_the_usual_ones_are_a_flood_if_no_handshake_follows(tmp_path):
    rng = random.Random(6)
    usual = write_capture(tmp_path / "usual.pcap", visitors(rng, [web_syn], 100, SECONDS))
    flood = [(rng.random() * 2, *web_syn(rng).frame()) for _ in range(3000)]
    capture = write_capture(tmp_path / "now.pcap", visitors(rng, [web_syn], 100, 2), flood)
    found = why(capture, "--baseline", usual)
    assert len(found["attacks"]) == 1 and "action: verify" in found["policy"]


def test_an_hour_of_honest_traffic_gets_no_rule(tmp_path):
    """Whole, and then minute by minute against the minute before."""
    rng = random.Random(7)
    kinds = [web_syn, dns_query, dns_query, dns_query]
    backup = Packet(anyone(rng), TCP, 50000, 22, flags=ACK, payload=rng.randbytes(32), padding=1428)
    download = Packet(anyone(rng), TCP, 443, 41000, flags=ACK, payload=bytes(32), padding=1428)
    minutes = [visitors(rng, kinds, 120 if minute in (10, 11, 40) else 12, 60, 60 * minute)
               for minute in range(60)]
    minutes[20] += stream(backup, 2000, 30, 20 * 60)
    minutes[40] += stream(download, 2000, 30, 40 * 60)
    paths = [write_capture(tmp_path / f"{n}.pcap", minute) for n, minute in enumerate(minutes)]
    hour = write_capture(tmp_path / "hour.pcap", [packet for it in minutes for packet in it])
    assert why(hour)["attacks"] == why(hour, "--baseline", paths[0])["attacks"] == []
    found = [why(now, "--baseline", before) for before, now in zip(paths, paths[1:])]
    assert [it["attacks"] for it in found] == [[]] * 59
    assert [n + 1 for n, it in enumerate(found) if it["surge"]] == [10, 20, 40]


def test_memory_does_not_grow_with_the_capture(tmp_path):
    rng = random.Random(3)
    capture = write_capture(tmp_path / "now.pcap", [], two_floods(rng)).read_bytes()

    def peak_kb(times):
        with subprocess.Popen([BUILD / "xdplimit", "why", "-"], stdin=subprocess.PIPE,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            process.stdin.write(capture + capture[24:] * times)
            process.stdin.flush()
            status = Path(f"/proc/{process.pid}/status").read_text()
        assert process.returncode == 0
        return int(status.split("VmHWM:")[1].split()[0])

    assert peak_kb(40) < peak_kb(3) + 2048


def test_the_dumps_hold_each_packet_once_as_it_was_captured(tmp_path):
    frames = [(n, *Packet(5, port=53, payload=bytes([n]), padding=100).frame()) for n in range(5)]
    capture = write_capture(tmp_path / "in.pcap", frames)
    args = "replay --ports 53 --rate 1/hour --burst 2", capture
    xdplimit(*args, "--passed", tmp_path / "a", "--refused", tmp_path / "b")
    assert read_capture(tmp_path / "a") == read_capture(capture)[:2]
    assert read_capture(tmp_path / "b") == read_capture(capture)[2:]
    for options, cause in [(["--passed", capture], "overwrite an input"),
                           (["--refused -"], "file of their own"),
                           (["--passed /dev/full"], "cannot write all of /dev/full"),
                           (["--refused", tmp_path / "no/c"], "No such file")]:
        done = xdplimit(*args, *options, check=False)
        assert done.returncode and cause in done.stderr
    assert len(read_capture(capture)) == 5


def test_bad_input_is_named(tmp_path):
    (log := tmp_path / "access.log").write_text(
        '192.0.2.7 - - [14/Nov/2023:22:14:00 +0000] "GET / HTTP/1.1" 200 1\n')
    for args, cause in [([log, "--baseline", log, "--to 192.0.2.1"], "is not a capture"),
                        (["eth99"], "neither an interface nor a file"),
                        ([log, "--apply"], "takes no limits"), ([log, "--for 1m"], "give --apply")]:
        done = xdplimit("why", *args, check=False)
        assert done.returncode and cause in done.stderr and done.stdout == ""
