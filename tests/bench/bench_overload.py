"""An origin of fixed capacity, offered four times that: what becomes of the priority class.

The same file is the backend and the clients, each a process in its own namespace.
"""

import asyncio
import json
import math
import random
import resource
import subprocess
import sys

from harness import Lab, Link, Service, Xdplimit, figures, wait_until

SLOTS, SERVICE_S = 10, 0.05
CAPACITY = round(SLOTS / SERVICE_S)
PRIORITY_RATE = CAPACITY * 0.4
OTHER_RATE = 4 * CAPACITY - PRIORITY_RATE
WARM_UP_S, MEASURED_S, PATIENCE_S = 3, 8, 2
BACKEND_PORT = 9000

NGINX = """
daemon off;
pid nginx.pid;
events { worker_connections 8000; }
http {
    log_format timed '$remote_addr - - [$time_local] "$request" $status 0 "-" "-" '
                     '$request_time "-"';
    access_log access.log timed;
    client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    server { listen 80 backlog=4096; location / { proxy_pass http://127.0.0.1:%d; } }
}
""" % BACKEND_PORT

POLICY = """
groups: {{priority: {{addresses: [{priority}]}}}}
limits:
  - name: origin
    match: {{ports: 80}}
    count: connections
    per: all
    rate: {rate}/s
    burst: {burst}
    shares:
      - {{name: priority, match: {{group: priority}}, guarantee: {guarantee}/s, burst: {burst}}}
      - {{name: rest}}
"""


async def backend():
    """First come, first served. It wastes no slot on a request whose client has gone."""
    slots = asyncio.Semaphore(SLOTS)

    async def serve(reader, writer):
        try:
            await reader.readuntil(b"\r\n\r\n")
            async with slots:
                if not reader.at_eof():
                    await asyncio.sleep(SERVICE_S)
                    writer.write(b"HTTP/1.0 200 OK\r\n\r\nok")
        except (OSError, EOFError):
            pass
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", BACKEND_PORT, backlog=4096)
    await server.serve_forever()


async def request(server, source, due):
    """Seconds from when it was due to a whole 200, or infinity."""
    try:
        async with asyncio.timeout_at(due + PATIENCE_S):
            reader, writer = await asyncio.open_connection(server, 80, local_addr=(source, 0))
            try:
                writer.write(b"GET / HTTP/1.0\r\n\r\n")
                reply = await reader.read()
            finally:
                writer.close()
    except OSError:
        return math.inf
    succeeded = reply.startswith(b"HTTP/1.1 200")
    return asyncio.get_running_loop().time() - due if succeeded else math.inf


async def offer(server, source, rate):
    """Poisson arrivals that wait for no answer. They go on until the last measured one is over."""
    loop, chance = asyncio.get_running_loop(), random.Random(source)
    began, offset, tasks = loop.time(), 0, []
    while rate and (offset := offset + chance.expovariate(rate)) < (WARM_UP_S + MEASURED_S +
                                                                    PATIENCE_S):
        await asyncio.sleep(began + offset - loop.time())
        tasks.append((offset, asyncio.create_task(request(server, source, began + offset))))
    return [await task for at, task in tasks if 0 <= at - WARM_UP_S < MEASURED_S]


async def clients(server, rates):
    times = await asyncio.gather(*(offer(server, *each) for each in json.loads(rates).items()))
    print(json.dumps(times))


def measure(what, other_rate, rate=None, burst=None, backpressure=None):
    with Lab() as lab:
        link = Link(lab.host(), lab.host())
        server = link.server
        (server.dir / "nginx.conf").write_text(NGINX)
        server.start("nginx -e stderr -c nginx.conf -p", server.dir)
        me = {"PYTHONPATH": ":".join(sys.path)}
        server.start(sys.executable, __file__, "backend", env=me)
        wait_until(lambda: server.listens(80) and server.listens(BACKEND_PORT), "both listen")
        if rate:
            policy = POLICY.format(priority=link.a, rate=rate, burst=burst,
                                   guarantee=rate * 3 // 4)
            if backpressure:
                policy += f"watch: {{log: {server.dir}/access.log, backpressure: {backpressure}}}"
            Service(Xdplimit(server), policy)
        rates = json.dumps({link.a: PRIORITY_RATE, link.b: other_rate})
        process = link.client.start(sys.executable, __file__, "clients", link.address,
                                    f"'{rates}'", env=me, stdout=subprocess.PIPE)
        priority, other = json.loads(process.communicate()[0])

    succeeded = sum(map(math.isfinite, priority))
    served = (succeeded + sum(map(math.isfinite, other))) / MEASURED_S
    p99 = figures.p99(priority)
    shown = f"{1000 * p99:.0f} ms" if math.isfinite(p99) else f"over {PATIENCE_S} s"
    print(f"{what:42} {succeeded / len(priority):7.1%} of {len(priority)} {shown:>10} "
          f"{served:8.0f}/s", flush=True)
    return p99


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(f"an origin that serves {CAPACITY}/s; {PRIORITY_RATE:.0f}/s have priority")
    print(f"{'':42} {'succeeded':>14} {'P99':>10} {'all served':>10}")
    unloaded = measure("unloaded", 0)
    measure(f"offered {4 * CAPACITY}/s, no limiter", OTHER_RATE)
    measure("the same, a cap at 90% of capacity", OTHER_RATE, CAPACITY * 9 // 10, 2 * SLOTS)
    measure("the same, a cap 50x too high, backpressure", OTHER_RATE, 50 * CAPACITY, 100 * SLOTS,
            "{limit: origin, latency: 100ms}")
    print(f"target with a cap: 99% succeed, and P99 is at most {2000 * unloaded:.0f} ms")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        asyncio.run({"backend": backend, "clients": clients}[sys.argv[1]](*sys.argv[2:]))
    else:
        main()
