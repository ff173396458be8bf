"""Private networks, traffic and servers for end-to-end tests and benchmarks.

    with Lab() as lab:
        link = Link(lab.host(), lab.host())
        Xdplimit(link.server).run("attach eth0 --ports 9000 --rate 1/min --burst 10")
        assert Udp(link).passes(50) == 10
"""

from .lab import BUILD, ROOT, Host, Lab, wait_until
from .link import Link
from .nginx import Nginx
from .service import Service
from .stream import Stream
from .tcp import Tcp
from .udp import Udp
from .xdplimit import Xdplimit

__all__ = ["BUILD", "ROOT", "Host", "Lab", "Link", "Nginx", "Service", "Stream", "Tcp", "Udp",
           "Xdplimit", "wait_until"]
