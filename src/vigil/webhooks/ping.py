"""The test ping: sent now, logged, never retried."""

import asyncio

from msgspec import Struct

from vigil.db.database import Database
from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.orgs.keys import Key, lock_as
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.event import Event, delivery_ids
from vigil.webhooks.events import emit
from vigil.webhooks.queue import ADD_DELIVERY
from vigil.webhooks.registry import active_endpoint
from vigil.webhooks.results import Attempt, record_attempt
from vigil.webhooks.sender import Sender


class PingResult(Struct):
    delivered: bool
    status_code: int | None
    error: str | None


async def ping(db: Database, sender: Sender, key: Key, webhook_id: int) -> PingResult:
    """What the receiver was sent is recorded, even if the caller has left."""
    return await asyncio.shield(_ping(db, sender, key, webhook_id))


async def _ping(db: Database, sender: Sender, key: Key, webhook_id: int) -> PingResult:
    endpoint, event = await db.write(_begin, key, webhook_id)
    delivery_id = next(delivery_ids(event.created_at))
    attempt = await sender.send(endpoint, delivery_id, event)
    await db.write(_log, endpoint, delivery_id, event, attempt)
    return PingResult(attempt.error is None, attempt.status_code, attempt.error)


def _begin(tx: Tx, key: Key, webhook_id: int) -> tuple[Endpoint, Event]:
    head = lock_as(tx, key)
    endpoint = active_endpoint(head, webhook_id)
    fields = {"by": key.name, "webhook_id": webhook_id}
    event = emit(head, "ping", {}, "webhook.tested", fields, endpoints=[])
    return endpoint, event


def _log(tx: Tx, endpoint: Endpoint, delivery_id: str, event: Event, attempt: Attempt) -> None:
    lock(tx, endpoint.org_id)
    tx.bulk(ADD_DELIVERY, [(delivery_id, endpoint.id, event.id, event.created_at, "ping", "dead")])
    # The webhook's `dead` leaves it out, since a ping cannot be sent again.
    record_attempt(tx, endpoint.id, delivery_id, 1, attempt, "dead")
