"""Real resolvers come back over TCP after one truncated answer.

Debian 12's musl has no TCP, and its c-ares no cookies. `make test-resolvers` adds Debian 13's.
"""

import os
import shlex
import subprocess

import pytest

from harness import BUILD, dns, wait_until

TOOLS = BUILD / "tests/e2e/resolvers"
NAMES = [f"n{n}.example.org" for n in range(6)]
# The first answer is the server's own, and brings its cookie.
ONE_QUERY = "limits: [{name: a, match: {protocol: udp}, rate: 1/hour, burst: 1, action: verify}]"
NAMED = """
options {{
    directory "{dir}";
    pid-file none;
    session-keyfile none;
    listen-on {{ 127.0.0.1; }};
    listen-on-v6 {{ none; }};
    dnssec-validation no;
}};
controls {{ }};
zone "example.org" {{ type static-stub; server-addresses {{ {server}; }}; }};
"""


def look_up(host, server, *program, options=""):
    conf = host.dir / "resolv.conf"
    conf.write_text(f"nameserver {server}\noptions {options}\n")
    script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
    return host.run("unshare --mount sh -c", shlex.quote(script), conf, *program,
                    *NAMES).stdout.split()


def glibc(host, source, server):
    return look_up(host, server, TOOLS / "libc_lookup")


def glibc_with_edns(host, source, server):
    return look_up(host, server, TOOLS / "libc_lookup", options="edns0")


def c_ares(host, source, server):
    return look_up(host, server, TOOLS / "ares_lookup")


def unbound(host, source, server):
    dns.start_unbound(host, source, server)
    return glibc(host, source, "127.0.0.1")


def bind(host, source, server):
    conf = host.dir / "named.conf"
    conf.write_text(NAMED.format(dir=host.dir, server=server))
    log = host.dir / "named.log"
    with log.open("w") as file:
        host.start("named -g -n 1 -c", conf, stderr=file, stdout=subprocess.DEVNULL)
    wait_until(lambda: " running\n" in log.read_text(), "named is running")
    return glibc(host, source, "127.0.0.1")


def musl(host, source, server):
    return look_up(host, server, BUILD / "trixie/musl_lookup")


def c_ares_with_cookies(host, source, server):
    return look_up(host, server, os.environ["IN_TRIXIE"], TOOLS / "ares_lookup")


RESOLVERS = [glibc, glibc_with_edns, c_ares, unbound, bind]
if "IN_TRIXIE" in os.environ:
    RESOLVERS += [musl, c_ares_with_cookies]


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("resolve", RESOLVERS)
def test_it_acts_on_the_first_truncated_answer(link, xdplimit, resolve, ipv6):
    source = "2001:db8:1::5" if ipv6 else link.a
    server = link.add_ipv6(source) if ipv6 else link.address
    # A veth takes frames from XDP only while it has a NAPI of its own.
    link.client.run("ethtool --offload eth0 gro on")
    dns.start_nsd(link.server, server)
    xdplimit.attach(ONE_QUERY)
    assert resolve(link.client, source, server) == ["192.0.2.1"] * len(NAMES)
    stats = xdplimit.json("stats eth0")
    assert stats["details"]["truncated"] == stats["refused"] == len(NAMES) - 1
