"""Statistics that every drill and benchmark takes in the same way."""

import math


def p99(times):
    """The least time that 99% do not exceed. A request that failed is None, and the slowest."""
    ordered = sorted(math.inf if seconds is None else seconds for seconds in times)
    return ordered[math.ceil(len(ordered) * 99 / 100) - 1]
