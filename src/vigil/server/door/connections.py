"""Keeps clients' connections within the process's open files and memory.

A key's share covers a request from its admission to its answer. This module covers the rest: idle
connections, headers that never end, bodies that nobody asked for and answers that nobody reads.
When something runs short, whoever has the most of it loses a connection.
"""

import asyncio
import socket
from collections import defaultdict
from typing import cast

from aiohttp import web

from vigil.errors import Conflict

ANONYMOUS = 0  # The owner of a connection on which no key has been seen.

_MOST_BUFFERED_BYTES = 32 * 2**20
_BYTES_BETWEEN_CHECKS = 8 * 2**20
_MOST_STALLED_SECONDS = 30


class Connection(asyncio.Protocol):
    """Passes everything on to aiohttp's protocol, and counts the bytes on the way."""

    transport: asyncio.Transport

    def __init__(self, connections: "Connections", handler: web.RequestHandler) -> None:
        self.handler = handler
        self.owner = ANONYMOUS  # This is the id of the key that last used it.
        self.unclaimed = 0  # No share has been charged for these received bytes.
        self.stalled_seconds = 0
        self._connections = connections

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.handler.connection_made(transport)
        self._connections.add(self)

    def data_received(self, data: bytes) -> None:
        self.unclaimed += len(data)
        self.handler.data_received(data)
        self._connections.count_bytes(len(data))

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.remove(self)
        self.handler.connection_lost(exc)

    def pause_writing(self) -> None:
        self.handler.pause_writing()

    def resume_writing(self) -> None:
        self.handler.resume_writing()

    def buffered(self) -> int:
        return max(0, self.unclaimed) + self.transport.get_write_buffer_size()


class Connections:
    def __init__(self, most: int) -> None:
        self.by_handler: dict[web.RequestHandler, Connection] = {}
        self._most = most
        # These have no admitted request. Each owner's are in order, the longest idle first.
        self._idle: defaultdict[int, dict[Connection, None]] = defaultdict(dict)
        self._unchecked_bytes = 0

    def add(self, connection: Connection) -> None:
        self.by_handler[connection.handler] = connection
        self.mark_idle(connection)
        if len(self.by_handler) > self._most:
            longest_line = max(self._idle.values(), key=len)
            self._drop(next(iter(longest_line)))

    def remove(self, connection: Connection) -> None:
        self.by_handler.pop(connection.handler, None)
        self.mark_busy(connection)

    def mark_busy(self, connection: Connection) -> None:
        self._idle[connection.owner].pop(connection, None)

    def mark_idle(self, connection: Connection) -> None:
        connection.stalled_seconds = 0
        if connection.handler in self.by_handler:
            self._idle[connection.owner][connection] = None

    def count_bytes(self, size: int) -> None:
        self._unchecked_bytes += size
        if self._unchecked_bytes > _BYTES_BETWEEN_CHECKS:
            self._unchecked_bytes = 0
            self._limit_buffers()

    def drop_stalled(self, seconds_passed: int) -> None:
        """Ends connections on which a request has begun and does not go on."""
        for connection in [each for idle in self._idle.values() for each in idle]:
            if connection.unclaimed > 0:
                connection.stalled_seconds += seconds_passed
                if connection.stalled_seconds > _MOST_STALLED_SECONDS:
                    self._drop(connection)

    def _limit_buffers(self) -> None:
        sizes = {each: size for each in self.by_handler.values() if (size := each.buffered())}
        excess = sum(sizes.values()) - _MOST_BUFFERED_BYTES
        if excess <= 0:
            return
        by_owner: defaultdict[int, int] = defaultdict(int)
        for connection, size in sizes.items():
            by_owner[connection.owner] += size
        for connection in sorted(sizes, key=lambda each: (-by_owner[each.owner], -sizes[each])):
            self._drop(connection)
            if (excess := excess - sizes[connection]) <= 0:
                return

    def _drop(self, connection: Connection) -> None:
        self.remove(connection)
        connection.transport.abort()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        cause = getattr(error, "strerror", error)
        raise Conflict(f"cannot listen: {cause}; choose another --host or --port") from None
