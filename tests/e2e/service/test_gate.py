"""Real nginx and Caddy ask the gate."""

import json
import os
import signal
import subprocess
import time

import pytest

from harness import ROOT, Nginx, Service, Tcp, wait_until
from harness.cluster import Node, Redis
from harness.lab import run
from harness.web import BROWSER, Client, gated_caddy, gated_nginx, publish

GATE = "gate: {listen: 127.0.0.1:8430}\n"
RELEASED_SNIPPETS = "e22530f:examples/gate"
FEW = "at: gate, rate: 1/hour, burst: 3"
EVERYONE = GATE + "limits: [{name: few, %s}]\n" % FEW


@pytest.fixture(params=[gated_nginx, gated_caddy], ids=["nginx", "caddy"])
def site(request, link):
    """Starts the web server."""
    return lambda: request.param(link.server)


def limit_stats(xdplimit, name):
    [limit] = [it for it in xdplimit.json("stats eth0")["limits"] if it["name"] == name]
    return limit["passed"], limit["refused"]


def test_requests_on_one_connection_are_counted_once_each(xdplimit, site, a, b, link):
    Service(xdplimit, EVERYONE)
    site()
    assert a.admitted(10, "/deep/link") == 3
    assert b.admitted(2, "/form", method="POST", body=b"x" * 100000) == 2
    assert limit_stats(xdplimit, "few") == (5, 7)
    assert "1 of 3 requests left" in xdplimit.run("explain eth0", link.b).stdout
    assert xdplimit.faults() == ""

    plain, page = a.ask(), a.ask("/<b>", BROWSER)
    assert (plain.status, plain.text) == (429, "Too Many Requests")
    assert 5 <= int(plain.headers["Retry-After"]) <= 10
    assert page.status == 429 and "The site is busy" in page.text and "<b>" not in page.text
    assert page.headers["Refresh"] == page.headers["Retry-After"]
    assert "Refresh" not in a.ask("/form", BROWSER, "POST", b"x").headers


def test_set_bpftool_and_a_reload_act_on_the_same_buckets(xdplimit, a, link):
    service = Service(xdplimit, EVERYONE)
    gated_nginx(link.server)
    assert a.admitted(5) == 3
    xdplimit.run("set eth0 few --burst 5")
    assert a.admitted(5) == 2
    xdplimit.write_row(1, 6, "eth0/limits/few")
    assert a.admitted(5) == 1
    service.reload(GATE + "limits: [{name: first, at: gate, rate: 1k/s, burst: 100},"
                   "{name: few, at: gate, rate: 1/hour, burst: 7}]")
    assert a.admitted(5) == 1
    assert limit_stats(xdplimit, "few") == (7, 13)


@pytest.mark.parametrize("match, hits, misses", [
    ("path: /search", [{"target": it} for it in ("/search?q", "//x/../%73earch/y")],
     [{"target": "/?/search"}]),
    ("path: [/Basket, /éditer]",
     [{"target": it} for it in ("/basket", "/BASKET", "/bas%E2%84%AAet", "/%C3%89diter")],
     [{"target": "/%C9diter"}]),
    ("host: [shop.example, '*.cdn.example']",
     [{"headers": {"Host": it}} for it in ("SHOP.example.:80", "a.cdn.example")],
     [{"headers": {"Host": "shop.example.org"}}]),
    ("method: get", [{}, {"method": "HEAD"}], [{"method": "POST", "body": b"x"}]),
    ("user-agent: bot", [{"headers": {"User-Agent": "GoogleBot/2"}}], [{"headers": BROWSER}]),
    ("missing-cookie: id", [{}, {"headers": {"Cookie": "xid=1; id="}}],
     [{"headers": {"Cookie": "a=b; id=7"}}]),
])
def test_each_match_key(xdplimit, site, a, match, hits, misses):
    Service(xdplimit, GATE + "limits: [{name: no, at: gate, rate: 0/s, match: {%s}}]" % match)
    site()
    assert [a.ask(**it).status for it in hits + misses] == [429] * len(hits) + [200] * len(misses)


