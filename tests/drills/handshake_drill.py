"""Clients behind each kind of middlebox, under forged SYNs, for each place that a server can be."""

import argparse
import concurrent.futures
import itertools
import re
import sys

from harm.handshakes import LONG, ONSET_S, SETTINGS, SHORT, SITES, Trial
from harm.middleboxes import CLIENTS
from harm.scene import CALM_S
from harness.lab import hide_mounts

POLICIES = "website.yaml", "init"
NAMES = [client.__name__ for client in CLIENTS]
LEGEND = f"""
A client is served if its first byte is echoed within 4 s. Figures in brackets have no target: no
cookie can be used there, and the forger retransmits too. In a greedy row, each kind calls from one
address, and should get only its limit. Clients start {ONSET_S} s into the flood. What reached the
stack is given from then on, and from the flood's first packet."""


def trials():
    for policy, site, version in itertools.product(POLICIES, SITES, (4, 6)):
        for setting, again_s in itertools.product(SETTINGS, (0, 1)):
            if (site, setting) != ("host", "strict_host"):
                yield Trial(policy, site, setting, version, again_s)
        yield Trial(policy, site, version=version, again_s=0.01)
        # For what the host forwards, `init` writes no limit per source.
        if policy != "init" or site == "host":
            yield Trial(policy, site, version=version, greedy=True)


def row(verdict):
    def served(client):
        if client not in verdict.calls:
            return ""
        share = f"{verdict.served(client):.0%}"
        return share if verdict.trial.must_serve(client) else f"({share})"

    cells = [str(verdict.trial), *map(served, NAMES), f"{verdict.quick():.0%}",
             str(verdict.cookies), f"{verdict.reached():.1%}; {verdict.reached(CALM_S):.1%}"]
    misses = verdict.misses()
    return f"| {' | '.join(cells)} |" + " MISSED: " * bool(misses) + "; ".join(misses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="REGEX", default=[""],
                        help="run the trials that match, named as init/host/usual/v4/once")
    parser.add_argument("--jobs", type=int, default=4, help="trials side by side")
    parser.add_argument("--short", action="store_const", dest="scale", const=SHORT, default=LONG,
                        help="half the flood, and a quarter of the clients")
    parser.add_argument("--verbose", action="store_true", help="tell all of a trial that missed")
    args = parser.parse_args()
    chosen = [it for it in trials() if any(re.search(one, str(it)) for one in args.patterns)]
    if not chosen:
        parser.error("no trial matches")
    titles = ["Trial", *NAMES, "plain in 50 ms", "Cookies taken", "Reached the stack"]
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    hide_mounts()  # for the threads too
    missed = False
    with concurrent.futures.ThreadPoolExecutor(args.jobs) as pool:
        for verdict in pool.map(lambda trial: trial.run(args.scale), chosen):
            print(row(verdict), flush=True)
            if verdict.misses():
                missed = True
                if args.verbose:
                    print(verdict)
    print(LEGEND)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
