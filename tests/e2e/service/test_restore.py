"""Protection comes back by itself, unless it was taken off on purpose."""

import os
import shutil
import signal

import pytest

from harness import Link, Service, Tcp, Udp, wait_until
from harness.lab import run

POLICY = "limits: [{name: a, match: {ports: 9000}, rate: 1/hour, burst: 10}]\n"
LISTED = POLICY + "groups: {bad: {files: bad.txt}}\ndeny: bad\n"
DIVERT = """
responder: {listen: 127.0.0.1:8429}
limits: {name: a, match: {ports: 80}, count: connections, rate: 0/s, action: {divert: 8429}}
"""
MAX = "limits: {name: a, match: {ports: 80}, count: open-connections, max: 3}"


@pytest.mark.parametrize("pins", ["kept", "removed"])
def test_a_recreated_interface_gets_its_policy_and_bans(link, xdplimit, udp, mode, pins):
    service = Service(xdplimit, POLICY, "--mode", mode)
    xdplimit.run("ban eth0", link.b)
    xdplimit.run("set eth0 a --burst 12")
    assert udp.passes(6) == 6
    link.server.run("ip link delete eth0")
    wait_until(lambda: "waiting for it" in service.log.read_text(), "the loss is seen")
    if pins == "removed":
        shutil.rmtree(xdplimit.pin_root)
    link.recreate()

    wait_until(xdplimit.hook, "it is attached again")
    assert xdplimit.hook()[0] == mode
    assert (udp.passes(20), udp.passes(5, link.b)) == (6, 0)
    wait_until(lambda: not xdplimit.faults(), "it is healthy")
    assert xdplimit.json("status eth0")["service"]


def test_what_returns_is_the_last_confirmed_policy(link, xdplimit, udp):
    Service(xdplimit, POLICY)
    xdplimit.attach("groups: {all: {addresses: 0.0.0.0/0}}\ndeny: all", "--confirm 1h")
    link.recreate()
    wait_until(xdplimit.hook, "it is attached again")
    assert udp.passes(20) == 10


def test_a_queue_and_a_divert_work_on_the_new_interface(link, xdplimit, udp):
    Service(xdplimit, DIVERT.replace("limits: ", "limits:\n- ") + """\
- {name: q, match: {ports: 9000}, algorithm: leaky-bucket, rate: 100/s, queue: 10}""")
    link.recreate()
    link.fill_in_checksums()
    wait_until(lambda: Tcp(link).answer() == 429, "it diverts")
    wait_until(lambda: udp.passes(8) == 8, "it queues")


def test_a_restart_takes_over_the_pins_of_the_old_interface(link, xdplimit, udp):
    Service(xdplimit, POLICY).stop()
    xdplimit.run("ban eth0", link.b)
    link.recreate()
    Service(xdplimit, POLICY)
    assert (udp.passes(20), udp.passes(5, link.b)) == (10, 0)


@pytest.mark.parametrize("way", ["detach", "xdp off", "detach while it is gone"])
def test_the_ways_out_are_never_undone(link, xdplimit, way):
    service = Service(xdplimit, POLICY)
    if way == "xdp off":
        link.server.run("ip link set eth0 xdp off")
    else:
        if way != "detach":
            link.server.run("ip link delete eth0")
        xdplimit.run("detach eth0")
    assert service.process.wait(20) == 0
    assert way == "detach while it is gone" or xdplimit.hook() is None


def test_a_restart_after_a_crash_does_not_undo_them_either(link, xdplimit):
    xdplimit.env["RUNTIME_DIRECTORY"] = str(link.server.dir)
    Service(xdplimit, POLICY).stop(signal.SIGKILL)
    link.server.run("ip link set eth0 xdp off")
    assert "detached" in xdplimit.run("run eth0 -c", xdplimit.policy_file(POLICY)).stderr
    assert xdplimit.hook() is None
    Service(xdplimit, POLICY)
    assert xdplimit.hook()


@pytest.mark.parametrize("damage", ["list", "file"])
def test_a_boot_without_its_files_runs_the_last_good_policy(link, xdplimit, udp, damage):
    options = "--state-dir", link.server.dir / "state"
    link.add_client_address("192.0.2.12/24")
    (bad := link.server.dir / "bad.txt").write_text(link.b)
    service = Service(xdplimit, LISTED, *options)
    xdplimit.run("ban eth0 192.0.2.12")
    service.stop()
    xdplimit.run("detach eth0")
    if damage == "list":
        bad.unlink()

    Service(xdplimit, LISTED if damage == "list" else "limts: []", *options)
    assert [udp.passes(20, source) for source in (link.a, link.b, "192.0.2.12")] == [10, 0, 0]
    assert "last good policy" in xdplimit.faults()
    assert ("bad.txt" if damage == "list" else "limts") in xdplimit.faults()
    bad.write_text(link.b)
    xdplimit.policy_file(LISTED)
    xdplimit.run("reload eth0")
    assert xdplimit.faults() == ""


