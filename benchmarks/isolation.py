"""A healthy receiver's latency, alone and beside hanging receivers with a large backlog.

    python -m benchmarks.isolation [--database-url URL]

Exits with 1 if a target is missed. The server's limit of file descriptors is set to 1,024.
"""

import argparse
import asyncio
import resource
import statistics
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import psutil
import uvloop

from benchmarks.harness import signatures
from benchmarks.harness.events import DATA, EVENT, Numbered
from benchmarks.harness.load import at_rate, connections
from benchmarks.harness.processes import LOOPBACK, BenchmarkError, watch_usage
from benchmarks.harness.receiver import Receiver, receive
from benchmarks.harness.server import Server, scratch_database, serve

HANGING = 50
RATE = 200
OPEN_FILES = 1024
MOST_MB = 200
MOST_SLOWDOWN = 2
STUCK_EVENT = "gate.hold"
BATCH = 10_000 // HANGING


@dataclass
class Latency:
    p50: float
    p99: float


class Hanging(asyncio.Protocol):
    """Reads requests and never answers."""

    connections = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        Hanging.connections += 1


async def latency(server: Server, receiver: Receiver, seconds: float) -> Latency:
    """In ms, from the intended time of publishing to the receipt."""
    event = Numbered(bytes(server.api.request("POST", "/events", {"event": EVENT, "data": DATA})))
    requests = dict(event.next() for _ in range(int(RATE * seconds)))
    receiver.arrivals.clear()
    async with connections(server.urls, 32) as pool:
        intended = await at_rate(pool, RATE, list(requests.values()))
    await receiver.wait_for(len(requests))
    due = dict(zip(requests, intended, strict=True))
    delays = [1000 * (at - due[serial]) for (_, serial), at in receiver.arrivals.items()]
    percentiles = statistics.quantiles(delays, n=100, method="inclusive")
    return Latency(percentiles[49], percentiles[98])


@asynccontextmanager
async def hanging_backlog(server: Server, deliveries: int) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    listeners = [await loop.create_server(Hanging, LOOPBACK, 0) for _ in range(HANGING)]
    try:
        for listener in listeners:
            url = f"http://{LOOPBACK}:{listener.sockets[0].getsockname()[1]}"
            await server.api.call("POST", "/webhooks", {"url": url, "events": [STUCK_EVENT]})
        batch = [{"event": STUCK_EVENT, "data": DATA}] * BATCH
        for _ in range(0, deliveries, BATCH * HANGING):
            await server.api.call("POST", "/events", batch)
        yield
    finally:
        for listener in listeners:
            listener.close()


@asynccontextmanager
async def watch_files(pid: int) -> AsyncIterator[list[int]]:
    process = psutil.Process(pid)
    counts = [process.num_fds()]

    async def sample() -> None:
        while True:
            await asyncio.sleep(0.1)
            counts.append(process.num_fds())

    sampler = asyncio.create_task(sample())
    try:
        yield counts
    finally:
        sampler.cancel()


async def run(deliveries: int, seconds: float, database_url: str | None) -> bool:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        database = await enter(scratch_database(database_url)) if database_url else None
        server, receiver = await enter(serve(database_url=database)), await enter(receive())
        healthy = {"url": receiver.url(0), "events": [EVENT]}
        made = await server.api.call("POST", "/webhooks", healthy)
        receiver.expect(0, signatures.vigil(made["secret"]))
        async with watch_usage(server.pids) as usage, watch_files(server.pids[0]) as files:
            await latency(server, receiver, 1)
            alone = await latency(server, receiver, seconds)
            began = time.perf_counter()
            await enter(hanging_backlog(server, deliveries))
            filled_in = time.perf_counter() - began
            beside = await latency(server, receiver, seconds)
        webhooks = (await server.api.call("GET", "/webhooks?limit=1000"))["items"]
    waiting = sum(webhook["pending"] for webhook in webhooks if webhook["id"] != made["id"])
    if waiting < deliveries or Hanging.connections < HANGING:
        raise BenchmarkError(f"only {waiting:,} waited, on {Hanging.connections} connections")
    slowdown = beside.p99 / alone.p99
    print(f"{HANGING} hanging receivers, {waiting:,} waiting (published in {filled_in:.0f} s)")
    print(f"Alone, ms:         p50 {alone.p50:.1f}, p99 {alone.p99:.1f}")
    print(f"Beside them, ms:   p50 {beside.p50:.1f}, p99 {beside.p99:.1f}")
    print(f"Ratio of p99:      {slowdown:.2f} (at most {MOST_SLOWDOWN})")
    print(f"Peak memory, MB:   {usage.peak_mb:.0f} (under {MOST_MB})")
    print(f"Peak descriptors:  {max(files)} (under {OPEN_FILES:,})")
    return slowdown <= MOST_SLOWDOWN and usage.peak_mb < MOST_MB and max(files) < OPEN_FILES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deliveries", type=int, default=1_000_000, help="how many wait")
    parser.add_argument("--seconds", type=float, default=30, help="of each measurement")
    parser.add_argument("--database-url", help="a PostgreSQL server, instead of SQLite")
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))  # the server inherits it
    sys.exit(0 if uvloop.run(run(given.deliveries, given.seconds, given.database_url)) else 1)


if __name__ == "__main__":
    main()
