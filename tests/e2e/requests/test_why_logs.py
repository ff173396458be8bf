"""`why LOG`, judged by replaying the limit that it prints on other traffic of the same site."""

import json
import os
import random
import struct
import subprocess
from pathlib import Path

import pytest

from drawn_sites import START_S, Request, Site, address, arrivals, browser
from harness import BUILD
from harness.lab import run

SEEDS = int(os.environ.get("WHY_REQUEST_SEEDS", 6))
FIRST_SEED = int(os.environ.get("WHY_FIRST_SEED", 0))
DISTINCT = int(os.environ.get("DISTINCT_REQUESTS", 400_000))
DATA = os.environ.get("XDPLIMIT_TEST_DATA")


def why(*args):
    return json.loads(run(BUILD / "xdplimit", "why --json", *args).stdout)


def why_of(site, folder, requests, *args):
    site.write_log(folder / "access.log", random.Random(1), requests)
    return why(folder / "access.log", "--log-format", Path(site.log_format), *args)


def times_ms(capture):
    data, at, times = capture.read_bytes(), 24, set()
    per_ms = 1e6 if data[:4] == struct.pack("=I", 0xa1b23c4d) else 1e3
    while at < len(data):
        seconds, fraction, length, _ = struct.unpack_from("=4I", data, at)
        times.add((seconds - START_S) * 1000 + round(fraction / per_ms))
        at += 16 + length
    return times


def outcome(site, folder, policy, rng):
    """(the part of the flood's cost that is refused, the part of other requests that is spared)"""
    later = site.flood_s + 60
    requests = [*site.honest(rng, 0, later), *site.flood(rng, 0, site.flood_s)]
    requests = site.write_log(folder / "later.log", rng, requests, "caddy")
    (folder / "found.yaml").write_text(policy)
    run(BUILD / "xdplimit", "replay --log-format caddy -c", folder / "found.yaml",
        folder / "later.log", "--refused", folder / "refused.pcap")
    refused = times_ms(folder / "refused.pcap")
    flood = [(it.cost, round(it.at * 1000) in refused) for it in requests if it.is_flood]
    rest = [round(it.at * 1000) in refused for it in requests if not it.is_flood]
    return (sum(cost for cost, is_refused in flood if is_refused) / sum(it[0] for it in flood),
            1 - sum(rest) / len(rest))


def test_drawn_floods_are_refused_and_the_rest_is_spared(tmp_path):
    misses = []
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
        site, rng = Site(seed), random.Random(f"traffic {seed}")
        found = why_of(site, tmp_path, site.flooded(rng, site.calm_s))
        refused, spared = outcome(site, tmp_path, found["policy"], rng)
        if refused < 0.9 or spared < 0.99:
            misses.append(f"seed {seed}, {site}: {refused:.1%} refused, {spared:.1%} spared; "
                          f"{[it['description'] for it in found['attacks']]}")
    print(f"\n{SEEDS - len(misses)} of {SEEDS} seeds", *misses, sep="\n")
    assert len(misses) <= SEEDS // 10


