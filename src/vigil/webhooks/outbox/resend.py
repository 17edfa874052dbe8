"""Puts deliveries back in the queue, due now and with a fresh schedule."""

from itertools import starmap

from msgspec import Struct

from vigil.db.engine import Bulk
from vigil.db.rows import columns_of
from vigil.db.tx import Tx
from vigil.errors import Conflict
from vigil.events.names import URGENT_EVENTS
from vigil.orgs.keys import Key, lock_as
from vigil.webhooks.outbox.changes import changes
from vigil.webhooks.outbox.deliveries import DeliveryView, find_delivery
from vigil.webhooks.outbox.ended_holds import ended
from vigil.webhooks.outbox.lifecycle import DeliveryStatus
from vigil.webhooks.outbox.queue import CLAIM_BYTES, OVERDUE, REQUEUE, read_events
from vigil.webhooks.subscriptions.registry import active_webhook
from vigil.webhooks.subscriptions.webhook import Webhook

_REOPEN = Bulk(
    "id uuid",
    "UPDATE deliveries SET status = 'pending', dropped_because = NULL "
    "WHERE id IN (SELECT id FROM batch)",
)
# This is an ordered range, so that no planner takes the index that starts with the webhook.
_AT_OR_AFTER = Bulk(
    "event_id bigint, webhook_id bigint",
    "SELECT (SELECT id FROM deliveries d "
    "WHERE (d.event_id, d.webhook_id) >= (batch.event_id, batch.webhook_id) "
    "ORDER BY d.event_id, d.webhook_id LIMIT 1) FROM batch",
)


class Standing(Struct):
    """Where a delivery stands, as far as sending it again is concerned."""

    event_id: int
    id: str
    event: str
    status: DeliveryStatus
    attempts: int
    received: bool
    counted_dead: bool  # The webhook's `dead` includes it.
    in_flight: bool


_COLUMNS = columns_of(
    Standing,
    received="delivered_at IS NOT NULL",
    counted_dead="status = 'dead' AND event <> 'ping' AND dropped_because IS NULL",
    in_flight="(SELECT lease IS NOT NULL AND due_at > ? FROM queue WHERE queue.id = deliveries.id)",
)
# The `+ 0` keeps the planner on the index of ids, and off a scan of all the webhook's deliveries.
_STANDING = Bulk(
    "id uuid",
    f"SELECT {_COLUMNS} FROM deliveries WHERE id IN (SELECT id FROM batch) AND webhook_id + 0 = ?",
)


def standings(tx: Tx, webhook_id: int, event_ids: list[int]) -> dict[int, Standing]:
    """Returns the webhook's deliveries of these events, and perhaps of later ones, by event id."""
    nearest = tx.bulk(_AT_OR_AFTER, [(event_id, webhook_id) for event_id in event_ids])
    rows = tx.bulk(_STANDING, [(id_,) for (id_,) in nearest if id_], tx.now, webhook_id)
    return {each.event_id: each for each in starmap(Standing, rows)}


def resend(tx: Tx, webhook: Webhook, delivery: Standing, data_size: int, due_at: int) -> None:
    changes(tx).handover(tx, webhook).more_due = True
    if delivery.status != "pending":
        tx.defer(_REOPEN, (delivery.id,))
        sums = changes(tx).totals[webhook.id]
        sums.pending += 1
        sums.dead -= delivery.counted_dead
    identity = (delivery.id, webhook.id, delivery.event_id)
    size, urgent = data_size + CLAIM_BYTES, delivery.event in URGENT_EVENTS
    tx.defer(REQUEUE, (*identity, size, delivery.attempts, 0, due_at, None, urgent))


def retry_delivery(tx: Tx, key: Key, delivery_id: str) -> DeliveryView:
    head = lock_as(tx, key)
    view = find_delivery(tx, key.org_id, delivery_id)
    webhook = active_webhook(head, view.webhook_id)
    if view.event == "ping":
        raise Conflict(f"a ping is never retried; POST /webhooks/{webhook.id}/test sends another")
    delivery = standings(tx, webhook.id, [view.event_id])[view.event_id]
    if delivery.in_flight:
        raise Conflict("this delivery is in flight; wait for its result")
    events = read_events(tx, webhook.org_id, [view.event_id])
    if not events:
        raise Conflict("this delivery's event is missing from the database, so it cannot be sent")
    if webhook.format.read_by_people and ended(tx, key.org_id, events.values()):
        raise Conflict("this hold has already been decided, so it is no longer announced")
    resend(tx, webhook, delivery, len(events[view.event_id].data), OVERDUE)
    return find_delivery(tx, key.org_id, delivery_id)
