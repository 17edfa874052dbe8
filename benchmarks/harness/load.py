"""The load generator. It shares its cores with what it measures, so it does as little as it can."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple, cast
from urllib.parse import urlsplit

import httptools

from benchmarks.harness.processes import BenchmarkError

CONNECTIONS = 64
OVERLOADED = (429, 503)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    key: str
    body: bytes = b""

    def __bytes__(self) -> bytes:
        head = (
            f"{self.method} {self.path} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self.key}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(self.body)}\r\n\r\n"
        )
        return head.encode() + self.body


class Answer(NamedTuple):
    status: int
    body: bytes

    def __str__(self) -> str:
        return f"{self.status}: {self.body[:300].decode(errors='replace')}"


class Connection(asyncio.Protocol):
    """One kept-alive HTTP connection with one request on it at a time."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Future[Answer] | None = None
        self._chunks: list[bytes] = []

    def send(self, request: bytes) -> asyncio.Future[Answer]:
        if self.transport.is_closing():
            raise BenchmarkError("the server closed a connection")
        self._answer = self._loop.create_future()
        self.transport.write(request)
        return self._answer

    async def submit(self, request: bytes) -> Answer:
        """Send until the server takes it, backing off briefly while it says it is overloaded."""
        while (answer := await self.send(request)).status in OVERLOADED:
            await asyncio.sleep(0.05)
        if answer.status >= 300:
            raise BenchmarkError(f"a request was refused with {answer}")
        return answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(BenchmarkError("the server hung up without an answer"))

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(Answer(self._parser.get_status_code(), b"".join(self._chunks)))
        self._chunks.clear()


@asynccontextmanager
async def connections(
    urls: Sequence[str], count: int = CONNECTIONS
) -> AsyncIterator[list[Connection]]:
    """Open connections, spread evenly over the nodes."""
    loop = asyncio.get_running_loop()
    opened: list[Connection] = []
    try:
        for url in islice(cycle(map(urlsplit, urls)), count):
            _, connection = await loop.create_connection(
                Connection, url.hostname or "", url.port or 80
            )
            opened.append(connection)
        yield opened
    finally:
        for connection in opened:
            connection.transport.close()


async def flat_out(
    pool: Sequence[Connection], seconds: float, step: Callable[[Connection], Awaitable[object]]
) -> int:
    """Repeat `step` on every connection until the time is up. Returns how often it ran."""
    deadline = time.perf_counter() + seconds

    async def repeat(connection: Connection) -> int:
        count = 0
        while time.perf_counter() < deadline:
            await step(connection)
            count += 1
        return count

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(repeat(connection)) for connection in pool]
    return sum(task.result() for task in tasks)


async def at_rate(
    pool: Sequence[Connection], per_second: float, requests: Sequence[bytes]
) -> list[float]:
    """Send on a fixed schedule, however slow the answers. Returns each intended send time."""
    idle: asyncio.Queue[Connection] = asyncio.LifoQueue()
    for connection in pool:
        idle.put_nowait(connection)

    async def send(request: bytes) -> None:
        connection = await idle.get()
        await connection.submit(request)
        idle.put_nowait(connection)

    first = time.perf_counter() + 0.01
    intended = [first + index / per_second for index in range(len(requests))]
    async with asyncio.TaskGroup() as group:
        for due, request in zip(intended, requests, strict=True):
            # The loop's own timers are only good to a millisecond.
            await asyncio.to_thread(_sleep_until, due)
            group.create_task(send(request))
    return intended


def _sleep_until(due: float) -> None:
    time.sleep(max(0, due - time.perf_counter()))
