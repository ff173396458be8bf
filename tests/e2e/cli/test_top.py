"""top: snapshots, and the full screen in tmux, with real traffic."""

import fcntl
import itertools
import os
import re
import shlex
import signal
import socket
import struct
import subprocess
import threading

import pytest

from harness import Udp, wait_until
from harness.lab import ENVIRONMENT, TIMEOUT_S, words

LIMITED = "attach eth0 --ports 9000 --rate 1/hour --burst 10"
TERMINALS = itertools.count()


class Terminal:
    """top in a tmux server of its own, under a shell that reports how it left the terminal."""

    def __init__(self, xdplimit, *args, **env):
        self.host = xdplimit.host
        self.socket = self.host.dir / f"tmux{next(TERMINALS)}"
        self.pid_file = self.socket.with_suffix(".pid")
        top = shlex.join(words("sh -c", shlex.quote(f'echo $$ >{self.pid_file}; exec "$@"'),
                               "sh env", *(f"{k}={shlex.quote(v)}" for k, v in env.items()),
                               xdplimit.binary, "top eth0", *args))
        script = (f'trap : INT; before=$(stty -g); {top}; status=$?; '
                  '[ "$before" = "$(stty -g)" ] && echo "restored, exit $status"; read line')
        self.host.start("tmux -D -u -f /dev/null -S", self.socket, stdout=subprocess.DEVNULL,
                        env={**xdplimit.env, "SHELL": "/bin/sh"})
        wait_until(lambda: str(self.socket) in self.host.run("ss -lxH state listening").stdout,
                   "tmux listens")
        shell = int(self.tmux("new-session -d -x 80 -y 24 -P -F '#{pane_pid}'",
                              shlex.quote(script)))
        # Before tmux goes. A hangup brings SIGCONT, which cancels the SIGSTOP that the sanitizer's
        # leak check is waiting for, and a sanitized top would then spin as it exits.
        self.host.lab.callback(os.killpg, shell, signal.SIGKILL)

    def tmux(self, *args):
        return self.host.run("tmux -N -u -S", self.socket, *args).stdout

    def text(self):
        return self.tmux("capture-pane -p")

    def shows(self, pattern):
        try:
            wait_until(lambda: re.search(pattern, self.text(), re.M), f"it shows {pattern}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.text()}") from None

    def press(self, keys, then=None):
        self.tmux("send-keys", keys)
        if then:
            self.shows(then)

    def ends(self, status):
        self.shows(f"restored, exit {status}")
        assert self.tmux("display -p '#{alternate_on} #{cursor_flag}'") == "0 1\n"


@pytest.fixture
def offer(udp):
    """Start steady traffic, which ends with the test."""
    stop, threads = threading.Event(), []

    def offer(rates):
        threads.append(threading.Thread(target=udp.offer, args=(rates, TIMEOUT_S, stop)))
        threads[-1].start()
        wait_until(lambda: udp.receiver.recv(1), "traffic flows")

    yield offer
    stop.set()
    for thread in threads:
        thread.join()


def limits(*names):
    return "max-sources: 1000\nlimits:\n" + "".join(
        f"  - {{name: {name}, match: {{ports: [{9000 + i}]}}, rate: 1/hour, burst: 10}}\n"
        for i, name in enumerate(names))


