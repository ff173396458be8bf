"""Attaching, replacing and detaching."""

import threading
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, Link, Udp, Xdplimit

LIMIT = "--ports 9000 --rate 1/hour --burst 10"
PINS = {"eth0", "eth0/program", "eth0/counters", "eth0/limits", "eth0/limits/default",
        "eth0/limit_counters", "eth0/limit_names", "eth0/refused_sources"}


def test_attach_pins_the_program_that_is_on_the_hook(xdplimit):
    assert xdplimit.run("attach eth0", LIMIT).stdout.startswith("eth0: attached")
    assert xdplimit.pins() == PINS
    assert xdplimit.hook() == ("native", xdplimit.bpftool("prog show", "eth0/program")["id"])


def test_attaching_the_same_policy_changes_nothing(xdplimit, udp, mode):
    report = xdplimit.json("attach eth0 --mode", mode, LIMIT)
    assert report.items() >= {"interface": "eth0", "changed": True, "mode": mode}.items()
    assert udp.passes(6) == 6
    before = xdplimit.state()

    assert xdplimit.run("attach eth0 --mode", mode, LIMIT).stdout.startswith("eth0: unchanged")
    assert xdplimit.json("attach eth0", LIMIT)["changed"] is False
    assert xdplimit.json("attach eth0")["changed"] is False
    assert xdplimit.state() == before
    assert udp.passes(6) == 4


def test_a_new_policy_keeps_buckets_and_counters(xdplimit, udp, mode):
    xdplimit.run("attach eth0 --mode", mode, LIMIT)
    assert udp.passes(6) == 6
    old = xdplimit.hook()

    done = xdplimit.run("attach eth0 --ports 9000,9001 --rate 1/hour --burst 10")
    assert done.stdout.startswith("eth0: updated")
    assert xdplimit.hook() != old and xdplimit.hook()[0] == mode
    assert udp.passes(6) == 4
    stats = xdplimit.json("stats eth0")
    assert (stats["passed"], stats["refused"]) == (10, 2)
    assert (stats["limits"][0]["passed"], stats["limits"][0]["refused"]) == (10, 2)


def test_no_packet_slips_through_while_the_program_is_replaced(link, xdplimit, udp, mode):
    def attach(ports):
        xdplimit.run(f"attach eth0 --ports {ports} --rate 1/hour --burst 10 --mode {mode}")
        return xdplimit.hook()

    hooks = {attach("9000")}
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        flood = pool.submit(udp.offer, {link.a: 10000}, seconds=20, stop=stop)
        try:
            udp.receiver.settimeout(20)
            udp.receiver.recv(1)
            hooks |= {attach(f"9000-{9001 + n}") for n in range(10)}
        finally:
            stop.set()

    assert len(hooks) == 11
    assert 1 + udp.received().total() == 10
    assert xdplimit.json("stats eth0")["packets"] == flood.result().total()


def test_the_mode_can_be_changed(xdplimit, udp):
    for mode in "native", "generic", "native":
        assert xdplimit.json("attach eth0 --mode", mode, LIMIT)["changed"]
        assert xdplimit.hook()[0] == mode
        udp.send(6)
    assert udp.received().total() == 10


def test_detach_removes_everything_and_may_be_repeated(xdplimit, udp, mode):
    xdplimit.run("attach eth0 --mode", mode, LIMIT)
    for _ in range(2):
        xdplimit.run("detach eth0")
        assert xdplimit.state() == (None, set(), {})
    assert udp.passes(50) == 50


def test_status_describes_each_interface(link, xdplimit, udp):
    assert xdplimit.json("status") == {"interfaces": []}
    Link(link.server, link.client, name="eth1", subnet="198.51.100")
    xdplimit.run("attach eth0 --max-sources 1000", LIMIT)
    xdplimit.run("attach eth1 --mode generic")
    udp.send(1, link.a)
    udp.passes(1, link.b)

    first, second = xdplimit.json("status")["interfaces"]
    assert first == xdplimit.json("status eth0")
    assert first.items() >= {"interface": "eth0", "mode": "native", "healthy": True}.items()
    assert first["version"] in xdplimit.run("--version").stdout.split()
    [limit] = first["limits"]
    assert (limit["name"], limit["burst"]) == ("default", 10)
    assert (limit["table"]["used"], limit["table"]["lost"]) == (2, 0)
    assert 2000 <= limit["table"]["slots"] < 8000
    assert second.items() >= {"interface": "eth1", "mode": "generic", "limits": []}.items()


def test_interfaces_keep_apart(link, xdplimit, udp):
    other = Udp(Link(link.server, link.client, name="eth1", subnet="198.51.100"))
    xdplimit.run("attach eth0", LIMIT)
    xdplimit.run("attach eth1 --ports 9000 --rate 1/hour --burst 3")
    assert (udp.passes(6), other.passes(6)) == (6, 3)
    xdplimit.run("detach eth1")
    assert (udp.passes(6), other.passes(6)) == (4, 6)
    assert xdplimit.pins() == PINS


def test_a_dot_in_an_interface_name_is_pinned_as_a_colon(lab):
    link = Link(lab.host(), lab.host(), name="eth0.100")
    xdplimit = Xdplimit(link.server)
    xdplimit.run("attach eth0.100", LIMIT)
    assert xdplimit.row("eth0:100/limits/default") == (1, 10)
    assert Udp(link).passes(50) == 10
    assert [each["interface"] for each in xdplimit.json("status")["interfaces"]] == ["eth0.100"]
    xdplimit.run("detach eth0.100")
    assert xdplimit.state("eth0.100") == (None, set(), {})


def test_the_pin_root_flag_beats_the_environment(link, xdplimit):
    elsewhere = link.server.bpffs / "elsewhere"
    xdplimit.run("attach eth0 --pin-root", elsewhere, LIMIT)
    assert (elsewhere / "eth0/limits/default").exists()
    assert xdplimit.pins() == set()


def test_attach_mounts_bpffs_once_if_the_default_root_has_none(link):
    # A fresh sysfs, seen only by this script, has nothing mounted on fs/bpf.
    script = link.server.dir / "attach"
    script.write_text("""
        mount -t sysfs sysfs /sys
        stat -f -c %T /sys/fs/bpf
        for attempt in 1 2; do
            "$@" >/dev/null
            stat -f -c '%T' /sys/fs/bpf/xdplimit/eth0/limits/default
            grep -c ' /sys/fs/bpf ' /proc/mounts
        done
    """)
    done = link.server.run("unshare --mount sh -e", script, BUILD / "xdplimit", "attach eth0",
                           LIMIT)
    before, first, first_mounts, second, second_mounts = done.stdout.split()
    assert (before, first, second) == ("sysfs", "bpf_fs", "bpf_fs")
    assert first_mounts == second_mounts
