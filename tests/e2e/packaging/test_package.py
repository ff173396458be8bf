"""What `make install` and `make deb` deliver."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Link, Service, Tcp, Udp, wait_until
from harness.cluster import Redis
from harness.attacks import plant
from harness.lab import run
from harness.prometheus import response, scrape

LIMIT = "--ports 9000 --rate 1/hour --burst 10"
UNIT = (ROOT / "packaging/xdplimit@.service.in").read_text()
CAPABILITIES = " ".join(re.findall(r"^CapabilityBoundingSet=(.*)", UNIT, re.M)).split()
WWW_DATA, ADM = 33, 4


def make(*args):
    run(f"make --old-file=all BUILD={BUILD} -C", ROOT, *args)


def help_of(*command):
    return run(BUILD / "xdplimit", *command, "--help").stdout


def commands():
    return re.findall(r"^  (\w+) ", help_of(), re.M)


def flags(command):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", help_of(command), re.M)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    make(f"install PREFIX={folder} SYSCONFDIR={folder}/etc")
    return folder


def test_the_installed_binary_works_and_uninstall_leaves_no_file(lab, xdplimit, udp):
    stage = lab.dir / "a stage"
    where = shlex.quote(f"DESTDIR={stage}"), "PREFIX=/opt/limit"
    make("install", *where)
    xdplimit.binary = stage / "opt/limit/sbin/xdplimit"
    xdplimit.run("attach eth0", LIMIT, under="env --chdir=/")
    assert udp.passes(50) == 10
    unit = (stage / "opt/limit/lib/systemd/system/xdplimit@.service").read_text()
    assert "\nExecStart=/opt/limit/sbin/xdplimit run " in unit
    make("uninstall", *where)
    assert [path for path in stage.rglob("*") if path.is_file()] == []


def overlaid(folder, hidden=("/run", ROOT)):
    """A command that runs others on a copy of this system, with no checkout and no systemd."""
    steps = ["set -e", "cd /"]
    for name in "etc", "var", "usr":
        upper, work = folder / name, folder / f"{name}.work"
        upper.mkdir(parents=True), work.mkdir()
        steps.append(f"mount -t overlay -o lowerdir=/{name},upperdir={upper},workdir={work} "
                     f"overlay /{name}")
    steps += [f"mount -t tmpfs tmpfs {shlex.quote(str(path))}" for path in hidden]
    return shlex.join(["unshare", "--mount", "sh", "-c", "; ".join([*steps, 'exec "$@"']), "sh"])


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The binary package, with its source package beside it."""
    folder = tmp_path_factory.mktemp("deb")
    make(f"deb DEB_DIR={folder} DEB_PREBUILT={BUILD}")
    [path] = folder.glob("xdplimit_*.deb")
    return path


def test_the_package_has_the_programs_version(package):
    version = run("dpkg-deb --field", package, "Version").stdout
    assert run(BUILD / "xdplimit", "--version").stdout == f"xdplimit {version}"


def test_the_source_package_asks_for_every_library(package):
    [source] = package.parent.glob("*.dsc")
    asked = re.search("^Build-Depends: (.*)", source.read_text(), re.M)[1].split(", ")
    libraries = run(ROOT / "scripts/install-deps", "--libraries").stdout.split()
    assert ({name for name in asked if name.endswith("-dev")}
            == {*libraries, "nginx-dev"} - {"libc6-dev"})