def test_a_damaged_copy_of_the_policy_is_not_used(link, xdplimit):
    Service(xdplimit, POLICY, "--state-dir", link.server.dir).stop()
    xdplimit.run("detach eth0")
    saved = link.server.dir / "eth0.policy"
    saved.write_bytes(saved.read_bytes().replace(b"9000", b"9001"))
    done = xdplimit.run("run eth0 -c /nonexistent --state-dir", link.server.dir, check=False)
    assert done.returncode == 1 and "damaged" in done.stderr and xdplimit.hook() is None


@pytest.mark.parametrize("damage", ["tc qdisc del dev eth0 clsact", "rm -r {pins}"])
def test_the_service_puts_back_a_filter_and_pins(link, xdplimit, damage):
    Service(xdplimit, DIVERT)
    pins = xdplimit.pins()
    link.server.run(damage.format(pins=xdplimit.pin_root))
    wait_until(lambda: xdplimit.pins() == pins and Tcp(link).answer() == 429, "it is repaired")
    wait_until(lambda: not xdplimit.faults(), "it is healthy")


def test_a_stopped_worker_is_replaced(link, xdplimit):
    service = Service(xdplimit, DIVERT)
    wait_until(lambda: Tcp(link).answer() == 429, "it answers")
    os.kill(service.worker("responder"), signal.SIGSTOP)
    wait_until(lambda: Tcp(link).answer() == 429, "it answers again")


def test_a_recreated_redirect_target_is_used_again(lab, link, xdplimit):
    scrubber = Link(link.server, lab.host(), name="eth1", subnet="198.51.100")
    Service(xdplimit, "limits: {name: a, rate: 0/s, action: {redirect: eth1}}", "--mode generic")
    scrubber.recreate()
    udp = Udp(link)
    wait_until(lambda: udp.send(1) or xdplimit.json("stats eth0")["reasons"]["redirected"],
               "it redirects")


def fill(tcp, listener):
    """Return how many of five connections are let in, having closed them again."""
    clients = [client for _ in range(5) for client in tcp.open(1)]
    for client in clients:
        client.close()
        listener.accept()[0].close()
    return len(clients)


def test_open_connections_are_counted_with_bpffs_gone(link, xdplimit):
    tcp = Tcp(link)
    listener = tcp.listen()
    xdplimit.attach(MAX)
    held = tcp.open(3)
    run("umount", link.server.bpffs)
    for client in held:
        client.close()
        listener.accept()[0].close()
    assert [fill(tcp, listener) for _ in range(2)] == [3, 3]
    assert "bpf filesystem" in xdplimit.faults()
    assert xdplimit.json("detach eth0")["changed"]


def test_an_attach_from_a_private_mount_namespace_works(link, xdplimit):
    tcp = Tcp(link)
    listener = tcp.listen()
    xdplimit.attach(MAX, under=f"""unshare --mount sh -c
        'mount -t bpf bpf {link.server.bpffs} && exec "$@"' sh""")
    assert [fill(tcp, listener) for _ in range(2)] == [3, 3]
    assert xdplimit.faults() == ""


def test_an_attach_from_a_cgroup_that_hides_the_server_is_refused(lab, link, xdplimit):
    Tcp(link).listen()
    (root := lab.dir / "cgroup").mkdir()
    run("mount -t cgroup2 cgroup2", root)
    (inner := root / f"xdplimit-test-{os.getpid()}").mkdir()
    lab.callback(inner.rmdir)
    script = lab.dir / "contain"
    script.write_text(f"""echo $$ >{inner}/cgroup.procs
exec unshare --mount --cgroup sh -c 'umount -a -l -t cgroup2 &&
    mount -t cgroup2 cgroup2 {root} && exec "$@"' sh "$@"
""")
    said = xdplimit.refuses("attach eth0 -c", xdplimit.policy_file(MAX), under=f"sh {script}")
    assert "port 80 is outside this cgroup namespace" in said


def test_detach_takes_the_sockops_program_off(link, xdplimit):
    xdplimit.attach(MAX)
    ids = [pin.split("/")[-1] for pin in xdplimit.pins() if "helpers/" in pin]
    xdplimit.run("detach eth0")
    assert len(ids) == 2
    wait_until(lambda: all(run("bpftool prog show id", id, check=False).returncode for id in ids),
               "the programs are gone")
