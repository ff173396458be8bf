"""How many connections a second the responder answers, and what each costs its worker."""

import re
from pathlib import Path

from harness import Lab, Link, Service, Xdplimit

POLICY = """
groups: {verified: }
responder:
  - {listen: "192.0.2.1:8429"}
  - {listen: "192.0.2.1:8430", challenge: {join: verified}}
"""


def main(lab):
    link = Link(lab.host(), lab.host())
    worker = Service(Xdplimit(link.server), POLICY).worker("responder")

    def used_ns():
        return int(Path(f"/proc/{worker}/schedstat").read_text().split()[0])

    print("the responder, reached directly, one request a connection")
    for name, port in ("busy page", 8429), ("challenge page", 8430):
        before_ns = used_ns()
        report = link.client.run(f"wrk -t1 -c64 -d3s http://{link.address}:{port}/").stdout
        count = int(re.search(r"(\d+) requests in", report)[1])
        rate = float(re.search(r"Requests/sec:\s*(\S+)", report)[1])
        print(f"{name:16} {rate:8,.0f}/s {(used_ns() - before_ns) / count / 1000:6.1f} us of CPU")


if __name__ == "__main__":
    with Lab() as lab:
        main(lab)
