"""Nobody is worse off under `init` and `run` than with no limiter, in scenes drawn at random.

HARM_SEEDS=200 draws so many fresh seeds. HARM_SEED=7,19 repeats some.
"""

import math
import os
import random

import pytest

from harm.draw import SECONDS, Draw
from harm.known_faults import expect_unseen_requests_to_fail
from harm.scene import ALLOWED_LOSS, Scene
from harm.topologies import hidden_filter

# In the last two, forgers that are answered outnumber the senders of a one-way stream.
USUAL_SEEDS = [*range(12), 893375943, 466891002]
# These have clients behind a middlebox, under a flood that is verified. The first three drop
# resets. Then come early ACKs, renumbering, synproxy, TCP-MD5, and plain clients of a balancer.
# In the last, a busy address is renumbered, and the forger reuses its ports.
MIDDLEBOX_SEEDS = [19, 692, 1932, 28668, 30899, 5191, 15853, 9431, 85943463]
# Where a server is overloaded, chance decides whose packets it drops. Two runs then differ by so
# many standard deviations less than once in 30,000 times. With no loss there is no such allowance.
DEVIATIONS = 4


def seeds():
    if chosen := os.environ.get("HARM_SEED"):
        return map(int, chosen.split(","))
    if count := os.environ.get("HARM_SEEDS"):
        return random.sample(range(10**9), int(count))
    return [*USUAL_SEEDS, *MIDDLEBOX_SEEDS]


def play(seed, policy):
    draw = Draw(seed)
    with Scene(draw.topology, SECONDS) as scene:
        draw.cast(scene)
        return draw, scene.play(policy)


def is_harmed(bare, limited):
    share = bare.share()
    chance = DEVIATIONS * math.sqrt(2 * share * (1 - share) / bare.sent)
    return limited.share() < share - ALLOWED_LOSS - chance


@pytest.mark.parametrize("seed", seeds())
def test_no_honest_workload_loses_a_percentage_point(seed):
    draw, bare = play(seed, None)
    if draw.is_calm:
        bare.assert_served()
    limited = play(seed, "init")[-1]
    harmed = [name for name, tally in bare.honest.items() if is_harmed(tally, limited.honest[name])]
    report = "\n".join([f"harmed: {harmed}", *draw.story, f"With no limiter:\n{bare}",
                        f"With the limiter:\n{limited}"])
    if not draw.is_calm:
        expect_unseen_requests_to_fail(draw.topology, harmed)
    assert not harmed, report
    if draw.is_calm:
        assert limited.refused == 0, report
        # That filter is a fault, which health may name.
        assert not limited.faults or draw.topology is hidden_filter, report
