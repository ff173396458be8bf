"""Harm that the limiter is known to do. Each ends a test only if it explains all of its harm."""

import pytest

from harm.topologies import one_of_two_routers


def expect_unseen_requests_to_fail(topology, harmed):
    """Under a flood, the answers to requests that left by another router are taken for strays."""
    if harmed and topology is one_of_two_routers and all(it.startswith("own ") for it in harmed):
        pytest.xfail(f"a multihomed site loses the answers to its own requests: {harmed}")
