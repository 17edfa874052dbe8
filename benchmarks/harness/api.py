"""A convenient JSON client for setting a system up. Timed requests go through `load` instead."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import aiohttp
import msgspec

from benchmarks.harness.load import Request
from benchmarks.harness.processes import BenchmarkError

T = TypeVar("T")


@dataclass(frozen=True)
class Api:
    session: aiohttp.ClientSession
    url: str
    key: str

    async def call(self, method: str, path: str, body: object = None) -> Any:
        """The decoded answer. Waits out a 429 or 503; any other failure raises."""
        headers = {"Authorization": f"Bearer {self.key}"}
        for _ in range(30):
            async with self.session.request(
                method, self.url + path, json=body, headers=headers
            ) as answer:
                text = await answer.read()
            if answer.ok:
                return msgspec.json.decode(text) if text else None
            if answer.status not in (429, 503):
                break
            await asyncio.sleep(int(answer.headers.get("Retry-After", 1)))
        raise BenchmarkError(f"{method} {path} gave {answer.status}: {text[:300]!r}")

    def request(self, method: str, path: str, body: object = None) -> Request:
        """The same call, encoded ahead of time for the load generator."""
        return Request(method, path, self.key, b"" if body is None else msgspec.json.encode(body))

    def using(self, key: str) -> Self:
        return replace(self, key=key)


@asynccontextmanager
async def connect(url: str, key: str) -> AsyncIterator[Api]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=16)) as session:
        yield Api(session, url.rstrip("/"), key)


async def each(calls: Iterable[Awaitable[T]]) -> list[T]:
    return await asyncio.gather(*calls)
