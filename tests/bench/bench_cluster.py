"""What a cluster costs a node and Redis, and how soon a ban is everywhere."""

import statistics
import time

from harness import BUILD, Lab
from harness.cluster import Node, Redis, offer

POLICY = "limits: [{name: a, match: {ports: 9000}, scope: cluster, rate: %s}]\n"
SECONDS = 5


def redis_totals(redis):
    """CPU seconds, exchanges, and buckets read."""
    info = dict(line.strip().split(":", 1) for line in redis.call("info all") if ":" in line)
    exchanges, reads = (int(info[f"cmdstat_{name}"].split(",")[0].split("=")[1])
                        for name in ("evalsha", "get"))
    return float(info["used_cpu_sys"]) + float(info["used_cpu_user"]), exchanges, reads - exchanges


def cost(redis, node, work):
    before = (node.service.cpu_seconds(), *redis_totals(redis))
    work()
    after = (node.service.cpu_seconds(), *redis_totals(redis))
    return [new - old for old, new in zip(before, after)]


def heavy_sources(lab):
    redis = Redis(lab.host())
    node = Node(redis, 0).start(POLICY % "10/s")
    own, idle, exchanges, _ = cost(redis, node, lambda: time.sleep(SECONDS))
    print(f"idle: the node {own / SECONDS:.1%} of a core; Redis {idle / exchanges * 1e6:.0f} us "
          f"an exchange, {exchanges / SECONDS:.0f} a second")
    own, busy, _, buckets = cost(redis, node, lambda: node.link.client.run(
        BUILD / "tests/e2e/flood", "eth0 --rate 200000 --sources 10000 --seconds", SECONDS))
    print(f"10,000 sources at twice their rate: the node {own / SECONDS:.1%} of a core "
          f"(target 10%); Redis {(busy - idle) / buckets * 1e6:.1f} us a bucket, "
          f"{buckets / SECONDS:.0f} a second")


def three_nodes(lab):
    redis = Redis(lab.host())
    first, *others = nodes = [Node(redis, n).start(POLICY % "300/s") for n in range(3)]
    offer(dict.fromkeys(nodes, 1000), 2)
    for rates in [1000, 1000, 1000], [2700, 150, 150], [0, 0, 3000]:
        passed = offer({node: rate for node, rate in zip(nodes, rates) if rate}, 10).total()
        print(f"300/s offered {rates}: {passed:.0f}/s")

    delays = []
    for n in range(20):
        first.xdplimit.run(f"ban eth0 203.0.113.{n}")
        start = time.monotonic()
        while any(len(node.bans()) <= n for node in others):
            continue
        delays.append((time.monotonic() - start) * 1000)
    print(f"a ban holds on the others after {statistics.median(delays):.0f} ms, at worst "
          f"{max(delays):.0f} ms (target 250 ms)")


def spread(count):
    """The seconds until a peer has them all, and its CPU seconds beyond those of an idle node."""
    with Lab() as lab:
        redis = Redis(lab.host())
        first, peer = (Node(redis, n).start("") for n in range(2))
        idle = cost(redis, peer, lambda: time.sleep(1))[0]
        before, start = peer.service.cpu_seconds(), time.monotonic()
        first.ban_many(count)
        while peer.xdplimit.run("bans eth0").stdout.count("\n") <= count:
            time.sleep(0.1)
        seconds = time.monotonic() - start
        time.sleep(1)
        return seconds, peer.service.cpu_seconds() - before - idle * (seconds + 1)


def many_bans():
    few, many = ([statistics.median(column) for column in zip(*(spread(count) for _ in range(5)))]
                 for count in (6000, 60000))
    print(f"6,000 bans reach a peer in {few[0]:.2f} s, for {few[1]:.3f} s of its CPU")
    print(f"60,000 in {many[0]:.2f} s (target 5 s), for {many[1]:.3f} s: "
          f"{many[1] / few[1]:.1f} times as much (target 12)")


print("\nA cluster")
for bench in heavy_sources, three_nodes:
    with Lab() as lab:
        bench(lab)
many_bans()
