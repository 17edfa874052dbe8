"""The systems that the benchmark starts itself. All have VIGIL's routes and signature."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.harness import signatures
from benchmarks.harness.api import connect, each
from benchmarks.harness.events import DATA, EVENT
from benchmarks.harness.load import Request
from benchmarks.harness.processes import LOOPBACK, free_port, spawn
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.server import Server, scratch_database, serve
from benchmarks.systems.base import System


class VigilRoutes(System):
    @asynccontextmanager
    async def subscribed(
        self, receiver: Receiver, count: int, **fields: object
    ) -> AsyncIterator[list[dict[str, Any]]]:
        made = await each(
            self.api.call(
                "POST", "/webhooks", {"url": receiver.url(i), "events": [EVENT], **fields}
            )
            for i in range(count)
        )
        for index, webhook in enumerate(made):
            receiver.expect(index, signatures.vigil(webhook["secret"]))
        try:
            yield made
        finally:
            await each(self.api.call("DELETE", f"/webhooks/{webhook['id']}") for webhook in made)

    @asynccontextmanager
    async def webhooks(
        self, receiver: Receiver, count: int, ca: str | None = None
    ) -> AsyncIterator[Request]:
        async with self.subscribed(receiver, count, **({"tls": {"ca": ca}} if ca else {})):
            yield self.api.request("POST", "/events", {"event": EVENT, "data": DATA})

    def batch(self, size: int) -> Request:
        return self.api.request("POST", "/events", [{"event": EVENT, "data": DATA}] * size)


@dataclass
class Vigil(VigilRoutes):
    server: Server

    @classmethod
    def of(cls, server: Server, database_pids: list[int]) -> "Vigil":
        return cls(server.api, server.urls, server.pids + database_pids, server)


@asynccontextmanager
async def on_sqlite(python: str = sys.executable) -> AsyncIterator[System]:
    async with serve(python=python) as server:
        yield Vigil.of(server, [])


@asynccontextmanager
async def on_postgres(url: str, database_pids: list[int], nodes: int) -> AsyncIterator[System]:
    async with (
        scratch_database(url) as database,
        serve(database_url=database, nodes=nodes) as server,
    ):
        vigil = Vigil.of(server, database_pids)
        if not database_pids:
            vigil.pids = []  # Its memory without the database's would flatter it.
        yield vigil


@asynccontextmanager
async def relay() -> AsyncIterator[System]:
    port = free_port()
    async with spawn(sys.executable, "-m", "benchmarks.systems.relay", str(port)) as child:
        await child.listening(port)
        async with connect(f"http://{LOOPBACK}:{port}", "unused") as api:
            yield VigilRoutes(api, [api.url], [child.pid])
