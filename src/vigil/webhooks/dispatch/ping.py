"""Sends a test ping at once and records it. A ping is never retried."""

import asyncio

from msgspec import Struct

from vigil.db.database import Database
from vigil.db.tx import Tx
from vigil.events.shapes import Event
from vigil.ledger.store import lock
from vigil.orgs.keys import Key, lock_as
from vigil.webhooks.outbox.attempts import record_attempt
from vigil.webhooks.outbox.event_log import emit
from vigil.webhooks.outbox.lifecycle import delivery_ids
from vigil.webhooks.outbox.queue import ADD_DELIVERY
from vigil.webhooks.subscriptions.registry import active_webhook
from vigil.webhooks.subscriptions.webhook import Webhook
from vigil.webhooks.transport.attempt import Attempt
from vigil.webhooks.transport.sender import Sender


class PingResult(Struct):
    delivered: bool
    status_code: int | None
    error: str | None


async def ping(db: Database, sender: Sender, key: Key, webhook_id: int) -> PingResult:
    """What the receiver was sent is recorded, even if the caller has left."""
    return await asyncio.shield(_ping(db, sender, key, webhook_id))


async def _ping(db: Database, sender: Sender, key: Key, webhook_id: int) -> PingResult:
    webhook, event = await db.write(_begin, key, webhook_id)
    delivery_id = next(delivery_ids(event.created_at))
    attempt = await sender.send(webhook, delivery_id, event)
    await db.write(_log, webhook, delivery_id, event, attempt)
    return PingResult(attempt.error is None, attempt.status_code, attempt.error)


def _begin(tx: Tx, key: Key, webhook_id: int) -> tuple[Webhook, Event]:
    head = lock_as(tx, key)
    webhook = active_webhook(head, webhook_id)
    fields = {"by": key.name, "webhook_id": webhook_id}
    event = emit(head, "ping", {}, "webhook.tested", fields, webhooks=[])
    return webhook, event


def _log(tx: Tx, webhook: Webhook, delivery_id: str, event: Event, attempt: Attempt) -> None:
    lock(tx, webhook.org_id)
    tx.bulk(ADD_DELIVERY, [(delivery_id, webhook.id, event.id, event.created_at, "ping", "dead")])
    # The webhook's `dead` leaves it out, since a ping cannot be sent again.
    record_attempt(tx, webhook.id, delivery_id, 1, attempt, "dead")
