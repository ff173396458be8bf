"""Bad input gets one line that names the cause, and changes nothing."""

import fcntl
import shutil
import struct

import pytest

from harness import BUILD, Link, Udp, Xdplimit

LIMIT = "--ports 9000 --rate 1/hour --burst 10"
TUNSETIFF, TUNSETLINK, IFF_TAP, IFF_NO_PI, ARPHRD_IEEE80211 = 0x400454ca, 0x400454cd, 2, 0x1000, 801
ON_ETH0 = ["attach eth0", "detach eth0", "status eth0", "stats eth0", "set eth0 default --burst 5"]


@pytest.mark.parametrize("command, cause", [
    ("frobnicate eth0", "frobnicate"),
    ("attach", "usage"),
    ("attach eth0 eth1", "usage"),
    ("attach eth0 --frobnicate", "--frobnicate"),
    ("attach eth0 --ports 80 --rate", "--rate"),
    ("attach eth0 --rate 10/s", "--ports"),
    ("attach eth0 --ports 80", "--rate"),
    ("attach eth0 --ports 80 --rate fast", "fast"),
    ("attach eth0 --ports 80 --rate ''", "rate"),
    ("attach eth0 --ports 80 --rate -5/s", "-5/s"),
    ("attach eth0 --ports 80 --rate 10/fortnight", "fortnight"),
    ("attach eth0 --ports 80 --rate 10/0s", "10/0s"),
    ("attach eth0 --ports 80 --rate '1\n2/s'", "rate"),
    ("attach eth0 --ports 80 --rate 99999999999999999999999/s", "rate"),
    ("attach eth0 --ports 80 --rate 9000000000000/s", "rate"),
    ("attach eth0 --ports 80 --rate 10Mbit/s --count connections", "rate"),
    ("attach eth0 --ports 80 --rate 10/s --burst -1", "burst"),
    ("attach eth0 --ports 80 --rate 10/s --burst 18446744073709551616", "burst"),
    ("attach eth0 --ports 80 --rate 1Mbit/s --count bytes --burst 1000", "burst"),
    ("attach eth0 --ports 65536 --rate 10/s", "65536"),
    ("attach eth0 --ports 90-80 --rate 10/s", "90-80"),
    ("attach eth0 --ports 80,,443 --rate 10/s", "port"),
    ("attach eth0 --ports 80 --rate 10/s --count sheep", "sheep"),
    ("attach eth0 --ports 80 --rate 10/s --protocol pigeon", "pigeon"),
    ("attach eth0 --ports 80 --rate 10/s --max-sources 0", "max-sources"),
    ("attach eth0 --ports 80 --rate 10/s --max-sources 99999999999", "max-sources"),
    ("attach eth0 --mode turbo", "turbo"),
    ("set eth0 default", "--rate"),
    ("set eth0 default --rate fast", "fast"),
    ("set eth0 default --burst many", "many"),
    ("set eth0 default --rate 9000000000000/s", "rate"),
])
def test_misuse_leaves_the_running_policy_alone(xdplimit, command, cause):
    xdplimit.run("attach eth0", LIMIT)
    assert cause in xdplimit.refuses(command, status=2)


def test_a_byte_burst_must_hold_a_frame_of_this_interface(lab):
    xdplimit = Xdplimit(Link(lab.host(), lab.host(), mtu=9000).server)
    attach = "attach eth0 --ports all --count bytes --rate 1Mbit/s --burst"
    assert "burst" in xdplimit.refuses(attach, 5000, status=2)
    xdplimit.run(attach, 10000)
    assert "burst" in xdplimit.refuses("set eth0 default --burst 5000", status=2)


@pytest.mark.parametrize("command", ["attach", "status", "stats"])
@pytest.mark.parametrize("name", ["eth9", "../eth0", "a-name-too-long-for-any-interface"])
def test_no_such_interface(xdplimit, command, name):
    assert name in xdplimit.refuses(command, name)


@pytest.mark.parametrize("command", ["stats eth0", "set eth0 default --burst 5"])
def test_nothing_attached(xdplimit, command):
    assert "attach" in xdplimit.refuses(command)


