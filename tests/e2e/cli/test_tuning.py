"""Changing a running limit, with bpftool and with `set`."""

import pytest

ALL_ONES = 2**64 - 1


@pytest.fixture(autouse=True)
def attached(xdplimit):
    xdplimit.run("attach eth0 --ports 9000 --rate 1/hour --burst 10")


def test_bpftool_dumps_a_limit_with_field_names(xdplimit):
    assert xdplimit.dump("eth0/limits/default")[0] == {"key": 0, "value": {"rate": 1, "burst": 10}}


def test_bpftool_dumps_the_counters_with_field_names(xdplimit, udp):
    udp.passes(25)
    cpus = [cpu["value"] for cpu in xdplimit.dump("eth0/counters")[0]["values"]]
    assert sum(cpu["passed"]["admitted"]["packets"] for cpu in cpus) == 10
    assert sum(cpu["refused"]["limited"]["packets"] for cpu in cpus) == 15
    assert sum(cpu["refused"]["limited"]["bytes"] for cpu in cpus) == 15 * 64


def test_a_burst_raised_with_bpftool_grants_the_difference(xdplimit, udp):
    assert udp.passes(50) == 10
    xdplimit.write_row(rate=1, burst=25)
    assert udp.passes(50) == 15
    [limit] = xdplimit.json("status eth0")["limits"]
    assert limit["burst"] == 25


def test_no_value_from_bpftool_harms_the_program(xdplimit, udp):
    for rate, burst, passes in (0, 0, 0), (ALL_ONES, ALL_ONES, 50), (1, 10, 10):
        xdplimit.write_row(rate, burst)
        assert udp.passes(50) == passes
        assert xdplimit.json("status eth0")["healthy"]


def test_the_pinned_path_still_works_after_a_policy_change(xdplimit, udp):
    xdplimit.run("attach eth0 --ports 9000,9001 --rate 1/hour --burst 10")
    xdplimit.write_row(rate=1, burst=4)
    assert udp.passes(50) == 4


def test_set_acts_without_replacing_the_program(xdplimit, udp):
    hook = xdplimit.hook()
    xdplimit.run("set eth0 default --rate 2/hour --burst 30")
    assert (xdplimit.row(), xdplimit.hook()) == ((2, 30), hook)
    assert udp.passes(50) == 30


def test_set_converts_to_the_period_of_the_limit(xdplimit):
    xdplimit.run("set eth0 default --rate 5/min --burst 10")
    assert xdplimit.row() == (300, 10)


def test_a_percentage_scales_rate_and_burst(xdplimit):
    xdplimit.write_row(rate=100, burst=200)
    xdplimit.run("set eth0 default --rate +5%")
    assert xdplimit.row() == (105, 210)


def test_print_bpftool_changes_nothing_and_its_command_works(link, xdplimit):
    command = xdplimit.run("set eth0 default --rate 300/hour --burst 70000 --print-bpftool").stdout
    assert command.startswith("bpftool map update pinned ")
    assert xdplimit.row() == (1, 10)
    script = link.server.dir / "tune"
    script.write_text(command)
    link.server.run("sh", script)
    assert xdplimit.row() == (300, 70000)


def test_attach_returns_a_live_rate_to_the_policy_and_says_so(xdplimit):
    xdplimit.write_row(rate=7, burst=70)
    done = xdplimit.run("attach eth0 --ports 9000 --rate 1/hour --burst 10")
    assert xdplimit.row() == (1, 10)
    assert "eth0: updated" in done.stdout
    assert "default" in done.stdout + done.stderr


def test_a_percentage_that_rounds_to_nothing_is_refused(xdplimit):
    xdplimit.run("attach eth0 --ports 9000 --rate 1/hour --burst 10")
    assert "too little" in xdplimit.refuses("set eth0 default --rate +5%", status=2)