def test_a_client_cannot_choose_its_address_or_its_path(xdplimit, site, a, link):
    Service(xdplimit, GATE + "groups: {office: {addresses: [198.51.100.1]}}\nallow: office\n"
            "limits: [{name: no, at: gate, rate: 0/s, match: {path: /dear, method: get}}]")
    site()
    lies = [("X-Forwarded-For", "198.51.100.1"), ("X-Forwarded-For", "1.1.1.1, 198.51.100.1"),
            ("X-Forwarded-Uri", "/cheap"), ("X-Forwarded-Method", "PUT"),
            ("Xdplimit-Refusal", "none"), ("Xdplimit-Signed-In", "a"), ("Host", "xdplimit_gate"),
            ("Connection", "keep-alive, X-Forwarded-Uri, X-Forwarded-For, X-Forwarded-Method")]
    assert {a.ask("/dear", it).status for it in [lies, *([lie] for lie in lies)]} == {429}
    assert a.ask("/.xdplimit/auth").status in (200, 404) and a.ask("/dear").status == 429
    wait_until(lambda: [row["key"] for row in xdplimit.json("top eth0 --by requests")["rows"]]
               == [link.a], "top has it")
    assert xdplimit.faults() == ""


def test_nothing_that_a_client_sends_gets_it_past_the_gate(xdplimit, site, link):
    Service(xdplimit, GATE + "limits: [{name: no, at: gate, rate: 0/s}]")
    site()
    for target, headers in [("/", [(f"X-{n}", "x" * 8000) for n in range(count)])
                            for count in (3, 7, 9, 100)] + [
            ("/%00%ff/../..", []),
            ("/" + "x" * 7000, [("Cookie", "xdplimit_pass=" + "0" * 7000)]),
            ("/", [("X-Odd", "a\x01\x7f\xff")]), ("/", [("Expect", "100-continue")]),
            ("/", [("Connection", "Upgrade"), ("Upgrade", "websocket")])]:
        client = Client(link.client, link.a, link.address)
        try:
            assert client.ask(target, headers).status >= 400
        except ConnectionError:
            assert len(headers) > 3
        assert Client(link.client, link.a, link.address).ask().status == 429


def test_buckets_by_header_tier_and_share(xdplimit, a, b, link):
    Service(xdplimit, GATE + """
groups: {partners: {addresses: [%s]}}
limits:
  - {name: keys, %s, match: {path: /api/}, per: {header: X-Api-Key}}
  - {name: tiered, %s, match: {path: /feed}, tiers: {partners: {rate: 1/hour, burst: 6}}}
  - {name: window, at: gate, match: {path: /login}, algorithm: sliding-window, rate: 2/hour}
  - {name: trial, %s, match: {path: /new}, observe: true}
  - name: shop
    at: gate
    match: {path: /shop}
    per: all
    rate: 2/hour
    burst: 20
    shares: [{name: pay, match: {path: /shop/pay}, guarantee: 1/hour, burst: 5}, {name: rest}]
""" % (link.b, FEW, FEW, FEW))
    gated_nginx(link.server)
    key = {"x-api-key": "one"}
    assert [a.admitted(2, "/api/", key), b.admitted(2, "/api/", key)] == [2, 1]
    assert [a.admitted(4, "/api/", {"X-Api-Key": "two"}), a.admitted(4, "/api/")] == [3, 3]
    assert a.ask("/api/", [("X-Api-Key", "three"), ("X-Api-Key", "one")]).status == 400
    assert [a.admitted(9, "/feed"), b.admitted(9, "/feed")] == [3, 6]
    assert [a.admitted(9, "/login"), a.admitted(9, "/new")] == [2, 9]
    rest = a.admitted(20, "/shop")
    assert 10 <= rest <= 15 and b.admitted(20, "/shop/pay") >= 5


def test_lists_and_bans_hold_behind_a_proxy_which_is_never_banned(xdplimit, link, a, b):
    Service(xdplimit, GATE + """
groups: {cdn: {addresses: [%s]}, bad: {addresses: [203.0.113.66]}, good: {addresses: [203.0.113.7]}}
allow: [cdn, good]
deny: bad
limits: [{name: few, %s, penalty: {after: 2, within: 1m, ban: 1h}}]""" % (link.a, FEW))
    gated_nginx(link.server, proxy=link.a)

    def behind(address, count=1, client=a):
        return [client.ask("/", {"X-Forwarded-For": f"203.0.113.7, {address}"}).status
                for _ in range(count)]

    assert behind("203.0.113.1", 7) == [200] * 3 + [429] * 2 + [403] * 2
    assert behind("2001:db8::1", 2) + behind("2001:db8::2", 2) == [200] * 3 + [429]
    assert behind("203.0.113.66") + behind("203.0.113.7", 5) == [403] + [200] * 5
    xdplimit.run("ban eth0 203.0.113.2 --ports 22")
    xdplimit.run("ban eth0 203.0.113.3 --ports 443")
    assert behind("203.0.113.2") + behind("203.0.113.3") == [200, 403]
    assert behind("203.0.113.7", 4, b) == [200] * 3 + [429]
    assert link.a not in [ban["address"] for ban in xdplimit.json("bans eth0")["bans"]]
    assert xdplimit.faults() == ""


