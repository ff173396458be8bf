"""Penalties from a real nginx's access log."""

import base64
import os
import signal
import ssl
import time

import pytest

from harness import Nginx, wait_until
from harness.watch import TRAP, Watch, append, connect, get, line

FORMAT = """log_format xdplimit '$remote_addr - $remote_user [$time_local] "$request" $status '
    '$body_bytes_sent "$http_referer" "$http_user_agent" $request_time "$http_cookie"';"""


@pytest.fixture
def log(link):
    return link.server.dir / "access.log"


def test_an_https_flood_on_one_connection_is_banned_while_another_client_is_served(link, xdplimit):
    key, certificate = link.server.dir / "key.pem", link.server.dir / "certificate.pem"
    link.server.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes",
                    "-subj /CN=shop -keyout", key, "-out", certificate)
    nginx = Nginx(link.server, http="keepalive_requests 100000;", server=f"""
        listen 443 ssl; listen 22; ssl_certificate {certificate}; ssl_certificate_key {key};
        return 200 hello;""")
    watch = Watch(xdplimit, nginx.access_log,
                  "{name: flood, rate: 10/s, burst: 50, penalty: {ban: 10m}}")
    tls = ssl.create_default_context(cafile=certificate)

    def ask(client):
        client.sendall(b"GET /search?q=1 HTTP/1.1\r\nHost: shop\r\n\r\n")
        assert client.recv(1000).startswith(b"HTTP/1.1 200")

    with tls.wrap_socket(connect(link, link.a, 443, 1), server_hostname="shop") as flood:
        with pytest.raises(TimeoutError):
            for served in range(10000):
                ask(flood)
                time.sleep(0.001)
    assert served > 50
    with tls.wrap_socket(connect(link, link.b, 443), server_hostname="shop") as other:
        ask(other)
    assert get(link, link.a, port=22) == 200
    assert xdplimit.json("stats eth0")["banned"] > 0
    assert watch.bans() == {link.a}
    assert watch.penalties(rule="flood") == 1
    began = watch.event("ban_began")
    assert (began["address"], began["limit"]) == (link.a, "flood")
    # The report may come before the last lines are read.
    [top] = watch.event("watch_paths")["paths"]
    assert top["path"] == "/search" and 50 < top["hits"] <= served
    assert f"caught 1; most hit: /search ({top['hits']})" in watch.service.log.read_text()


def test_a_crawler_without_the_cookie_is_demoted(link, xdplimit, log):
    Nginx(link.server, http=FORMAT, server=f"access_log {log} xdplimit; return 200 hello;")
    watch = Watch(xdplimit, log, """{name: crawler, match: {missing-cookie: sid}, rate: 1/hour,
                                     burst: 3, penalty: {join: slow, for: 10m}}""", rest="""
groups: {slow: {}}
limits: [{name: slow, match: {ports: 80, group: slow}, count: connections, rate: 1/hour}]""")
    for source, cookie in [(link.b, "a=b; sid=1")] * 10 + [(link.a, "a=sid")] * 4:
        assert get(link, source, headers=f"Cookie: {cookie}\r\n") == 200
    watch.wait_for(1, rule="crawler")
    assert get(link, link.a) == 200
    with pytest.raises(TimeoutError):
        connect(link, link.a, timeout_s=0.3)
    assert [get(link, link.b) for _ in range(2)] == [200, 200]
    assert "cookies" not in watch.service.log.read_text()


def test_a_format_without_cookies_catches_nobody_and_is_reported(link, xdplimit):
    nginx = Nginx(link.server)
    watch = Watch(xdplimit, nginx.access_log, TRAP,
                  "{name: bare, match: {missing-cookie: sid}, rate: 0/s, penalty: {ban: 1m}}")
    get(link, link.b)
    get(link, link.a, "/trap")
    watch.wait_for(1)
    assert watch.penalties(rule="bare") == 0
    assert watch.service.log.read_text().count("rule bare skips lines") == 1


