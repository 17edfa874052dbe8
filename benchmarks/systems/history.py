"""VIGIL on a database that already holds many delivered events. It is kept, as filling is slow."""

import base64
import hashlib
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.events import Numbered
from benchmarks.harness.load import connections
from benchmarks.harness.receiver import receive
from benchmarks.harness.server import Keys, Server, serve
from benchmarks.systems.own import Vigil

BATCH_SIZE = 1000
BATCHES_AHEAD = 5

# Fixed, so that a later run can open the database. It holds nothing but made-up events.
KEYS = Keys("benchmark-history-admin-key", base64.b64encode(hashlib.sha256().digest()).decode())


@dataclass
class VigilWithHistory(Vigil):
    events: int
    disk_bytes: int


@dataclass(frozen=True)
class History:
    place: str  # A folder for SQLite, or the URL of a PostgreSQL database.
    events: int

    @property
    def on_postgres(self) -> bool:
        return "://" in self.place

    def _serve(self) -> AbstractAsyncContextManager[Server]:
        if self.on_postgres:
            return serve(database_url=self.place, keys=KEYS)
        return serve(data_dir=Path(self.place), keys=KEYS)

    def _disk_bytes(self) -> int:
        if not self.on_postgres:
            return sum(file.stat().st_size for file in Path(self.place).rglob("*"))
        import psycopg

        with psycopg.connect(self.place) as connection:
            [(size,)] = connection.execute("SELECT pg_database_size(current_database())")
        return int(size)

    async def fill(self) -> None:
        """Publish and deliver whatever is missing. It can be interrupted and run again."""
        async with self._serve() as server, receive() as receiver:
            vigil = await _without_webhooks(server)
            async with vigil.subscribed(receiver, 1), connections(server.urls, 1) as [connection]:
                request = Numbered(bytes(vigil.batch(BATCH_SIZE)))
                waiting = 0
                for stored in range(await _stored(server), self.events, BATCH_SIZE):
                    await connection.submit(request.next()[1])
                    waiting += BATCH_SIZE
                    await receiver.wait_for(waiting - BATCHES_AHEAD * BATCH_SIZE)
                    waiting -= len(receiver.arrivals)
                    receiver.arrivals.clear()
                    if stored // BATCH_SIZE % 100 == 0:
                        print(f"history: {stored:,} of {self.events:,} events", file=sys.stderr)
                await receiver.wait_for(waiting)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[VigilWithHistory]:
        disk_bytes = self._disk_bytes()
        async with self._serve() as server:
            events = await _stored(server)
            yield VigilWithHistory(server.api, server.urls, [], server, events, disk_bytes)


async def _without_webhooks(server: Server) -> Vigil:
    """An interrupted run leaves its webhook behind, which would double every delivery."""
    for webhook in (await server.api.call("GET", "/webhooks"))["items"]:
        if webhook["active"]:
            await server.api.call("DELETE", f"/webhooks/{webhook['id']}")
    return Vigil.of(server, [])


async def _stored(server: Server) -> int:
    newest = (await server.api.call("GET", "/events?limit=1"))["items"]
    return int(newest[0]["event_id"]) if newest else 0
