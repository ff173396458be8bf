"""Groups with `dns`, against a real name server."""

import ipaddress
import itertools
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import Service, wait_until
from harness.dns import NSD
from harness.web import GATE, Client, gated_nginx

GOOGLEBOT = {"User-Agent": "Mozilla/5.0 (compatible; Googlebot/2.1)"}
POLICY = f"""
gate: {{listen: {GATE}}}
groups: {{search: {{dns: [%s]}}}}
limits: [{{name: others, at: gate, match: {{except: search}}, rate: 0/s}}]
"""
SEARCH = POLICY % "googlebot.example, '*.search.example'"
# Each address has these reverse names, and the last of them resolves to that.
REAL = {"203.0.113.1": (["crawl-1.googlebot.example"], "203.0.113.1"),
        "203.0.113.2": (["isp.example", "A.Search.Example"], "203.0.113.2"),
        "2001:db8:5::1": (["crawl-6.googlebot.example"], "2001:db8:5::1")}
FAKE = {"198.51.100.1": (["crawl-1.googlebot.example"], None),
        "198.51.100.2": (["nowhere.googlebot.example"], None),
        "198.51.100.3": (["evilgooglebot.example"], "198.51.100.3"),
        "198.51.100.4": (["googlebot.example.evil.example"], "198.51.100.4"),
        "198.51.100.5": ([r"evil\.googlebot.example"], "198.51.100.5"),
        "198.51.100.6": ([], None),
        "2001:db8:5::2": (["crawl-6.googlebot.example"], None)}
LOOKUPS_PER_S = 50

pytestmark = pytest.mark.usefixtures("resolv_conf")


def start_name_server(host):
    records = ["$TTL 60", ". SOA ns. hostmaster. 1 3600 600 86400 60", ". NS ns."]
    for address, (names, forward) in (REAL | FAKE).items():
        records += [f"{ipaddress.ip_address(address).reverse_pointer}. PTR {it}." for it in names]
        if forward:
            records.append(f"{names[-1]}. {'AAAA' if ':' in forward else 'A'} {forward}")
    (host.dir / "example.zone").write_text("\n".join(records) + "\n")
    (host.dir / "nsd.conf").write_text(
        NSD.format(address="127.0.0.1", dir=host.dir).replace("example.org", '"."'))
    process = host.start("nsd -d -c", host.dir / "nsd.conf", stderr=subprocess.DEVNULL)
    wait_until(lambda: host.listens(53), "nsd listens")
    return process


@pytest.fixture
def served(link, a):
    """Whether a request from that address is, behind a proxy that names it."""
    gated_nginx(link.server, proxy=link.a)
    return lambda address, headers=GOOGLEBOT: \
        a.ask("/", headers | {"X-Forwarded-For": address}).status == 200


def members(xdplimit):
    return {it["address"] for it in xdplimit.json("group list eth0 search")["members"]}


def lookups(link):
    text = Client(link.server, "127.0.0.1", "127.0.0.1", 9464).ask("/metrics").text
    return {line.split('outcome="')[1].split('"')[0]: int(line.split()[-1])
            for line in text.splitlines() if line.startswith("xdplimit_dns_lookups_total")}


def test_only_a_name_that_resolves_back_makes_a_member(xdplimit, link, served):
    start_name_server(link.server)
    service = Service(xdplimit, SEARCH + "metrics: {listen: 127.0.0.1:9464}")
    assert not any(served(it) for it in FAKE)
    for address in REAL:
        wait_until(lambda: served(address, {}), f"{address} is verified")
    wait_until(lambda: lookups(link)["forged"] == 3, "the fakes are looked up")
    assert not any(served(it) for it in [*FAKE] * 20)
    assert members(xdplimit) == set(REAL)
    assert "verified by DNS" in xdplimit.run("explain eth0 203.0.113.1").stdout

    time.sleep(0.5)
    counts = lookups(link)
    assert (counts["verified"], counts["forged"], counts["failed"]) == (3, 3, 0)
    status = Path(f"/proc/{service.worker('dns')}/status").read_text()
    assert "Uid:\t65534" in status and "Seccomp:\t2" in status
    assert xdplimit.faults() == ""


def test_members_outlast_a_reboot_but_not_their_domain(xdplimit, link, served):
    name_server, state = start_name_server(link.server), link.server.dir / "state"
    service = Service(xdplimit, SEARCH, "--state-dir", state)
    wait_until(lambda: served("203.0.113.1"), "it is verified")
    name_server.terminate()
    name_server.wait()
    wait_until(lambda: any(b"203.0.113.1" in it.read_bytes() for it in state.iterdir()
                           if it.suffix != ".new"), "it is saved")
    service.stop()
    xdplimit.run("detach eth0")
    service = Service(xdplimit, SEARCH, "--state-dir", state)
    wait_until(lambda: served("203.0.113.1"), "it is a member with no lookup")
    service.reload(POLICY % "search.example")
    assert not served("203.0.113.1") and members(xdplimit) == set()


def test_a_crawler_is_verified_in_a_swarm_of_fakes(xdplimit, link, served):
    start_name_server(link.server)
    Service(xdplimit, SEARCH + "metrics: {listen: 127.0.0.1:9464}")
    began, numbers = time.monotonic(), itertools.count()

    def swarm(count):
        assert not any(served(f"11.0.{it >> 8 & 255}.{it & 255}")
                       for it in itertools.islice(numbers, count))

    swarm(1500)
    for address in [*REAL] * 2:
        served(address)
        swarm(20)
    wait_until(lambda: swarm(200) or members(xdplimit) == set(REAL), "two requests suffice")
    done = sum(lookups(link).values())
    assert done <= LOOKUPS_PER_S * (time.monotonic() - began + 1) and done < next(numbers) / 2


def test_a_resolver_that_never_answers_delays_no_request(xdplimit, link, served):
    silent = link.server.socket(socket.AF_INET, socket.SOCK_DGRAM)
    silent.bind(("127.0.0.1", 53))
    silent.settimeout(60)
    Service(xdplimit, SEARCH)
    assert not served("203.0.113.1")
    assert b"\x011\x03113\x010\x03203" in b"".join(silent.recv(512) for _ in range(2))
    # One that waited for its lookup would take over a second.
    began = time.monotonic()
    assert not any(served(f"11.0.0.{number}") for number in range(100))
    assert time.monotonic() - began < 15
    wait_until(lambda: "dns: lookups get no answer" in xdplimit.faults(), "health says so")

    silent.close()
    start_name_server(link.server)
    wait_until(lambda: served("203.0.113.2"), "lookups work again")


def test_a_log_and_the_driver_bring_clients_too(xdplimit, link):
    start_name_server(link.server)
    (log := link.server.dir / "site.log").touch()
    Service(xdplimit, f"groups: {{search: {{dns: search.example}}, "
                      f"google: {{dns: googlebot.example}}}}\nwatch: {{log: {log}}}")
    stamp = time.strftime("%d/%b/%Y:%T +0000", time.gmtime())
    log.write_text(f'203.0.113.2 - - [{stamp}] "GET / HTTP/1.1" 200 1\n')
    wait_until(lambda: members(xdplimit) == {"203.0.113.2"}, "the log's client is verified")

    link.add_client_address("203.0.113.1/32")
    sender = link.client.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sender.bind(("203.0.113.1", 0))
    for _ in range(20):
        sender.sendto(b"x", (link.address, 9))
    wait_until(lambda: "group google" in xdplimit.run("explain eth0 203.0.113.1").stdout,
               "the sender is verified")
