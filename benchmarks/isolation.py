"""A healthy receiver's latency, alone and beside hanging receivers with a large backlog.

    python -m benchmarks.isolation [--database-url URL]

The server's limit of file descriptors is set to 1,024.
"""

import argparse
import asyncio
import resource
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import psutil
import uvloop

from benchmarks.harness import signatures
from benchmarks.harness.events import DATA, EVENT, Numbered
from benchmarks.harness.load import connections
from benchmarks.harness.processes import LOOPBACK, BenchmarkError, watch_usage
from benchmarks.harness.receiver import receive
from benchmarks.harness.server import Server, scratch_database, serve
from benchmarks.scenarios.delivery import Flow

HANGING = 50
OPEN_FILES = 1024
STUCK_EVENT = "gate.hold"
BATCH = 10_000 // HANGING


class Hanging(asyncio.Protocol):
    """Reads requests and never answers."""

    connections = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        Hanging.connections += 1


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


async def run(deliveries: int, seconds: float, database_url: str | None) -> None:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        database = await enter(scratch_database(database_url)) if database_url else None
        server, receiver = await enter(serve(database_url=database)), await enter(receive())
        healthy = {"url": receiver.url(0), "events": [EVENT]}
        made = await server.api.call("POST", "/webhooks", healthy)
        receiver.expect(0, signatures.vigil(made["secret"]))
        event = server.api.request("POST", "/events", {"event": EVENT, "data": DATA})

        async def latency(seconds: float) -> dict[int, float]:
            async with connections(server.urls, 32) as pool:
                return await Flow(pool, receiver, Numbered(bytes(event)), 1).latency(seconds)

        async with watch_usage(server.pids) as usage, watch_files(server.pids[0]) as files:
            await latency(1)
            alone = await latency(seconds)
            began = time.perf_counter()
            await enter(hanging_backlog(server, deliveries))
            filled_in = time.perf_counter() - began
            beside = await latency(seconds)
        webhooks = (await server.api.call("GET", "/webhooks?limit=1000"))["items"]
    waiting = sum(webhook["pending"] for webhook in webhooks if webhook["id"] != made["id"])
    if waiting < deliveries or Hanging.connections < HANGING:
        raise BenchmarkError(f"only {waiting:,} waited, on {Hanging.connections} connections")
    slowdown = beside[99] / alone[99]
    print(f"{HANGING} hanging receivers, {waiting:,} waiting (published in {filled_in:.0f} s)")
    print(f"Alone, ms:         p50 {alone[50]:.1f}, p99 {alone[99]:.1f}")
    print(f"Beside them, ms:   p50 {beside[50]:.1f}, p99 {beside[99]:.1f}")
    print(f"Ratio of p99:      {slowdown:.2f}")
    print(f"Peak memory, MB:   {usage.peak_mb:.0f}")
    print(f"Peak descriptors:  {max(files)} (the limit is {OPEN_FILES:,})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deliveries", type=int, default=1_000_000, help="how many wait")
    parser.add_argument("--seconds", type=float, default=30, help="of each measurement")
    parser.add_argument("--database-url", help="a PostgreSQL server, instead of SQLite")
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))  # the server inherits it
    uvloop.run(run(given.deliveries, given.seconds, given.database_url))


if __name__ == "__main__":
    main()
