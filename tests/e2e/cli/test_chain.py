"""What --chain does on any kernel. tests/guest has the rest, on kernels that accept extensions."""

from harness import BUILD


def test_chain_never_takes_the_whole_hook(xdplimit):
    done = xdplimit.run("attach eth0 --chain", check=False)
    if done.returncode:
        assert len(done.stderr.splitlines()) == 1 and "as an extension" in done.stderr
        assert not xdplimit.hook() and not xdplimit.pins()
    else:
        assert xdplimit.hook()[1] != xdplimit.json("status eth0")["program_id"]


def test_chain_cannot_join_a_program_that_has_no_dispatcher(link, xdplimit):
    link.server.run(BUILD / "tests/e2e/xdp_pass", "eth0", "native")
    assert "bystander" in xdplimit.refuses("attach eth0 --chain")


def test_a_running_instance_is_not_chained_in_place(xdplimit):
    assert xdplimit.json("attach eth0")["chained"] is False
    assert "'xdplimit detach eth0' first" in xdplimit.refuses("attach eth0 --chain")