@pytest.mark.parametrize("kind", ["calm", "crowd", "famous page", "slow database"])
def test_visitors_are_no_flood(tmp_path, kind):
    for seed in range(FIRST_SEED, FIRST_SEED + max(SEEDS // 3, 1)):
        site, rng = Site(seed), random.Random(f"{kind} {seed}")
        site.parts = max(site.parts, 2)
        requests = [*site.honest(rng, 0, 120),
                    *site.honest(rng, 120, 140, 1 + 9 * (kind == "crowd"))]
        if kind == "famous page":
            page = "GET", site.page.replace("#", "news"), site.page_s
            requests += [it for at in arrivals(rng, 10 * site.pages_per_s, 120, 139)
                         for it in site.visit(rng, at, page)]
        if kind == "slow database":
            requests = [it._replace(cost=it.cost * (30 if it.at > 100 else 1)) for it in requests]
        found = why_of(site, tmp_path, requests)
        assert found["attacks"] == [], seed
        assert found["surge"] == (kind in ("crowd", "famous page")), seed


def wiki(**changes):
    site = Site(0)
    site.page, site.feed = "/doku.php?id=#", "/feed.php"
    site.costly = ["GET /doku.php?id=#&do=diff"]
    site.costly_s, site.victims = {site.costly[0]: 0.5}, site.costly
    vars(site).update(dict(page_s=0.04, pages_per_s=5, parts=3, workers=1, format="nginx",
                           target="costly pages", senders="browsers", overload=20, flood_s=20,
                           costly_part=0.001), **changes)
    return site


def test_the_whole_output_is_a_policy_that_names_the_flood(tmp_path):
    site, rng = wiki(), random.Random(1)
    site.write_log(log := tmp_path / "access.log", rng, site.flooded(rng, 120))
    text = run(BUILD / "xdplimit", "why", log, "--log-format", Path(site.log_format)).stdout
    assert 'query "do=diff"' in text and "% of the usual traffic" in text
    assert "at: gate" in text and 'query: ["do=diff"]' in text
    (tmp_path / "found.yaml").write_text(text)
    assert run(BUILD / "xdplimit", "check", tmp_path / "found.yaml").stderr == ""


def test_a_costly_trickle_comes_before_a_cheap_torrent(tmp_path):
    site, rng = wiki(overload=2, workers=2), random.Random(1)
    torrent = [Request(at, address(rng), "GET", "/logo.png", browser(rng), 0, False)
               for at in arrivals(rng, 100, 120, 140)]
    site.workers, flood = 100, list(site.flood(rng, 120, 140))
    found = why_of(site, tmp_path, [*site.honest(rng, 0, 140), *flood, *torrent])
    assert "do=diff" in found["attacks"][0]["description"]
    assert 5 < found["attacks"][0]["requests_per_second"] < 12
    assert found["attacks"][0]["time_share"] > 0.8


def test_a_limit_that_would_hit_visitors_says_how_many(tmp_path):
    site, rng = wiki(costly_part=0.1, parts=0, costly_s={"GET /doku.php?id=#&do=diff": 0.04},
                     robot_part=0.01), random.Random(1)
    [attack] = why_of(site, tmp_path, site.flooded(rng, 200))["attacks"]
    assert "do=diff" in attack["description"]
    assert 0.02 < attack["rest_share"] < 0.14 and attack["may_refuse_clients"]


@pytest.mark.parametrize("seed", [1054, 1060])
def test_bots_that_are_just_like_visitors_get_no_limit_on_a_gap_in_the_baseline(tmp_path, seed):
    site, rng = Site(seed), random.Random(f"traffic {seed}")
    assert (site.target, site.senders) == ("ordinary pages", "browsers")
    assert why_of(site, tmp_path, site.flooded(rng, site.calm_s))["attacks"] == []


@pytest.mark.parametrize("calm_s, is_doubted", [(25, True), (200, False)])
def test_a_list_of_networks_is_trusted_only_with_a_long_baseline(tmp_path, calm_s, is_doubted):
    site, rng = wiki(target="ordinary pages", senders="a few networks", parts=1, overload=4,
                     networks=["21.1", "45.9", "63.4", "88.7", "97.2"]), random.Random(1)
    [attack] = why_of(site, tmp_path, site.flooded(rng, calm_s))["attacks"]
    assert "45.9.0.0/16" in attack["description"] and attack["rest_share"] == 0
    assert attack["may_refuse_clients"] == is_doubted


def test_a_log_that_is_all_flood_gets_a_guess_or_takes_a_baseline(tmp_path):
    site, rng = wiki(), random.Random(1)
    site.write_log(tmp_path / "calm.log", rng, site.honest(rng, 0, 120))
    for args in [], ["--baseline", tmp_path / "calm.log"]:
        found = why_of(site, tmp_path, site.flooded(rng, 0), *args)
        [attack] = found["attacks"]
        assert "do=diff" in attack["description"]
        assert attack["may_refuse_clients"] == (found["usual_requests_per_second"] is None) \
            == (not args)


def test_a_minute_of_flood_is_found_in_two_days_of_log(tmp_path):
    site, rng = wiki(pages_per_s=0.1, parts=1, overload=4, page_s=0.5, workers=1), random.Random(1)
    requests = [*site.honest(rng, 0, 2 * 86400), *site.flood(rng, 100000, 100060)]
    [attack] = why_of(site, tmp_path, requests)["attacks"]
    assert "do=diff" in attack["description"] and 5 < attack["requests_per_second"] < 12


@pytest.mark.parametrize("agent", [
    "x\nlimits: []", "\x1b[2J wiped", "a\u2028deny: [all]", 'quo"te\\ ]} #', "caf\u00e9-bot/1",
    "\u202etob-live"])
def test_a_floods_own_text_stays_text(tmp_path, agent):
    site = wiki(format="caddy", target="ordinary pages", senders="a tool", tool=agent, overload=4,
                flood_s=10)
    site.flood_sender = lambda rng: (address(rng), browser(rng) | {"User-Agent": agent})
    rng = random.Random(1)
    site.write_log(log := tmp_path / "access.log", rng, site.flooded(rng, 60))
    text = run(BUILD / "xdplimit", "why --log-format caddy", log).stdout
    assert all(it.isprintable() or it == "\n" for it in text)
    refused, spared = outcome(site, tmp_path, text, rng)
    assert refused > 0.9 and spared > 0.99


def peak_kib(lines):
    """Of `why`, on a log in which no address, path or query comes twice."""
    process = subprocess.Popen(
        [BUILD / "xdplimit", "why", "-", "--log-format",
         '$remote_addr $msec "$request" $status "$http_user_agent"'],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    subprocess.run(["awk", f"""BEGIN {{ for (i = 0; i < {lines}; i++)
        printf "%d.%d.%d.%d %d.000 \\"GET /p%d?q%d=%d HTTP/1.1\\" 502 \\"agent%d\\"\\n",
            11 + i % 100, i / 100 % 256, i / 25600 % 256, i / 6553600, {START_S} + i / 1000,
            i, i, i, i }}"""], stdout=process.stdin, check=True)
    status = Path(f"/proc/{process.pid}/status").read_text()
    assert 900 < float(process.communicate()[0].split()[1]) < 1100
    return int(status.split("VmHWM:")[1].split()[0])


def test_memory_does_not_grow_with_distinct_requests():
    few, many = peak_kib(64_000), peak_kib(DISTINCT)
    print(f"\n{few} KiB for 64,000 requests, and {many} KiB for {DISTINCT:,}")
    assert many < 1.2 * few


@pytest.mark.skipif(not DATA, reason="needs XDPLIMIT_TEST_DATA")
def test_a_real_sites_ordinary_days_hold_no_flood():
    assert why(Path(DATA) / "logs/apache-combined-2015.log")["attacks"] == []