def test_lintian_reports_no_error(package):
    [source] = package.parent.glob("*.dsc")
    done = subprocess.run(["lintian", "--allow-root", "--fail-on", "error", source, package,
                           *package.parent.glob("libnginx-mod-http-xdplimit_*.deb")],
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_package_upgrades_the_released_one(lab, xdplimit, udp, package):
    subprocess.run(["make", "--old-file=all", "-C", BUILD / "released/0.2.0", "deb",
                    f"DEB_DIR={lab.dir}"], env={"PATH": "/usr/sbin:/usr/bin"}, check=True)
    [released] = lab.dir.glob("xdplimit_0.2.0_*.deb")
    system = lab.dir / "system"
    inside = overlaid(system)
    install = "dpkg --no-triggers --path-include=* --install"
    run(inside, install, released)
    own = ["/etc/xdplimit/eth0.yaml", "/var/lib/xdplimit/eth0.jsonl",
           "/etc/systemd/system/multi-user.target.wants/xdplimit@eth0.service"]
    run(inside, "systemctl --root=/ enable xdplimit@eth0")
    for path in own[:2]:
        run(inside, "install -D /etc/passwd", path)
    xdplimit.binary = Path("/usr/sbin/xdplimit")
    # The default size of a table has changed, and its buckets start afresh with it.
    xdplimit.run("attach eth0", LIMIT, "--max-sources 1000", under=inside)
    assert udp.passes(6) == 6

    run(inside, install, package)
    assert run(inside, "dpkg --verify xdplimit").stdout == ""
    assert run(inside, "find -L", *own, "-type f -size +0").stdout.split() == own
    assert "version 0.2.0" in xdplimit.run("status eth0", under=inside).stdout
    assert json.loads(xdplimit.run("attach eth0 --json", under=inside).stdout)["changed"]
    version = xdplimit.run("--version", under=inside).stdout.split()[1]
    assert f"version {version}" in xdplimit.run("status eth0", under=inside).stdout
    assert udp.passes(50) == 4

    rotation = system / "etc/logrotate.d/xdplimit"
    rotation.write_text("# edited\n")
    run(inside, install, package)
    assert rotation.read_text() == "# edited\n"


def test_the_package_installs_limits_and_goes(lab, xdplimit, udp, package):
    assert "libbpf1 (>= " in run("dpkg-deb --field", package, "Depends").stdout
    system = lab.dir / "system"
    inside = overlaid(system)
    run(inside, "dpkg --no-triggers --path-include=* --install", package)
    assert run(inside, "dpkg --verify xdplimit").stdout == ""
    assert not (system / "etc/systemd").exists(), "it enabled the unit"
    assert (system / "usr/share/man/man8/xdplimit.8.gz").exists()
    assert not list(system.glob("usr/share/doc/xdplimit/*/**/*.gz")), "links to these are broken"

    xdplimit.binary = Path("/usr/sbin/xdplimit")
    xdplimit.run("attach eth0 -c /usr/share/doc/xdplimit/examples/website.yaml", under=inside)
    xdplimit.run("attach eth0", LIMIT, under=inside)
    assert udp.passes(50) == 10
    xdplimit.run("detach eth0", under=inside)
    assert udp.passes(50) == 50

    run(inside, "touch /etc/xdplimit/eth0.yaml")
    run(inside, "dpkg --no-triggers --purge xdplimit")
    left = [path for path in system.rglob("*") if "xdplimit" in str(path.relative_to(system))]
    assert [path.name for path in left if path.is_file()] == ["eth0.yaml"]


def test_systemd_accepts_the_unit(prefix):
    done = run("systemd-analyze verify", prefix / "lib/systemd/system/xdplimit@eth0.service",
               env={"MANPATH": str(prefix / "share/man")})
    assert "xdplimit" not in done.stdout + done.stderr


EVERY_SERVICE = """
max-sources: 1000
metrics: {listen: 127.0.0.1:946}
events: {file: %(dir)s/events.jsonl}
responder: {listen: 127.0.0.1:8429}
cluster: {name: edge, redis: "127.0.0.1:6379"}
watch:
  log: %(dir)s/access.log
  rules: [{name: trap, rate: 0/s, penalty: {ban: 10m, close: true}}]
limits:
  - {name: busy, match: {ports: 80}, count: connections, rate: 0/s, action: {divert: 8429}}
  - {name: open, match: {ports: 81}, count: open-connections, max: 2}
  - {name: paced, match: {ports: 9000}, algorithm: leaky-bucket, rate: 100/s, queue: 10}
  - {name: shared, match: {ports: 9001}, rate: 100/s, scope: cluster}
"""


def use_every_service(link, xdplimit, capabilities, log_owner=WWW_DATA):
    """Run the service with only these capabilities, as the unit does."""
    host, plain = link.server, xdplimit.binary
    kept = "".join(f",+{name.removeprefix('CAP_').lower()}" for name in capabilities)
    wrapper = host.dir / "confined"
    # systemd lets a user lock 8 MiB in all, which one other interface's queue would use up.
    wrapper.write_text("#!/bin/sh\nexec prlimit --memlock=0 "
                       "setpriv --no-new-privs --clear-groups --inh-caps=-all "
                       f'--bounding-set=-all{kept} {shlex.quote(str(plain))} "$@"\n')
    wrapper.chmod(0o755)
    log = host.dir / "access.log"
    log.touch(0o640)
    shutil.chown(log, log_owner, ADM)
    link.fill_in_checksums()
    Redis(host)
    container = host.start("unshare --net sleep 600")
    wait_until(lambda: "sleep" in Path(f"/proc/{container.pid}/comm").read_text(), "it has begun")
    host.run("ip link add veth0 type veth peer eth0 netns", container.pid)

    xdplimit.binary = wrapper
    policy = EVERY_SERVICE % {"dir": host.dir}
    service = Service(xdplimit, policy, "--state-dir", host.dir)
    xdplimit.binary = plain

    def reaches(condition, what):
        def or_complains():
            said = service.log.read_text()
            assert not re.search("cannot|denied|has ended", said), said
            return condition()

        wait_until(or_complains, what)

    reaches(lambda: xdplimit.json("status eth0")["cluster"]["joined"], "the node has joined")
    service.reload(policy.replace("max: 2", "max: 3"))
    [client] = Tcp(link).open()
    client.sendall(b"GET / HTTP/1.0\r\n\r\n")
    assert response(client)[0] == 429
    capped = Tcp(link, 81)
    capped.listen()
    assert len(capped.open(5)) == 3
    paced = Udp(link)
    paced.send_numbered(5)
    assert len(paced.arrivals(5)) == 5
    log.write_text('203.0.113.9 - - [01/Jan/2026:00:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "-"\n')
    reaches(lambda: "ban_began" in (host.dir / "events.jsonl").read_text(), "the ban is logged")
    until = time.monotonic() + 1
    reaches(lambda: time.monotonic() > until, "its connections have been looked for")
    assert scrape(host, port=946)["watch_lines_total"] == 1

    stuck = service.worker("metrics")
    os.kill(stuck, signal.SIGSTOP)
    service.process.terminate()
    try:
        assert service.process.wait(5) == 0
    except subprocess.TimeoutExpired:
        os.kill(stuck, signal.SIGKILL)
        raise AssertionError("a stuck worker held the service up")
    assert "203.0.113.9" in (host.dir / "eth0.jsonl").read_text()
    assert xdplimit.hook()


@pytest.mark.parametrize("log_owner", [0, WWW_DATA])
def test_the_units_capabilities_are_enough(link, xdplimit, log_owner):
    use_every_service(link, xdplimit, CAPABILITIES, log_owner)


@pytest.mark.parametrize("missing", CAPABILITIES)
def test_the_unit_needs_each_capability(link, xdplimit, missing):
    rest = [name for name in CAPABILITIES if name != missing]
    if missing == "CAP_SYS_ADMIN":
        rest += ["CAP_BPF", "CAP_PERFMON"]
    signs = "permitted|denied|privilege|no manifest|AF_XDP|stuck worker"
    with pytest.raises(AssertionError, match=signs):
        use_every_service(link, xdplimit, rest)


def manual(prefix, page):
    done = run("man --warnings=w", page, env={"MANPATH": str(prefix / "share/man")})
    assert done.stderr == "" and not re.search("@[A-Z]+@", done.stdout)
    return done.stdout


def test_the_man_page_has_every_command_and_flag(prefix):
    entries = set(re.findall(r"^ {5,7}(?:-\w, )?([\w-]+)", manual(prefix, "xdplimit"), re.M))
    wanted = {word for command in commands() for word in (command, *flags(command))}
    assert {"attach", "--config"} <= wanted and wanted - entries == set()


def test_the_policys_man_page_has_every_key(prefix):
    tables = [table for path in (ROOT / "loader/policy").rglob("*.c")
              for table in re.findall(r"struct key \w+\[\] = (.*?)\n\};", path.read_text(), re.S)]
    keys = set(re.findall(r'\{ "([\w-]+)"', "".join(tables)))
    assert "max-wait" in keys
    assert keys - set(re.findall(r"[\w-]+", manual(prefix, "xdplimit.yaml"))) == set()


@pytest.fixture
def complete(prefix, xdplimit):
    """What Tab offers at the end of a line, in the host's folder."""
    script = ('cd "$1"; source "$2"; shift 2; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
              '_xdplimit "$1"; printf "%s\\n" "${COMPREPLY[@]}"')

    def offers(line):
        done = xdplimit.host.run(
            shlex.join(["bash", "-c", script, "bash"]), xdplimit.host.dir,
            prefix / "share/bash-completion/completions/xdplimit", xdplimit.binary,
            shlex.join(line.split(" ")), env=xdplimit.env)
        assert done.stderr == ""
        return set(done.stdout.split("\n")) - {""}

    return offers


def test_completion_offers_every_command_and_its_flags(complete):
    assert complete("") == set(commands())
    for command in commands():
        assert complete(f"{command} -") == set(flags(command))


def test_completion_offers_operands_and_values(xdplimit, complete):
    xdplimit.attach("limits: [{name: web, rate: 1/s}, {name: dns, rate: 1/s}]")
    plant(xdplimit, 7)
    for line, offers in {
        "attacks e": {"eth0"},
        "attacks eth0 ": {"7"},
        "attacks --state-dir bpf eth0 ": set(),
        "attach ": {"eth0", "lo"},
        "attach --observe -c x e": {"eth0"},
        "attach eth0 ": set(),
        "attach eth0 -c pol": {"policy.yaml"},
        "attach eth0 --mode ": {"auto", "native", "generic"},
        "attach eth0 --count = open": {"open-connections"},
        "attach eth0 --rate ": set(),
        "attach lo --join e": {"eth0"},
        "run lo e": {"eth0"},
        "set eth0 ": {"web", "dns"},
        "set --pin-root /nowhere eth0 ": set(),
        "group re": {"remove", "reload"},
        "group add e": {"eth0"},
        "replay first.pcap pol": {"policy.yaml"},
        "check --base ": {"bpf", "history"},
        "nonsense ": set(),
    }.items():
        assert complete(line) == offers, line


def test_completion_keeps_a_name_as_text(lab, link, complete):
    Link(link.server, lab.host(), name="e$HOME", subnet="172.16.0")
    assert complete("attach e") == {"eth0", r"e\$HOME"}
