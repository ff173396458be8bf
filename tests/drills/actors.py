"""The honest side of a drill. Each process runs some actors in one host's namespace.

    actors.py '[["http_old", {"count": 10}], ...]'

It prints "ready" once the old clients are connected, starts on SIGUSR1, and then prints
{actor: [seconds that each request took, or null if it failed]}. Requests wait for no earlier one.
"""

import asyncio
import contextlib
import ipaddress
import itertools
import json
import os
import random
import signal
import socket
import struct
import sys
import time

SERVER, OUTSIDE = "192.0.2.1", "192.0.2.10"
REQUEST = b"GET / HTTP/1.1\r\nHost: example.org\r\n\r\n"
PAGE_END = b"</html>"
SECONDS = int(os.environ.get("DRILL_SECONDS", 6))
PATIENCE_S = 3
DNS_RETRY_S = 1
TICK_PATIENCE_S = 0.25


def addresses(first):
    """Each in a /24 of its own, or only `first` if that ends in "!"."""
    start = ipaddress.ip_address(first.rstrip("!"))
    return (str(start + (0 if "!" in first else 256 * n)) for n in itertools.count())


async def timed(work, patience=PATIENCE_S):
    start = time.monotonic()
    with contextlib.suppress(OSError, asyncio.TimeoutError, asyncio.IncompleteReadError):
        await asyncio.wait_for(work, patience)
        return time.monotonic() - start


async def paced(per_s, work, **options):
    start, tasks = time.monotonic(), []
    for n in range(SECONDS * per_s):
        await asyncio.sleep(start + n / per_s - time.monotonic())
        tasks.append(asyncio.create_task(timed(work(n), **options)))
    return await asyncio.gather(*tasks)


class Connection:
    @classmethod
    async def open(cls, address, port, source=None):
        self = cls()
        self.reader, self.writer = await asyncio.open_connection(
            address, port, local_addr=source and (source, 0))
        self.turn = asyncio.Lock()
        return self

    async def ask(self, request, end):
        async with self.turn:
            self.writer.write(request)
            await self.reader.readuntil(end)


@contextlib.contextmanager
def udp_socket(source):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setblocking(False)
        sock.bind((source, 0))
        yield sock


async def udp_ask(source, destination, request):
    """From a socket that is not connected, of which the kernel knows no peer."""
    with udp_socket(source) as sock:
        sock.sendto(request, destination)
        return await asyncio.get_running_loop().sock_recv(sock, 2000)


# Each of these prepares, and returns what is to run during the flood.

async def http_old(first, count=10, per_s=50):
    sources = addresses(first)
    pool = [await Connection.open(SERVER, 80, next(sources)) for _ in range(count)]
    return paced(per_s, lambda n: pool[n % count].ask(REQUEST, PAGE_END))


async def http_new(first, per_s):
    sources = addresses(first)

    async def visit(n):
        connection = await Connection.open(SERVER, 80, next(sources))
        with contextlib.closing(connection.writer):
            await connection.ask(REQUEST, PAGE_END)
    return paced(per_s, visit)


async def dns_new(first, per_s):
    """As a resolver does: again after a second, and over TCP after a truncated answer."""
    sources = addresses(first)

    async def resolve(n):
        source, answer = next(sources), None
        query = struct.pack("!6H", n, 0, 1, 0, 0, 0) + b"\3new\7example\3org\0\0\1\0\1"
        while not answer:
            with contextlib.suppress(asyncio.TimeoutError):
                answer = await asyncio.wait_for(udp_ask(source, (SERVER, 53), query), DNS_RETRY_S)
        if answer[2] & 2:
            tcp = await Connection.open(SERVER, 53, source)
            with contextlib.closing(tcp.writer):
                tcp.writer.write(struct.pack("!H", len(query)) + query)
                answer = await tcp.reader.readexactly(
                    *struct.unpack("!H", await tcp.reader.readexactly(2)))
        if answer[6:8] != b"\0\1":
            raise OSError("no address in the answer")
    return paced(per_s, resolve)


async def players(port, count=40, ticks_per_s=10):
    loop, waiting = asyncio.get_running_loop(), {}

    class Player(asyncio.DatagramProtocol):
        def datagram_received(self, data, _):
            if (echoed := waiting.pop(data, None)) and not echoed.done():
                echoed.set_result(None)

    async def tick(n):
        data = random.randbytes(32)
        waiting[data] = loop.create_future()
        sockets[n % count].sendto(data)
        await waiting[data]

    sockets = [(await loop.create_datagram_endpoint(Player, remote_addr=(SERVER, port)))[0]
               for _ in range(count)]
    for n in range(count):
        await tick(n)
    return paced(count * ticks_per_s, tick, patience=TICK_PATIENCE_S)


async def shell(source):
    """Keystrokes on one connection to port 22."""
    session = await Connection.open(SERVER, 22, source)
    return paced(10, lambda n: session.ask(b"x", b"x"))


async def errands():
    """The server's own connections, lookups and time queries, in turn."""
    async def errand(n):
        if n % 3:
            return await udp_ask(SERVER, (OUTSIDE, 53 if n % 3 == 1 else 123), bytes(48))
        connection = await Connection.open(OUTSIDE, 443)
        with contextlib.closing(connection.writer):
            await connection.ask(b"x", b"x")
    return paced(15, errand)


async def echo(address, tcp=(), udp=()):
    class Echo(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            self.transport.write(data)

        def datagram_received(self, data, sender):
            self.transport.sendto(data, sender)

        def error_received(self, error):
            pass

    loop = asyncio.get_running_loop()
    for port in tcp:
        await loop.create_server(Echo, address, port)
    for port in udp:
        await loop.create_datagram_endpoint(Echo, local_addr=(address, port))
    return asyncio.Event().wait()


async def main():
    go = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, go.set)
    cast = json.loads(sys.argv[1])
    parts = [await globals()[name](**options) for name, options in cast]
    print("ready", flush=True)
    await go.wait()
    print(json.dumps(dict(zip((name for name, _ in cast), await asyncio.gather(*parts)))))


if __name__ == "__main__":
    asyncio.run(main())
