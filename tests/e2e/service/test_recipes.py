"""The recipes of docs/guides/website.md, from the files and the text that ship."""

import re
import shutil
import ssl
import time
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Nginx, Service, Tcp, wait_until
from harness.lab import run
from harness.web import Client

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


class Shop:
    """Both sale-day files. Each service answers at once."""

    def __init__(self, lab, link, xdplimit):
        self.link = link
        cover(lab, NGINX_LOGS, "/etc/ssl/private")
        run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes",
            "-subj /CN=shop.example -keyout /etc/ssl/private/shop.key",
            "-out /etc/ssl/private/shop.crt")
        self.tls = ssl.create_default_context(cafile="/etc/ssl/private/shop.crt")
        for port in 9001, 9002:
            Nginx(link.server, port)
        Nginx(link.server, 8000, (EXAMPLES / "sale-day.nginx.conf").read_text())
        (link.server.dir / "lists").symlink_to(EXAMPLES / "lists")
        self.service = Service(xdplimit, (EXAMPLES / "sale-day.yaml").read_text())

    def client(self, source):
        return Client(self.link.client, source, self.link.address, 443,
                      lambda sock: self.tls.wrap_socket(sock, server_hostname="shop.example"))


def test_sale_day_a_full_shop_keeps_its_checkout_open(lab, link, xdplimit):
    shop = Shop(lab, link, xdplimit)
    browser, buyer = shop.client(link.a), shop.client(link.b)
    assert 10 <= browser.admitted(30, "/search") < 15
    xdplimit.run("set eth0 shop --rate -99.9% --burst 40")
    assert browser.admitted(60, "/socks") < 40 and refused(xdplimit)["shop"] > 20
    assert buyer.admitted(5, "/checkout") == 5
    assert xdplimit.faults() == "" and "request times" not in shop.service.log.read_text()


def test_sale_day_backpressure_spares_the_checkout(lab, link, xdplimit):
    shop = Shop(lab, link, xdplimit)
    browser, buyer = shop.client(link.a), shop.client(link.b)
    xdplimit.run("set eth0 client --rate 100k/s")

    def strain():
        with open(NGINX_LOGS / "shop.log", "a") as log:
            log.write(time.strftime(
                '192.0.2.9 - - [%d/%b/%Y:%T %z] "GET /" 200 1 "-" "-" 9.000 "-"\n') * 20)
        return browser.admitted(10, "/socks") < 10 and refused(xdplimit)["shop"]

    wait_until(strain, "visitors are turned away")
    assert buyer.admitted(1, "/checkout") == 1
    [problem] = xdplimit.json("status eth0")["problems"]
    assert re.fullmatch(r"limit shop: held to .*% of its rate \(backpressure\): \d+/s", problem)
