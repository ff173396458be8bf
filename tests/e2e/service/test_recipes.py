"""The recipes of docs/guides/http-floods.md, from the files and the text that ship."""

import http.client
import re
import shutil
import ssl
import time
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Link, Nginx, Service, Tcp, wait_until
from harness.lab import run

EXAMPLES = ROOT / "examples"
NGINX_LOGS = Path("/var/log/nginx")


def cover(lab, *folders):
    """Put empty folders over the system's, for this process and its children alone."""
    for folder in folders:
        run("mount -t tmpfs -o mode=755 tmpfs", folder)
        lab.callback(run, "umount --lazy", folder)


def status(link, source):
    [client] = Tcp(link).open(1, source)
    client.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
    return int(client.recv(4096).split()[1])


def refused(xdplimit):
    return {limit["name"]: limit["refused"] for limit in xdplimit.json("stats eth0")["limits"]}


def start_fail2ban(link, xdplimit, jail=""):
    """Debian's configuration with the examples on top. Returns a function that runs its client."""
    host, config = link.server, link.server.dir / "fail2ban"
    shutil.copytree("/etc/fail2ban", config, ignore=shutil.ignore_patterns("jail.d", "*.local"))
    shutil.copytree(EXAMPLES / "fail2ban", config, dirs_exist_ok=True)
    (config / "fail2ban.local").write_text(
        f"[DEFAULT]\nsocket = {config}/socket\npidfile = {config}/pid\n"
        "dbfile = None\nlogtarget = STDERR\n")
    (config / "jail.local").write_text(
        f"[nginx-limit-req]\nusedns = no\nignoreself = false\n{jail}")

    def client(*args, **options):
        return host.run("fail2ban-client -c", config, *args, **options)

    host.start("fail2ban-server -f -c", config, "start",
               env={**xdplimit.env, "PATH": f"{BUILD}:/usr/bin:/usr/sbin:/bin"})
    wait_until(lambda: "xdplimit" in client("get nginx-limit-req actions", check=False).stdout,
               "the jail has its action")
    return client


def bans(xdplimit):
    return xdplimit.json("bans eth0")["bans"]


@pytest.fixture
def limited_nginx(lab, link, xdplimit):
    cover(lab, NGINX_LOGS)
    xdplimit.run("attach eth0")
    Nginx(link.server, server="location / { limit_req zone=all; empty_gif; }",
          http=f"error_log {NGINX_LOGS}/error.log;"
               "limit_req_zone $binary_remote_addr zone=all:1m rate=1r/m;")


def test_fail2ban_bans_and_unbans(link, xdplimit, limited_nginx):
    client = start_fail2ban(link, xdplimit)
    assert [status(link, link.a) for _ in range(21)] == [200] + [503] * 20
    wait_until(lambda: bans(xdplimit), "fail2ban bans")
    [ban] = bans(xdplimit)
    assert (ban["address"], ban["ports"]) == (link.a, ["80", "443"])
    assert 500 < ban["seconds_left"] <= 600
    assert Tcp(link).open(1, link.a) == []
    assert status(link, link.b) == 200

    client("unban", link.a)
    wait_until(lambda: not bans(xdplimit), "fail2ban unbans")
    assert len(Tcp(link).open(1, link.a)) == 1


def test_a_jail_lifts_only_its_own_ban(link, xdplimit, limited_nginx):
    client = start_fail2ban(link, xdplimit, f"""
[other]
enabled = true
filter = nginx-limit-req
logpath = {NGINX_LOGS}/error.log
port = ssh
banaction = xdplimit
""")
    wait_until(lambda: "xdplimit" in client("get other actions", check=False).stdout, "it starts")
    for jail in "nginx-limit-req", "other":
        client("set", jail, "banip", link.a)
    wait_until(lambda: len(bans(xdplimit)) == 2, "both ban")
    client("set other unbanip", link.a)
    wait_until(lambda: len(bans(xdplimit)) < 2, "one unbans")
    assert [ban["ports"] for ban in bans(xdplimit)] == [["80", "443"]]


@pytest.mark.parametrize("port, ports",
                         [("ssh,8000:8100", ["22", "8000-8100"]), ("0:65535", ["0-65535"])])
def test_fail2ban_bans_for_good_on_a_jails_ports(link, xdplimit, limited_nginx, port, ports):
    client = start_fail2ban(link, xdplimit, f"bantime = -1\nport = {port}\n")
    client("set nginx-limit-req banip 2001:db8::7")
    wait_until(lambda: bans(xdplimit), "fail2ban bans")
    [ban] = bans(xdplimit)
    assert (ban["address"], ban["ports"], ban["seconds_left"]) == ("2001:db8::7", ports, None)


@pytest.fixture
def container(lab, link):
    """The server's port 80 leads to port 8080 of another namespace."""
    inside = Link(lab.host(), link.server, name="inside", subnet="198.51.100")
    inside.server.run("ip route add default via", inside.a)
    link.server.run("sysctl -w net.ipv4.ip_forward=1")
    link.server.run("nft", "'table ip nat { chain published { type nat hook prerouting priority"
                    f" dstnat; tcp dport 80 dnat to {inside.address}:8080; }}; }}'")
    Nginx(inside.server, 8080)


