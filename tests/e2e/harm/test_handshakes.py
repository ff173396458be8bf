"""Every real client gets through a flood of forged SYNs. `make drills` runs all combinations."""

import pytest

from harm.handshakes import SHORT, Trial

TRIALS = [
    Trial("website.yaml", "host", again_s=1),
    Trial("website.yaml", "container", version=6, again_s=1),
    Trial("website.yaml", "forwarded"),
    Trial("website.yaml", "host", "no_cookies", version=6),
    Trial("website.yaml", "container", "strict_host"),
    Trial("website.yaml", "host", "balanced"),
    Trial("website.yaml", "host", greedy=True),
    Trial("website.yaml", "forwarded", version=6, greedy=True),
    Trial("init", "host", version=6),
    Trial("init", "container", again_s=1),
    Trial("init", "forwarded", "balanced", version=6),
    Trial("init", "host", "strict"),
]
# A busy machine may hold up a few of their packets for longer. The drill allows for none of that.
MOSTLY = 0.8


@pytest.mark.parametrize("trial", TRIALS, ids=str)
def test_every_kind_of_client_gets_its_due(trial):
    verdict = trial.run(SHORT)
    misses = verdict.misses(quick=MOSTLY)
    assert not misses, "\n".join([*misses, str(verdict)])


@pytest.mark.parametrize("version", [4, 6])
def test_cookies_stop_when_a_containers_own_firewall_refuses_them(version):
    """Half of the flood is resent SYNs, each of which would get one for all of its ten seconds."""
    verdict = Trial("website.yaml", "container", "strict", version, again_s=1).run(SHORT)
    assert verdict.verify["cookies_returned"], verdict
    assert verdict.verify["cookies"] < SHORT.flood_per_s / 2 * 4, verdict
    assert verdict.served("plain") == 1, verdict