def test_ten_heavy_senders_among_one_packet_sources_are_the_top_ten(xdplimit, link, udp):
    xdplimit.run("attach eth0")
    raw = link.client.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    heavy = [f"203.0.113.{n}" for n in range(1, 11)]

    def send(source):
        raw.sendto(bytes.fromhex("4500 001c 0000 0000 4011 0000") + socket.inet_aton(source) +
                   socket.inet_aton(link.address) + bytes.fromhex("0400 2328 0008 0000"),
                   (link.address, 0))

    for n in range(50000):
        send(f"198.18.{n >> 8}.{n & 255}")
        if n % 5 == 0:
            send(heavy[n // 5 % 10])
    sources = xdplimit.json("top eth0 --top 10")["sources"]
    assert sorted(source["address"] for source in sources) == sorted(heavy)
    scores = [source["score"] for source in sources]
    assert scores == sorted(scores, reverse=True)


def test_a_snapshot_has_totals_ports_tables_and_bans(xdplimit, link, udp):
    xdplimit.run(LIMITED)
    xdplimit.run("ban eth0", link.b, "--ports 443")
    udp.send(100, link.a)
    udp.send(30, link.b)
    top = xdplimit.json("top eth0")
    assert [(s["address"], s["passed"], s["refused"], s["bytes"], s["banned"], s["ban_covers"])
            for s in top["sources"]] == [(link.a, 10, 90, 6400, False, None),
                                         (link.b, 10, 20, 1920, True, "part")]
    assert top["sources"][0]["ports"] == [{"protocol": "udp", "port": 9000}]
    assert top["sources"][0]["rates"] == {"passed": 0, "refused": 0, "bytes": 0}
    assert top["totals"] == xdplimit.json("stats eth0")
    assert (top["rates"]["packets"], top["bans"], top["tables"][0]["name"]) == (0, 1, "default")
    assert re.search(rf"^{link.a} +0 +0 +0 +10 +90 +\d+ - +udp/9000$",
                     xdplimit.run("top eth0").stdout, re.M)


def test_a_snapshot_gives_each_source_its_share_of_the_rate(xdplimit, link, offer):
    xdplimit.run("attach eth0")
    offer({link.a: 300, link.b: 100})
    top = xdplimit.json("top eth0")
    a, b = (source["rates"]["passed"] for source in top["sources"])
    assert a == pytest.approx(3 * b, rel=0.1) and b > 0
    assert a + b == pytest.approx(top["rates"]["passed"], rel=0.1)


def test_bad_input_is_refused(xdplimit):
    assert "not attached" in xdplimit.refuses("top eth0")
    xdplimit.run("attach eth0")
    assert "--top" in xdplimit.refuses("top eth0 --top many", status=2)
    for term in "dumb", "unheard-of":
        top = Terminal(xdplimit, TERM=term)
        top.ends(1)
        assert f'terminal of type "{term}"' in top.text()


def test_one_top_bans_and_a_second_unbans(xdplimit, link, udp):
    xdplimit.run("attach eth0")
    assert udp.passes(1000) == 1000
    first, second = Terminal(xdplimit), Terminal(xdplimit)
    first.shows(f"^> {link.a} .* udp/9000")
    first.press("b", then=f"Ban {link.a} ")
    first.press("n", then="q quit")
    assert udp.passes(5) == 5
    first.press("b y", then=f"banned {link.a} on all ports for 10m")
    assert (udp.passes(5), udp.passes(5, link.b)) == (0, 5)
    first.press("Escape", then="q quit")
    first.press("b", then="banned already")
    second.shows(f"1 ban (?s:.*)^> {link.a} .* all ")
    second.press("u", then="lifted 1 ban")
    assert udp.passes(5) == 5
    first.shows("0 bans")
    first.press("q")
    first.ends(0)


def test_a_ban_meets_the_guards_of_the_command(xdplimit, link, udp):
    xdplimit.run(LIMITED, "--allow", link.a)
    udp.send(2000, link.a)
    udp.send(500, link.b)
    top = Terminal(xdplimit, SSH_CONNECTION=f"{link.b} 50000 {link.address} 22")
    top.shows(f"^> {link.a}")
    top.press("b y", then="is in the allowed group")
    top.press("Space Down b", then=f"Ban {link.b} .*\nWARNING: your SSH session")
    assert xdplimit.json("bans eth0")["bans"] == []
    top.press("h", then="cuts off your SSH session(?s:.*)banned .* for 1h")


def test_the_selection_stays_on_its_source(xdplimit, link, udp):
    xdplimit.run(LIMITED)
    udp.send(200, link.a)
    top = Terminal(xdplimit, "--top 1")
    top.shows(f"^> {link.a}")
    top.press("Enter", then=f"^explain {link.a}(?s:.*)default")
    top.press("Escape", then="q quit")
    udp.send(5000, link.b)
    top.shows(f"^  {link.b} .*\n> {link.a} ")
    top.press("Escape", then=f"^> {link.b} ")


@pytest.mark.parametrize("locale, bar", [("C", "#"), ("C.UTF-8", "█")])
def test_it_follows_the_policy_until_it_is_detached(xdplimit, link, offer, locale, bar):
    xdplimit.attach(limits("web"))
    offer({link.a: 200})
    top = Terminal(xdplimit, LC_ALL=locale)
    top.shows(rf"^web +0 .* [1-9]\d+ .*{bar}.* \d+\.\d%")
    assert top.text().isascii() == (locale == "C")
    xdplimit.attach(limits("other", "web"))
    top.shows(rf"^other +0 .* [1-9]\d+ .*\nweb .*{bar}")
    xdplimit.run("detach eth0")
    top.ends(1)
    assert "xdplimit: eth0: xdplimit is not attached" in top.text()


def test_sixteen_limits_and_ipv6_fit_and_survive_any_size(xdplimit, link):
    xdplimit.attach(limits(*(f"limit-{n}" for n in range(16))))
    source = "2001:db8:aaaa:bbbb::7"
    udp = Udp(link, 9015, link.add_ipv6(source))
    top = Terminal(xdplimit, LC_ALL="C.UTF-8")
    top.shows(r"and \d+ more limits")
    udp.send(5000, source)
    whole = r"^limit-15 (?s:.*)^> 2001:db8:aaaa:bbbb::/64 .* udp/9015$"
    top.shows(whole)
    top.press("l", then=r"(^limit-\d+ .*\n){16}")
    for key in "l", "e":
        top.press(key)
        for columns, lines in (200, 60), (40, 10), (12, 4), (2, 2), (1, 1), (80, 24):
            top.tmux(f"resize-window -x {columns} -y {lines}")
            top.shows(r"\Ae" if columns > 1 else "")  # curses never fills the last cell
        top.shows(whole if key == "l" else r"^explain (?s:.*)^Esc close\n\Z|scroll")
    top.press("q")
    top.ends(0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_restores_the_terminal(xdplimit, number):
    xdplimit.run("attach eth0")
    top = Terminal(xdplimit)
    top.shows("q quit")
    os.kill(int(top.pid_file.read_text()), number)
    top.ends(0)


def test_it_leaves_the_lock_free_and_ends_when_its_terminal_is_gone(xdplimit, lab):
    xdplimit.run("attach eth0")
    master, slave = os.openpty()
    # Not its controlling terminal, so no SIGHUP tells it.
    top = lab.enter_context(subprocess.Popen(
        words(xdplimit.host.enter, xdplimit.binary, "top eth0"), stdin=slave, stdout=slave,
        env={**ENVIRONMENT, **xdplimit.env, "TERM": "xterm"}, start_new_session=True))
    lab.callback(top.kill)
    os.close(slave)
    seen = b""
    while b"q quit" not in seen:
        seen += os.read(master, 4096)
    root = os.open(xdplimit.pin_root, os.O_RDONLY)
    every_byte = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
    wait_until(lambda: struct.unpack_from("h", fcntl.fcntl(root, fcntl.F_OFD_GETLK, every_byte))
               == (fcntl.F_UNLCK,), "the lock is free")
    assert top.poll() is None
    os.close(root)
    os.close(master)
    assert top.wait(TIMEOUT_S) == 0
