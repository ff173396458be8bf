"""`query`, `header`, `not` and files of user agents, wherever requests are matched."""

import json
from pathlib import Path

import pytest

from harness import BUILD, Service, proxies, wait_until
from harness.lab import run
from harness.origin import Origin
from harness.proxies import gate_policy
from harness.web import gated_nginx

SITES = Path(__file__).parents[1] / "gate/sites"
NAMES = "".join(f"Crawler{number}Bot\n" for number in range(5000))
ROBOT = {"User-Agent": "Mozilla/5.0 (compatible; crawler4999bot/1.0)"}
# Each has a path of its own. Then what it must refuse, and what it must not.
MATCHES = [
    ("query: do=diff", ["?id=a&do=diff", "?%64o=%44iff"], ["?do=edit", "?undo=diff", ""]),
    ("query: {other-than: [id]}", ["?id=1&x7=2"], ["?id=1", ""]),
    ("header: {Accept-Language: '', X-Client: 'app/*'}", [{"x-client": "App/2"}],
     [{}, {"X-Client": "app/2", "Accept-Language": "en"}]),
    ("not: [{header: {X-Key: '*'}}, {query: free}]", [{}, "?paid"], [{"X-Key": "1"}, "?free"]),
    ("user-agent: {files: [names.txt]}", [ROBOT], [{}, {"User-Agent": "Crawler5000Bot"}]),
]


def refusing(match, name="no"):
    return f"{{name: {name}, at: gate, rate: 0/s, match: {{{match}}}}}"


def status(client, path, case):
    return (client.ask(path + case) if isinstance(case, str) else client.ask(path, case)).status


@pytest.mark.parametrize("server", ["nginx", "haproxy", "caddy"])
def test_each_key_behind_each_server(xdplimit, link, a, server):
    (link.server.dir / "names.txt").write_text(NAMES)
    Service(xdplimit, gate_policy(*[refusing(f"path: /{i}, {match}", f"no-{i}")
                                    for i, (match, _, _) in enumerate(MATCHES)]))
    Origin(link.server)
    getattr(proxies, server)(link.server, (SITES / f"site.{server}").read_text())
    for i, (match, hits, misses) in enumerate(MATCHES):
        assert [status(a, f"/{i}", it) for it in hits + misses] \
            == [429] * len(hits) + [200] * len(misses), match


def test_names_are_read_at_a_reload_and_outlast_their_file(xdplimit, link, a):
    names, state = link.server.dir / "names.txt", link.server.dir / "state"
    policy = gate_policy(refusing("user-agent: [wget, {files: names.txt}]"))

    def refused():
        return [it for it in ("Wget", "OldBot", "NewBot", "NextBot")
                if a.ask("/", {"User-Agent": it}).status == 429]

    names.write_text(NAMES + "OldBot\n")
    service = Service(xdplimit, policy, "--state-dir", state)
    gated_nginx(link.server)
    assert refused() == ["Wget", "OldBot"]
    assert "rawler" not in xdplimit.run("show eth0").stdout
    assert "limit no" in xdplimit.run("explain eth0", link.a).stdout
    assert "unchanged" in xdplimit.attach(policy).stdout

    names.write_text("NewBot\n")
    service.reload()
    assert refused() == ["Wget", "NewBot"]
    names.write_text("NextBot\n")
    assert "lists updated" in xdplimit.run("group reload eth0").stdout
    wait_until(lambda: refused() == ["Wget", "NextBot"], "the service has the new names")
    service.reload()

    names.write_text("<html>Not found</html>\n")
    assert "names.txt:1" in xdplimit.run("reload eth0", check=False).stderr
    assert refused() == ["Wget", "NextBot"]
    names.unlink()
    service.stop()
    xdplimit.run("detach eth0")
    Service(xdplimit, policy, "--state-dir", state)
    wait_until(lambda: refused() == ["Wget", "NextBot"], "the last good policy has the names")


def test_a_rule_reads_them_from_a_log(xdplimit, link, a, b):
    log = link.server.dir / "site.log"
    form = '$remote_addr [$time_local] "$request" $status "$http_x_api_key"'
    Service(xdplimit, f"""watch:
      log: {log}
      format: '{form}'
      rules:
      - {{name: diffs, match: {{query: do=diff, not: {{header: {{X-Api-Key: '*'}}}}}}, rate: 0/s,
         penalty: {{ban: 1h}}}}
      - {{name: unlogged, match: {{header: {{Accept: ''}}}}, rate: 0/s, penalty: {{ban: 1h}}}}""")
    gated_nginx(link.server, f"access_log {log} own;", http=f"log_format own '{form}';", gate="off")
    b.ask("/?do=diff", {"X-Api-Key": "1"})
    b.ask("/?do=show")
    a.ask("/?do=diff")
    wait_until(lambda: xdplimit.json("explain eth0", link.a)["bans"], "the rule bans")
    assert xdplimit.json("explain eth0", link.b)["bans"] == []
    wait_until(lambda: "rule unlogged skips lines" in xdplimit.faults(), "health says so")


def test_replay_matches_them_and_says_what_a_log_lacks(tmp_path):
    (tmp_path / "names.txt").write_text(NAMES)
    (policy := tmp_path / "p.yaml").write_text(gate_policy(
        refusing("query: do=diff", "diffs"), refusing("user-agent: {files: names.txt}", "robots"),
        refusing("path: /x, header: {Referer: ''}", "direct"),
        refusing("header: {Accept: ''}", "unlogged")))
    (log := tmp_path / "access.log").write_text("".join(
        f'192.0.2.7 - - [14/Nov/2023:22:14:00 +0000] "GET {uri} HTTP/1.1" 200 1 '
        f'"{referer}" "{agent}"\n'
        for uri, referer, agent in [("/?do=diff", "-", "a"), ("/?do=edit", "-", "a"),
                                    *[("/", "-", ROBOT["User-Agent"])] * 2,
                                    *[("/x", "-", "a")] * 3, ("/x", "/", "a")]))
    report = json.loads(run(BUILD / "xdplimit", "replay --json -c", policy, log).stdout)
    assert [it["refused"] for it in report["limits"]] == [1, 2, 3, 0]
    assert any("unlogged goes by the header Accept" in it for it in report["notes"])


@pytest.mark.parametrize("path, warns", [("*do=diff*", True), ("/a&b", True),
                                         ("/cart;jsessionid=*", False), ("/diff", False)])
def test_check_warns_of_a_path_that_looks_like_a_query(tmp_path, path, warns):
    (policy := tmp_path / "p.yaml").write_text(gate_policy(refusing(f"path: '{path}'")))
    said = run(BUILD / "xdplimit", "check", policy).stderr
    assert ("p.yaml:2:" in said and "query: NAME=VALUE" in said) if warns else said == ""
