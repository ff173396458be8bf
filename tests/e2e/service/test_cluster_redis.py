"""Reaching Redis: addresses, passwords, the manual's ACL, and errors that keep their cause."""

import re

import pytest

from harness import ROOT, Service, wait_until
from harness.cluster import Node, Redis
from harness.lab import run

POLICY = "limits: [{name: a, match: {ports: 9000}, scope: cluster, rate: 300/s}]\n"


def manuals_acl():
    page = (ROOT / "docs/guides/fleet.md").read_text()
    [line] = re.findall(r"^ACL SETUSER .*", page.replace("\\\n", ""), re.M)
    return line.replace("PASSWORD", "open-sesame")


def node_with_password(redis, number, password="open-sesame", url="redis://xdplimit@{}", **options):
    node = Node(redis, number)
    (node.link.server.dir / "secret").write_text(password)
    return node.start(POLICY, "password-file: secret", redis=url.format(node.uplink.address),
                      **options)


def test_the_manuals_acl_is_enough_for_everything(lab):
    redis = Redis(lab.host())
    assert redis.call(manuals_acl()) == ["OK"]
    first, second = (node_with_password(redis, n, url="redis://xdplimit@{}:6379/2") for n in (0, 1))
    first.udp.send(200)
    first.xdplimit.run("ban eth0 203.0.113.1")
    wait_until(second.bans, "the ban has spread")
    # Forgetting a record, losing a key and losing a node each take commands of their own.
    redis.call("-n 2 eval", "\"redis.call('ZADD', KEYS[1], 1, redis.call('ZRANGE', KEYS[1], 0, 0)"
               "[1])\" 1 xdplimit:{edge}:forget")
    wait_until(lambda: redis.call("-n 2 zcard xdplimit:{edge}:changes") == ["0"], "it is forgotten")
    first.xdplimit.run("ban eth0 203.0.113.2")
    wait_until(lambda: len(second.bans()) == 2, "the next has spread")
    redis.call("-n 2 del xdplimit:{edge}:changes")
    wait_until(lambda: redis.call("-n 2 zcard xdplimit:{edge}:changes") == ["2"], "it is refilled")
    second.service.stop()
    wait_until(lambda: redis.call("-n 2 hlen xdplimit:{edge}:peers") == ["1"], "the node is gone")
    assert redis.call("acl log") == [] and redis.call("dbsize") == ["0"]
    wait_until(lambda: first.xdplimit.faults() == "", "the first is well")


@pytest.mark.parametrize("command, password, cause", [
    ("shutdown nosave", "open-sesame", "Connection refused"),
    ("ping", "wrong-sesame", "it refuses the password of user xdplimit"),
    ("acl setuser xdplimit -pexpire", "open-sesame", "its ACL lacks a permission"),
    ("acl setuser xdplimit -evalsha", "open-sesame", "its ACL lacks a permission"),
    ("replicaof 127.0.0.1 1", "open-sesame", "it is a read-only replica"),
])
def test_errors_keep_their_cause(lab, command, password, cause):
    redis = Redis(lab.host())
    redis.call(manuals_acl())
    redis.call(command)
    node = node_with_password(redis, 0, password, wait=False)
    wait_until(lambda: cause in node.xdplimit.faults(), "status names the cause")
    wait_until(lambda: cause in node.service.log.read_text(), "the log does")
    assert "sesame" not in node.service.log.read_text() + node.xdplimit.faults()


def test_a_missing_or_needless_password_is_named(lab):
    redis = Redis(lab.host())
    needless = node_with_password(redis, 0, url="{}", wait=False)
    wait_until(lambda: "it has no password" in needless.xdplimit.faults(), "it is named")
    needless.xdplimit.attach(needless.xdplimit.run("show eth0").stdout.replace("secret", "gone"))
    wait_until(lambda: "gone: No such file" in needless.xdplimit.faults(), "the file is named")
    redis.call("config set requirepass open-sesame")
    missing = Node(redis, 1).start(POLICY, wait=False)
    wait_until(lambda: "it wants a password" in missing.xdplimit.faults(), "it is named")


def test_a_password_over_a_unix_socket_is_never_printed(lab, xdplimit):
    redis = Redis(lab.host(), "--requirepass open-sesame")
    secret = xdplimit.host.dir / "secret"
    policy = f"cluster: {{name: edge, redis: {redis.socket}, password-file: secret}}\n" + POLICY
    assert "secret: No such file" in xdplimit.refuses("run eth0 -c", xdplimit.policy_file(policy))
    secret.write_text("wrong-sesame\n")
    service = Service(xdplimit, policy)
    wait_until(lambda: "refuses the password" in service.log.read_text(), "it has complained")
    secret.write_text("open-sesame\r\n")
    service.reload()
    wait_until(lambda: xdplimit.json("status eth0")["healthy"], "it has joined")
    assert "sesame" not in service.log.read_text() + xdplimit.run("show eth0").stdout


def test_a_failover_behind_a_name_is_followed(lab):
    old, new = Redis(lab.host()), Redis(lab.host())
    node = Node(old, 0)
    other = node.add_uplink(new, 1)
    hosts = lab.dir / "hosts"
    hosts.write_text(f"{node.uplink.address} redis.example\n")
    hosts.chmod(0o644)
    run("mount --bind", hosts, "/etc/hosts")
    lab.callback(run, "umount --lazy /etc/hosts")
    node.start(POLICY, redis="redis://redis.example")
    node.xdplimit.run("ban eth0 203.0.113.1")
    hosts.write_text(f"{other.address} redis.example\n")
    old.call("replicaof 127.0.0.1 1")
    wait_until(lambda: new.call("zcard xdplimit:{edge}:changes") == ["1"], "the new one has it")
