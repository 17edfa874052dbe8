"""Finds a name's addresses. libcurl would spend a thread on each look-up that hangs."""

import asyncio
import socket

from aiohttp.abc import AbstractResolver

from vigil.times import SECOND

_FRESH_FOR = 10 * SECOND
_MOST_NAMES = 10_000


class Lookups:
    def __init__(self, resolver: AbstractResolver, seconds: float, *, keep_misses: bool) -> None:
        self._resolver = resolver
        self._seconds = seconds
        self._keep_misses = keep_misses
        self._known: dict[str, tuple[int, list[str]]] = {}
        self._asking: dict[str, asyncio.Task[list[str]]] = {}

    def recent(self, host: str, now: int) -> list[str] | None:
        known = self._known.get(host)
        return known[1] if known and 0 <= now - known[0] < _FRESH_FOR else None

    async def ask(self, host: str, now: int) -> list[str]:
        """Returns none if the name does not resolve in time. Concurrent callers share a query."""
        if host not in self._asking:
            self._asking[host] = asyncio.create_task(self._resolve(host, now))
        return await asyncio.shield(self._asking[host])

    async def close(self) -> None:
        for task in self._asking.values():
            task.cancel()
        await self._resolver.close()

    async def _resolve(self, host: str, now: int) -> list[str]:
        try:
            async with asyncio.timeout(self._seconds):
                found = await self._resolver.resolve(host, 0, socket.AF_UNSPEC)
        except (OSError, ValueError):
            found = []
        finally:
            del self._asking[host]
        addresses = list(dict.fromkeys(result["host"].partition("%")[0] for result in found))
        if addresses or self._keep_misses:
            if len(self._known) >= _MOST_NAMES:
                self._known.clear()
            self._known[host] = (now, addresses)
        return addresses
