"""Scraping by hand, and a real Prometheus on a host."""

import http.client
import json
import socket
import subprocess
import urllib.parse

from .lab import TIMEOUT_S, wait_until

CONFIG = """
scrape_configs:
  - job_name: xdplimit
    scrape_interval: 1s
    static_configs: [{targets: ["%s"]}]
"""


def connect(host, port=9464, address="127.0.0.1"):
    client = host.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    client.settimeout(TIMEOUT_S)
    client.connect((address, port))
    return client


def response(client):
    """Read one to its end, close the connection, and return (status, body)."""
    with client, http.client.HTTPResponse(client) as reply:
        reply.begin()
        return reply.status, reply.read().decode()


def get(host, target, **where):
    client = connect(host, **where)
    client.sendall(f"GET {target} HTTP/1.0\r\n\r\n".encode())
    return response(client)


def scrape(host, **where):
    """Each series' value, under its text less the prefix and eth0's label: 'bans{origin="x"}'."""
    status, text = get(host, "/metrics", **where)
    assert status == 200, text
    samples = [line.removeprefix("xdplimit_").replace('{interface="eth0"}', "")
               .replace('interface="eth0",', "").rsplit(" ", 1)
               for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(samples)) == len(samples), "a series appears twice"
    return {series: float(value) for series, value in samples}


class Prometheus:
    PORT = 9090

    def __init__(self, host, target="127.0.0.1:9464"):
        self.host = host
        config = host.dir / "prometheus.yml"
        config.write_text(CONFIG % target)
        process = host.start(f"prometheus --web.listen-address 127.0.0.1:{self.PORT}",
                             "--config.file", config, "--storage.tsdb.path", host.dir / "tsdb",
                             stderr=subprocess.DEVNULL)
        wait_until(lambda: process.poll() is not None or self._is_ready(), "Prometheus is ready")
        assert process.returncode is None, "Prometheus did not start"

    def _is_ready(self):
        return self.host.listens(self.PORT) and get(self.host, "/-/ready", port=self.PORT)[0] == 200

    def query(self, expression):
        """The values of the series that it yields now."""
        target = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        status, text = get(self.host, target, port=self.PORT)
        assert status == 200, text
        return [float(series["value"][1]) for series in json.loads(text)["data"]["result"]]
