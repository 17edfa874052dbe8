"""A loopback TCP relay in front of PostgreSQL, which can strike at a chosen point of a write."""

import asyncio
from contextlib import suppress
from enum import Enum, auto

_COMMIT = b"COMMIT\x00"  # the end of a message, which may carry the writes too
_LEDGER_WRITE = b"INSERT INTO ledger"  # so the org's lock is held
_LONG_REPLY_BYTES = 4096


class Point(Enum):
    IN_STATEMENT = auto()  # PostgreSQL has half of the last message
    BEFORE_COMMIT = auto()  # PostgreSQL has not been sent the COMMIT
    AFTER_COMMIT = auto()  # PostgreSQL has committed, and the node does not know
    IN_LONG_REPLY = auto()  # PostgreSQL is still sending


class Cut(Exception):
    pass


class Relay:
    def __init__(self, target_port):
        self.target_port = target_port  # for new connections
        self._trap = None
        self._links = set()
        self._stuck = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0, limit=2**20)
        self._port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def instead_of(self, url):
        return url.replace(f":{self.target_port}/", f":{self._port}/")

    def at(self, point, strike):
        """Awaits `strike()` once, when a write next gets there. It may raise `Cut`."""
        self._trap = (point, strike)

    def stick(self):
        """Like a stuck pooler: open connections stay open and carry nothing, and new ones work."""
        self._stuck |= self._links

    async def _reach(self, point):
        if self._trap and self._trap[0] is point:
            (_, strike), self._trap = self._trap, None
            await strike()

    async def _link(self, from_node, to_node):
        wrote = committing = False

        async def upstream():
            nonlocal wrote, committing
            while data := await from_node.read(2**20):
                if link in self._stuck:
                    continue
                wrote = wrote or _LEDGER_WRITE in data
                if wrote and data.endswith(_COMMIT):
                    await self._reach(Point.BEFORE_COMMIT)
                    middle = len(data) // 2
                    to_database.write(data[:middle])
                    data = data[middle:]
                    await self._reach(Point.IN_STATEMENT)
                    wrote, committing = False, True
                to_database.write(data)
                await to_database.drain()
            raise Cut

        async def downstream():
            nonlocal committing
            while data := await from_database.read(2**20):
                if committing:
                    committing = False
                    await self._reach(Point.AFTER_COMMIT)
                elif len(data) > _LONG_REPLY_BYTES:
                    await self._reach(Point.IN_LONG_REPLY)
                if link not in self._stuck:
                    to_node.write(data)
                    await to_node.drain()
            if link not in self._stuck:
                raise Cut

        self._links.add(link := asyncio.current_task())
        ends = [to_node]
        # A dead socket is an OSError, or under uvloop a RuntimeError.
        with suppress(OSError, ExceptionGroup, asyncio.CancelledError):
            from_database, to_database = await asyncio.open_connection(
                "127.0.0.1", self.target_port
            )
            ends.append(to_database)
            async with asyncio.TaskGroup() as directions:
                directions.create_task(upstream())
                directions.create_task(downstream())
        self._links.discard(link)
        for end in ends:
            end.close()