def test_every_spelling_that_nginx_takes_for_a_path_counts(link, xdplimit):
    targets = ["/login", "//login", "/%6cogin", "/a/../login", "/a%2f%2e%2e%2flogin", "/./login?a",
               "http://shop/login", "  /login ", "/login#a", "/a//..//login"]
    nginx = Nginx(link.server, server="location = /login { return 401; }")
    watch = Watch(xdplimit, nginx.access_log, f"""{{name: trap, match: {{path: "/log*n"}},
                  rate: 1/hour, burst: {len(targets) - 1}, penalty: {{ban: 1m}}}}""")
    assert {get(link, link.a, target) for target in targets} == {401}
    assert watch.event("watch_paths")["paths"] == [{"path": "/login", "hits": len(targets)}]


def test_a_clients_text_bans_no_other_address_and_stays_text(link, xdplimit, log):
    Nginx(link.server, http=FORMAT, server=f"access_log {log} xdplimit; return 200 hello;")
    watch = Watch(xdplimit, log, TRAP)
    forged, requests = line(link.b).strip(), 0
    for text in forged, f'" {forged}', f"\\x0A{forged}", f"\r{forged}", f"\n{forged}":
        user = base64.b64encode(f"{text}:secret".encode()).decode()
        for target, header in [(f"/{text}", "A: b"), ("/", f"Authorization: Basic {user}"),
                               ("/", f"Referer: {text}"), ("/", f"User-Agent: {text}"),
                               ("/", f"Cookie: {text}")]:
            with connect(link, link.a) as client:
                client.sendall(f"GET {target} HTTP/1.0\r\n{header}\r\n\r\n".encode())
                assert client.recv(1)
            requests += 1
    get(link, link.a, '/trap%0a%1b[2J\xff"%25s')
    path = "/trap%0A%1B[2J%FF%22%25s"
    assert watch.event("watch_paths")["paths"] == [{"path": path, "hits": 1}]
    assert f"most hit: {path} (1)\n" in watch.service.log.read_text()
    assert watch.bans() == {link.a}
    assert watch.metric("lines_total") == requests + 1
    assert watch.metric("unreadable_lines_total") == 0


@pytest.mark.parametrize("style", ["create", "nocreate", "copytruncate", "delete"])
def test_no_line_is_lost_or_repeated_in_a_rotation(link, xdplimit, style):
    nginx = Nginx(link.server)
    log = nginx.access_log
    get(link, link.b, "/trap")
    wait_until(log.read_text, "it is logged")
    log.chmod(0o600)
    watch = Watch(xdplimit, log, TRAP)

    def ask(target, lines):
        get(link, link.a, target)
        wait_until(lambda: watch.metric("lines_total") >= lines, "the line is read")

    ask("/before", 1)
    if style == "copytruncate":
        os.truncate(log, 0)
    elif style == "delete":
        log.unlink()
    else:
        log.rename(log.with_suffix(".1"))
    if style == "create":
        append(log, line(link.b, "/"))
    ask("/between", 2 + (style == "create"))
    if style != "copytruncate":
        nginx.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: get(link, link.a) and log.exists() and link.a in log.read_text(),
                   "nginx has reopened its log")
    get(link, link.a, "/trap")
    watch.wait_for(1)
    assert watch.bans() == {link.a}
    if style != "delete":
        written = sum(path.read_text().count("\n") for path in nginx.dir.glob("access.*"))
        assert watch.metric("lines_total") == written + (1 if style == "copytruncate" else -1)