def test_behind_dnat_the_manuals_policy_limits_and_bans(link, xdplimit, container):
    manual = (ROOT / "docs/guides/http-floods.md").read_text()
    xdplimit.attach(re.search(r"behind DNAT.*?```yaml\n(.*?)```", manual, re.S)[1])
    assert status(link, link.a) == 200
    start = time.monotonic()
    assert 59 <= len(Tcp(link).open(200)) <= 61 + 10 * (time.monotonic() - start)
    assert [ban["address"] for ban in bans(xdplimit)] == [link.a]
    assert status(link, link.b) == 200


def test_behind_dnat_no_handshake_is_seen(link, xdplimit, container):
    xdplimit.attach("""limits:
      - {name: a, match: {ports: 80}, count: connections, rate: 1/hour, burst: 10,
         penalty: {after: 5, within: 1m, ban: 1h}}""")
    assert len(Tcp(link).open(10)) == 10
    assert Tcp(link).open(20) == []
    assert bans(xdplimit) == []


def test_behind_dnat_open_connections_are_not_counted(link, xdplimit, container):
    xdplimit.attach("limits: {name: a, match: {ports: 80}, count: open-connections, max: 2}")
    held = []
    wait_until(lambda: held.extend(Tcp(link).open(1)) or len(held) > 2, "the cap is passed")


class Shop:
    """Both sale-day files. The search service accepts connections and never answers."""

    def __init__(self, lab, link, xdplimit):
        self.link = link
        cover(lab, NGINX_LOGS, "/var/lib/nginx", "/etc/ssl/private")
        run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes",
            "-subj /CN=shop.example -keyout /etc/ssl/private/shop.key",
            "-out /etc/ssl/private/shop.crt")
        self.tls = ssl.create_default_context(cafile="/etc/ssl/private/shop.crt")
        self.search = Tcp(link, 9002).listen("127.0.0.1")
        Nginx(link.server, 9001)
        self.catalogue = Nginx(link.server, 9003)
        Nginx(link.server, 8000, http=f"include {EXAMPLES}/sale-day.nginx.conf;")
        (link.server.dir / "lists").symlink_to(EXAMPLES / "lists")
        self.service = Service(xdplimit, (EXAMPLES / "sale-day.yaml").read_text())

    def ask(self, path, source=None):
        [client] = Tcp(self.link, 443).open(1, source)
        client = self.link.client.lab.enter_context(
            self.tls.wrap_socket(client, server_hostname="shop.example"))
        client.sendall(f"GET {path} HTTP/1.0\r\nHost: shop.example\r\n\r\n".encode())
        return client

    def get(self, path, source=None):
        with self.ask(path, source) as client, http.client.HTTPResponse(client) as reply:
            reply.begin()
            reply.body = reply.read()
            return reply

    def log(self, name):
        return (NGINX_LOGS / name).read_text()


@pytest.fixture
def shop(lab, link, xdplimit):
    return Shop(lab, link, xdplimit)


def test_sale_day_the_first_gate_refuses_before_nginx(link, xdplimit, shop):
    start = time.monotonic()
    assert 60 <= len(Tcp(link, 443).open(150)) <= 61 + 10 * (time.monotonic() - start)
    assert refused(xdplimit)["client"] > 50
    assert shop.get("/checkout", link.b).status == 200
    assert shop.log("shop-refused.log") == ""


def test_sale_day_a_stuck_service_fills_only_its_own_slots(link, xdplimit, shop):
    for _ in range(8):
        shop.ask("/search")
        link.server.lab.enter_context(shop.search.accept()[0])
    reply = shop.get("/search", link.b)
    assert (reply.status, reply.headers["Refused-By"]) == (429, "nginx-concurrency")
    assert reply.headers["Retry-After"] == "5"
    assert shop.get("/checkout", link.b).status == 200
    assert f'{link.b} nginx-concurrency "GET /search' in shop.log("shop-refused.log")
    assert "/search" not in shop.log("shop.log")
    assert not any(refused(xdplimit).values())


def test_sale_day_a_dear_url_has_a_lower_rate(link, xdplimit, shop):
    shop.search.close()
    replies = [shop.get("/search") for _ in range(20)]
    assert {reply.headers["Refused-By"] for reply in replies} == {None, "nginx-rate"}
    assert {shop.get("/checkout").status for _ in range(20)} == {200}
    assert not any(refused(xdplimit).values())


def test_sale_day_pages_outlive_the_catalogue(link, xdplimit, shop):
    assert shop.get("/socks").headers["X-Cache"] == "MISS"
    shop.catalogue.process.terminate()
    shop.catalogue.process.wait()
    xdplimit.run("group add eth0 office", link.a)  # so that it may poll
    wait_until(lambda: shop.get("/socks").headers["X-Cache"] == "STALE", "the copy is stale")
    reply = shop.get("/socks", link.b)
    assert (reply.status, reply.body) == (200, b"hello")
    assert shop.get("/never-seen", link.b).status == 502
    assert "request times" not in shop.service.log.read_text()
