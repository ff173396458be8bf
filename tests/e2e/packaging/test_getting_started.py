"""The getting-started page, command for command, on an overlay of this system."""

import os
import re
import shlex

from harness import BUILD, ROOT, Nginx, Tcp
from test_package import overlaid

PAGE = (ROOT / "docs/getting-started.md").read_text()

# No systemd runs here. This enables the installed unit for real, and runs its command by hand.
SHIMS = r"""
sudo() { "$@"; }
nginx() { command nginx -t; }
sudoedit() { sed -i 's|198.51.100.0/28|192.0.2.11|' "$1"; }
systemctl() {
    [ "$1 $2" = "enable --now" ]
    command systemctl --root=/ enable "$3"
    start=$(sed -n 's/$JOIN//; s/^ExecStart=//p' /etc/systemd/system/*.wants/"$3".service)
    STATE_DIRECTORY=/var/lib/xdplimit ${start//%i/${3#*@}} >/dev/null &
    trap "kill $!" EXIT
    until xdplimit status | grep -q 'service running'; do kill -0 $!; sleep 0.1; done
}
"""


def test_the_page_ends_with_a_protected_site(lab, link, xdplimit):
    Nginx(link.server)
    commands = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.M | re.S))
    assert commands.count("\n") == PAGE.count("\nsudo") + 2
    script = lab.dir / "page.sh"
    script.write_text(f"{SHIMS}cd {shlex.quote(str(ROOT))}\n{commands}")

    done = link.server.run(overlaid(lab.dir / "system", hidden=["/run"]), "bash -e", script,
                           env={**xdplimit.env, "BUILD": os.path.relpath(BUILD, ROOT),
                                "PATH": "/usr/local/sbin:/usr/sbin:/usr/bin"})

    assert "eth0: confirmed" in done.stdout and "WOULD REFUSE" in done.stdout
    assert re.search("^eth0: healthy, .*service running$", done.stdout, re.M)
    assert (lab.dir / "system/etc/systemd/system/multi-user.target.wants"
            / "xdplimit@eth0.service").is_symlink()
    tcp = Tcp(link)
    assert 100 <= len(tcp.open(180)) < 180
    assert len(tcp.open(180, link.b)) == 180
