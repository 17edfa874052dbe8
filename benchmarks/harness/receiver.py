"""The receiver: it verifies every delivery, and notes when each distinct one first arrives."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import cast

import httptools

from benchmarks.harness.events import serial_in
from benchmarks.harness.processes import LOOPBACK, BenchmarkError
from benchmarks.harness.signatures import Check, Headers

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
UNAUTHORIZED = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n"
SILENCE_SECONDS = 20


class Receiver:
    """Any number of webhooks on one port, told apart by their paths."""

    def __init__(self) -> None:
        self.origin = ""
        self.arrivals: dict[tuple[bytes, int], float] = {}  # (path, serial): time, oldest first
        self.repeats = 0
        self.forged = 0
        self.transports: set[asyncio.Transport] = set()
        self._checks: dict[bytes, Check] = {}
        self._unanswered: list[asyncio.Transport] | None = None

    def url(self, index: int) -> str:
        return f"{self.origin}/hook/{index}"

    def expect(self, index: int, check: Check) -> None:
        self._checks[b"/hook/%d" % index] = check

    async def wait_for(self, count: int, silence: float = SILENCE_SECONDS) -> None:
        """Return once `count` distinct deliveries are here. Raises if they stop coming."""
        seen, since = len(self.arrivals), time.perf_counter()
        while len(self.arrivals) < count and not self.forged:
            await asyncio.sleep(0.005)
            if len(self.arrivals) > seen:
                seen, since = len(self.arrivals), time.perf_counter()
            elif time.perf_counter() - since > silence:
                raise BenchmarkError(f"only {seen:,} of {count:,} accepted deliveries arrived")
        if self.forged:
            raise BenchmarkError(f"{self.forged:,} deliveries had a wrong signature")

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """Answer nothing until the block ends, so that the sender builds up a backlog."""
        self._unanswered = []
        try:
            yield
        finally:
            for transport in self.transports.intersection(self._unanswered):
                transport.write(OK)
            self._unanswered = None

    def take(
        self, transport: asyncio.Transport, path: bytes, headers: Headers, body: bytes
    ) -> None:
        # A request without a serial number is a ping, or an event that VIGIL made itself.
        if (serial := serial_in(body)) is not None:
            check = self._checks.get(path)
            if check is None or not check(headers, body):
                self.forged += 1
                transport.write(UNAUTHORIZED)
                return
            if (path, serial) in self.arrivals:
                self.repeats += 1
            else:
                self.arrivals[path, serial] = time.perf_counter()
        if self._unanswered is None:
            transport.write(OK)
        else:
            self._unanswered.append(transport)


class _Inbound(asyncio.Protocol):
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._parser = httptools.HttpRequestParser(self)
        self._path = self._body = b""
        self._headers: Headers = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._receiver.transports.add(self._transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._receiver.transports.discard(self._transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, part: bytes) -> None:
        self._path += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        self._receiver.take(self._transport, self._path, self._headers, self._body)
        self._path = self._body = b""
        self._headers = {}


@asynccontextmanager
async def receive(tls: ssl.SSLContext | None = None) -> AsyncIterator[Receiver]:
    receiver = Receiver()
    server = await asyncio.get_running_loop().create_server(
        lambda: _Inbound(receiver), LOOPBACK, 0, ssl=tls, backlog=4096
    )
    port = server.sockets[0].getsockname()[1]
    receiver.origin = f"{'https' if tls else 'http'}://{LOOPBACK}:{port}"
    try:
        yield receiver
    finally:
        server.close()
        for transport in list(receiver.transports):
            transport.abort()