def test_a_flood_in_one_http2_connection_is_banned_at_the_driver_and_closed(xdplimit, link):
    gated_nginx(link.server, port=443, tls="h2", server="keepalive_requests 1000000;")
    service = Service(xdplimit, (ROOT / "examples/website.yaml").read_text().replace(
        "lists/", f"{ROOT}/examples/lists/"))
    wait_until(lambda: "gate" in service.workers(), "the gate's worker runs")
    link.client.start(f"h2load -c1 -m64 -n1000000 https://{link.address}/",
                      stdout=subprocess.DEVNULL)
    wait_until(lambda: xdplimit.json("bans eth0")["bans"], "it is banned")
    wait_until(lambda: not link.server.run("ss -Ht state established sport = 443").stdout,
               "its connection is closed")
    assert 5000 <= limit_stats(xdplimit, "requests")[0] < 8000
    assert not Tcp(link, 443).open() and Tcp(link, 443).open(source=link.b)
    assert xdplimit.json("stats eth0")["banned"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_the_site_stays_up_without_the_service_and_health_says_so(xdplimit, site, a, how):
    service = Service(xdplimit, EVERYONE)
    site()
    assert a.admitted(4) == 3
    for pid in service.process.pid, *service.workers().values():
        try:
            os.kill(pid, how)
        except ProcessLookupError:
            assert how == signal.SIGKILL
    assert a.ask("/form", method="POST", body=b"x" * 100000).text == "the site"
    assert a.admitted(2) == 2
    wait_until(lambda: ("passes unchecked" if how == signal.SIGKILL else "stopped or stuck")
               in xdplimit.faults(), "health says so")
    service.stop(signal.SIGKILL)
    wait_until(lambda: not xdplimit.host.listens(8430), "its worker has gone too")
    Service(xdplimit, EVERYONE)
    wait_until(lambda: a.ask().status == 429, "it is asked again")


def test_the_sites_own_refusals_stay_its_own(xdplimit, link, a):
    Service(xdplimit, EVERYONE)
    gated_nginx(link.server, "location /private { deny all; }")
    reply = a.ask("/private")
    assert reply.status == 403 and "nginx" in reply.text


def test_a_servers_own_rewrites_do_not_catch_the_question(xdplimit, link, a):
    Service(xdplimit, EVERYONE)
    gated_nginx(link.server, "if (!-e $request_filename) { rewrite ^ /index.html last; }")
    assert a.admitted(5, "/missing") == 3 and "The site is busy" in a.ask("/x", BROWSER).text


def test_the_hosts_other_networks_are_limited_and_never_banned(xdplimit, link):
    inner = publish(link.server, {})
    Service(xdplimit,
            GATE + "limits: [{name: few, %s, penalty: {after: 1, within: 1m, ban: 1h}}]" % FEW)
    gated_nginx(link.server)
    for host, source in (inner.client, inner.a), (link.server, inner.address):
        client = Client(host, source, inner.address)
        assert [client.ask().status for _ in range(6)] == [200] * 3 + [429] * 3
    assert xdplimit.json("ban eth0 172.17.0.0/16 --close")["closed"] == 0


def test_a_unix_socket_survives_its_file(xdplimit, link, a):
    path = link.server.dir / "gate.sock"
    policy = EVERYONE.replace("127.0.0.1:8430", str(path))
    Service(xdplimit, policy).stop(signal.SIGKILL)
    wait_until(lambda: str(path) not in link.server.run("ss -lx").stdout, "its worker has gone too")
    Service(xdplimit, policy)
    gated_nginx(link.server, gate=f"unix:{path}")
    assert a.admitted(5) == 3


def test_a_container_is_served_once_it_is_trusted(xdplimit, link, a):
    inner = publish(link.server, {80: 8080})
    policy = EVERYONE.replace("127.0.0.1:8430", "0.0.0.0:8430%s")
    service = Service(xdplimit, policy % "")
    gated_nginx(inner.client, port=8080, gate=f"{inner.address}:8430")
    assert a.admitted(5) == 5
    wait_until(lambda: f"turned away {inner.a}" in xdplimit.faults(), "health says so")
    service.reload(policy % ", trusted: 172.17.0.0/16")
    assert a.admitted(5) == 3
    wait_until(lambda: xdplimit.faults() == "", "health is restored")
    with pytest.raises(ConnectionError):
        Client(link.client, link.a, link.address, 8430).ask("/check")


def test_health_names_a_web_server_that_does_not_ask(xdplimit, link, a):
    Nginx(link.server)
    Service(xdplimit, EVERYONE)
    assert xdplimit.faults() == "" and a.admitted(300) == 300
    wait_until(lambda: "never asked 127.0.0.1:8430" in xdplimit.faults(), "health says so")
    assert Client(link.server, "127.0.0.1", "127.0.0.1", 8430).ask("/check").status == 204
    wait_until(lambda: "without the client's address" in xdplimit.faults(), "health says so")


def test_health_names_a_proxy_whose_clients_are_not_told_apart(xdplimit, site, link, a):
    Service(xdplimit, EVERYONE + "groups: {cdn: {addresses: [%s]}}\nallow: cdn" % link.a)
    site()
    assert a.admitted(5, "/", {"X-Forwarded-For": "203.0.113.1"}) == 5
    wait_until(lambda: f"relayed by {link.a}" in xdplimit.faults(), "health says so")


def test_health_names_a_ban_that_would_miss_the_site(xdplimit, link):
    gated_nginx(link.server, port=8080)
    policy = ("gate: {listen: 127.0.0.1:8430%s}\n"
              "limits: [{name: few, " + FEW + ", penalty: {after: 1, within: 1m, ban: 1h}}]")
    service = Service(xdplimit, policy % "")
    assert "nothing listens on the ports that its bans cover" in xdplimit.faults()
    service.reload(policy % ", ports: 8080")
    assert xdplimit.faults() == ""
    assert Client(link.server, "127.0.0.1", "127.0.0.1", 8080).admitted(6) == 3
    assert xdplimit.json("bans eth0")["bans"] == []
    assert Client(link.client, link.a, link.address, 8080).admitted(3) == 3


def test_top_ranks_requests_and_paths_as_text(xdplimit, link, a, b):
    gated_nginx(link.server)
    service = Service(xdplimit, GATE + "limits: [{name: few, %s, match: {path: /dear}}]" % FEW)

    def rows(key):
        return [(row["key"], row["passed"], row["refused"])
                for row in xdplimit.json("top eth0 --by", key)["rows"]]

    def knocks():
        def has_all():
            found[:] = rows("requests")
            return sum(passed + refused for _, passed, refused in found) >= 60

        found = []
        b.admitted(40, "/dear?page=2")
        a.admitted(20, "/%1b[2J%22%ff")
        wait_until(has_all, "top has them")
        return found

    [(first, passed, refused), (second, *_)] = knocks()
    assert (first, passed, refused, second) == (link.b, 3, 37, link.a)
    assert [row[0] for row in rows("path")] == ["/dear", "/%1B[2J%22%FF"]
    assert "/%1B[2J%22%FF" in xdplimit.run("top eth0 --by PATH").stdout
    assert 'did you mean "path"' in xdplimit.refuses("top eth0 --by paths", status=2)

    service.reload("watch: {log: %s}" % (link.server.dir / "nginx80/access.log"))
    assert [row[0] for row in knocks()] == [link.b, link.a]
    service.stop()
    wait_until(lambda: "nothing sees the requests" in xdplimit.run(
        "top eth0 --by path", check=False).stderr, "top says so")


def test_a_cluster_shares_the_bucket_of_a_header(lab):
    redis = Redis(lab.host())
    policy = GATE + ("limits: [{name: keys, at: gate, per: {header: Key}, scope: cluster, "
                     "rate: 1/hour, burst: 16}]")
    clients = []
    for number in 1, 2:
        link = Node(redis, number).start(policy).link
        gated_nginx(link.server)
        clients.append(Client(link.client, link.a, link.address))
    assert clients[0].admitted(20, "/", {"Key": "secret"}) == 16
    wait_until(lambda: (keys := redis.call("keys *keys/*")) and "secret" not in keys[0],
               "Redis knows")
    # A node hears of a bucket only by using it, and alone it would admit 16: it has 12 to hear in.
    for pause in [0.1] * 8 + [1, 2, 4, 8]:
        if clients[1].ask("/", {"Key": "secret"}).status == 429:
            break
        time.sleep(pause)
    assert clients[1].admitted(4, "/", {"Key": "secret"}) == 0
    assert clients[1].admitted(4, "/", {"Key": "other"}) == 4


@pytest.mark.parametrize("forwarded", ["203.0.113.%d:50123", "[2001:db8:%d::1]:443"])
def test_a_forwarded_address_with_a_port_has_its_own_bucket(xdplimit, link, forwarded):
    Service(xdplimit, EVERYONE)
    proxy = Client(link.server, "127.0.0.1", "127.0.0.1", 8430)
    assert [proxy.ask("/check", {"X-Forwarded-For": forwarded % n, "X-Forwarded-Uri": "/"}).status
            for n in (1, 1, 1, 1, 2)] == [204] * 3 + [429, 204]


def test_auth_and_page_answer_in_two_steps_and_health_names_the_old_snippet(xdplimit, link):
    Service(xdplimit, GATE + "limits: [{name: no, at: gate, rate: 0/s, action: challenge}]")
    proxy = Client(link.server, "127.0.0.1", "127.0.0.1", 8430)
    question = {"X-Forwarded-For": link.a, "X-Forwarded-Uri": "/"}
    refusal = proxy.ask("/auth", question)
    assert (refusal.status, refusal.text) == (403, "")
    page = proxy.ask("/page", {**BROWSER, "Xdplimit-Refusal": refusal.headers["Xdplimit-Refusal"]})
    assert page.status == 429 and "data-token" in page.text and xdplimit.faults() == ""

    for name, text in ("http", "nginx-http.conf"), ("server", "nginx-server.conf"):
        (link.server.dir / name).write_text(
            run("git -C", ROOT, f"show {RELEASED_SNIPPETS}/{text}").stdout)
    Nginx(link.server, http=f"include {link.server.dir}/http;",
          server=f"include {link.server.dir}/server;")
    assert "data-token" in Client(link.client, link.a, link.address).ask("/", BROWSER).text
    wait_until(lambda: "replace each 'include snippets/xdplimit.conf;'" in xdplimit.faults(),
               "health says so")


def test_health_fails_once_the_directive_is_removed(xdplimit, link, a):
    Service(xdplimit, GATE + "limits: [{name: all, at: gate, rate: 100k/s}]")
    nginx = gated_nginx(link.server, "location /free { xdplimit off; return 200; }")
    assert a.admitted(1) == 1
    for _ in range(10):
        assert a.admitted(100, "/free") == 100 and xdplimit.faults() == ""
        time.sleep(0.5)
    config = nginx.dir / "nginx.conf"
    config.write_text(config.read_text().replace("xdplimit 127.0.0.1:8430;", ""))
    nginx.process.send_signal(signal.SIGHUP)
    wait_until(lambda: not link.server.run("ss -Ht state established dport = 8430").stdout,
               "nginx has reloaded")
    again = Client(link.client, link.a, link.address)
    wait_until(lambda: again.admitted(50) and "stopped asking" in xdplimit.faults(),
               "health says so")


def test_a_page_names_the_site_and_a_reference_that_the_events_have(xdplimit, link, a):
    service = Service(xdplimit, GATE + "events: {}\nlimits: [{name: no, at: gate, rate: 0/s}]")
    gated_nginx(link.server, proxy=link.a)
    xdplimit.run("ban eth0 203.0.113.2")

    def reference(client, host="shop.example"):
        page = a.ask("/a%20b?secret", {**BROWSER, "Host": host, "X-Forwarded-For": client})
        assert ("<p>shop.example</p>" in page.text) == (host == "shop.example")
        assert "<b>" not in page.text and f'{page.headers["Xdplimit-Reference"]}<' in page.text
        return page.headers["Xdplimit-Reference"]

    def events():
        lines = service.out.read_text().splitlines(True)
        found = [json.loads(it) for it in lines if '"request_refused"' in it and it[-1] == "\n"]
        return {it["reference"]: it for it in found}

    first, banned = reference("203.0.113.1"), reference("203.0.113.2", "<b>")
    assert reference("203.0.113.1") == first
    crowd = {reference(f"100.64.{n // 250}.{n % 250}") for n in range(1000)}
    wait_until(lambda: events().keys() >= {first, banned, *crowd}, "each has its event")
    assert len(events()) < 500
    assert events()[first].items() >= dict(answer="busy", limit="no", source="203.0.113.1",
                                           host="shop.example", path="/a%20b").items()
    assert events()[banned].items() >= dict(answer="forbidden", limit=None, host="%3Cb%3E").items()