def test_no_such_limit(xdplimit):
    xdplimit.run("attach eth0", LIMIT)
    assert "nonesuch" in xdplimit.refuses("set eth0 nonesuch --burst 5")


@pytest.mark.parametrize("command", ON_ETH0)
def test_not_root(lab, xdplimit, command):
    xdplimit.run("attach eth0", LIMIT)
    xdplimit.binary = lab.dir / "xdplimit"
    shutil.copy(BUILD / "xdplimit", xdplimit.binary)
    xdplimit.binary.chmod(0o755)
    line = xdplimit.refuses(command, under="setpriv --reuid=65534 --regid=65534 --clear-groups")
    assert "root" in line or "sudo" in line


@pytest.mark.parametrize("ours", ["auto", "native", "generic"])
def test_another_program_keeps_the_hook(link, xdplimit, mode, ours):
    link.server.run(BUILD / "tests/e2e/xdp_pass", "eth0", mode)
    theirs = xdplimit.hook()
    assert "bystander" in xdplimit.refuses("attach eth0 --mode", ours, LIMIT)
    xdplimit.run("detach eth0", check=False)
    assert xdplimit.hook() == theirs


@pytest.fixture
def lopsided(lab):
    """veth refuses native XDP on an end that has fewer queues than its peer."""
    return Link(lab.host(), lab.host(), queues=1, client_queues=4)


def test_a_refusal_of_native_mode_gives_the_drivers_reason(lopsided):
    xdplimit = Xdplimit(lopsided.server)
    assert "rx queues" in xdplimit.refuses("attach eth0 --mode native", LIMIT)


def test_a_refused_change_of_mode_leaves_the_limit_running(lopsided):
    xdplimit = Xdplimit(lopsided.server)
    xdplimit.run("attach eth0 --mode generic", LIMIT)
    assert "rx queues" in xdplimit.refuses("attach eth0 --mode native", LIMIT)
    assert Udp(lopsided).passes(50) == 10


def test_auto_falls_back_to_generic_and_says_why(lopsided):
    xdplimit = Xdplimit(lopsided.server)
    done = xdplimit.run("attach eth0", LIMIT)
    assert "generic" in done.stdout and "rx queues" in done.stderr
    assert xdplimit.hook()[0] == "generic"
    assert Udp(lopsided).passes(50) == 10


def test_a_device_of_an_unknown_link_type(link, xdplimit):
    link.server.run("ip tuntap add tap0 mode tap")
    with link.server.entered(), open("/dev/net/tun", "rb", 0) as tap:
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"tap0", IFF_TAP | IFF_NO_PI))
        fcntl.ioctl(tap, TUNSETLINK, ARPHRD_IEEE80211)
    assert "Ethernet" in xdplimit.refuses("attach tap0", LIMIT, interface="tap0")


def test_a_pin_root_outside_bpffs(link, xdplimit):
    root = link.server.dir / "plain"
    assert str(root) in xdplimit.refuses("attach eth0 --pin-root", root, LIMIT)
    assert not root.exists()


@pytest.mark.parametrize("flags, session, warns", [
    ("--ports all", "192.0.2.10 50000 192.0.2.1 22", True),
    ("--ports 20-30", "192.0.2.10 50000 192.0.2.1 22", True),
    ("--ports 2222", "192.0.2.10 50000 192.0.2.1 2222", True),
    ("--ports 22", "2001:db8::a 50000 2001:db8::1 22", True),
    ("--ports 22", "192.0.2.10 50000 192.0.2.1 2222", False),
    ("--ports 22 --protocol udp", "192.0.2.10 50000 192.0.2.1 22", False),
    ("--ports 22 --count connections", "192.0.2.10 50000 192.0.2.1 22", False),
    ("--ports 22 --observe", "192.0.2.10 50000 192.0.2.1 22", False),
    ("--ports all", "nonsense", False),
    ("--ports all", "", False),
])
def test_a_limit_on_the_callers_ssh_session_gets_a_warning(link, xdplimit, flags, session, warns):
    link.add_ipv6("2001:db8::a")
    done = xdplimit.run("attach eth0 --rate 100/s", flags, env={"SSH_CONNECTION": session})
    assert ("SSH" in done.stderr) == warns
    assert xdplimit.hook()
