"""`check`, and the policies that the project ships."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT

EXAMPLES = ["website", "dns", "api", "sale-day"]
DENY = "groups: {bad: {files: [bad.txt]}}\ndeny: [bad]\n"


def check(*args, text=None):
    """Runs with no capability, even for root."""
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    return subprocess.run([*drop, BUILD / "xdplimit", "check", *args], input=text, text=True,
                          capture_output=True, timeout=60)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_valid(name):
    done = check(ROOT / f"examples/{name}.yaml")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("the policy is valid\n")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_attaches(xdplimit, name):
    path = ROOT / f"examples/{name}.yaml"
    xdplimit.run("attach eth0 -c", path)
    running = [limit["name"] for limit in xdplimit.json("stats eth0")["limits"]]
    named = re.findall(r"^  - name: (\S+)", path.read_text(), re.M)
    assert running == named + ["passes"] * ("action: challenge" in path.read_text())


def test_the_summary_counts_entries_and_notes_go_to_stderr(tmp_path):
    (tmp_path / "bad.txt").write_text("10.0.0.0/8\n192.0.2.0/24\n")
    (tmp_path / "p.yaml").write_text(DENY + "limits: [{name: a, rate: 30/min, burst: 5}]")

    done = check(tmp_path / "p.yaml")
    assert done.stdout.splitlines() == ["limit a: packets at 30/min per source, burst 5",
                                        "group bad: 2 entries, denied", "the policy is valid"]
    assert "bad.txt: deny skips" in done.stderr and "10.0.0.0/8 (private)" in done.stderr

    summary = json.loads(check(tmp_path / "p.yaml", "--json").stdout)
    assert summary["groups"] == [{"name": "bad", "entries": 2, "allow": False, "deny": True}]
    assert summary["limits"] == [{"name": "a", "count": "packets", "per": "source", "rate": 30,
                                  "algorithm": "token-bucket", "period_ms": 60000, "burst": 5,
                                  "observe": False}]
    assert len(summary["notes"]) == 1


@pytest.mark.parametrize("policy, cause", [
    ("limits:\n- {name: a, rat: 1/s}", ':2:13: unknown key "rat"; did you mean "rate"?'),
    ("limits:\n\t- {name: a, rate: 1/s}", ":2:1: YAML is indented with spaces"),
    ("limits: [{name: a, rate: 1Mbit/s, burst: 1000}]", "could never pass a full frame"),
    (DENY, "bad.txt:2: "),
    (DENY.replace("bad.txt", "absent.txt"), "absent.txt: No such file"),
    (DENY.replace("bad.txt", "."), "Is a directory"),
])
def test_an_invalid_policy_gets_one_line(tmp_path, policy, cause):
    (tmp_path / "bad.txt").write_text("192.0.2.1\n192.0.2.256\n")
    done = check("/dev/stdin", "--base", tmp_path, text=policy)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr


@pytest.mark.parametrize("name, entries", [
    ("cloudflare-ips-v4.txt", 15), ("cloudflare-ips-v6.txt", 7), ("country-nz-ipv4.txt", 1278),
    ("googlebot.json", 315), ("ipcat-datacenters-ranges.csv", 3429),
    ("ipsum-first-10000.txt", 10000),
])
def test_a_published_list_is_read_whole(name, entries):
    if "XDPLIMIT_TEST_DATA" not in os.environ:
        pytest.skip("XDPLIMIT_TEST_DATA names no folder of samples")
    done = check("/dev/stdin", "--json", "--base", Path(os.environ["XDPLIMIT_TEST_DATA"], "lists"),
                 text=DENY.replace("bad.txt", name))
    assert json.loads(done.stdout)["groups"][0]["entries"] == entries
