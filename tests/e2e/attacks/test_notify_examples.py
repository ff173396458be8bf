"""The commands in examples/notify: against a web server, and against two BIRDs that speak BGP."""

import http.server
import json
import shlex
import subprocess
import threading

import pytest

from harness import ROOT, Link, Service, Xdplimit, wait_until
from harness.attacks import CAP, JUNK, install, plant, shared_folder, start_flood
from harness.lab import ENVIRONMENT, TIMEOUT_S, run, words

EVENT = {"event": "attack_began", "interface": "eth0", "id": 1, "kind": "packets", "refused": 1,
         "victim": "192.0.2.9", "peak_per_second": 1, "bits_per_second": 2e6, "description": "udp"}


def give(host, command, **fields):
    return subprocess.run(words(host.enter, *command), input=json.dumps({**EVENT, **fields}),
                          env=ENVIRONMENT, text=True, capture_output=True, timeout=TIMEOUT_S)


class Webhook(http.server.HTTPServer):
    """Answers with each of `statuses` in turn, and then with 200."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = self.server.statuses.pop(0) if self.server.statuses else 200
            self.server.posts.append((self.path, body))
            self.send_response(status)
            self.end_headers()

    def __init__(self, host):
        super().__init__(("127.0.0.1", 8080), self.Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.posts, self.statuses = host.socket(), [], []
        self.socket.bind(self.server_address)
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        host.lab.callback(self.shutdown)
        self.url_file = host.dir / "webhook-url"
        self.url_file.write_text("\ufeffhttp://127.0.0.1:8080/hooks/SECRET\r\n\r\n")
        self.url_file.chmod(0o400)
        run("chown daemon", self.url_file)


def test_the_chat_gets_an_attack_as_text_though_its_first_try_fails(xdplimit, link):
    webhook = Webhook(link.server)
    webhook.statuses = [503]
    plant(xdplimit, 4, ended=None, signatures=[{"description": "``` <!channel> & @here"}])
    Service(xdplimit, "notify: {command: [%s, %s], user: daemon}"
            % (install(link.server, "xdplimit-chat"), webhook.url_file))
    wait_until(lambda: len(webhook.posts) == 2, "it is posted again")
    path, body = webhook.posts[1]
    assert path == "/hooks/SECRET" and body["text"].startswith("Attack 4 has ended on ")
    assert body["text"].endswith("to 192.0.2.1; 2,400 refused\n"
                                 "```\n''' &lt;!channel&gt; &amp; @here\n```")
    assert xdplimit.faults() == ""


def test_the_chat_takes_every_event_and_keeps_its_secret(lab):
    host = lab.host()
    webhook = Webhook(host)
    command = [install(host, "xdplimit-chat"), webhook.url_file, "--chat discord"]
    for event in "attack_began", "attack_grew", "health_failed", "health_recovered":
        done = give(host, command, event=event, checks=["gate"], faults=[{"message": "it is off"}])
        assert done.returncode == 0, done
    assert [body["content"].split("\n")[2] for _, body in webhook.posts] == [
        "udp", "udp", "it is off", "gate"]
    assert webhook.posts[0][1]["allowed_mentions"] == {"parse": []}
    webhook.statuses = [404]
    done = give(host, command)
    assert done.returncode and "404" in done.stderr and "SECRET" not in done.stderr
    webhook.url_file.write_text("url = SECRET")
    assert give(host, command).stderr.endswith("must hold the webhook's URL, and nothing else\n")


class Bird:
    def __init__(self, host, address, asn, peer, peer_asn, head=""):
        self.host, folder = host, shared_folder(host, "bird")
        self.socket, self.config = folder / "ctl", folder / "bird.conf"
        export = "filter { if is_blackhole() then accept; reject; }" if head else "none"
        self.config.write_text(f"""{head}
            router id {address};
            protocol device {{}}
            protocol bgp {{ local {address} as {asn}; neighbor {peer} as {peer_asn};
                connect delay time 1; ipv4 {{ import all; export {export}; }}; }}""")
        host.start("bird -f -u bird -g bird -c", self.config, "-s", self.socket)
        wait_until(self.socket.exists, "BIRD listens")

    def ask(self, command):
        return self.host.run("birdc -s", self.socket, command, check=False).stdout

    def blackholes(self):
        shown = self.ask(shlex.quote("show route where (65535, 666) ~ bgp_community"))
        return [line.split()[0] for line in shown.splitlines() if "[" in line]


@pytest.fixture
def router(lab):
    """The flood's victim, 192.0.2.1, is behind this host."""
    link = Link(lab.host(), lab.host(), subnet="198.51.100")
    routes = shared_folder(link.server, "routes")
    shipped = (ROOT / "examples/notify/blackhole.bird.conf").read_text()
    bird = Bird(link.server, link.address, 64500, link.a, 64501,
                shipped.replace("/run/xdplimit-blackhole", str(routes)))
    bird.link = link
    bird.command = [install(link.server, "xdplimit-blackhole"), "--directory", str(routes),
                    "--socket", str(bird.socket)]
    bird.expire = lambda **options: link.server.run(
        "setpriv --reuid bird --regid bird --clear-groups", *bird.command, "--expire", **options)
    return bird


def test_a_victim_is_blackholed_upstream_for_a_fixed_time(router):
    link = router.link
    upstream = Bird(link.client, link.a, 64501, link.address, 64500)
    router.expire()
    command = router.command + "--within 192.0.2.0/24 --above 1Mbit/s --for 2s".split()
    xdplimit = Xdplimit(link.server)
    Service(xdplimit, CAP + f"notify: {{command: {json.dumps(command)}, user: bird}}")
    start_flood(link, JUNK, rate=5000)
    wait_until(lambda: upstream.blackholes() == ["192.0.2.1/32"], "the upstream has the route")
    wait_until(lambda: router.expire() and upstream.blackholes() == [], "it is withdrawn")
    assert xdplimit.faults() == ""


def test_the_guards_of_a_blackhole(router):
    host = router.host
    host.run("ip address add 192.0.2.77/32 dev lo")
    host.run("ip address add 2001:db8::77/128 dev lo")
    host.run("ip route add local 192.0.2.128/28 dev lo")
    command = router.command + ["--within 192.0.2.0/24 --within 198.51.100.0/24",
                                "--within 2001:db8::/64 --above 1Mbit/s --most 2"]
    assert "start xdplimit-blackhole.timer" in give(host, command).stderr
    router.expire()
    for fields in [{"bits_per_second": 999999}, {"kind": "requests"}, {"event": "attack_ended"},
                   {"event": "health_failed"},
                   *({"victim": it} for it in (
                       None, "203.0.113.9", "192.0.2.0/25", "192.0.2.77", "192.0.2.130",
                       router.link.address, "198.51.100.255", "2001:db8::77", "2001:db9::9"))]:
        assert give(host, command, **fields).returncode == 0 and router.blackholes() == [], fields

    config = router.config.read_text()
    router.config.write_text(config + "nonsense")
    assert "BIRD did not take the change" in give(host, command, victim="192.0.2.8").stderr
    router.config.write_text(config)
    for victim in "192.0.2.9", "2001:db8::9", "192.0.2.9":
        assert give(host, command, event="attack_grew", victim=victim).returncode == 0
    assert "2 addresses are already" in give(host, command, victim="192.0.2.10").stderr
    host.run(*router.command, "--expire")
    assert router.blackholes() == ["192.0.2.9/32", "2001:db8::9/128"]
    assert "give --within and --above" in give(host, router.command).stderr
