import pytest

from harness.lab import run


@pytest.fixture
def resolv_conf(lab):
    """Only this process and its children see it. It names the server's own loopback."""
    (path := lab.dir / "resolv.conf").write_text("nameserver 127.0.0.1\nsearch evil.example\n")
    run("mount --bind", path, "/etc/resolv.conf")
    lab.callback(run, "umount --lazy /etc/resolv.conf")
