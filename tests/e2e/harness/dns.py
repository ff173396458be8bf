"""A real name server for example.org, and a real resolver that asks it."""

import subprocess

from .lab import wait_until

NSD = """
server:
    ip-address: {address}
    username: ""
    zonesdir: "{dir}"
    pidfile: ""
    database: ""
    zonelistfile: "{dir}/zone.list"
    xfrdfile: "{dir}/xfrd.state"
    xfrdir: "{dir}"
    logfile: "{dir}/nsd.log"
    tcp-count: 1000
    answer-cookie: yes
    cookie-secret-file: "{dir}/cookies"
remote-control:
    control-enable: no
zone:
    name: example.org
    zonefile: example.zone
"""
ZONE = """
$ORIGIN example.org.
$TTL 60
@ SOA ns hostmaster 1 3600 600 86400 60
@ NS ns
* A 192.0.2.1
"""
UNBOUND_SERVER = """
server:
    username: ""
    chroot: ""
    pidfile: ""
    use-syslog: no
    verbosity: 0
    module-config: iterator
"""
UNBOUND = UNBOUND_SERVER + """
    interface: 127.0.0.1
    outgoing-interface: {source}
stub-zone:
    name: example.org
    stub-addr: {server}
"""


def start_nsd(host, address, under=""):
    (host.dir / "nsd.conf").write_text(NSD.format(address=address, dir=host.dir))
    (host.dir / "example.zone").write_text(ZONE)
    host.start(under, "nsd -d -c", host.dir / "nsd.conf", stderr=subprocess.DEVNULL)
    wait_until(lambda: host.listens(53), "nsd listens")


def start_unbound(host, source, server, under=""):
    """It listens on the loopback."""
    path = host.dir / "unbound.conf"
    path.write_text(UNBOUND.format(source=source, server=server))
    host.start(under, "unbound -d -c", path, stderr=subprocess.DEVNULL)
    wait_until(lambda: host.listens(53), "unbound listens")