def test_allowed_and_local_clients_are_spared(xdplimit, log):
    watch = Watch(xdplimit, log, TRAP, rest="""
groups: {office: {addresses: [198.51.100.0/24, "2001:db8:1::5"]}, other: {}}
allow: [office]""")
    assert "waiting for it" in watch.service.log.read_text()
    xdplimit.run("group add eth0 office 203.0.113.0/25 203.0.113.1 203.0.113.2 2001:db8:2::5")
    xdplimit.run("group add eth0 other 203.0.113.200")
    spared = ["198.51.100.7", "2001:db8:1::5", "203.0.113.99", "2001:db8:2::5", "127.0.0.2", "::1"]
    append(log, *map(line, [*spared, "unix:", "192.0.2.98 192.0.2.99"]),
           line("203.0.113.200", "/trap2"), line("2001:db8:3::5", "/trap2"))
    watch.wait_for(2)
    assert watch.bans() == {"203.0.113.200", "2001:db8:3::/64"}
    assert watch.penalties("spared") == len(spared)
    assert watch.metric("unreadable_lines_total") == 1
    assert watch.event("watch_paths")["paths"] == [{"path": "/trap2", "hits": 2}]


def test_one_rule_catches_a_fake_googlebot_and_closes_its_connection(link, xdplimit):
    log = Nginx(link.server).access_log
    watch = Watch(xdplimit, log, "{name: trap, match: {user-agent: googlebot, except: google}, "
                  "rate: 0/s, penalty: {ban: 10m, close: true}}",
                  rest="groups: {google: {addresses: [%s]}}" % link.b)
    held = connect(link, link.a)
    for source in link.b, link.a:
        assert get(link, source, headers="User-Agent: Googlebot/2.1\r\n") == 200
    watch.wait_for(1)
    assert watch.bans() == {link.a}
    with pytest.raises(ConnectionResetError):
        held.recv(1)


def test_a_rule_can_be_for_one_group(xdplimit, log):
    watch = Watch(xdplimit, log, TRAP.replace("path: /trap", "group: cloud"),
                  rest="groups: {cloud: {addresses: [203.0.113.0/25]}}")
    xdplimit.run("group add eth0 cloud 198.51.100.1")
    append(log, *map(line, ["203.0.113.200", "203.0.113.1", "198.51.100.1"]))
    watch.wait_for(2)
    assert watch.bans() == {"203.0.113.1", "198.51.100.1"}


def test_a_rule_observes_until_a_reload_enforces_it(link, xdplimit, log):
    watch = Watch(xdplimit, log, TRAP[:-1] + ", observe: true}")
    append(log, line(link.a))
    assert watch.event("watch_observed")["address"] == link.a
    assert (watch.penalties("observed"), watch.bans()) == (1, set())
    watch.service.reload(watch.policy(TRAP))
    append(log, line(link.b))
    watch.wait_for(1)
    assert watch.bans() == {link.b}


def test_a_worker_that_dies_is_replaced(link, xdplimit, log):
    watch = Watch(xdplimit, log, TRAP)
    append(log, line(link.b, "/"))
    watch.wait_for_lines(1)
    os.kill(watch.service.worker("watch"), signal.SIGKILL)
    wait_until(lambda: append(log, line(link.a)) or watch.bans() == {link.a}, "it is banned")


def test_only_a_regular_file_is_opened(xdplimit, log):
    os.mkfifo(log)
    policy = xdplimit.policy_file(f"watch: {{log: {log}}}")
    assert "not a regular file" in xdplimit.refuses("run eth0 -c", policy)


def test_set_says_how_a_rule_is_changed(xdplimit, log):
    Watch(xdplimit, log, "{name: flood, rate: 1/min, penalty: {ban: 10m}}")
    assert "change it in the policy" in xdplimit.refuses("set eth0 flood --rate 5/min")


def test_a_nat64_client_is_banned_alone(xdplimit, log):
    log.touch()
    watch = Watch(xdplimit, log, "{name: flood, rate: 1/min, burst: 5, penalty: {ban: 10m}}")
    append(log, *(line(f"64:ff9b::203.0.113.{n}") for n in [*range(1, 101), *[7] * 10]))
    watch.wait_for(1, rule="flood")
    assert watch.bans() == {"203.0.113.7"}
