"""The usual scene: a client joined to a server's eth0, and xdplimit on the server."""

import pytest

from harness import Lab, Link, Udp, Xdplimit


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def link(lab):
    return Link(lab.host(), lab.host())


@pytest.fixture
def xdplimit(link):
    return Xdplimit(link.server)


@pytest.fixture
def udp(link):
    return Udp(link)


@pytest.fixture(params=["native", "generic"])
def mode(request):
    return request.param
