"""What is shipped fits a small machine. tests/guest/small runs it on one."""

import socket

import pytest

from harm.scene import shipped, start_limiter
from harness.memory import MIB, locked_bytes

POLICIES = ["init", *sorted(path.name for path in shipped(".").glob("*.yaml"))]
MOST_MIB = 64


@pytest.mark.parametrize("policy", POLICIES)
def test_a_shipped_policy_and_its_service_lock_at_most_64_mib(link, policy):
    """On a host for which `init` writes every limit that it knows."""
    link.server.run("sysctl --quiet net.ipv4.ip_forward=1")
    link.server.socket().listen()
    for port in 53, 27015:
        link.server.socket(socket.AF_INET, socket.SOCK_DGRAM).bind(("", port))
    service = start_limiter(link.server, policy)
    assert locked_bytes(service.xdplimit) / MIB <= MOST_MIB


def test_a_written_max_sources_gets_its_room(xdplimit):
    """A bucket's word alone takes eight bytes. This also shows that the sum misses no table."""
    sources = 10000000
    xdplimit.attach(f"max-sources: {sources}\nlimits: [{{name: a, rate: 1/s}}]")
    assert locked_bytes(xdplimit) >= 8 * sources
