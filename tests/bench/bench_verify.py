"""The receive CPU that answering a forged SYN takes: website.yaml against nftables' synproxy."""

import os
import statistics

from harness import BUILD, ROOT, Lab, Nginx
from harness.edge import Edge

ROUNDS = 5
PER_S = 150000
SYNPROXY = """
table ip proxy {
    chain early { type filter hook prerouting priority raw; tcp flags syn notrack; }
    chain input {
        type filter hook input priority filter;
        ct state untracked synproxy mss 1460 wscale 7 timestamp sack-perm
    }
}"""


def answered(edge):
    return int(edge.client.run("cat /proc/net/dev").stdout.split("eth1:")[1].split()[1])


def cost_ns(limiter):
    with Lab() as lab:
        edge = Edge(lab)
        edge.server.run("ip route add default via", edge.link.a)
        Nginx(edge.server)
        if limiter == "synproxy":
            (lab.dir / "rules").write_text(SYNPROXY)
            edge.server.run("nft --file", lab.dir / "rules")
        else:
            edge.xdplimit.run("attach eth0 --mode native -c", ROOT / "examples/website.yaml")
            edge.xdplimit.run("set eth0 origin --rate 100/s --burst 100")
        edge.start_napi_thread()
        before_ns = edge.receive_ns()
        edge.client.run(BUILD / "tests/e2e/flood", "eth1 --syn --port 80 --random --seconds 3",
                        "--sources 16777216 --rate", PER_S)
        assert answered(edge) > 0.9 * edge.received(), (limiter, answered(edge), edge.received())
        return (edge.receive_ns() - before_ns) / edge.received()


os.sched_setaffinity(0, {1})
rounds = [(cost_ns("xdplimit"), cost_ns("synproxy")) for _ in range(ROUNDS)]
own, peer = map(statistics.median, zip(*rounds))
ratios = sorted(own / peer for own, peer in rounds)
print(f"\nAnswering a forged SYN: {own:,.0f} ns; synproxy {peer:,.0f} ns; ratio "
      f"{statistics.median(ratios):.2f} ({ratios[0]:.2f}-{ratios[-1]:.2f}), target at most 0.33"
      + ", MISSED" * (statistics.median(ratios) > 1 / 3))
