"""Drivers for other webhook servers, which must already be running.

Each set of webhooks gets a tenant of its own, so nothing is left to remove. These servers take a
private CA from their environment, not per webhook.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.harness import signatures
from benchmarks.harness.api import connect, each
from benchmarks.harness.events import DATA, EVENT
from benchmarks.harness.load import Request
from benchmarks.harness.receiver import Receiver
from benchmarks.systems.base import Service, System


class Svix(System):
    @asynccontextmanager
    async def webhooks(
        self, receiver: Receiver, count: int, ca: str | None = None
    ) -> AsyncIterator[Request]:
        app = await self.api.call("POST", "/api/v1/app", {"name": "benchmark"})
        path = f"/api/v1/app/{app['id']}"

        async def add(index: int) -> None:
            secret = f"whsec_{secrets.token_hex(16)}"  # Hex digits are valid base64.
            wanted = {"url": receiver.url(index), "secret": secret}
            await self.api.call("POST", f"{path}/endpoint", wanted)
            receiver.expect(index, signatures.svix(secret))

        await each(map(add, range(count)))
        message = {"eventType": EVENT, "payload": DATA}
        yield self.api.request("POST", f"{path}/msg?with_content=false", message)


class Outpost(System):
    @asynccontextmanager
    async def webhooks(
        self, receiver: Receiver, count: int, ca: str | None = None
    ) -> AsyncIterator[Request]:
        tenant = secrets.token_hex(8)
        await self.api.call("PUT", f"/api/v1/tenants/{tenant}", {})

        async def add(index: int) -> None:
            wanted = {"type": "webhook", "topics": ["*"], "config": {"url": receiver.url(index)}}
            made = await self.api.call("POST", f"/api/v1/tenants/{tenant}/destinations", wanted)
            receiver.expect(index, signatures.outpost(made["credentials"]["secret"]))

        await each(map(add, range(count)))
        event = {"tenant_id": tenant, "topic": EVENT, "eligible_for_retry": True, "data": DATA}
        yield self.api.request("POST", "/api/v1/publish", event)


PEERS: dict[str, type[Svix | Outpost]] = {"svix": Svix, "outpost": Outpost}


@asynccontextmanager
async def reach(name: str, service: Service, pids: list[int]) -> AsyncIterator[System]:
    async with connect(service.url, service.key) as api:
        yield PEERS[name](api, [api.url], pids)
