"""What it costs to record attacks, and to read a store of them."""

import time

from harness import Lab, Link, Service, Xdplimit
from harness.attacks import CAP, JUNK, plant, start_flood

SECONDS = 10
LONG_CURVE = {"bin_ms": 1000, "offered": [10 ** 7] * 360, "passed": [10 ** 5] * 360}


def cpu_percent(service):
    before = service.cpu_seconds()
    time.sleep(SECONDS)
    return 100 * (service.cpu_seconds() - before) / SECONDS


def milliseconds(action):
    began = time.monotonic()
    action()
    return 1000 * (time.monotonic() - began)


def main():
    with Lab() as lab:
        link = Link(lab.host(), lab.host())
        xdplimit = Xdplimit(link.server)
        service = Service(xdplimit, CAP)
        print(f"the service, calm: {cpu_percent(service):.2f}% of a core")
        for rate in 2000, 200000:
            sender = start_flood(link, JUNK, SECONDS + 1, rate)
            print(f"recording a flood of {rate}/s: {cpu_percent(service):.2f}% of a core")
            sender.wait()
        service.stop()
        for count in 1, 1000:
            for number in range(1, count + 1):
                plant(xdplimit, number, timeline=LONG_CURVE)
            print(f"a store of {count}: "
                  f"{milliseconds(lambda: xdplimit.run('attacks eth0')):.0f} ms to list, "
                  f"{milliseconds(lambda: xdplimit.run('attacks eth0 1')):.0f} ms to show one")


if __name__ == "__main__":
    main()
