"""A wiki's honest clients and its floods. Each runs as a program on the clients' host.

Times are those of the monotonic clock, which all hosts share. Requests arrive by Poisson's law,
and wait for no earlier answer.
"""

import asyncio
import contextlib
import hashlib
import ipaddress
import itertools
import json
import random
import re
import resource
import shlex
import subprocess
import sys
import time

from .lab import BUILD, ROOT
from .web import solve

CLIENTS = "100.64.0.0/10"
ENGINE = "100.64.0.66"
IN_TIME_S, GIVES_UP_S = 3, 10
PAGES = 20
COSTLY = "/doku.php?id=page1&do=diff"
PAGE = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0", "Accept": "text/html,*/*",
        "Upgrade-Insecure-Requests": "1"}
IMAGE = {"User-Agent": PAGE["User-Agent"], "Accept": "image/*", "Referer": "http://wiki.example/"}
GOOGLEBOT = {"User-Agent": "Mozilla/5.0 (compatible; Googlebot/2.1)", "Accept": "text/html"}
MACHINES = [("/feed.php", "Liferea/1.14"), ("/wiki.git/info/refs?service=git-upload-pack", "git/2"),
            ("/.well-known/acme-challenge/{}", "Let's Encrypt"), ("/robots.txt", "SomeBot")]
# Above this, the proof is left to a program in C.
EASY_BITS = 12


def any_address():
    return str(ipaddress.ip_address("100.65.0.0") + random.randrange(62 << 16))


def any_page():
    return f"/doku.php?id=page{random.randrange(PAGES)}"


async def earn_pass(page):
    token, bits = re.search(r"data-token=(\w+) data-bits=(\d+)", page).groups()
    if int(bits) > EASY_BITS:
        return await asyncio.to_thread(solve, page)
    for nonce in itertools.count():
        digest = hashlib.sha256(bytes.fromhex(token) + nonce.to_bytes(4, "big")).digest()
        if not int.from_bytes(digest[:4], "big") >> 32 - int(bits):
            return f"xdplimit_pass={token}.{nonce}"


class Client:
    def __init__(self, site, source=None, solves=False, cookie=""):
        self.site, self.source = site, source or any_address()
        self.solves, self.cookie, self.challenges = solves, cookie, 0

    async def ask(self, target, headers):
        reader, writer = await asyncio.open_connection(self.site, 80, local_addr=(self.source, 0))
        with contextlib.closing(writer):
            lines = {"Host": "wiki.example", "Connection": "close", **headers,
                     **({"Cookie": self.cookie} if self.cookie else {})}
            writer.write((f"GET {target} HTTP/1.1\r\n" + "".join(
                f"{name}: {value}\r\n" for name, value in lines.items()) + "\r\n").encode())
            reply = (await reader.read()).decode("latin-1")
        return int(reply[9:12] or 0), reply

    async def follow(self, target, headers):
        status, reply = await self.ask(target, headers)
        self.challenges += "data-token=" in reply
        if "data-token=" in reply and self.solves:
            self.cookie = await earn_pass(reply)
            status, reply = await self.ask(target, headers)
        return status

    async def get(self, target, headers=PAGE, gives_up_s=GIVES_UP_S):
        """Its status, or 0."""
        with contextlib.suppress(OSError, asyncio.TimeoutError):
            return await asyncio.wait_for(self.follow(target, headers), gives_up_s)
        return 0


async def arrive(per_s, begins, ends, make):
    tasks, due = [], begins
    while per_s and (due := due + random.expovariate(per_s)) < ends:
        await asyncio.sleep(due - time.monotonic())
        tasks.append(asyncio.create_task(make()))
    await asyncio.gather(*tasks)


async def honest(site, per_s, began, ends, crowd=1):
    """`per_s` is what they ask of the application. From `began` on, `crowd` times as many come."""
    records = []
    regulars = [Client(site, solves=True) for _ in range(max(round(per_s), 4))]

    async def record(who, client, *requests):
        at, challenges = time.monotonic(), client.challenges
        for target, headers in requests:
            if (status := await client.get(target, headers)) != 200:
                break
        records.append(dict(who=who, at=at, status=status, seconds=time.monotonic() - at,
                            challenged=client.challenges > challenges))
        return status == 200

    def view(who, client):
        return record(who, client, (any_page(), PAGE), ("/lib/images/error.png", IMAGE))

    async def newcomer():
        client = Client(site, solves=True)
        if await view("new", client):
            await asyncio.sleep(random.uniform(1, 2))
            await view("new", client)

    def machine():
        target, agent = random.choice(MACHINES)
        return record("machine", Client(site),
                      (target.format(random.getrandbits(64)), {"User-Agent": agent}))

    parts = [(0.45, lambda: view("old", random.choice(regulars))), (0.15, newcomer),
             (0.2, machine),
             (0.1, lambda: record("crawler", Client(site, ENGINE), (any_page(), GOOGLEBOT)))]
    for client in regulars:
        await client.get("/lib/images/error.png", IMAGE)
    await asyncio.gather(
        *(arrive(part * per_s, time.monotonic(), ends, make) for part, make in parts),
        *(arrive(part * per_s * (crowd - 1), began, ends, make) for part, make in parts[:2]))
    return records


async def flood(site, kind, per_s, began, ends):
    """Returns the times at which its requests were served."""
    served, passes = [], []

    async def bot():
        client = Client(site, solves=kind.startswith("solving"))
        target = COSTLY if kind in ("costly", "solving-costly") else any_page()
        if kind == "queries":
            target += f"&{random.getrandbits(32):x}={random.getrandbits(32)}"
        if kind == "solving-costly":
            target += f"&rev={random.getrandbits(24)}"
        if len(passes) == 10:
            client.cookie = random.choice(passes)
        if await client.get(target, GOOGLEBOT if kind == "fake-crawler" else PAGE) == 200:
            served.append(time.monotonic())

    async def gather_passes():
        while len(passes) < 10 and time.monotonic() < ends:
            with contextlib.suppress(OSError):
                _, reply = await Client(site).ask(any_page(), PAGE)
                if "data-token=" in reply:
                    passes.append(await earn_pass(reply))
            await asyncio.sleep(0.01)

    await asyncio.sleep(began - time.monotonic())
    await asyncio.gather(arrive(per_s, began, ends, bot),
                         *([gather_passes()] if kind == "shared-passes" else []))
    return served


async def linger(site, target, count, began, ends, is_socket=False):
    """Opens them all at once. Returns their statuses."""
    async def hold_socket(client):
        reader, writer = await asyncio.open_connection(site, 80, local_addr=(client.source, 0))
        with contextlib.closing(writer):
            writer.write(f"GET {target} HTTP/1.1\r\nHost: wiki.example\r\nUpgrade: websocket\r\n"
                         "Connection: Upgrade\r\nSec-WebSocket-Key: a2V5\r\n\r\n".encode())
            status = int((await reader.readline())[9:12])
            await asyncio.sleep(ends - time.monotonic())
            return status

    await asyncio.sleep(began - time.monotonic())
    return await asyncio.gather(*(
        hold_socket(Client(site)) if is_socket else Client(site).get(target, {}, 60)
        for _ in range(count)))


def route(link):
    """Gives the link's client all of CLIENTS."""
    link.server.run("ip route add", CLIENTS, "via", link.a)
    link.client.run("ip route add local", CLIENTS, "dev lo")


def start(link, name, **options):
    """Returns a function that waits for its result."""
    process = link.client.start(
        sys.executable, "-m harness.swarm", name,
        shlex.quote(json.dumps({"site": link.address, **options})), stdout=subprocess.PIPE,
        env={"PYTHONPATH": str(ROOT / "tests/e2e"), "BUILD": str(BUILD)})
    return lambda: json.loads(process.stdout.read())


def share_served(records, who, since, until):
    """Of those of `who` that began between the two times. None if there were none."""
    chosen = [it for it in records if it["who"] in who and since <= it["at"] < until]
    served = [it for it in chosen if it["status"] == 200 and it["seconds"] <= IN_TIME_S]
    return len(served) / len(chosen) if chosen else None


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(json.dumps(asyncio.run(globals()[sys.argv[1]](**json.loads(sys.argv[2])))))
