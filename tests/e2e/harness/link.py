"""A veth pair between two hosts."""

import json

from .lab import wait_until

SERVER_MAC = "02:00:00:00:00:01"
CLIENT_MAC = "02:00:00:00:00:02"


class Link:
    """Joins a server to a client that has two addresses, a and b.

    Neighbours are static and IPv6 is silent until add_ipv6(), so the link carries only what a
    test sends. `queues` is how many each end has; `client_queues` overrides it for one end.
    """

    def __init__(self, server, client, name="eth0", subnet="192.0.2", mtu=1500, queues=1,
                 client_queues=None):
        self.server, self.client, self.name = server, client, name
        self.address, self.a, self.b = f"{subnet}.1", f"{subnet}.10", f"{subnet}.11"

        def end(mac, count):
            return f"name {name} address {mac} mtu {mtu} numtxqueues {count} numrxqueues {count}"

        server.run("ip link add", end(SERVER_MAC, queues), "type veth peer",
                   end(CLIENT_MAC, client_queues or queues), "netns", client.netns)
        for host in server, client:
            host.run(f"ip link set {name} addrgenmode none")
            host.run(f"ip link set {name} up")
        self.add_server_address(f"{self.address}/24")
        self.add_client_address(f"{self.a}/24")
        self.add_client_address(f"{self.b}/24")
        wait_until(lambda: self._is_up(server) and self._is_up(client), f"{name} is up")

    def recreate(self):
        """With the same name and addresses. It may have been deleted already."""
        self.server.run("ip link delete", self.name, check=False)
        self.__init__(self.server, self.client, self.name, self.address.rsplit(".", 1)[0])

    def _is_up(self, host):
        return json.loads(host.run("ip -json link show", self.name).stdout)[0]["operstate"] == "UP"

    def _add_address(self, host, mac, peer, prefix):
        host.run(f"ip address add {prefix} dev {self.name}", "nodad" if ":" in prefix else "")
        peer.run(f"ip neighbour add {prefix.split('/')[0]} lladdr {mac} dev {self.name}")

    def add_server_address(self, prefix):
        self._add_address(self.server, SERVER_MAC, self.client, prefix)

    def add_client_address(self, prefix):
        self._add_address(self.client, CLIENT_MAC, self.server, prefix)

    def fill_in_checksums(self):
        """As on a wire. A veth leaves them out, and says so beside the frame."""
        self.client.run(f"ethtool --offload {self.name} tx off")

    def add_ipv6(self, *sources):
        """Give the client these addresses from 2001:db8::/32, and return the server's."""
        self.add_server_address("2001:db8::1/32")
        for source in sources:
            self.add_client_address(f"{source}/32")
        return "2001:db8::1"
