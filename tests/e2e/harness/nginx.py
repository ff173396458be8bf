"""A real nginx on a host."""

from .lab import wait_until

CONFIG = """
daemon off;
pid nginx.pid;
events {{ worker_connections 1000; }}
http {{
    access_log access.log;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    {http}
    server {{
        listen {port};
        {server}
    }}
}}
"""


class Nginx:
    """`http` and `server` are directives for the blocks of those names."""

    def __init__(self, host, port=80, http="", server="return 200 hello;"):
        self.dir = host.dir / f"nginx{port}"
        self.dir.mkdir()
        self.access_log = self.dir / "access.log"
        (self.dir / "nginx.conf").write_text(CONFIG.format(port=port, http=http, server=server))
        self.process = host.start("nginx -e stderr -c nginx.conf -p", self.dir)
        wait_until(lambda: self.process.poll() is not None or host.listens(port), "nginx listens")
        assert self.process.returncode is None, "nginx did not start"
