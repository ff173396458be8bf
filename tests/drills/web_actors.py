"""The origin, the visitors and the floods of the web drills. They run as those of actors.py do."""

import asyncio
import contextlib
import json
import re
import resource
import signal
import ssl
import sys
import time

from actors import addresses, timed
from harness.web import solve

SECONDS = 10
SLOTS, COST_S = 20, 0.1
CAPACITY = round(SLOTS / COST_S)
ORIGIN_PORTS = 9001, 9002
BROWSER = "Mozilla/5.0\r\nAccept: text/html\r\nSec-Fetch-Mode: navigate"
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TLS.check_hostname, TLS.verify_mode = False, ssl.CERT_NONE


async def origin(ready):
    """Works on each request that it has read even if its client has gone, as most do."""
    slots, ended = asyncio.Semaphore(SLOTS), []

    async def serve(reader, writer):
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            while head := await reader.readuntil(b"\r\n\r\n"):
                async with slots:
                    await asyncio.sleep(COST_S)
                ended.append(b"?honest" not in head)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2000\r\n\r\n" + b"x" * 2000)

    for port in ORIGIN_PORTS:
        await asyncio.start_server(serve, "127.0.0.1", port, backlog=4096)
    await ready()
    ended.clear()
    await asyncio.sleep(SECONDS)
    return {"busy": len(ended) / CAPACITY / SECONDS, "flood_per_s": sum(ended) / SECONDS}


class Client:
    """Keeps its connection, and one request at a time on it."""

    def __init__(self, site, source, path, agent=BROWSER):
        self.site, self.source, self.path, self.agent = site, source, path, agent
        self.streams, self.cookie, self.turn = None, "", asyncio.Lock()

    async def connect(self):
        self.streams = await asyncio.open_connection(self.site, 443, ssl=TLS,
                                                     local_addr=(self.source, 0))

    async def ask(self):
        if not self.streams or self.streams[0].at_eof():
            await self.connect()
        (reader, writer), self.streams = self.streams, None
        writer.write(f"GET {self.path} HTTP/1.1\r\nHost: shop.example\r\nCookie: {self.cookie}\r\n"
                     f"User-Agent: {self.agent}\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
        self.streams = None if b"Connection: close" in head else (reader, writer)
        return int(head.split()[1]), body.decode()

    async def visit(self):
        """As a browser does, it solves a challenge and asks again."""
        async with self.turn:
            status, page = await self.ask()
            if "data-token=" in page:
                self.cookie = await asyncio.to_thread(solve, page)
                status, page = await self.ask()
        if status != 200:
            raise ConnectionRefusedError


async def gather(site, first, count, path, **options):
    clients = [Client(site, source, path, **options)
               for source, _ in zip(addresses(first), range(count))]
    for at in range(0, count, 50):
        await asyncio.gather(*(client.connect() for client in clients[at:at + 50]))
    return clients


async def visitors(ready, site, first, count, per_s, path="/", newcomers=0, **options):
    """`count` are connected before the flood. `newcomers` more arrive each second."""
    clients = await gather(site, first, count, path + "?honest", **options)
    sources, tasks = addresses("100.80.0.1"), []
    await ready()
    start = time.monotonic()
    for n in range(SECONDS * per_s):
        await asyncio.sleep(start + n / per_s - time.monotonic())
        clients.append(clients.pop(0))
        if newcomers and n % (per_s // newcomers) == 0:
            clients.append(Client(site, next(sources), path + "?honest"))
        tasks.append(asyncio.create_task(timed(clients[-1].visit())))
    return {"times": await asyncio.gather(*tasks)}


async def crowd(ready, site, first, count, per_s, **options):
    """Each waits for its answer, runs no script, and asks again when its time has come."""
    async def keep_asking(client, due):
        while True:
            await asyncio.sleep(due - time.monotonic())
            with contextlib.suppress(OSError, asyncio.IncompleteReadError):
                await client.ask()
            due = max(due + count / per_s, time.monotonic())

    clients = await gather(site, first, count, "/", **options)
    await ready()
    await asyncio.gather(*(keep_asking(client, time.monotonic() + n / per_s)
                           for n, client in enumerate(clients)))


async def slowloris(ready, site, first, count, each):
    """Every connection sends a header now and then, and is opened again when it is closed."""
    async def hold(source, delay):
        await asyncio.sleep(delay)
        while True:
            with contextlib.suppress(OSError, asyncio.TimeoutError):
                reader, writer = await asyncio.wait_for(
                    asyncio.open_connection(site, 80, local_addr=(source, 0)), 5)
                with contextlib.closing(writer):
                    writer.write(b"GET / HTTP/1.1\r\n")
                    while not reader.at_eof() and not reader.exception():
                        writer.write(b"X: y\r\n")
                        await asyncio.sleep(5)
            await asyncio.sleep(3)

    await ready()
    await asyncio.gather(*(hold(source, n / 20) for n in range(each)
                           for source, _ in zip(addresses(first), range(count))))


async def main(name, options):
    go = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, go.set)

    async def ready():
        print("ready", flush=True)
        await go.wait()

    print(json.dumps(await globals()[name](ready, **options)), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
